# The sign of the momentum
_target_: optax.lion
elementwise: true
b1: 0.9
b2: 0.99
weight_decay: 0.0  # optax's own default would move the optimum
tune: {b1: [0.0, 0.999]}
