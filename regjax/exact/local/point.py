"""A fit that has no closed form, and the sizes that distances from a point of it are measured in.

Nothing here assumes that a user's loss depends on the residual alone, or that predictions are in
y's units. Its sizes come from the predictions, and from its slope and curvature on each row.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regjax.exact.bounds import Box
from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import Flags, Jacobian, Params, PerRow, Square

EPS = np.finfo(float).eps
# The share of the unit that a step may still promise at a confirmed optimum.
SETTLED, KINKED_SETTLED = 1e-18, 1e-7
KINKED_DONE = 1e-12  # and at which no more steps are taken
NO_RISE = 1e-12  # a Newton step may raise the loss by this share, which is rounding
_CONSTANT = 1e3 * EPS  # predictions that vary by less than this share of their size are constant


class Derivatives(NamedTuple):
    gradient: Params  # of the mean loss
    hessian: Square
    slopes: PerRow  # of each row's loss, by its prediction
    curvatures: PerRow  # their sizes: a loss need not be convex


class Objective(NamedTuple):
    """A fit as NumPy functions of its parameters."""

    y: PerRow
    weights: PerRow  # with a mean of 1
    predict: Callable[[Params], PerRow]
    jacobian: Callable[[Params], Jacobian]
    value: Callable[[Params], float]  # the loss
    loss_of: Callable[[PerRow], float]  # the loss of these predictions
    derivatives: Callable[[Params], Derivatives]
    loss: ExactLoss | None  # if it is one of the residual
    box: Box  # outside which the functions may have no value


class Restriction(NamedTuple):
    """A fit in which only some parameters are free. The others stay as they are in `params`."""

    whole: Objective
    params: Params
    is_free: Flags

    @property
    def start(self) -> Params:
        return self.params[self.is_free]

    def placed(self, free: Params) -> Params:
        params = self.params.copy()
        params[self.is_free] = free
        return params

    @property
    def objective(self) -> Objective:
        whole, is_free = self.whole, self.is_free
        if is_free.all():
            return whole

        def derivatives(free: Params) -> Derivatives:
            found = whole.derivatives(self.placed(free))
            hessian = found.hessian[np.ix_(is_free, is_free)]
            return found._replace(gradient=found.gradient[is_free], hessian=hessian)

        return whole._replace(
            predict=lambda free: whole.predict(self.placed(free)),
            jacobian=lambda free: whole.jacobian(self.placed(free))[:, is_free],
            value=lambda free: whole.value(self.placed(free)),
            derivatives=derivatives,
            box=Box(whole.box.low[is_free], whole.box.high[is_free]),
        )


class Point(NamedTuple):
    params: Params
    loss: float
    fitted: PerRow
    jacobian: Jacobian
    curvatures: PerRow  # times the rows' weights
    spread: float  # of the predictions and their noise
    unit: float  # the loss that is a gap of 1
    rounding: PerRow  # how far float64 can move each prediction
    loss_rounding: float

    @property
    def weighted_jacobian(self) -> Jacobian:
        return self.jacobian * np.sqrt(self.curvatures)[:, None]

    def distance(self, shift: PerRow) -> float:
        """How a smooth loss rises when predictions at its optimum shift, without cancellation."""
        return float(np.mean(self.curvatures * shift**2) / 2)


def whitening(jacobian: Jacobian) -> Square:
    """The matrix that makes the Jacobian's columns orthogonal, of mean square 1."""
    return np.linalg.inv(np.linalg.qr(jacobian / np.sqrt(len(jacobian)), mode="r"))


def _own_sizes(
    objective: Objective, fitted: PerRow, loss: float, slopes: PerRow, curvatures: PerRow
) -> tuple[float, float]:
    """The spread and the unit. Under MSE these would be y's standard deviation and variance."""
    curvature = curvatures.mean()
    noise = (
        np.mean(objective.weights * slopes**2) / curvature**2
    )  # a row's own Newton step, squared
    level = np.average(fitted, weights=curvatures) if curvature > 0 else np.nan
    explained = np.mean(curvatures * (fitted - level) ** 2) / 2
    rise = objective.loss_of(np.full_like(fitted, level)) - loss
    if 0 < rise < explained:  # a robust loss grows more slowly than its curvature promises
        explained = rise
    spread = np.sqrt(fitted.var() + noise)
    unit = explained + curvature * noise / 2
    if spread <= _CONSTANT * abs(level):  # a perfect fit to a constant is measured by its size
        spread = abs(level) or 1.0
        unit = curvature * spread**2 / 2
    if not 0 < unit < np.inf:  # there is no curvature, so no optimum either
        return float(fitted.std() or 1.0), abs(loss) or 1.0
    return float(spread), float(unit)


def measure(objective: Objective, params: Params) -> Point:
    y, weights, loss = objective.y, objective.weights, objective.value(params)
    fitted, jacobian = objective.predict(params), objective.jacobian(params)
    if known := objective.loss:
        slopes, curvatures = known.slope(y - fitted), weights / (known.bend or 1.0)
        spread, unit = known.spread(y), known.gap_unit(y, y - fitted, weights)
    else:
        _, _, slopes, curvatures = objective.derivatives(params)
        curvatures = weights * np.nan_to_num(curvatures, posinf=0.0)
        spread, unit = _own_sizes(objective, fitted, loss, slopes, curvatures)
    rounding = EPS * (np.abs(fitted) + np.abs(jacobian) @ np.abs(params))
    loss_rounding = float(EPS * abs(loss) + np.mean(weights * np.abs(slopes) * rounding))
    return Point(params, loss, fitted, jacobian, curvatures, spread, unit, rounding, loss_rounding)
