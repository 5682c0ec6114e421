defaults:
  - folders
  - _self_
  - experiment: fsm_nand
