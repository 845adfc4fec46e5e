"""Squared error."""

import math

import jax.numpy as jnp
from jax import Array

from regjax.core.losses.loss import Loss, Slope, residual


def mse(prediction: Array, y: Array) -> Array:
    """mean r²"""
    return jnp.mean(residual(prediction, y) ** 2)


def half_mse(prediction: Array, y: Array) -> Array:
    """½ mean r²"""
    return mse(prediction, y) / 2


def make_mse() -> Loss:
    return Loss(mse, slope=Slope(-math.inf, math.inf, bend=0.5))


def make_half_mse() -> Loss:
    return Loss(half_mse, slope=Slope(-math.inf, math.inf, bend=1.0))
