defaults:
  - fit
  - _self_
  - experiment: null
  - override hydra/sweeper: regjax

hydra:
  job:
    name: train
