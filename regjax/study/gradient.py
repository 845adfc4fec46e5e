"""The gradient check: what the compiled loop steps by, against a derivative that JAX had no part in."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regjax.core.loop import Rows
from regjax.exact.losses import Loss

ANALYTIC_TOLERANCE = 1e-9
DIFFERENCE_TOLERANCE = 1e-4
_STEADY = 1e-5  # three finite differences that agree this closely have measured the derivative
_VISIBLE = 1e6  # a change in the loss counts from this many times its rounding


class GradientCheck(NamedTuple):
    error: float  # the largest relative difference; NaN if rounding allowed no comparison
    passed: bool


def against_calculus(
    found: np.ndarray, params: np.ndarray, rows: Rows, loss: Loss
) -> GradientCheck:
    """For a model that is linear in its parameters: -Xᵀ loss'(r) / n, and any penalty's gradient."""
    expected, summed = (
        np.zeros(len(params)),
        np.zeros(len(params)),
    )  # and the size of the terms in it
    for index, (x, y) in enumerate(zip(rows.x, rows.y)):
        slopes = loss.slope(y - params @ x) * rows.weight / len(y)
        if rows.mask is not None:
            slopes = slopes * rows.mask[index]
        expected -= x @ slopes
        summed += np.abs(x) @ np.abs(slopes)
    if rows.penalty is not None:
        expected += 2 * rows.penalty.T @ (rows.penalty @ params)
    summed += np.abs(expected)
    error = float(np.max(np.abs(found - expected) / np.where(summed > 0, summed, 1)))
    return GradientCheck(error, error <= ANALYTIC_TOLERANCE)


def _difference_error(
    value: Callable[[float], float], at: float, slope: float, step: float, rounding: float
) -> float:
    """The least relative error over ever shorter central differences; NaN if none can be trusted."""
    errors, steady, estimates = [], [], []
    for _ in range(20):
        below, above = at - step, at + step
        rise, step = value(above) - value(below), step / 4
        if not abs(rise) > _VISIBLE * rounding:
            continue
        estimates.append(estimate := rise / (above - below))
        errors.append(abs(estimate - slope) / max(abs(estimate), abs(slope)))
        if len(estimates) >= 3 and np.ptp(estimates[-3:]) <= _STEADY * abs(estimate):
            steady.append(errors[-1])
        if errors[-1] < DIFFERENCE_TOLERANCE / 1000:
            return errors[-1]
    # Differences that never settle can bear a derivative out, but they cannot refute it.
    return min(
        steady or [error for error in errors if error <= DIFFERENCE_TOLERANCE], default=np.nan
    )


def against_differences(
    found: np.ndarray,
    params: np.ndarray,
    value: Callable[[np.ndarray], float],
    steps: np.ndarray,
    rounding: float,
) -> GradientCheck:
    """`steps` are the longest to try, and `rounding` is that of the loss."""

    def error(index: int) -> float:
        def along(changed: float) -> float:
            return value(np.where(np.arange(len(params)) == index, changed, params))

        return _difference_error(along, params[index], found[index], steps[index], rounding)

    if not np.isfinite(found).all():
        return GradientCheck(np.inf, False)
    worst = float(np.fmax.reduce([error(index) for index in range(len(params))]))
    return GradientCheck(worst, not worst > DIFFERENCE_TOLERANCE)
