# Limited-memory BFGS, with a line search
_target_: optax.lbfgs
memory_size: 10
