defaults:
  - _self_
  - /options@_global_: estimator.options.PaperOptions

script: estimate
function: estimator.jobs.lstm_paper.run
summary: Observe the paper's 3-neuron LSTM from one cell, with K from an LMI.
example: seed=1
