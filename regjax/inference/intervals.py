"""Computes the ends of intervals, from a bootstrap's draws and for a new observation."""

import math
from typing import NamedTuple

import numpy as np

from regjax.numerics.arrays import Floats


def draws_needed(level: float) -> int:
    """Return the fewest draws whose least and greatest enclose the percentiles of this level."""
    return math.ceil(round(2 / (1 - level), 6)) - 1


def percentile_ends(draws: Floats, level: float) -> Floats:
    """Return the lower and upper ends of the percentile interval, or NaN for too few draws.

    The draws lie along the first axis. The k-th of n sorted draws stands for the quantile k / (n +
    1), so that the interval is not too short on average.
    """
    if len(draws) < draws_needed(level):
        return np.full((2, *draws.shape[1:]), np.nan)
    with np.errstate(invalid="ignore"):  # between draws that are infinite
        return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")


def prediction_margin(
    confidence: Floats, classical: Floats, noise: Floats | float, is_classical: bool
) -> Floats:
    """The distance from a fitted value to an end of its prediction interval.

    Each part is such a distance: that of the confidence interval, that of the classical one, and
    that of the new observation's noise. The fit's own part is the larger of the first two, so the
    result contains the confidence interval. If `is_classical`, it is the classical prediction
    interval wherever that contains it.
    """
    if is_classical:
        usual = np.hypot(classical, noise)
        return np.where(confidence > usual, confidence, usual)
    return np.hypot(np.fmax(confidence, classical), noise)


class Estimates(NamedTuple):
    """Values that follow from a fit, with their errors and intervals. What is unknown is NaN."""

    value: Floats
    stderr: Floats
    lower: Floats
    upper: Floats
