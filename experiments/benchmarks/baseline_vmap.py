"""Baseline B: an expert's jit(vmap(scan)) over rates, with no checks and no files.

Under MSE the expert first compresses the rows by QR, as regjax does.

Usage: baseline_vmap.py ROWS LOSS STEPS DEGREES OPTIMIZERS FROM:TO:COUNT
"""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

jax.config.update("jax_enable_x64", True)
LOSSES = {
    "mse": lambda r: jnp.mean(r**2),
    "mae": lambda r: jnp.mean(jnp.abs(r)),
    "huber": lambda r: jnp.mean(optax.huber_loss(r)),
    "quantile": lambda r: jnp.mean(jnp.maximum(-0.8 * r, 0.2 * r)),
}
VARIANTS = {
    "momentum": partial(optax.sgd, momentum=0.9),
    "nesterov": partial(optax.sgd, momentum=0.9, nesterov=True),
    "lion": partial(optax.lion, weight_decay=0.0),
}


def cubic(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, rows)
    return x, 1 - 2 * x + 0.5 * x**2 + 0.8 * x**3 + rng.standard_normal(rows)


def standardized(x):
    return np.column_stack([np.ones(len(x)), (x - x.mean(0)) / x.std(0)])


def powers(x, degree):
    return standardized(np.vander(x, degree + 1, increasing=True)[:, 1:])


def compressed(x, y):
    """As many rows as columns, with the same mean squared error and gradient."""
    r = np.linalg.qr(np.column_stack([x, y]), mode="r") * np.sqrt((x.shape[1] + 1) / len(y))
    return r[:, :-1], r[:, -1]


@partial(jax.jit, static_argnums=(0, 1, 2))
def sweep(name, loss, steps, rates, x, y, batches=None):
    """Each rate's final coefficients and its loss curve.

    `batches` holds each step's row indices.
    """

    def train(lr):
        optimizer = optax.with_extra_args_support((VARIANTS.get(name) or getattr(optax, name))(lr))

        def step(carry, rows):
            def objective(w):
                return LOSSES[loss](x @ w - y if rows is None else x[rows] @ w - y[rows])

            value, grads = jax.value_and_grad(objective)(carry[0])
            updates, state = optimizer.update(
                grads, carry[1], carry[0], value=value, grad=grads, value_fn=objective
            )
            return (carry[0] + updates, state), value

        start = jnp.zeros(x.shape[1])
        (params, _), curve = jax.lax.scan(
            step, (start, optimizer.init(start)), batches, length=steps
        )
        return params, curve

    return jax.vmap(train)(rates)


if __name__ == "__main__":
    rows, loss, steps, degrees, optimizers, rates = sys.argv[1:]
    (x, y), (low, high, count) = cubic(int(rows)), rates.split(":")
    rates = np.geomspace(float(low), float(high), int(count))
    for degree in degrees.split(","):
        data = powers(x, int(degree)), y
        data = compressed(*data) if loss == "mse" else data
        for name in optimizers.split(","):
            print(np.fmin.reduce(np.asarray(sweep(name, loss, int(steps), rates, *data)[1])[:, -1]))
