defaults:
  - fit
  - _self_
  - experiment: null
  - override hydra/sweeper: regjax

by: null

hydra:
  job:
    name: train
