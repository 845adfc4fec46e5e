# Adam with decoupled weight decay
_target_: optax.adamw
elementwise: true
b1: 0.9
b2: 0.999
eps: 1.0e-8
weight_decay: 0.0  # optax's own default would move the optimum
tune: {b1: [0.0, 0.999]}
