# A sweep's jobs write to out/0, out/1 and so on. Hydra adds no logs of its own to them.
hydra:
  sweep:
    dir: ${out}
    subdir: ${hydra.job.num}
  output_subdir: null
  job_logging:
    root: null
  hydra_logging:
    root: null
