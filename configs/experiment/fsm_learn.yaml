defaults:
  - _self_
  - /options@_global_: rnnfsm.options.LearnOptions

script: train
function: rnnfsm.jobs.fsm_learn.run
summary: Learn a machine from a recording of its inputs and outputs.
example: data=capture.vcd clock=clk inputs=a,b outputs=y
