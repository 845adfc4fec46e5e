"""Draws mini-batches from seeded shuffles.

The rows are gathered in NumPy, so that no step of the loop has to read them all.
"""

from collections.abc import Iterator
from itertools import chain

import jax
import numpy as np

from regjax.core.rows import Rows
from regjax.numerics.arrays import Indices
from regjax.prepare.prepared import Pool

_PADDING = -1
_SHUFFLED_AT_ONCE = 4096  # rows; a small data set is shuffled for many epochs in one call


def _epochs(count: int, size: int, seed: int | None) -> Iterator[Indices]:
    """Yield row numbers without end, in arrays of shape (batches, size).

    An epoch visits each row once, so its last batch may end in padding.
    """
    rng = None if seed is None else np.random.default_rng([seed, 1])
    in_order = np.tile(np.arange(count), (_SHUFFLED_AT_ONCE // count + 1, 1))
    while True:
        epochs = rng.permuted(in_order, axis=1) if rng else in_order
        epochs = np.pad(epochs, ((0, 0), (0, -count % size)), constant_values=_PADDING)
        yield epochs.reshape(-1, size)


def batches(count: int, size: int, seed: int | None) -> Iterator[Indices]:
    """Yield the row numbers of each step. Without a seed, the rows come in their order."""
    for batch in chain.from_iterable(_epochs(count, size, seed)):
        yield batch[batch != _PADDING]


class Shuffler:
    """Hands out the mini-batches of one run in turn, as `Rows` for the loop."""

    def __init__(self, pool: Pool, size: int, seed: int | None) -> None:
        self.pool = pool
        self.size = size
        self.epochs = _epochs(len(pool.y), size, seed)
        self.waiting = np.empty((0, size), int)

    def take(self, steps: int, span: int) -> Rows:
        """Return the next `steps` mini-batches, in arrays with room for `span` of them."""
        while len(self.waiting) < steps:
            self.waiting = np.vstack([self.waiting, next(self.epochs)])
        order = np.pad(self.waiting[:steps], ((0, span - steps), (0, 0)))
        self.waiting = self.waiting[steps:]

        # A short batch is filled with other rows. They count only if the loss cannot leave any out.
        pool, is_real = self.pool, order != _PADDING
        order = np.where(is_real, order, np.arange(self.size))
        x = pool.x.take(order, axis=0).swapaxes(1, 2)[:, None]
        y = pool.y[order][:, None]
        if not pool.is_rowwise:
            return Rows(x, y, np.full(span, pool.scale))
        weights = is_real * (1.0 if pool.weights is None else pool.weights[order])
        scale = pool.scale * self.size / is_real.sum(axis=1)
        if pool.penalty is None:
            return Rows(x, y, scale, weights[:, None])
        penalty = jax.tree.map(
            lambda array: np.broadcast_to(array, (span, *np.shape(array))), pool.penalty
        )
        return Rows(x, y, scale, weights[:, None], penalty)
