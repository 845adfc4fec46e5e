"""Mini-batches from seeded shuffles, gathered on the host, so that no step reads all rows."""

import numpy as np

from regjax.core.loop import Rows
from regjax.prepare.prepared import Pool

_PADDING = -1
_SHUFFLED_AT_ONCE = 4096  # rows; a small data set is shuffled for many epochs in one call


class Shuffler:
    """Each epoch visits every row once, so its last batch may be short.

    Without a seed, it visits them in their order.
    """

    def __init__(self, pool: Pool, size: int, seed: int | None) -> None:
        self.pool = pool
        self.size = size
        self.rng = None if seed is None else np.random.default_rng([seed, 1])
        self.waiting = np.empty((0, size), int)  # (batches, size) row indices

    def _shuffle(self) -> None:
        count = len(self.pool.y)
        in_order = np.tile(np.arange(count), (_SHUFFLED_AT_ONCE // count + 1, 1))
        epochs = self.rng.permuted(in_order, axis=1) if self.rng else in_order
        epochs = np.pad(epochs, ((0, 0), (0, -count % self.size)), constant_values=_PADDING)
        self.waiting = np.vstack([self.waiting, epochs.reshape(-1, self.size)])

    def take(self, steps: int, span: int) -> Rows:
        """The next `steps` mini-batches, in arrays with room for `span`."""
        while len(self.waiting) < steps:
            self._shuffle()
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
        penalty = np.broadcast_to(pool.penalty, (span, *pool.penalty.shape))
        return Rows(x, y, scale, weights[:, None], penalty)
