"""A user's own model, as a function of a flat parameter vector and of x with its rows last."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from regjax.core.compiled import compiled
from regjax.core.functions import Keyed, differentiable_fingerprint, fingerprint
from regjax.core.singular import guard_singularities

Shapes = tuple[
    tuple[str, int | None], ...
]  # each key of a dict of parameters, and its length; None for a scalar


def flatten_init(init: tuple[Any, ...]) -> tuple[np.ndarray, Shapes, list[str]]:
    """The parameters as a vector, how to rebuild the dict if they were one, and their names."""
    if not isinstance(init[0], tuple):
        return np.array(init), (), [f"p[{i}]" for i in range(len(init))]
    shapes = tuple((key, len(value) if isinstance(value, tuple) else None) for key, value in init)
    names = [
        key if size is None else f"{key}[{i}]" for key, size in shapes for i in range(size or 1)
    ]
    return np.hstack([value for _, value in init]), shapes, names


def call(function: Callable[..., Any], shapes: Shapes, params: Any, x: Any) -> Any:
    named, start = {}, 0
    for key, size in shapes:
        named[key] = params[start] if size is None else params[start : start + size]
        start += size or 1
    return function(named or params, x[0] if len(x) == 1 else x.T)


@compiled(static=2)
def _evaluate(model: Keyed, jacobian: bool, params: Any, x: Any) -> jax.Array:
    if jacobian:
        return jax.jacfwd(guard_singularities(model))(params, x)
    return (
        model(params, x) if params.ndim == 1 else jax.lax.map(lambda each: model(each, x), params)
    )


def evaluate(
    function: Callable[..., Any], shapes: Shapes, params: np.ndarray, x: np.ndarray, jacobian: bool
) -> np.ndarray:
    """The predictions at (rows, columns) x, or their (rows, parameters) Jacobian.

    For (points, parameters), the predictions are (points, rows).
    """
    model = partial(call, function, shapes)
    with jax.enable_x64(True):
        key = (differentiable_fingerprint if jacobian else fingerprint)(
            model, np.atleast_2d(params)[0], x.T
        )
        return np.asarray(_evaluate(Keyed(model, key), jacobian, params, x.T))
