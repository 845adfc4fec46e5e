# Gradient descent with Nesterov's momentum
_target_: optax.sgd
elementwise: true
momentum: 0.9
nesterov: true
tune: {momentum: [0.0, 0.999]}
