# @package _global_
defaults:
  - /options@_global_: rnnfsm.options.LearnOptions
  - _self_

experiment:
  name: fsm_learn
  script: train
  function: rnnfsm.jobs.fsm_learn.run
  summary: Learn a machine from a recording of its inputs and outputs.
  example: data=capture.vcd clock=clk inputs=a,b outputs=y
  outcomes: [explained, partial, insufficient, unexplained]
