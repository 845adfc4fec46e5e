"""The built-in models: pure functions of (params, x) that run on NumPy and trace under `jax.grad` and `jax.jit`."""

from regjax.models.functions import linear, origin, poly

__all__ = ["linear", "origin", "poly"]
