"""Calls a program that was compiled for one number of lanes, on any number of them."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

Lanes = TypeVar("Lanes")


def in_lanes(call: Callable[[Lanes], Any], lanes: Lanes, width: int) -> Any:
    """`lanes` and the result are trees of arrays, whose first axis is the lane."""
    leaves, tree = jax.tree.flatten(lanes)
    count, outputs = len(leaves[0]), []
    for first in range(0, count, width):
        if first + width <= count:
            some = [leaf[first : first + width] for leaf in leaves]
        else:
            filled_up = np.minimum(np.arange(first, first + width), count - 1)
            some = [leaf[filled_up] for leaf in leaves]
        outputs.append(jax.tree.map(np.asarray, call(jax.tree.unflatten(tree, some))))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *outputs)
