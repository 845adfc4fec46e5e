_target_: optax.lbfgs
memory_size: 10
