"""Many fits as NumPy functions of their parameters, and what is measured at a point of each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regjax.exact.bounds import Box
from regjax.exact.local.point import EPS
from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import (
    GroupFeatures,
    GroupParams,
    GroupRows,
    GroupSquares,
    Indices,
    PerGroup,
)
from regjax.numerics.stacks import Sizes, quantiles


class OwnLoss(NamedTuple):
    """What only autodiff can tell of a user's loss."""

    value: PerGroup
    slopes: GroupRows  # of each row's loss, by its prediction
    curvatures: GroupRows


class Expansion(NamedTuple):
    fitted: GroupRows
    jacobian: GroupFeatures
    hessian: GroupSquares | None = None  # None where it is Gauss and Newton's, or has no meaning
    own: OwnLoss | None = None


class Objectives(NamedTuple):
    """Each function takes the positions of some groups, and their parameters."""

    y: GroupRows
    shares: GroupRows  # of each row in its group's loss; 0 for padding
    sizes: Sizes
    evaluate: Callable[[Indices, GroupParams], tuple[GroupRows, PerGroup]]  # fitted, and loss
    expand: Callable[[Indices, GroupParams], Expansion]
    loss: ExactLoss | None  # if it is one of the residual
    box: Box
    is_linear: bool


class Points(NamedTuple):
    groups: Indices
    params: GroupParams
    loss: PerGroup
    fitted: GroupRows
    jacobian: GroupFeatures
    hessian: GroupSquares | None
    slopes: GroupRows  # times the rows' shares, as the curvatures are
    curvatures: GroupRows
    spread: PerGroup
    unit: PerGroup  # the loss that is a gap of 1
    rounding: GroupRows  # how far float64 can move each prediction

    @property
    def loss_rounding(self) -> PerGroup:
        return EPS * np.abs(self.loss) + np.vecdot(np.abs(self.slopes), self.rounding)

    def distance(self, shift: GroupRows) -> PerGroup:
        """How a smooth loss rises when predictions at its optimum shift, without cancellation."""
        return np.vecdot(self.curvatures, shift**2) / 2


def _known_unit(loss: ExactLoss, y: GroupRows, shares: GroupRows, spread: PerGroup) -> PerGroup:
    """The loss of the best constant; under a kinked loss, at most that of a typical distance."""
    typical = loss.each(spread) if loss.bend else spread
    if loss.is_quadratic:
        return typical
    centre = quantiles(y, shares, loss.high / (loss.high - loss.low))
    constant = np.vecdot(shares, loss.each(y - centre[:, None]))
    return np.where(constant > 0, np.minimum(constant, typical), typical)


def _own_sizes(own: OwnLoss, fitted: GroupRows, shares: GroupRows) -> tuple[PerGroup, PerGroup]:
    """The spread and the unit. Under MSE these would be y's standard deviation and variance."""
    curvatures = shares * own.curvatures
    curvature = curvatures.sum(axis=1)
    noise = np.vecdot(shares, own.slopes**2) / curvature**2  # a row's own Newton step, squared
    level = np.vecdot(curvatures, fitted) / curvature
    variance = np.vecdot(curvatures, (fitted - level[:, None]) ** 2) / curvature + noise
    variance = np.maximum(variance, (1e3 * EPS * level) ** 2)
    is_curved = np.isfinite(variance) & (variance > 0)
    otherwise = np.where(own.value == 0, 1.0, np.abs(own.value))
    return np.where(is_curved, np.sqrt(variance), 1.0), np.where(
        is_curved, curvature * variance / 2, otherwise
    )


def measure(objectives: Objectives, groups: Indices, params: GroupParams) -> Points:
    y, shares = objectives.y[groups], objectives.shares[groups]
    fitted, jacobian, hessian, own = objectives.expand(groups, params)
    if known := objectives.loss:
        r, spread = y - fitted, objectives.sizes.spread[groups]
        loss, slopes = np.vecdot(shares, known.each(r)), -shares * known.slope(r)
        curvatures, unit = shares / (known.bend or 1.0), _known_unit(known, y, shares, spread)
    else:
        assert own
        own = own._replace(curvatures=np.nan_to_num(own.curvatures, posinf=0.0))
        loss, slopes, curvatures = own.value, shares * own.slopes, shares * own.curvatures
        spread, unit = _own_sizes(own, fitted, shares)
    rounding = EPS * (np.abs(fitted) + np.vecmat(np.abs(params), np.abs(jacobian)))
    return Points(
        groups, params, loss, fitted, jacobian, hessian, slopes, curvatures, spread, unit, rounding
    )
