"""Mini-batches from seeded shuffles, gathered on the host so that a step's cost is free of the row count."""

import numpy as np

from regjax.core.loop import Rows
from regjax.study.problem import Problem


class Shuffler:
    """Each epoch visits every row once, so its last batch may be short."""

    def __init__(self, problem: Problem, size: int, seed: int) -> None:
        self.problem, self.size, self.rng = problem, size, np.random.default_rng([seed, 1])
        self.waiting = np.empty((0, size), int)  # row indices, with -1 for padding

    def take(self, steps: int, span: int) -> Rows:
        """The next `steps` mini-batches, in arrays with room for `span`."""
        rows = self.problem.count
        while len(self.waiting) < steps:
            epochs = self.rng.permuted(np.tile(np.arange(rows), (4096 // rows + 1, 1)), axis=1)
            epochs = np.pad(epochs, ((0, 0), (0, -rows % self.size)), constant_values=-1)
            self.waiting = np.vstack([self.waiting, epochs.reshape(-1, self.size)])
        order, self.waiting = (
            np.pad(self.waiting[:steps], ((0, span - steps), (0, 0))),
            self.waiting[steps:],
        )
        # A short batch is filled with other rows. They count only if the loss cannot leave rows out.
        mask = order >= 0
        x, y, weight, penalty = self.problem.mini_batches(
            np.where(mask, order, np.arange(self.size))
        )
        penalty = None if penalty is None else np.broadcast_to(penalty, (span, *penalty.shape))
        if not self.problem.rowwise:
            return Rows(x[:, None], y[:, None], np.full(span, weight), None, penalty)
        return Rows(
            x[:, None], y[:, None], weight * self.size / mask.sum(axis=1), mask[:, None], penalty
        )
