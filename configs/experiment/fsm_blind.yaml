# @package _global_
defaults:
  - /options@_global_: rnnfsm.options.BlindOptions
  - _self_

experiment:
  name: fsm_blind
  script: train
  function: rnnfsm.jobs.fsm_blind.run
  summary: Learn a small machine from its outputs and the probability of its input.
  example: data=outputs.csv outputs=y input_prob=p
  outcomes: [explained, insufficient, unexplained]
