"""Absolute error, whose optimum is a median."""

import jax.numpy as jnp
from jax import Array

from regjax.core.losses.loss import Loss, Slope, residual
from regjax.core.losses.pinball import two_lines


def mae(prediction: Array, y: Array) -> Array:
    """Mean absolute error: the mean of |r|, where r = y - prediction."""
    return jnp.mean(two_lines(residual(prediction, y), -1.0, 1.0))


def make_mae() -> Loss:
    return Loss(mae, slope=Slope(-1.0, 1.0, bend=0.0))
