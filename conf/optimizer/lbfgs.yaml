_target_: optax.lbfgs
default_lr: 1.0
memory_size: 10
