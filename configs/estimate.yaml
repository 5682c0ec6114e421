defaults:
  - sweep
  - _self_
  - experiment: lstm_paper
