# Momentum, scaled by a running root mean square of the gradient
_target_: optax.adam
elementwise: true
b1: 0.9
b2: 0.999
eps: 1.0e-8
tune: {b1: [0.0, 0.999]}
