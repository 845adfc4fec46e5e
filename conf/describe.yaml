defaults:
  - common
  - data: synthetic
  - _self_

percentiles: null
rank_of: null

hydra:
  job:
    name: describe
