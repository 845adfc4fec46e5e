"""The pinball loss, whose optimum is a quantile."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from regjax.core.losses.loss import Loss, Slope, residual


def two_lines(r: Array, below: ArrayLike, above: ArrayLike) -> Array:
    """Compute `below` × r where r is negative, and `above` × r where it is positive.

    The derivative at r = 0 is 0. That of `jnp.abs` is 1 there, which would move a perfect fit.
    """
    return r * jnp.where(r > 0, above, jnp.where(r < 0, below, 0.0))


def quantile(prediction: Array, y: Array, q: Array | float = 0.5) -> Array:
    """The mean of q r where r = y - prediction is positive, and of (q - 1) r where it is not."""
    return jnp.mean(two_lines(residual(prediction, y), q - 1, q))


def make_quantile(q: float) -> Loss:
    return Loss(quantile, {"q": q}, Slope(q - 1, q, bend=0.0))
