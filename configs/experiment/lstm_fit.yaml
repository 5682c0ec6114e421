# @package _global_
defaults:
  - /options@_global_: estimator.options.FitOptions
  - _self_

experiment:
  name: lstm_fit
  script: train
  function: estimator.jobs.lstm_fit.run
  summary: Fit an LSTM and its observer to a plant log.
  example: data=plant.csv inputs=u outputs=y
  outcomes: [proved, tested, none]
