"""Calls a program that was compiled for one number of lanes on any number of them.

A lane is one of several independent problems that are computed side by side. The lanes and the
results are trees of arrays, whose first axis is the lane.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.core.compiled import FOR_BRIEF_WORK, Options, compiled
from regjax.numerics.blocks import aligned_empty

Lanes = TypeVar("Lanes")


def in_lanes(call: Callable[[Lanes], Any], lanes: Lanes, width: int, fills_up: bool = True) -> Any:
    """Apply `call` to `width` lanes at a time, and join the results into NumPy arrays.

    If `fills_up`, the last call is padded to the full width with copies of the last lane.
    """
    leaves, tree = jax.tree.flatten(lanes)
    count, outputs = len(leaves[0]), []
    for first in range(0, count, width):
        if first + width <= count or not fills_up:
            some = [leaf[first : first + width] for leaf in leaves]
        else:
            filled_up = np.minimum(np.arange(first, first + width), count - 1)
            some = [leaf[filled_up] for leaf in leaves]
        outputs.append(jax.tree.map(np.asarray, call(jax.tree.unflatten(tree, some))))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *outputs)


class Tiles(NamedTuple):
    """The layout of a call that loops over at most `most` tiles, each of `width` lanes.

    A tile is small enough for its arrays to stay in the processor's cache. The loop over the tiles
    is compiled, which saves a call from Python for each, and it skips those that are not needed.
    """

    width: int
    most: int
    is_brief: bool  # whether there is too little work to pay for an optimized compile


def _options(function: object, fixed: object, tiles: Tiles, *arrays: object) -> Options | None:
    return FOR_BRIEF_WORK if tiles.is_brief else None


@compiled(static=3, options=_options)
def _take_tiles(
    function: Callable[..., Any], fixed: object, tiles: Tiles, lanes: Any, shared: Any, needed: int
) -> Any:
    """Apply `function` to each of the first `needed` tiles. The others' results are zeros."""
    one_tile = jax.jit(partial(function, fixed))  # so that it is traced once

    def at(tile: Array | int) -> Any:
        return one_tile(jax.tree.map(lambda leaf: leaf[tile], lanes), shared)

    def take(tile: Array, found: Any) -> Any:
        return jax.tree.map(lambda leaf, new: leaf.at[tile].set(new), found, at(tile))

    shapes = jax.eval_shape(at, 0)
    blank = jax.tree.map(lambda leaf: jnp.zeros((tiles.most, *leaf.shape), leaf.dtype), shapes)
    return jax.lax.fori_loop(0, needed, take, blank)


def in_tiles(
    function: Callable[..., Any], fixed: object, tiles: Tiles, lanes: Any, shared: Any
) -> Any:
    """Compute `function(fixed, tile, shared)` for each tile of the lanes, and join the results.

    `fixed` is compiled in, and must be hashable. The lanes must fit into `tiles.most` tiles.
    """
    count, (width, most, _) = len(jax.tree.leaves(lanes)[0]), tiles
    needed = -(-count // width)

    def laid_out(leaf: np.ndarray) -> np.ndarray:
        """Reshape to (tiles, width, ...). Copies of the last lane fill the last tile in use."""
        room = aligned_empty((most * width, *leaf.shape[1:]), leaf.dtype)
        room[:count], room[count : needed * width] = leaf, leaf[-1]
        return room.reshape(most, width, *leaf.shape[1:])

    found = _take_tiles(function, fixed, tiles, jax.tree.map(laid_out, lanes), shared, needed)
    return jax.tree.map(
        lambda leaf: np.asarray(leaf).reshape(most * width, *leaf.shape[2:])[:count], found
    )
