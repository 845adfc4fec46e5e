data:
  name: house
  path: null
  x: null
  y: null
  sheet: null
  key: null
  log: null
  categorical: null
  missing: null
  decimal: null
  encoding: null
  separator: null
  header: null
  dayfirst: null
model:
  name: linear
loss:
  name: mse
optimizer:
  name: lbfgs
  memory_size: 10
schedule:
  name: auto
lr: 37.037
steps: 40
epochs: null
tol: 0.0
target: 1.0e-06
scaling: standard
ddof: 1
init: null
starts: 1
l2: 0.0
batch_size: null
seed: 0
outliers: keep
test_size: 0.0
folds: 0
out: comparison
plots: false
at: []
diagnostics: false
