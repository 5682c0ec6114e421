defaults:
  - common
  - launcher
  - experiment: fsm_nand
