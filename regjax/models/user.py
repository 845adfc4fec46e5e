"""A user's own model, as a function of a flat parameter vector and of x with its rows last."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Shapes = tuple[tuple[str, int | None], ...]  # each key of a dict of parameters, and its length; None for a scalar


def flatten_init(init: tuple[Any, ...]) -> tuple[np.ndarray, Shapes, list[str]]:
    """The parameters as a vector, how to rebuild the dict if they were one, and their names."""
    if not isinstance(init[0], tuple):
        return np.array(init), (), [f"p[{i}]" for i in range(len(init))]
    shapes = tuple((key, len(value) if isinstance(value, tuple) else None) for key, value in init)
    names = [key if size is None else f"{key}[{i}]" for key, size in shapes for i in range(size or 1)]
    return np.hstack([value for _, value in init]), shapes, names


def call(function: Callable[..., Any], shapes: Shapes, params: Any, x: Any) -> Any:
    named, start = {}, 0
    for key, size in shapes:
        named[key] = params[start] if size is None else params[start : start + size]
        start += size or 1
    return function(named or params, x[0] if len(x) == 1 else x.T)


def evaluate(
    function: Callable[..., Any], shapes: Shapes, params: np.ndarray, x: np.ndarray, jacobian: bool
) -> np.ndarray:
    """The predictions at (rows, columns) x, or their (rows, parameters) Jacobian."""
    model = partial(call, function, shapes)
    with jax.enable_x64(True):
        return np.asarray((jax.jacfwd(model) if jacobian else model)(jnp.asarray(params), jnp.asarray(x.T)))
