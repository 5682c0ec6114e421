# @package _global_
# The paper's Steps 0 to 5.
defaults:
  - override /model: paper
  - override /loss: paper
  - override /optimizer: sgd

literal: true
