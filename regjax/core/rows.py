"""Rows as the loop reads them: in blocks, of which it may need only the first few."""

from collections.abc import Callable
from typing import Annotated, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from regjax.core.penalties import PenaltyTerms
from regjax.numerics.arrays import Floats, Params, Square

Numbers = Floats | Array  # NumPy arrays go in and come out, and are JAX's own inside
Tree = TypeVar("Tree")


class Anchor(NamedTuple):
    """Parameters, with a way to measure the distance from them."""

    centre: Params
    metric: Square

    def distance(self, params: Numbers) -> Array:
        return jnp.sqrt(jnp.sum((self.metric @ (params - self.centre)) ** 2))


class Bounds(NamedTuple):
    """On each parameter; infinite where there is none."""

    low: Params
    high: Params

    def clip(self, params: Numbers) -> Array:
        return jnp.clip(params, self.low, self.high)

    def holds_back(self, params: Numbers, gradient: Numbers) -> Array:
        """Which parameters stand on a bound that descent would not leave."""
        at_low, at_high = jnp.less_equal(params, self.low), jnp.greater_equal(params, self.high)
        return (at_low & (gradient >= 0)) | (at_high & (gradient <= 0))


class Screen(NamedTuple):
    """Within `radii[k]` of its place, a few rows have the loss of all blocks from the k-th on.

    Those are the k-th of `x`, `y` and `weights`. The last stand for no block, and weigh nothing.
    """

    place: Anchor
    radii: Annotated[Floats, "blocks"]  # rising
    x: Annotated[Floats, "blocks+1 features few"]
    y: Annotated[Floats, "blocks+1 few"]
    weights: Annotated[Floats, "blocks+1 few"]

    def blocks_in_doubt(self, params: Numbers) -> Array:
        return len(self.radii) - jnp.sum(self.place.distance(params) < self.radii)


class Rows(NamedTuple):
    """Rows in blocks that fit the cache. The loss is `scale` times the sum of the blocks' means."""

    x: Annotated[Floats, "blocks features rows"]
    y: Annotated[Floats, "blocks rows"]
    scale: float | Floats
    weights: Annotated[Floats, "blocks rows"] | None = None  # 0 for padding; None if all are 1
    penalty: PenaltyTerms | None = None  # only rows of a single block have one
    screen: Screen | None = None


def sum_over_blocks(function: Callable[..., Tree], rows: Rows, params: Numbers) -> Tree:
    """Of function(params, x, y, weights), which must be a mean loss or its gradient."""
    blocks = (rows.x, rows.y, rows.weights)

    def of_block(arrays: object, index: Array | int) -> Tree:
        return function(params, *jax.tree.map(lambda array: array[index], arrays))

    def add_block(index: Array, total: Tree) -> Tree:
        return jax.tree.map(jnp.add, total, of_block(blocks, index))

    if screen := rows.screen:
        in_doubt = screen.blocks_in_doubt(params)
        of_the_rest = of_block((screen.x, screen.y, screen.weights), in_doubt)
        return jax.lax.fori_loop(0, in_doubt, add_block, of_the_rest)
    if len(rows.y) == 1:
        return of_block(blocks, 0)
    of_each_block = jax.lax.map(lambda block: function(params, *block), blocks)
    return jax.tree.map(lambda array: array.sum(0), of_each_block)
