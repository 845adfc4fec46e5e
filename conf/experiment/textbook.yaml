# @package _global_
# The classroom set-up: J = 1/(2m) sum r^2 on the raw columns, a fixed rate, a fixed number of steps.
defaults:
  - override /loss: half_mse
  - override /schedule: constant

scaling: none
lr: 0.01
steps: 1500
tol: 0
screen: short
