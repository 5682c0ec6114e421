# The paper's equation 9 sums from lag 1.
defaults:
  - autocorrelation
  - _self_

first_lag: 1
