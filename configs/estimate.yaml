defaults:
  - folders
  - _self_
  - experiment: lstm_paper
