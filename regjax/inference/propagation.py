"""Propagates the covariance of a fitted curve to its coefficients and its predictions.

A covariance C is kept as a *root*: a matrix L with C = L Lᵀ.
"""

from dataclasses import dataclass

import numpy as np

from regjax.data.variables import Variable
from regjax.data.weights import Weighting
from regjax.inference.intervals import percentile_ends, prediction_margin
from regjax.inference.uncertainty import ErrorKind, Uncertainty
from regjax.models.curve import Curve
from regjax.numerics.arrays import Floats, Inputs, PerRow, Square
from regjax.numerics.blocks import slices


def trusted_kind(curve: Curve, uncertainty: Uncertainty) -> ErrorKind:
    """Return the kind of errors whose covariance the curve keeps."""
    return ErrorKind.CLASSICAL if curve.error_root is None else uncertainty.trusted


def _root(curve: Curve, uncertainty: Uncertainty, kind: ErrorKind) -> Square:
    """Return a root of this kind's covariance of the curve's weights."""
    root = curve.root if kind is ErrorKind.CLASSICAL else curve.error_root
    assert root is not None
    return uncertainty.sigma * root if kind is ErrorKind.CLASSICAL else root


def covariance_root(curve: Curve, uncertainty: Uncertainty) -> Square:
    """Return a root of the coefficients' covariance. One that has no error gets a row of NaN."""
    kind = trusted_kind(curve, uncertainty)
    root = curve.to_user @ _root(curve, uncertainty, kind)
    return np.where(np.isnan(uncertainty.errors[kind].stderr)[:, None], np.nan, root)


@dataclass(frozen=True)
class PointErrors:
    """The standard error and the interval of the fitted mean or a new observation, at any points.

    A new observation is the mean of `repeats` measurements, whose `weights` are on the scale of the
    fit's.
    """

    curve: Curve
    uncertainty: Uncertainty
    level: float
    is_of_mean: bool  # True for a confidence interval, and False for a prediction interval
    weighting: Weighting | None  # gives a new observation's weight, from the inputs and the target
    inputs: tuple[Variable, ...]
    target: Variable
    has_classical_predictions: bool  # see `intervals.prediction_margin`

    @property
    def _trusted(self) -> ErrorKind:
        return trusted_kind(self.curve, self.uncertainty)

    def _of_mean(self, x: Inputs, kind: ErrorKind) -> PerRow:
        """Return this kind's standard error of the fitted mean at each point."""
        root = _root(self.curve, self.uncertainty, kind)
        return np.sqrt(self.curve.variance(x, root))

    def _of_noise(self, x: Inputs, weights: PerRow | None, repeats: int) -> PerRow | float:
        """Return the standard deviation of a new observation about the true curve."""
        weighting = self.weighting
        noise: float = self.uncertainty.sigma / repeats**0.5
        if not weighting:
            return noise
        with np.errstate(all="ignore"):
            if weights is None:
                y = self.curve.exact_curve()(x)
                weights = weighting.at(x, y, self.inputs, self.target)
            assert weights is not None
            return noise * np.sqrt(weighting.mean / np.where(weights > 0, weights, np.nan))

    def _confidence_margins(self, x: Inputs) -> Floats:
        """Return how far the confidence interval reaches below the exact fit, and above it."""
        curve, kind = self.curve, self._trusted
        if curve.draws is None:
            margin = self.uncertainty.multiplier(kind, self.level) * self._of_mean(x, kind)
            return np.array([margin, margin])
        ends = np.empty((2, len(x)))
        # A user's function may mix its rows, so it gets them all at once.
        is_rowwise = curve.basis or curve.formula
        for rows in slices(len(x), len(curve.draws)) if is_rowwise else [slice(None)]:
            ends[:, rows] = percentile_ends(curve.drawn(x[rows]), self.level)
        centre = curve.exact_curve()(x)
        return np.array([centre - ends[0], ends[1] - centre])

    def stderr(self, x: Inputs, weights: PerRow | None = None, repeats: int = 1) -> PerRow:
        of_mean = self._of_mean(x, self._trusted)
        if self.is_of_mean:
            return of_mean
        classical = self._of_mean(x, ErrorKind.CLASSICAL)
        noise = self._of_noise(x, weights, repeats)
        return prediction_margin(of_mean, classical, noise, self.has_classical_predictions)

    def margins(self, x: Inputs, weights: PerRow | None = None, repeats: int = 1) -> Floats:
        """Return how far the interval reaches below the exact fit and above it, as (2, rows)."""
        confidence = self._confidence_margins(x)
        if self.is_of_mean:
            return confidence
        classical = confidence[0]
        multiplier = self.uncertainty.multiplier(ErrorKind.CLASSICAL, self.level)
        if self._trusted is not ErrorKind.CLASSICAL:
            classical = multiplier * self._of_mean(x, ErrorKind.CLASSICAL)
        noise = multiplier * self._of_noise(x, weights, repeats)
        is_classical = self.has_classical_predictions
        return prediction_margin(confidence, classical, noise, is_classical)
