"""A user's own model, as a function of a flat parameter vector and of x with its rows last."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from regjax.arrays import Floats, Inputs, Params
from regjax.config.options import Init
from regjax.core.compiled import compiled
from regjax.core.functions import Keyed, differentiable_fingerprint, fingerprint
from regjax.core.singular import guard_singularities

# Each key of a dict of parameters, and its length; None for a scalar. Empty for a plain vector.
Shapes = tuple[tuple[str, int | None], ...]


def flatten_init(init: Init) -> tuple[Params, Shapes, tuple[str, ...]]:
    """The parameters as a vector, how to rebuild the dict if they were one, and their names."""
    entries = [entry for entry in init if isinstance(entry, tuple)]
    if not entries:
        return np.array(init, float), (), tuple(f"p[{index}]" for index in range(len(init)))
    shapes = tuple(
        (key, len(value) if isinstance(value, tuple) else None) for key, value in entries
    )
    names: list[str] = []
    for key, size in shapes:
        names += [key] if size is None else [f"{key}[{index}]" for index in range(size)]
    return np.hstack([value for _, value in entries]), shapes, tuple(names)


@dataclass(frozen=True)
class FlatModel:
    function: Callable[..., Array]
    shapes: Shapes

    def _zeros(self) -> dict[str, Floats]:
        return {key: np.zeros(() if size is None else size) for key, size in self.shapes}

    def with_user_x(self, params: object, x: Floats | Array) -> Array:
        """The user's x is (rows,) for one column, and (rows, columns) for several."""
        return self.function(params, x[0] if len(x) == 1 else x.T)

    def __call__(self, params: Array, x: Array) -> Array:
        if not self.shapes:
            return self.with_user_x(params, x)
        zeros = self._zeros()
        _, unravel = ravel_pytree(list(zeros.values()))  # a list, since JAX sorts a dict's keys
        return self.with_user_x(dict(zip(zeros, unravel(params))), x)

    def on_numpy(self, params: Params, x: Floats) -> Array:
        """Arrays of the right sizes that raise IndexError, where JAX's read past their end."""
        return self.with_user_x(self._zeros() or params, x)


@compiled(static=2)
def _evaluate(model: Keyed[Array], jacobian: bool, params: Floats, x: Floats) -> Array:
    if jacobian:
        return jax.jacfwd(guard_singularities(model))(params, x)
    if params.ndim == 2:
        return jax.lax.map(lambda each: model(each, x), params)
    return model(params, x)


def evaluate(
    function: Callable[..., object], shapes: Shapes, params: Floats, x: Inputs, jacobian: bool
) -> Floats:
    """The predictions, or their (rows, parameters) Jacobian.

    For (points, parameters), the predictions are (points, rows).
    """
    model = FlatModel(cast("Callable[..., Array]", function), shapes)
    identify = differentiable_fingerprint if jacobian else fingerprint
    with jax.enable_x64(True):
        key = identify(model, np.atleast_2d(params)[0], x.T)
        return np.asarray(_evaluate(Keyed(model, key), jacobian, params, x.T))
