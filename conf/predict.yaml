defaults:
  - common
  - _self_

run: null
at: null
model:
  function: null

hydra:
  job:
    name: predict
