# Adam, scaled by how far the gradient strays from its running mean
_target_: optax.adabelief
elementwise: true
b1: 0.9
b2: 0.999
eps: 1.0e-16
tune: {b1: [0.0, 0.999]}
