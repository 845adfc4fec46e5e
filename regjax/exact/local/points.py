"""Measures a point of each fit of a stack: its loss, derivatives, sizes and rounding."""

from functools import partial
from typing import NamedTuple

import numpy as np

from regjax.exact.local.sizes import analytic_unit, own_sizes
from regjax.exact.local.stack import Objectives, ParamFlags, part
from regjax.numerics.arrays import (
    Flags,
    GroupFeatures,
    GroupParams,
    GroupRows,
    GroupSquares,
    Indices,
    PerGroup,
)
from regjax.numerics.tolerances import EPS


class Points(NamedTuple):
    fits: Indices  # their positions in the stack
    params: GroupParams
    loss: PerGroup
    fitted: GroupRows
    jacobian: GroupFeatures
    hessian: GroupSquares | None
    gradient: GroupParams
    curvatures: GroupRows  # of each row's loss by its prediction, times the row's share
    spread: PerGroup
    unit: PerGroup  # the loss that is a gap of 1
    rounding: GroupRows  # how far float64 can move each prediction
    loss_rounding: PerGroup  # and the loss

    @property
    def is_curved(self) -> Flags:
        """Whether the loss curves on any row. A user's loss that is not smooth may on none."""
        return np.asarray(self.curvatures.any(axis=1))

    @property
    def rounding_rise(self) -> PerGroup:
        """How far a smooth loss can rise from its optimum when the parameters are rounded."""
        return np.vecdot(self.curvatures, (4 * self.rounding) ** 2) / 2


def without(jacobian: GroupFeatures, is_dropped: ParamFlags) -> GroupFeatures:
    """Put zeros for these parameters' derivatives, which on a bound need not even be finite."""
    return np.where(is_dropped[..., None], 0.0, jacobian) if is_dropped.any() else jacobian


def measure(objectives: Objectives, fits: Indices, params: GroupParams) -> Points:
    shares, even = part(objectives.shares, fits), part(objectives.even_shares, fits)
    fitted, jacobian, hessian, loss, slopes, curvatures = objectives.expand(fits, params)
    if known := objectives.loss:
        assert objectives.y_sizes
        r, sizes = part(objectives.y, fits) - fitted, part(objectives.y_sizes, fits)
        loss = np.vecdot(shares, known.each(r)) if loss is None else loss
        slopes, curvatures = -known.slope(r), shares / (known.bend or 1.0)
        spread, unit = sizes.spread, analytic_unit(known, sizes, r, even)
    else:
        assert loss is not None and slopes is not None and curvatures is not None
        curvatures = shares * np.nan_to_num(curvatures, posinf=0.0)
        squared_slope, flat_loss = np.vecdot(shares, slopes**2), partial(objectives.flat_loss, fits)
        spread, unit = own_sizes(fitted, loss, squared_slope, curvatures, even, flat_loss)
    slopes = shares * slopes
    effects = np.abs(without(jacobian, objectives.box.touches(params)))
    rounding = EPS * (np.abs(fitted) + np.vecmat(np.abs(params), effects))
    return Points(
        fits=fits,
        params=params,
        loss=loss,
        fitted=fitted,
        jacobian=jacobian,
        hessian=hessian,
        gradient=np.matvec(jacobian, slopes),
        curvatures=curvatures,
        spread=spread,
        unit=unit,
        rounding=rounding,
        loss_rounding=EPS * np.abs(loss) + np.vecdot(np.abs(slopes), rounding),
    )
