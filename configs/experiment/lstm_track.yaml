# @package _global_
defaults:
  - /options@_global_: estimator.options.TrackOptions
  - _self_

experiment:
  name: lstm_track
  script: estimate
  function: estimator.jobs.lstm_track.run
  summary: Design a gain for a given network, and track its state through a log.
  example: model=net.pt data=plant.csv inputs=u outputs=y
  outcomes: [proved, tested, none]
  model: null

# Hydra would take model=net.pt for a choice in the group `model`, so it arrives by this detour.
model: ${experiment.model}
