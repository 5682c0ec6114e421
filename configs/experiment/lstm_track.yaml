defaults:
  - _self_
  - /options@_global_: estimator.options.TrackOptions

script: estimate
function: estimator.jobs.lstm_track.run
summary: Design a gain for a given network, and track its state through a log.
example: model=net.pt data=plant.csv inputs=u outputs=y
