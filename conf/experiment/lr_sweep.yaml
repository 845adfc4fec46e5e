# @package _global_
# Which rates work for plain descent and for Adam on a z-scored cubic?
defaults:
  - override /model: poly

scaling: standard
steps: 2000
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: sgd,adam
      lr: log:1e-4:10:16
