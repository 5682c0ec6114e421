# Any cell(input, state) -> state, under a sigmoid output.
_target_: rnnfsm.CellNetwork
units: 4
starts: 4
cell:
  _target_: torch.nn.GRUCell
  _partial_: true
