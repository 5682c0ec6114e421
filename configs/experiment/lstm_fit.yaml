defaults:
  - _self_
  - /options@_global_: estimator.options.FitOptions

script: train
function: estimator.jobs.lstm_fit.run
summary: Fit an LSTM and its observer to a plant log.
example: data=plant.csv inputs=u outputs=y
