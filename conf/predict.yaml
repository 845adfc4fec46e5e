defaults:
  - common
  - _self_

run: null
at: null
interval: prediction
level: auto
derive: null
invert: null
covariance: false
model:
  function: null

hydra:
  job:
    name: predict
