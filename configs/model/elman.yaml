# The paper's network, from small weights.
_target_: rnnfsm.ElmanNetwork
units: 2
starts: 64 # independent networks, trained as one batch
temperature: 0.2
weight_range: [-0.3, 0.3]
