# Adam with Nesterov's momentum
_target_: optax.nadam
elementwise: true
b1: 0.9
b2: 0.999
eps: 1.0e-8
tune: {b1: [0.0, 0.999]}
