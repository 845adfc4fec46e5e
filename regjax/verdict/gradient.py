"""Checks the gradient that the loop steps by against one that JAX had no part in."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import Params
from regjax.training.trace import Probe

# The relative error that passes, against a derivative by hand and against finite differences.
ANALYTIC_TOLERANCE = 1e-9
DIFFERENCE_TOLERANCE = 1e-4
# After an error this small, no shorter difference is tried.
_BEYOND_DOUBT = 1e-7
# Three differences in a row that agree this closely have measured the derivative.
_STEADY = 1e-5
# A change in the loss counts only if it is this many times the loss's rounding.
_VISIBLE = 1e6
# So many differences are tried, each this many times shorter. They cover twelve decades.
_STEPS = 20
_SHORTENING = 4


class GradientCheck(NamedTuple):
    error: float  # the largest relative difference; NaN if rounding allowed no comparison
    passed: bool


def against_calculus(probe: Probe, loss: ExactLoss) -> GradientCheck:
    """Compare a linear model's gradient with -Xᵀ loss'(r) / n, plus that of any ridge."""
    params, rows = probe.params, probe.rows
    expected = np.zeros(len(params))
    summed = np.zeros(len(params))  # the size of the terms in each entry
    for block, (x, y) in enumerate(zip(rows.x, rows.y)):
        slopes = loss.slope(y - params @ x) * rows.scale / len(y)
        if rows.weights is not None:
            slopes = slopes * rows.weights[block]
        expected -= x @ slopes
        summed += np.abs(x) @ np.abs(slopes)
    if rows.penalty and (ridge_rows := rows.penalty.ridge_rows) is not None:
        expected += 2 * ridge_rows.T @ (ridge_rows @ params)
    summed += np.abs(expected)
    error = float(np.max(np.abs(probe.gradient - expected) / np.where(summed > 0, summed, 1)))
    return GradientCheck(error, error <= ANALYTIC_TOLERANCE)


def _difference_error(
    value: Callable[[float], float], at: float, slope: float, longest: float, rounding: float
) -> float:
    """Compare one slope with ever shorter central differences.

    Return the least relative error, or NaN if no difference could measure the derivative.
    """
    estimates, errors, steady_errors = [], [], []
    for step in longest / float(_SHORTENING) ** np.arange(_STEPS):
        below, above = at - step, at + step
        rise = value(above) - value(below)
        if not abs(rise) > _VISIBLE * rounding:
            continue
        estimate = rise / (above - below)
        error = abs(estimate - slope) / max(abs(estimate), abs(slope))
        if error < _BEYOND_DOUBT:
            return float(error)
        estimates.append(estimate)
        errors.append(error)
        if len(estimates) >= 3 and np.ptp(estimates[-3:]) <= _STEADY * abs(estimate):
            steady_errors.append(error)
    # Differences that never settle can bear a derivative out, but they cannot refute it.
    agreeing = [error for error in errors if error <= DIFFERENCE_TOLERANCE]
    return float(min(steady_errors or agreeing, default=np.nan))


def against_differences(
    gradient: Params,
    params: Params,
    value: Callable[[Params], float],
    steps: Params,
    rounding: float,
) -> GradientCheck:
    """Compare a gradient with central differences of `value`, one parameter at a time.

    `steps` are the longest differences to try, and `rounding` is the rounding error of the loss.
    """

    def along(index: int, changed: float) -> float:
        return value(np.where(np.arange(len(params)) == index, changed, params))

    if not np.isfinite(gradient).all():
        return GradientCheck(np.inf, False)
    errors = [
        _difference_error(partial(along, index), params[index], gradient[index], step, rounding)
        for index, step in enumerate(steps)
    ]
    worst = float(np.fmax.reduce(errors))
    return GradientCheck(worst, not worst > DIFFERENCE_TOLERANCE)
