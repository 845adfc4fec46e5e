# The gradient, scaled by its running root mean square
_target_: optax.rmsprop
elementwise: true
decay: 0.9
eps: 1.0e-8
tune: {decay: [0.0, 0.99999]}
