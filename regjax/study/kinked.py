"""A built-in model under MAE, a quantile or Huber's loss, which need every row at every step."""

import numpy as np

from regjax.blocks import slices
from regjax.config.settings import Settings
from regjax.core.loop import Rows
from regjax.exact.losses import typical_size
from regjax.study.builtin import BuiltIn
from regjax.study.factored import Factored

EPS = np.finfo(float).eps


def _tail(x: np.ndarray) -> float:
    """How many typical distances from its median the farthest x lies."""
    deviations = (column - np.median(column[:: len(column) // 1000 + 1]) for column in x.T)
    return max(np.abs(each).max() / (typical_size(each) or 1.0) for each in deviations)


class Kinked(BuiltIn):
    def __init__(self, factored: Factored, run: Settings) -> None:
        y, residuals = factored.y - factored.centre, factored.solution.residuals
        typical = typical_size(y) or abs(factored.centre) or 1.0
        # A wild outlier pulls as hard from a million spreads away, and from there its loss drowns no other row's.
        far = 1e6 * max(typical, typical_size(residuals)) + 2 * run.loss.get("delta", 0.0)
        self.near_y = y = np.where(
            np.abs(residuals) > far, factored.exact_fit + far * np.sign(residuals), y
        )
        # Steps are measured in y's spread, which outliers must not inflate unless x has as long a tail.
        spread = float(np.sqrt(np.mean(y**2))) or typical
        if spread > 1e4 * typical:
            spread = min(spread, typical * max(1e4, _tail(factored.x)))
        super().__init__(factored, run, spread)
        scaling, loss, self.unit = self.scaling, self.exact_loss, factored.unit

        near_loss, size = loss.mean(np.clip(residuals, -far, far)), np.abs(y).mean()
        perfect = np.abs(residuals).mean() <= 1e-12 * size + 4 * EPS * abs(factored.centre)
        flat_loss = loss.mean(np.array([-size, size])) or self.unit
        rounding = max(1e-12 * flat_loss, near_loss) if perfect else 16 * EPS * flat_loss
        self.threshold = min(1e-6, max(1e-3 * self.base_loss, rounding) / self.unit)
        # Without an intercept the least loss can dwarf the unit, and no run beats its rounding.
        self.threshold = max(self.threshold, 16 * EPS * near_loss / self.unit)
        self.goal, self.baseline = 0.9 * self.threshold, near_loss / self.unit

        if loss.bend:
            self.loss_settings = {"delta": loss.high / scaling.scale}
            if (
                scaling.name != "none"
            ):  # or the gradient, and with it every step, would shrink with delta
                self.weight = 1 / min(1.0, self.loss_settings["delta"])
        self.y = (y + (factored.centre - scaling.offset)) / scaling.scale
        blocks = self._blocks()
        self.scoring = blocks._replace(
            weight=blocks.weight * scaling.scale ** (2 if loss.bend else 1) / self.unit
        )
        self.rows = None if run.batch_size else blocks._replace(weight=blocks.weight * self.weight)

    def _blocks(self) -> Rows:
        """Padded with rows of zeros, which add no loss, so that nearby row counts share a compile."""
        width = min(max(16, 1 << (self.count - 1).bit_length()), 512 if self.count < 8192 else 2048)
        y = np.pad(self.y, (0, -self.count % width)).reshape(-1, width)
        x = np.zeros((len(y), self.size, width))
        for block, start in zip(x, range(0, self.count, width)):
            block[:, : self.count - start] = self.scaling.features(
                self.factored.x[start : start + width]
            )
        return Rows(x, y, width / self.count)

    def _gaps(
        self, weights: np.ndarray, scores: np.ndarray, rounding: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        factored, loss, totals = self.factored, self.exact_loss, np.zeros(len(weights))
        for rows in slices(self.count, 16 * len(weights)):
            totals += loss.each(
                self.near_y[rows] - weights @ factored.basis.features(factored.x[rows])
            ).sum(axis=1)
        gaps = totals / self.count / self.unit - self.baseline
        steepest = np.minimum(loss.high - loss.low, 1e14 * rounding) if loss.bend else 1.0
        slack = 1e-9 * (1 + np.abs(gaps)) + 1e-13 * self.baseline + rounding * steepest / self.unit
        return np.maximum(gaps, 0), (np.abs(scores - gaps) <= slack) & (gaps >= -slack)
