_target_: optax.rmsprop
decay: 0.9
eps: 1.0e-8
