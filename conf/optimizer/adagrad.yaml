# The gradient, scaled by the root of its summed squares
_target_: optax.adagrad
elementwise: true
initial_accumulator_value: 0.1
eps: 1.0e-7
