"""The two sizes that distances from an optimum are measured in, for each fit of a stack.

The spread is a typical distance between predictions, and the unit is the loss that makes a gap of
1. Under MSE they are y's standard deviation and variance.

An analytic loss has them from y, by the rules of `ExactLoss.spread` and `ExactLoss.gap_unit`. A
user's loss need not depend on the residual alone, nor its predictions be in y's units. It has them
from the predictions, and from its slope and curvature on each row.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regjax.exact.losses import HUBER_REWEIGHTINGS, ExactLoss
from regjax.numerics.arrays import Flags, GroupRows, PerGroup
from regjax.numerics.stacks import medians, quantiles, sizes_of
from regjax.numerics.tolerances import EPS

_CONSTANT = 1e3 * EPS  # predictions that vary by less than this share of their size are constant


class YSizes(NamedTuple):
    """What an analytic loss makes of each fit's y."""

    spread: PerGroup
    constant_loss: PerGroup  # that of the best constant; if y is constant, that of its spread
    is_constant: Flags


def even_shares(shares: GroupRows) -> GroupRows:
    """Give each row that is not padding the same share."""
    is_row = shares > 0
    return is_row / np.count_nonzero(is_row, axis=1, keepdims=True)


def y_sizes(loss: ExactLoss, y: GroupRows, shares: GroupRows, even: GroupRows) -> YSizes:
    """Measure y. The spread ignores the rows' weights, so it is found with their `even` shares."""
    if loss.is_quadratic:
        weighted = sizes_of(y, shares, robust=False).spread
        spread = weighted if even is shares else sizes_of(y, even, robust=False).spread
        return YSizes(spread, loss.each(weighted), np.zeros(len(y), bool))

    spread = sizes_of(y, even, robust=True).spread
    is_constant = ((y == y[:, :1]) | (even == 0)).all(axis=1)

    centre = quantiles(y, shares, loss.high / (loss.high - loss.low))
    for _ in range(HUBER_REWEIGHTINGS if loss.bend else 0):
        r = y - centre[:, None]
        trust = shares / np.maximum(np.abs(r), loss.curved_reach)
        centre = centre + np.vecdot(trust, r) / trust.sum(axis=1)
    of_centre = np.vecdot(shares, loss.each(y - centre[:, None]))
    return YSizes(spread, np.where(is_constant, loss.each(spread), of_centre), is_constant)


def analytic_unit(loss: ExactLoss, sizes: YSizes, r: GroupRows, even: GroupRows) -> PerGroup:
    """The loss of the best constant, given the residuals r.

    Under a kinked loss one wild y would hide a wrong fit, so the unit is capped at the loss of a
    typical distance: the spread, or the median residual if that is larger.
    """
    if loss.is_quadratic:
        return sizes.constant_loss
    typical = np.fmax(sizes.spread, medians(np.abs(r), np.count_nonzero(even, axis=1)))
    capped = np.minimum(sizes.constant_loss, loss.each(typical) if loss.bend else typical)
    return np.where(sizes.is_constant, sizes.constant_loss, capped)


def own_sizes(
    fitted: GroupRows,
    loss: PerGroup,
    squared_slope: PerGroup,
    curvatures: GroupRows,
    even: GroupRows,
    flat_loss: Callable[[PerGroup], PerGroup],
) -> tuple[PerGroup, PerGroup]:
    """The spread and the unit under a user's loss: what the fit explains, plus its noise.

    `squared_slope` is the weighted mean over the rows, and `curvatures` are times their shares.
    """
    curvature = curvatures.sum(axis=1)
    noise = squared_slope / curvature**2  # a row's own Newton step, squared
    level = np.vecdot(curvatures, fitted) / curvature
    explained = np.vecdot(curvatures, (fitted - level[:, None]) ** 2) / 2
    rise = flat_loss(level) - loss
    # A robust loss grows more slowly than its curvature promises.
    explained = np.where((rise > 0) & (rise < explained), rise, explained)
    variance = np.vecdot(even, (fitted - np.vecdot(even, fitted)[:, None]) ** 2)
    spread, unit = np.sqrt(variance + noise), explained + curvature * noise / 2

    # A perfect fit to a constant is measured by its size.
    is_constant = spread <= _CONSTANT * np.abs(level)
    spread = np.where(is_constant, _or_one(np.abs(level)), spread)
    unit = np.where(is_constant, curvature * spread**2 / 2, unit)

    is_curved = (unit > 0) & (unit < np.inf)  # or there is no optimum, and any sizes will do
    return (
        np.where(is_curved, spread, _or_one(np.sqrt(variance))),
        np.where(is_curved, unit, _or_one(np.abs(loss))),
    )


def _or_one(sizes: PerGroup) -> PerGroup:
    return np.where(sizes == 0, 1.0, sizes)
