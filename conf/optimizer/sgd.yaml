# Plain gradient descent
_target_: optax.sgd
elementwise: true
