# rnnlab makes and fills each run's folder, and writes its own --help.
defaults:
  - override /hydra/output: null
  - override /hydra/help: null
  - override /hydra/hydra_help: null
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

hydra:
  run:
    dir: .
  sweep:
    dir: ??? # out=
    subdir: ${hydra.job.num}
  output_subdir: null

experiment: null
