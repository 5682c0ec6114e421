# @package _global_
defaults:
  - /options@_global_: rnnfsm.options.NandOptions
  - /model: elman
  - /loss: autocorrelation
  - /optimizer: adam
  - /literal: "false"
  - _self_

experiment:
  name: fsm_nand
  script: train
  function: rnnfsm.jobs.fsm_nand.run
  summary: Learn the paper's NAND/AND machine, or yours, from autocorrelation alone.
  example: lags=5 model.units=3 optimizer.lr=0.1
  outcomes: [explained, ambiguous, unexplained]
