# The same rate at every step
_target_: optax.constant_schedule
