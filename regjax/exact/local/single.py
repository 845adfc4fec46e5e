"""A single fit as plain NumPy functions of its parameters, and as a stack of one.

SciPy's solvers and the tests for a missing optimum work on one fit at a time, and use this form.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regjax.exact.bounds import Box
from regjax.exact.local.points import measure
from regjax.exact.local.sizes import YSizes
from regjax.exact.local.stack import Expansion, Objectives
from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import (
    Flags,
    GroupParams,
    GroupRows,
    Indices,
    Jacobian,
    Params,
    PerGroup,
    PerRow,
    Square,
)

ONLY = np.array([0])  # the positions in a stack of one


class Derivatives(NamedTuple):
    gradient: Params  # of the mean loss
    hessian: Square
    slopes: PerRow  # of each row's loss, by its prediction
    curvatures: PerRow  # their sizes, since a loss need not be convex


class Objective(NamedTuple):
    """One fit."""

    y: PerRow
    weights: PerRow  # with a mean of 1
    evaluate: Callable[[Params], tuple[PerRow, float]]  # the predictions, and their loss
    jacobian: Callable[[Params], Jacobian]
    loss_of: Callable[[PerRow], float]  # the loss of these predictions
    derivatives: Callable[[Params], Derivatives]
    loss: ExactLoss | None  # if it is analytic
    y_sizes: YSizes | None  # likewise, as a stack of one
    box: Box  # outside which the functions may have no value
    is_linear: bool  # whether the predictions are linear in the parameters

    def predict(self, params: Params) -> PerRow:
        return self.evaluate(params)[0]

    def value(self, params: Params) -> float:
        return self.evaluate(params)[1]

    def as_stack(self, for_steps: bool) -> Objectives:
        """Make a stack of this one fit. Only `for_steps` does a squared loss need its Hessian."""
        count, loss = len(self.y), self.loss
        needs_derivatives = not loss or (for_steps and loss.is_quadratic)

        def evaluate(_: Indices, params: GroupParams) -> tuple[GroupRows, PerGroup]:
            fitted, value = self.evaluate(params[0])
            return fitted[None], np.array([value])

        def expand(fits: Indices, params: GroupParams) -> Expansion:
            fitted, value = evaluate(fits, params)
            jacobian = self.jacobian(params[0]).T[None]
            if not needs_derivatives:
                return Expansion(fitted, jacobian, loss=value)
            _, hessian, slopes, curvatures = self.derivatives(params[0])
            return Expansion(fitted, jacobian, hessian[None], value, slopes[None], curvatures[None])

        return Objectives(
            y=self.y[None],
            shares=self.weights[None] / count,
            even_shares=np.full((1, count), 1 / count),
            evaluate=evaluate,
            expand=expand,
            flat_loss=lambda _, levels: np.array([self.loss_of(np.full(count, levels[0]))]),
            loss=loss,
            y_sizes=self.y_sizes,
            box=self.box,
            is_linear=self.is_linear,
        )


class Restriction(NamedTuple):
    """A fit in which only some parameters are free. The others stay as they are in `params`."""

    whole: Objective
    params: Params
    is_free: Flags

    @property
    def start(self) -> Params:
        return self.params[self.is_free]

    def placed(self, free: Params) -> Params:
        """All the parameters, with these values for the free ones."""
        params = self.params.copy()
        params[self.is_free] = free
        return params

    @property
    def objective(self) -> Objective:
        """The fit as functions of the free parameters alone."""
        whole, is_free = self.whole, self.is_free
        if is_free.all():
            return whole

        def derivatives(free: Params) -> Derivatives:
            found = whole.derivatives(self.placed(free))
            hessian = found.hessian[np.ix_(is_free, is_free)]
            return found._replace(gradient=found.gradient[is_free], hessian=hessian)

        return whole._replace(
            evaluate=lambda free: whole.evaluate(self.placed(free)),
            jacobian=lambda free: whole.jacobian(self.placed(free))[:, is_free],
            derivatives=derivatives,
            box=Box(whole.box.low[is_free], whole.box.high[is_free]),
        )


class Point(NamedTuple):
    """What `Points` holds of one fit."""

    params: Params
    loss: float
    fitted: PerRow
    jacobian: Jacobian
    curvatures: PerRow  # of each row's loss by its prediction, times the row's share
    spread: float  # of the predictions and their noise
    unit: float  # the loss that is a gap of 1
    rounding: PerRow  # how far float64 can move each prediction
    loss_rounding: float

    def quadratic_rise(self, shift: PerRow) -> float:
        """Return the rise of a smooth loss, to second order, when the predictions shift."""
        return float(self.curvatures @ shift**2 / 2)


@np.errstate(all="ignore")
def point_at(objective: Objective, params: Params) -> Point:
    """Measure the fit at these parameters."""
    points = measure(objective.as_stack(for_steps=False), ONLY, params[None])
    return Point(
        params=params,
        loss=float(points.loss[0]),
        fitted=points.fitted[0],
        jacobian=points.jacobian[0].T,
        curvatures=points.curvatures[0],
        spread=float(points.spread[0]),
        unit=float(points.unit[0]),
        rounding=points.rounding[0],
        loss_rounding=float(points.loss_rounding[0]),
    )
