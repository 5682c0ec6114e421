# The paper's network, from the weights of its Step 0.
defaults:
  - elman
  - _self_

weight_range: [0.0, 1.0]
