# Gradient descent with heavy-ball momentum
_target_: optax.sgd
elementwise: true
momentum: 0.9
tune: {momentum: [0.0, 0.999]}
