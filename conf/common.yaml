# What every command shares. `--help` explains each key.
defaults:
  - _self_
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

data:
  path: null
  x: null
  y: null
  sheet: null
  key: null
  weights: null
  sigma: null
  log: null
  categorical: null
  numeric: null
  missing: null
  decimal: null
  encoding: null
  separator: null
  header: null
  lines: null
  dayfirst: null
ddof: 1
out: null
plots: true

# Hydra writes nothing: regjax checks `out` first, and then owns it. Another dir acts as `out`.
hydra:
  run:
    dir: .
  sweep:
    dir: .
    subdir: .
  output_subdir: null
  job:
    chdir: false
    config:
      override_dirname:
        exclude_keys: [out, plots]
