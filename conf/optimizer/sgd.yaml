_target_: optax.sgd
