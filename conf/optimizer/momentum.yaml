_target_: optax.sgd
momentum: 0.9
