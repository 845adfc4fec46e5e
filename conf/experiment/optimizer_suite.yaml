# @package _global_
# For compare: how does each optimizer's cost grow with the condition number?
defaults:
  - override /data: spectrum

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.condition: 3,10,30,100,300,1000
      data.shape: log,linear
      data.seed: 0,1
