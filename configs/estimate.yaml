defaults:
  - common
  - launcher
  - experiment: lstm_paper
