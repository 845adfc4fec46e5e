model:
  name: linear
loss:
  name: mse
optimizer:
  name: sgd
schedule:
  name: auto
lr: 0.1
steps: 100000
epochs: null
tol: auto
target: null
scaling: whiten
ddof: 1
init: null
starts: 1
l2: 0.0
batch_size: null
seed: 0
outliers: keep
test_size: 0.0
folds: 0
data:
  path:
  - percent.csv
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
out: percent
plots: false
at: []
diagnostics: false
