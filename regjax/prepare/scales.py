"""The centre and the spread of y that a linear model trains in, and the scale of its loss.

Together with whitened features, these make one learning rate suit any data. Each rule works on a
problem's own rows or, given a `Stack`, on each of its groups, so that a group takes the same steps
as its single fit.
"""

from typing import TYPE_CHECKING

import numpy as np

from regjax.core.losses import Loss
from regjax.numerics.arrays import Floats, Indices, Inputs
from regjax.numerics.stacks import medians, rough_medians, typical_sizes
from regjax.problem import Problem

if TYPE_CHECKING:
    from regjax.prepare.stack import Stack

# Outliers may inflate the spread to at most this many typical distances from the centre.
_MOST_INFLATION = 1e4


def _rows(problem: Problem, stack: "Stack | None") -> tuple[Floats, Floats | None, Indices | None]:
    """Return y, the rows' weights, and for a stack each group's count of rows."""
    if stack is None:
        return problem.data.y, problem.weights, None
    return stack.y, stack.shares, stack.counts


def _mean_product(a: Floats, b: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        return np.vecdot(a, b) / a.shape[-1]
    return np.vecdot(weights * a, b) / weights.sum(axis=-1)


def centre_of(problem: Problem, stack: "Stack | None" = None) -> Floats:
    """Return what is subtracted from y: its mean under a squared loss, and otherwise its median.

    It is 0 for a model without an intercept. It is also 0 under a user's loss, whose predictions
    need not be in y's units.
    """
    y, weights, counts = _rows(problem, stack)
    if not (problem.model.has_intercept and problem.is_analytic):
        return np.zeros(y.shape[:-1])
    if not problem.loss.is_quadratic:
        return medians(y, counts)
    is_constant = (y == y[..., :1]).all(axis=-1)  # a mean would round it
    return np.where(is_constant, y[..., 0], np.average(y, axis=-1, weights=weights))


def _tail(columns: Inputs, counts: Indices | None) -> Floats:
    """Measure how many typical distances from its median the farthest value of any column lies."""
    tails = []
    for column in np.moveaxis(columns, -1, 0):
        deviations = column - rough_medians(column, counts)[..., None]
        typical = typical_sizes(deviations, counts)
        tails.append(np.abs(deviations).max(axis=-1) / np.where(typical > 0, typical, 1.0))
    return np.max(tails, axis=0)


def step_spread(
    problem: Problem, centre: Floats | float, columns: Inputs, stack: "Stack | None" = None
) -> Floats:
    """Return the unit of a whitened step: the root mean square of y less its centre.

    A kinked loss does not follow outliers, so there they may inflate it only so far, unless one of
    the model's `columns` has as long a tail. A constant y has its own size as its spread. Under a
    user's loss the spread is 1, since the predictions may be logarithms or odds.
    """
    y, weights, counts = _rows(problem, stack)
    if not problem.is_analytic:
        return np.ones(y.shape[:-1])
    centre = np.asarray(centre)
    y = y - centre[..., None]
    spread = np.sqrt(_mean_product(y, y, weights))
    if not problem.loss.is_quadratic:
        typical = typical_sizes(y, counts)
        if (spread > _MOST_INFLATION * typical).any():
            most = np.fmax(_MOST_INFLATION, _tail(columns, counts))
            spread = np.minimum(spread, typical * most)
    return np.where(spread > 0, spread, np.where(centre == 0, 1.0, np.abs(centre)))


def loss_scale(loss: Loss, spread: Floats | float) -> Floats:
    """Return the factor that makes an analytic loss's slope about 1 at a residual of `spread`."""
    assert loss.slope
    if not loss.slope.bend:
        return np.divide(1, spread)
    # Huber's gradient, and with it every step, would otherwise shrink with delta.
    return 1 / (spread * np.minimum(spread, loss.slope.high))
