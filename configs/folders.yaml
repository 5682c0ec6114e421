# A job makes its own folder, and only once its options are known to be good.
hydra:
  run:
    dir: .
  sweep:
    dir: ${out}
    subdir: ${hydra.job.num}
  output_subdir: null
  job_logging:
    root: null
  hydra_logging:
    root: null
