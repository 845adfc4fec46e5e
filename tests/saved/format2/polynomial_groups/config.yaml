data:
  name: synthetic
  rows: 200
  noise: 1.0
  seed: 0
  path: null
  x:
  - x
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
  name: poly
  degree: 2
  interactions: false
loss:
  name: mse
optimizer:
  name: lm
schedule:
  name: auto
lr: 1.0
steps: 100000
epochs: null
tol: auto
target: null
scaling: whiten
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
by:
- g
out: null
plots: false
animate: false
screen: full
at:
- 1003.0
- 1006.0
interval: prediction
level: auto
errors: auto
bootstrap: 0
derive: []
invert: []
covariance: false
diagnostics: false
from_python: true
