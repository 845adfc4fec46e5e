data:
  name: synthetic
  rows: 200
  noise: 1.0
  seed: 0
  path: null
  x:
  - t
  'y': 'y'
  sheet: null
  key: null
  weights: null
  sigma: null
  log: null
  categorical: null
  missing: null
  decimal: null
  encoding: null
  separator: null
  header: null
  lines: null
  dayfirst: null
model:
  name: linear
schedule:
  name: auto
steps: 5000
epochs: null
tol: 0.0
target: null
scaling: standard
ddof: 1
init: null
bounds: null
fixed: null
starts: 1
l2: 0.0
batch_size: null
shuffle: true
seed: 0
outliers: keep
test_size: 0.0
split: auto
folds: 0
optimizers:
- sgd
lr: 0.45
seeds: 15
loss:
  name:
  - mse
  - half_mse
swept:
  axes:
    loss: loss
out: null
from_python: true
