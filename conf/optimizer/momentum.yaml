# Gradient descent with heavy-ball momentum
_target_: optax.sgd
elementwise: true
momentum: 0.9
