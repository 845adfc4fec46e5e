"""Adapts a user's own model to the form that the engine calls, and evaluates it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.core.compiled import brief_if_small, compiled
from regjax.core.functions import Keyed, differentiable_fingerprint, fingerprint
from regjax.core.singular import guard_singularities
from regjax.models.parameters import Shapes
from regjax.numerics.arrays import Floats, Inputs, Params


@dataclass(frozen=True)
class FlatModel:
    """A user's function, made to take a flat parameter vector and x of shape (columns, rows)."""

    function: Callable[..., Array]
    shapes: Shapes

    def with_user_x(self, params: object, x: Floats | Array) -> Array:
        """Call the function with x as (rows,) for one column, and (rows, columns) for several."""
        return self.function(params, x[0] if len(x) == 1 else x.T)

    def __call__(self, params: Array, x: Array) -> Array:
        return self.with_user_x(self.shapes.unpack(params, jnp), x)

    def on_numpy(self, params: Params, x: Floats) -> Array:
        """Call the function on NumPy arrays, which raise IndexError where JAX's would clamp."""
        return self.with_user_x(self.shapes.unpack(params), x)


@compiled(static=2, options=brief_if_small)
def _evaluate(model: Keyed[Array], jacobian: bool, params: Floats, x: Floats) -> Array:
    if jacobian:
        return jax.jacfwd(guard_singularities(model))(params, x)
    if params.ndim == 2:
        return jax.lax.map(lambda each: model(each, x), params)
    return model(params, x)


def evaluate(
    function: Callable[..., object], shapes: Shapes, params: Floats, x: Inputs, jacobian: bool
) -> Floats:
    """Return the predictions at x, or their (rows, parameters) Jacobian.

    If `params` has the shape (points, parameters), the predictions have the shape (points, rows).
    """
    model = FlatModel(cast("Callable[..., Array]", function), shapes)
    identify = differentiable_fingerprint if jacobian else fingerprint
    with jax.enable_x64(True):
        key = identify(model, np.atleast_2d(params)[0], x.T)
        return np.asarray(_evaluate(Keyed(model, key), jacobian, params, x.T))
