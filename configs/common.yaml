# rnnlab makes and fills each run's folder, so Hydra adds no folder or log of its own.
# A sweep's jobs write to out/0, out/1 and so on.
hydra:
  run:
    dir: .
  sweep:
    subdir: ${hydra.job.num}
  output_subdir: null
  job_logging:
    root: null
  hydra_logging:
    root: null

experiment: null
