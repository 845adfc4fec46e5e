"""The rows in the form that the training loop reads, and the bounds on its parameters.

Rows come in blocks. With a screen, the loop reads only the first few blocks and a summary of the
rest.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from regjax.core.penalties import PenaltyTerms
from regjax.numerics.arrays import Floats, Params, Square

Numbers = Floats | Array  # an array that is NumPy's outside a compiled function, and JAX's inside
Tree = TypeVar("Tree")


class Anchor(NamedTuple):
    """A point in parameter space, from which the distance is |metric @ (params - centre)|."""

    centre: Params
    metric: Square

    def distance(self, params: Numbers) -> Array:
        return jnp.sqrt(jnp.sum((self.metric @ (params - self.centre)) ** 2))


class Bounds(NamedTuple):
    """The lower and upper bound of each parameter, which are infinite where there is none."""

    low: Params
    high: Params

    def clip(self, params: Numbers) -> Array:
        return jnp.clip(params, self.low, self.high)

    def holds_back(self, params: Numbers, gradient: Numbers) -> Array:
        """Say which parameters stand on a bound that descent would not leave: the active set."""
        at_low, at_high = jnp.less_equal(params, self.low), jnp.greater_equal(params, self.high)
        return (at_low & (gradient >= 0)) | (at_high & (gradient <= 0))


class Screen(NamedTuple):
    """Summaries that spare the loop from reading rows which are far from a kink of the loss.

    While the parameters are within `radii[k]` of `place`, the few rows `x[k]`, `y[k]` and
    `weights[k]` have the same loss as all blocks from the k-th on. The last summary stands for no
    block, and has weights of 0. `prepare/screen.py` builds these.
    """

    place: Anchor
    radii: Annotated[Floats, "blocks"]  # in rising order
    x: Annotated[Floats, "blocks+1 features few"]
    y: Annotated[Floats, "blocks+1 few"]
    weights: Annotated[Floats, "blocks+1 few"]

    def blocks_in_doubt(self, params: Numbers) -> Array:
        """Count the first blocks, which must be read in full at these parameters."""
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
    """Sum `function(params, x, y, weights)` over the blocks, using the screen if there is one.

    The function must give a mean loss or its derivatives, since a screen preserves only those.
    """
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
