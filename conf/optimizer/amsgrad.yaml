# Adam, scaled by the largest mean square so far
_target_: optax.amsgrad
elementwise: true
b1: 0.9
b2: 0.999
eps: 1.0e-8
tune: {b1: [0.0, 0.999]}
