# @package _global_
defaults:
  - /options@_global_: estimator.options.TwinOptions
  - _self_

experiment:
  name: lstm_twin
  script: train
  function: estimator.jobs.lstm_twin.run
  summary: Fit a provable twin to a trained network.
  example: model=net.onnx data=plant.csv inputs=u outputs=y
  outcomes: [proved, tested, none]
  model: null

# Hydra would take model=net.pt for a choice in the group `model`, so it arrives by this detour.
model: ${experiment.model}
