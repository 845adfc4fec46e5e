"""Huber's loss: squared near the fit, and absolute far from it."""

import jax.numpy as jnp
from jax import Array

from regjax.core.losses.loss import Loss, Slope, residual


def huber(prediction: Array, y: Array, delta: Array | float = 1.0) -> Array:
    """Huber's loss: the mean of ½ r² where |r| <= delta, and of delta (|r| - ½ delta) beyond."""
    r = residual(prediction, y)
    inner = jnp.clip(r, -delta, delta)
    return jnp.mean(inner * (r - inner / 2))


def make_huber(delta: float) -> Loss:
    return Loss(huber, {"delta": delta}, Slope(-delta, delta, bend=1.0))
