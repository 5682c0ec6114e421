defaults:
  - _self_
  - /options@_global_: rnnfsm.options.BlindOptions

script: train
function: rnnfsm.jobs.fsm_blind.run
summary: Learn a small machine from its outputs and the probability of its input.
example: data=outputs.csv outputs=y input_prob=p
