# Adam, scaled by a decaying maximum of the gradient's size
_target_: optax.adamax
elementwise: true
b1: 0.9
b2: 0.999
eps: 1.0e-8
tune: {b1: [0.0, 0.999]}
