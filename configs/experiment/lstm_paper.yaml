# @package _global_
defaults:
  - /options@_global_: estimator.options.PaperOptions
  - _self_

experiment:
  name: lstm_paper
  script: estimate
  function: estimator.jobs.lstm_paper.run
  summary: Observe the paper's 3-neuron LSTM from one cell, with K from an LMI.
  example: units=8 cells=0,2 solver=descent
  outcomes: [proved, none]
