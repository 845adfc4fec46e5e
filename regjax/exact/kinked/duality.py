"""Defines a fit under a kinked loss, and the certificate that it has been solved.

The duals of MAE, quantile and Huber fits are one program, which is linear for the first two:

    maximize Σ w (a y - ½ bend a²)  subject to  low <= a <= high  and  Q (w a) = 0

Here Q holds the features, w the weights, and a the dual variables, one for each row. By weak
duality no feasible a has a value above the loss of any fit, so a small gap between the two proves
both optimal.
"""

from dataclasses import dataclass

import numpy as np

from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import Features, Params, PerRow
from regjax.numerics.spread import typical_size
from regjax.numerics.tolerances import EPS

CERTIFIED = 1e-10  # a solution is certified if its `violation` is at most this
# The rounding error of a residual, as a share of the sizes summed in it. It has room for many
# terms.
RESIDUAL_ROUNDING = 16 * EPS
# The duality gap is measured relative to the loss. In that loss a residual counts as at most this
# many typical ones, or one wild y would hide a wrong fit.
WILD = 100


@dataclass(frozen=True)
class KinkedFit:
    """The problem of minimizing the mean of w × loss(y - params @ q)."""

    q: Features  # the features, each scaled to a mean square of 1
    y: PerRow
    loss: ExactLoss
    weights: PerRow | None = None  # scaled to a mean of 1

    def residuals(self, params: Params) -> PerRow:
        return self.y - params @ self.q

    def weighted(self, values: PerRow) -> PerRow:
        return values if self.weights is None else values * self.weights

    def mean_loss(self, residuals: PerRow) -> float:
        return float(np.mean(self.weighted(self.loss.each(residuals))))

    def rounding(self, params: Params) -> float:
        """Estimate how far rounding in float64 can move a residual."""
        return float(RESIDUAL_ROUNDING * (np.abs(params).sum() + typical_size(self.y)))

    def violation(self, params: Params, duals: PerRow) -> float:
        """Measure how far these parameters and duals are from being optimal.

        The result is the larger of two relative errors: the duals' infeasibility, which is the
        largest entry of |Q (w a)|, and the duality gap.
        """
        loss = self.loss
        duals = np.clip(duals, loss.low, loss.high)
        largest_dual = loss.high - loss.low
        if loss.bend:
            largest_dual = min(largest_dual, np.abs(self.y).max() / loss.bend)
        infeasibility = np.abs(self.q @ self.weighted(duals)).max() / len(self.y)
        infeasibility /= largest_dual or 1.0

        r = self.residuals(params)
        gap = np.mean(self.weighted(loss.each(r) - duals * (r - loss.bend / 2 * duals)))
        if gap > 0 and largest_dual:
            rounding = self.rounding(params)
            wild = WILD * typical_size(r, rounding)
            # A gap that rounding alone explains is certified, however small the loss.
            unit = self.mean_loss(np.clip(r, -wild, wild)) + largest_dual * rounding / CERTIFIED
            return float(max(infeasibility, gap / unit))
        return float(infeasibility)
