defaults:
  - _self_
  - /options@_global_: rnnfsm.options.NandOptions

script: train
function: rnnfsm.jobs.fsm_nand.run
summary: Learn the paper's NAND/AND machine with its Elman network, from autocorrelation alone.
example: literal=true
