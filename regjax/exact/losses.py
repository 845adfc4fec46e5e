"""The reference's form of a loss of the residual: its value and derivative in NumPy."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from regjax.numerics.arrays import Features, Floats, Inputs, PerRow
from regjax.numerics.blocks import mean_square
from regjax.numerics.spread import sample_of, spread_of

if TYPE_CHECKING:
    from regjax.core.losses import Loss

_REWEIGHTINGS = 5  # bring a median close enough to Huber's centre, for a unit of measure


class ExactLoss(NamedTuple):
    """loss(r) = the largest a r - ½ bend a² over low <= a <= high. The best a is the derivative."""

    low: float
    high: float
    bend: float

    @property
    def is_quadratic(self) -> bool:
        return self.high == np.inf

    @property
    def curved_reach(self) -> float:
        """A kinked loss is a straight line beyond this residual."""
        return self.bend * self.high

    def slope(self, r: Floats) -> Floats:
        if self.bend:
            return np.clip(r / self.bend, self.low, self.high)
        return (r > 0) * self.high + (r < 0) * self.low

    def each(self, r: Floats) -> Floats:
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
        """How each row's kinked loss rises when predictions shift. No wild outlier can drown it."""
        reach = np.abs(shift) + self.curved_reach  # beyond this, a row stays on one straight line
        r = np.clip(r, -reach, reach)
        return self.each(r - shift) - self.each(r)

    def change(self, r: PerRow, shift: PerRow, weights: PerRow | None = None) -> float:
        return float(np.average(self.rises(r, shift), weights=weights))

    def spread(self, y: PerRow) -> float:
        return spread_of(y, robust=not self.is_quadratic)

    def of_best_constant(self, y: PerRow, weights: PerRow | None = None) -> float:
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
        """What a gap of 1 is: the loss of the best constant.

        Under a kinked loss one wild y would hide a wrong fit, so it is capped at the loss of a
        typical distance: of y from its median or, if an outlier has pulled the optimum further
        than that, of the optimum's `residuals`.
        """
        constant = self.of_best_constant(y, weights)
        if not constant:
            return self.at(self.spread(y))
        if self.is_quadratic:
            return constant
        typical = max(self.spread(y), float(np.median(np.abs(sample_of(residuals)))))
        return min(constant, self.at(typical) if self.bend else typical)


def exact_form(loss: "Loss") -> ExactLoss | None:
    """The loss in NumPy, if it is analytic."""
    return ExactLoss(*loss.slope) if loss.slope else None


def analytic_form(loss: "Loss") -> ExactLoss:
    """The loss in NumPy. It must be analytic."""
    assert loss.slope
    return ExactLoss(*loss.slope)


def monomials(x: Inputs, terms: tuple[tuple[int, ...], ...]) -> Features:
    """The derivative of a built-in model's predictions by its coefficients."""
    return np.array([x[:, list(term)].prod(axis=1) for term in terms])
