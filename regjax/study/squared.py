"""A built-in model under a squared loss, compressed to p + 1 rows.

The R factor of [X y] has the same loss and gradient as the data, and that of [X, exact fit] has the gap. The
same model, loss and `jax.grad` run on those rows, so a step's cost does not depend on the row count.
"""

import numpy as np

from regjax.config.settings import SQUARED, Settings
from regjax.core.loop import Rows
from regjax.study.builtin import BuiltIn
from regjax.study.factored import Factored


class Squared(BuiltIn):
    compressed, threshold, goal, baseline = True, 1e-16, 1e-26, 0.0

    def __init__(self, factored: Factored, run: Settings, size: int) -> None:
        mean_square = factored.unit if factored.intercept else float(np.mean(factored.y**2))
        super().__init__(factored, run, np.sqrt(mean_square) or 1.0, size)
        scaling, self.factor = self.scaling, SQUARED[run.loss.name]
        # Without an intercept nothing is centred, so rounding is relative to y itself.
        self.unit = self.factor * max(factored.unit, 1e-12 * mean_square)
        self.base_loss += self.factor * run.l2 * float(np.sum(factored.solution.penalized**2))

        x = np.pad((factored.r @ scaling.mix).T, ((0, 0), (0, 1)))
        weights = factored.weights + (factored.centre - scaling.offset) * scaling.first
        y, best = (
            np.column_stack([weights @ factored.r.T, np.sqrt(factored.remainders)]) / scaling.scale
        )
        self.rows = None if run.batch_size else self._padded(x, y, 1.0)
        self.scoring = self._padded(x, best, scaling.scale**2 / self.unit)
        sizes = np.linalg.svd(x, compute_uv=False)
        self.curvature = (2 * self.factor * sizes[-1] ** 2, 2 * self.factor * sizes[0] ** 2)
        if run.batch_size:
            self.y = (factored.y - scaling.offset) / scaling.scale
            if factored.penalty is not None:
                self.penalty = np.sqrt(self.factor) * factored.penalty @ scaling.mix

    def _padded(self, x: np.ndarray, y: np.ndarray, weight: float) -> Rows:
        """One block, with zeros up to `size` parameters, so that smaller models share a compile."""
        extra = self.size - len(x)
        return Rows(
            np.pad(x, (0, extra))[None], np.pad(y, (0, extra))[None], weight * (self.size + 1)
        )

    def _gaps(
        self, weights: np.ndarray, scores: np.ndarray, rounding: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From the difference of the two fits, so that nothing cancels."""
        factored = self.factored
        distance = (
            np.sum(((weights - factored.weights[1]) @ factored.r.T) ** 2, axis=1)
            + factored.remainders[1]
        )
        gaps = distance * self.factor / self.unit
        slack = 1e-9 * (1 + np.sqrt(gaps)) + rounding / np.sqrt(self.unit)
        return gaps, np.abs(np.sqrt(np.abs(scores)) - np.sqrt(gaps)) <= slack
