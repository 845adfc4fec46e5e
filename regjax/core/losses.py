"""The losses: each is a mean over rows, of (prediction, y)."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def _residual(prediction: Array, y: Array) -> Array:
    # (n, 1) against (n,) would broadcast to (n, n) and give a plausible, wrong loss.
    if prediction.shape != y.shape:
        raise ValueError(f"prediction has shape {prediction.shape}, but y has shape {y.shape}")
    return y - prediction


def _kinked(r: Array, below: ArrayLike, above: ArrayLike) -> Array:
    """Two lines that meet at r = 0, with slope 0 there: jnp.abs has slope 1, which moves a perfect fit."""
    return jnp.mean(r * jnp.where(r > 0, above, jnp.where(r < 0, below, 0.0)))


def mse(prediction: Array, y: Array) -> Array:
    """mean r²"""
    return jnp.mean(_residual(prediction, y) ** 2)


def half_mse(prediction: Array, y: Array) -> Array:
    """½ mean r²"""
    return mse(prediction, y) / 2


def mae(prediction: Array, y: Array) -> Array:
    """mean |r|"""
    return _kinked(_residual(prediction, y), -1.0, 1.0)


def quantile(prediction: Array, y: Array, q: Array | float = 0.5) -> Array:
    """The mean of q r where r = y - prediction is positive, and of (q - 1) r where it is negative."""
    return _kinked(_residual(prediction, y), q - 1, q)


def huber(prediction: Array, y: Array, delta: Array | float = 1.0) -> Array:
    """The mean of ½ r² where |r| <= delta, and of delta (|r| - ½ delta) beyond."""
    r = _residual(prediction, y)
    inner = jnp.clip(r, -delta, delta)
    return jnp.mean(inner * (r - inner / 2))
