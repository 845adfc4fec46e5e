"""Squared error, whose optimum is a mean."""

import math

import jax.numpy as jnp
from jax import Array

from regjax.core.losses.loss import Loss, Slope, residual


def mse(prediction: Array, y: Array) -> Array:
    """Mean squared error: the mean of r², where r = y - prediction."""
    return jnp.mean(residual(prediction, y) ** 2)


def half_mse(prediction: Array, y: Array) -> Array:
    """Half the mean squared error, whose derivative has no factor of 2."""
    return mse(prediction, y) / 2


def make_mse() -> Loss:
    return Loss(mse, slope=Slope(-math.inf, math.inf, bend=0.5))


def make_half_mse() -> Loss:
    return Loss(half_mse, slope=Slope(-math.inf, math.inf, bend=1.0))
