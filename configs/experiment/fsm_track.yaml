# @package _global_
defaults:
  - /options@_global_: rnnfsm.options.TrackOptions
  - _self_

experiment:
  name: fsm_track
  script: estimate
  function: rnnfsm.jobs.fsm_track.run
  summary: Track a machine's state through a recording, and flag departures.
  example: machine=good.kiss2 data=capture.csv inputs=a outputs=y
  outcomes: [conforms, noise, fault, unexplained, insufficient, consistent, departs]
