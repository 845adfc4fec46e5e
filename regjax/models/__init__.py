"""The built-in models: pure functions of (params, x) that run on NumPy and trace under JAX."""

from regjax.models.functions import linear, origin, poly

__all__ = ["linear", "origin", "poly"]
