"""Tests residuals for serial correlation, and computes Newey-West errors that allow for it.

Every array has a first axis for the fits. Fits with fewer rows are padded at the end.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from regjax.numerics.arrays import (
    Flags,
    Floats,
    GroupFeatures,
    GroupRows,
    GroupSquares,
    Indices,
    PerGroup,
)

# With fewer steps, the correlation says more of the model's terms than of the noise.
FEWEST_STEPS = 20
_STRONGEST = 0.97  # caps the correlation from which the lags are worked out, as Andrews advises


class Along(StrEnum):
    """What puts the rows in order."""

    DATE = "date"
    X = "x"
    TABLE = "table"


class Series(NamedTuple):
    """Each fit's rows as a series of steps. Rows with the same date make one step."""

    lengths: Indices  # in steps
    order: Indices | None = None  # (fits, rows); None if the rows are in order already
    steps: Indices | None = None  # of the ordered rows; None if each is a step of its own

    def arranged(self, values: GroupRows) -> GroupRows:
        """Sum the values in each step, and put the steps in order. Padding must be 0."""
        if self.order is not None:
            values = np.take_along_axis(values, self.order, axis=1)
        if self.steps is None:
            return values
        places = self.steps + values.shape[1] * np.arange(len(values))[:, None]
        sums: Floats = np.bincount(places.ravel(), values.ravel(), values.size).astype(float)
        return sums.reshape(values.shape)


def series_along(values: GroupRows, counts: Indices) -> Series:
    """Order each fit's rows by rising value, with equal values in one step."""
    is_row = np.arange(values.shape[1]) < counts[:, None]
    values, order = np.where(is_row, values, np.inf), None
    if (values[:, 1:] < values[:, :-1]).any():
        order = np.argsort(values, axis=1)
        values = np.take_along_axis(values, order, axis=1)
    rises = (values[:, 1:] > values[:, :-1]) & is_row[:, 1:]
    lengths = 1 + np.count_nonzero(rises, axis=1)
    if (lengths == counts).all():
        return Series(lengths, order)
    return Series(lengths, order, np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0))))


class Autocorrelation(NamedTuple):
    """One fit's entry of `Autocorrelations`."""

    correlation: float
    p: float
    lags: int


class Autocorrelations(NamedTuple):
    """The test of each fit. The correlation and its p are NaN for a fit that was not tested."""

    correlation: PerGroup  # of each step's residual with the next
    p: PerGroup  # of one so high, for independent noise
    lags: Indices  # that Newey-West errors should span

    @staticmethod
    def untested(fits: int) -> "Autocorrelations":
        return Autocorrelations(np.full(fits, np.nan), np.full(fits, np.nan), np.ones(fits, int))

    def of_fit(self, fit: int) -> Autocorrelation | None:
        found = Autocorrelation(
            float(self.correlation[fit]), float(self.p[fit]), int(self.lags[fit])
        )
        return None if np.isnan(found.correlation) else found

    def where(self, is_kept: Flags, others: "Autocorrelations") -> "Autocorrelations":
        """Take this test for the fits that are kept, and that of `others` for the rest."""
        pairs = zip(self, others)
        return Autocorrelations(
            *(np.where(is_kept, np.asarray(a), np.asarray(b)) for a, b in pairs)
        )


def autocorrelations(residuals: GroupRows, series: Series) -> Autocorrelations:
    """Test for a positive correlation at lag 1. The lags are Andrews' (1991) for Bartlett's kernel.

    The residuals are weighted, and in a unit that keeps their fourth powers in range.
    """
    from scipy.special import ndtr

    untested, is_long = Autocorrelations.untested(len(residuals)), series.lengths >= FEWEST_STEPS
    if not is_long.any():
        return untested
    r = series.arranged(residuals)
    products, squares = r[:, 1:] * r[:, :-1], np.vecdot(r, r)
    total = products.sum(axis=1)
    with np.errstate(invalid="ignore"):
        correlation = total / squares
        # The usual standard deviation, 1 / √n, would be too small for noise of uneven size.
        p = np.nan_to_num(ndtr(-total / np.sqrt(np.vecdot(products, products))), nan=1.0)
    rho = np.fmin(np.abs(correlation), _STRONGEST)
    bandwidth = 1.1447 * np.cbrt(4 * rho**2 / (1 - rho**2) ** 2 * series.lengths)
    lags = np.clip(np.rint(bandwidth).astype(int), 1, series.lengths // 4)
    return Autocorrelations(correlation, p, lags).where(is_long & (squares > 0), untested)


def newey_west_meat(scores: GroupFeatures, series: Series, lags: Indices) -> GroupSquares:
    """Compute the middle matrix, or meat, of Newey and West's sandwich covariance.

    It is the sum over all pairs of steps of (1 - their distance / (lags + 1)) × the product of
    their scores, where a score is a residual times its features. That equals the sum of squares of
    the scores' moving sums, so it costs the same for any lags. Summing the rows of one date first
    makes these Driscoll and Kraay's errors.
    """
    arranged = np.stack([series.arranged(each) for each in scores.swapaxes(0, 1)], axis=1)
    meat = np.empty((*scores.shape[:2], scores.shape[1]))
    for span in np.unique(lags).tolist():
        fits = lags == span
        running = np.pad(arranged[fits], ((0, 0), (0, 0), (span + 1, span))).cumsum(axis=2)
        windows = running[..., span + 1 :] - running[..., : -span - 1]
        meat[fits] = windows @ windows.mT / (span + 1)
    return meat
