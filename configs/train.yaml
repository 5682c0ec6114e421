defaults:
  - sweep
  - _self_
  - experiment: fsm_nand
