model:
  name: custom
  function: curves.decay
loss:
  name: mse
optimizer:
  name: lbfgs
  memory_size: 10
schedule:
  name: auto
lr: 1.0
steps: 100000
epochs: null
tol: auto
target: null
scaling: whiten
ddof: 1
init:
  a: 1.0
  k: 0.1
  c: 0.0
starts: 1
l2: 0.0
batch_size: null
seed: 0
outliers: keep
test_size: 0.0
folds: 0
data:
  path:
  - levels.csv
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
out: custom
plots: false
at: []
diagnostics: false
