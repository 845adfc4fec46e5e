# @package _global_
# Which degree predicts unseen rows best?
defaults:
  - override /model: poly

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.degree: range(1,11)
