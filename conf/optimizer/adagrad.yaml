_target_: optax.adagrad
initial_accumulator_value: 0.1
eps: 1.0e-7
