"""Finds out whether a user's loss has no minimum because the model separates the rows.

Under a logistic loss, each row's loss falls for ever as its prediction moves to the side of its
label. So does that of a count of 0 under a Poisson loss. If some direction of the parameters moves
such rows that way and leaves the others as they are, the loss falls for ever along it.
"""

from typing import NamedTuple

import numpy as np

from regjax.exact.local.single import Objective, Point, point_at
from regjax.numerics.arrays import Params
from regjax.numerics.tolerances import DEPENDENT, SUM_ROUNDING

# A row's loss has flattened out once its curvature is this share of the mean at parameters of 0.
_SATURATED = 1e-6
# Multiples of the direction, from next to nothing to far beyond the solver's end.
_MULTIPLES = 2.0 ** np.concatenate([np.arange(-60, 4, 1 / 4), np.arange(4, 20, 4)])
_LEVELLED = 1e-7  # the share of its whole fall that is left where the loss has levelled off


class Separation(NamedTuple):
    """A direction of the parameters in which the loss falls for ever."""

    direction: Params
    fall: float  # of the loss, from no move in this direction to an endless one


def _idle_part(objective: Objective, point: Point) -> Params:
    """Find the part of the parameters that moves only rows whose loss has flattened out."""
    usual = np.mean(objective.derivatives(np.zeros_like(point.params)).curvatures)
    sizes = np.abs(point.jacobian).max(axis=0)
    sizes[sizes == 0] = 1.0
    shares = objective.weights / len(objective.y)
    live_rows = point.jacobian[point.curvatures > _SATURATED * usual * shares] / sizes
    if not len(live_rows):
        return point.params
    _, effects, axes = np.linalg.svd(np.linalg.qr(live_rows, mode="r"))
    idle = axes[np.sum(effects > DEPENDENT * effects[0]) :]
    return (point.params * sizes) @ idle.T @ idle / sizes


@np.errstate(all="ignore")
def separation_from(objective: Objective, params: Params) -> Separation | None:
    """Find a separating direction, by testing the ray through the point where a solver gave up.

    The loss must never rise along it, and must level off gradually. A hinge loss does not: it
    drops to its minimum, and so has one.
    """
    if objective.loss:
        return None
    point = point_at(objective, params)
    if not np.isfinite(point.jacobian).all():
        return None
    direction = _idle_part(objective, point)
    if not direction.any() or np.isfinite(objective.box.ahead(direction)[direction != 0]).any():
        return None
    base = point.params - direction
    ceiling = point.loss + _LEVELLED * point.unit + SUM_ROUNDING
    if not objective.value(params + direction) <= ceiling:
        return None  # as for nearly every fit, which is spared the whole ray
    losses = np.array([objective.value(base + each * direction) for each in _MULTIPLES])
    excess, rounding = losses - losses[-1], SUM_ROUNDING * np.abs(losses).max()
    never_rises = (excess - np.minimum.accumulate(excess) <= rounding).all()
    levels_off = ((excess > rounding) & (excess < _LEVELLED * excess[0] + 1e3 * rounding)).any()
    if not (never_rises and levels_off and excess[0] > 1e6 * rounding):
        return None
    return Separation(direction, float(excess[0]))
