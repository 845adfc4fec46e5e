defaults:
  - fit
  - _self_
  - experiment: null
  - override hydra/sweeper: regjax

optimizers: [sgd, momentum, nesterov, adam, nadam, amsgrad, adamax, adabelief, rmsprop, adagrad, lion, lbfgs]
lr: log:1e-4:100:25
steps: 5000
scaling: standard  # whitening would make least squares trivial for every optimizer
seeds: 15

hydra:
  job:
    name: compare
