"""The reference's own form of an analytic loss: its value and its derivative in NumPy."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from regjax.numerics.arrays import Features, Floats, Inputs, PerRow
from regjax.numerics.blocks import mean_square
from regjax.numerics.spread import sample_of, spread_of

if TYPE_CHECKING:
    from regjax.core.losses import Loss

# This many reweighted means bring a median close enough to Huber's centre to set a unit.
_REWEIGHTINGS = 5


class ExactLoss(NamedTuple):
    """A loss of the residual r whose derivative is a line, clipped to lie from `low` to `high`.

    The loss is the largest value of a r - ½ bend a² over low <= a <= high, and the a that attains
    it is the derivative. Squares have no clipping, the absolute and quantile losses have no bend,
    and Huber's loss has both.
    """

    low: float
    high: float
    bend: float

    @property
    def is_quadratic(self) -> bool:
        return self.high == np.inf

    @property
    def curved_reach(self) -> float:
        """The size of residual beyond which a kinked loss is a straight line."""
        return self.bend * self.high

    def slope(self, r: Floats) -> Floats:
        """Return the derivative of the loss at each residual."""
        if self.bend:
            return np.clip(r / self.bend, self.low, self.high)
        return (r > 0) * self.high + (r < 0) * self.low

    def each(self, r: Floats) -> Floats:
        """Return the loss of each residual."""
        if self.is_quadratic:
            return r * r / (2 * self.bend)
        if not self.bend:
            return np.maximum(r * self.high, r * self.low)
        slope = self.slope(r)
        return slope * (r - self.bend / 2 * slope)

    def mean(self, r: PerRow, weights: PerRow | None = None) -> float:
        if self.is_quadratic:
            return mean_square(r, weights) / (2 * self.bend)
        return float(np.average(self.each(r), weights=weights))

    def at(self, r: float) -> float:
        return float(self.each(np.array(r)))

    def rises(self, r: Floats, shift: Floats) -> Floats:
        """Return how much each row's kinked loss rises when its prediction shifts.

        Large residuals are clipped first, so that an outlier's rounding cannot drown the rise.
        """
        reach = np.abs(shift) + self.curved_reach  # beyond this, a row stays on one straight line
        r = np.clip(r, -reach, reach)
        return self.each(r - shift) - self.each(r)

    def change(self, r: PerRow, shift: PerRow, weights: PerRow | None = None) -> float:
        """Return the mean of `rises`."""
        return float(np.average(self.rises(r, shift), weights=weights))

    def spread(self, y: PerRow) -> float:
        """Return y's standard deviation, or under a kinked loss its typical distance."""
        return spread_of(y, robust=not self.is_quadratic)

    def of_best_constant(self, y: PerRow, weights: PerRow | None = None) -> float:
        """Return the least loss that a constant prediction reaches."""
        if y.min() == y.max():
            return 0.0
        if self.is_quadratic:
            return self.mean(y - np.average(y, weights=weights), weights)
        share_below = self.high / (self.high - self.low)
        centre = np.quantile(y, share_below, method="inverted_cdf", weights=weights)
        for _ in range(_REWEIGHTINGS if self.bend else 0):
            trust = 1 / np.maximum(np.abs(y - centre), self.curved_reach)
            centre += np.average(y - centre, weights=trust if weights is None else trust * weights)
        return self.mean(y - centre, weights)

    def gap_unit(self, y: PerRow, residuals: PerRow, weights: PerRow | None = None) -> float:
        """Return the loss that counts as a gap of 1, which is that of the best constant.

        Under a kinked loss one wild y would hide a wrong fit, so the unit is capped at the loss of
        a typical distance. That is the distance of y from its median or, if an outlier has pulled
        the optimum further than that, the typical size of the optimum's `residuals`.
        """
        constant = self.of_best_constant(y, weights)
        if not constant:
            return self.at(self.spread(y))
        if self.is_quadratic:
            return constant
        typical = max(self.spread(y), float(np.median(np.abs(sample_of(residuals)))))
        return min(constant, self.at(typical) if self.bend else typical)


def exact_form(loss: "Loss") -> ExactLoss | None:
    """Return the loss in NumPy, or None if it is not analytic."""
    return ExactLoss(*loss.slope) if loss.slope else None


def analytic_form(loss: "Loss") -> ExactLoss:
    """Return the loss in NumPy. It must be analytic."""
    assert loss.slope
    return ExactLoss(*loss.slope)


def monomials(x: Inputs, terms: tuple[tuple[int, ...], ...]) -> Features:
    """Evaluate the terms as plain powers, which are what the user's coefficients multiply."""
    return np.array([x[:, list(term)].prod(axis=1) for term in terms])
