defaults:
  - _self_
  - /options@_global_: rnnfsm.options.TrackOptions

script: estimate
function: rnnfsm.jobs.fsm_track.run
summary: Track a machine's state through a recording, and flag departures.
example: machine=good.kiss2 data=capture.csv inputs=a outputs=y
