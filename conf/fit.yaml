# What train and compare share.
defaults:
  - common
  - data: synthetic
  - model: linear
  - loss: mse
  - penalty: none
  - optimizer: sgd
  - schedule: auto
  - _self_

lr: auto
steps: 100000
epochs: null
tol: auto
target: null
scaling: whiten
init: null
bounds: null
fixed: null
starts: 1
l2: 0
batch_size: null
shuffle: true
seed: 0
outliers: keep
test_size: 0
split: auto
folds: 0
animate: false
screen: full
at: null
interval: prediction
level: auto
derive: null
invert: null
covariance: false
errors: auto
bootstrap: 0
diagnostics: false
