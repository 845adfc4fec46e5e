_target_: optax.lion
b1: 0.9
b2: 0.99
weight_decay: 0.0  # optax's own default would move the optimum
