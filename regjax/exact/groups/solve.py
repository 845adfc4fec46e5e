"""Takes each fit from a given point to an optimum, and confirms that."""

from typing import NamedTuple

import numpy as np

from regjax.exact.groups.points import Objectives, Points, measure
from regjax.exact.groups.steps import ParamFlags, Steps, kinked_steps, newton_steps
from regjax.exact.local.plateaus import CLEAR_OF_ROUNDING, NUDGE
from regjax.exact.local.point import NO_RISE
from regjax.numerics.arrays import (
    Flags,
    GroupFeatures,
    GroupParams,
    GroupRows,
    GroupSquares,
    Indices,
    PerGroup,
)
from regjax.numerics.stacks import gathered, take

_MOST_STEPS = 30  # a fit that has an optimum nearby needs a few
_SHARES = 0.25 ** np.arange(12)  # of a step, which are tried in turn
_SMALL_MOVE = 1e-4  # of a parameter: over so little, any smooth model is straight


class Optima(NamedTuple):
    params: GroupParams
    loss: PerGroup
    fitted: GroupRows
    curvatures: GroupRows  # times the rows' shares
    spread: PerGroup
    unit: PerGroup  # the loss that is a gap of 1
    rounding: PerGroup  # the rise of a smooth loss that rounding the parameters can make
    loss_rounding: PerGroup
    is_confirmed: Flags  # by the first- and second-order conditions
    is_weak: ParamFlags  # those that the data do not determine here
    sides: GroupParams  # -1 for a parameter that its lower bound holds, and 1 for its upper one
    q: GroupFeatures  # orthonormal: rootᵀ @ the Jacobian × √curvatures
    root: GroupSquares


class Solved(NamedTuple):
    optima: Optima
    start_fitted: GroupRows
    start_loss: PerGroup


def _on_plateau(objectives: Objectives, points: Points, is_free: ParamFlags) -> ParamFlags:
    """There, a move that ought to nudge the fit is so long that the slope no longer holds."""
    shares, high = objectives.shares[points.groups], objectives.box.high
    least = CLEAR_OF_ROUNDING * np.sqrt(np.vecdot(shares, points.rounding**2))
    nudges = np.maximum(NUDGE * points.spread, least)
    moves = nudges[:, None] / np.sqrt(np.matvec(points.jacobian**2, shares))
    found = np.zeros_like(is_free)
    fits, moved = np.nonzero(is_free & ~(moves < _SMALL_MOVE * np.abs(points.params)))
    if not len(fits):
        return found
    params, values, move = points.params[fits], points.params[fits, moved], moves[fits, moved]
    move = np.where(values + move <= high[moved], move, -move)
    params[np.arange(len(fits)), moved] += move
    fitted, _ = objectives.evaluate(points.groups[fits], objectives.box.clip(params))
    misses = fitted - points.fitted[fits] - move[:, None] * points.jacobian[fits, moved]
    found[fits, moved] = ~(np.vecdot(shares[fits], misses**2) < (nudges[fits] / 2) ** 2)
    return found


def _conclude(objectives: Objectives, points: Points, steps: Steps) -> Optima:
    is_weak = steps.basis.is_dependent
    if not objectives.is_linear:
        is_weak = is_weak | _on_plateau(objectives, points, ~steps.is_held & ~is_weak)
    is_confirmed = steps.is_optimal & ~is_weak.any(axis=1) & np.isfinite(points.loss)
    # The last step is too short to need a check, and gives the remaining digits. Under a kinked
    # loss it may be a long one among tied fits, which only a linear model can be trusted to take.
    is_smooth = not objectives.loss or objectives.loss.is_quadratic
    is_taken = (is_confirmed & steps.is_last & (is_smooth or objectives.is_linear))[:, None]
    return Optima(
        params=objectives.box.clip(points.params + np.where(is_taken, steps.change, 0.0)),
        loss=points.loss,
        fitted=points.fitted + np.where(is_taken, steps.shift, 0.0),
        curvatures=points.curvatures,
        spread=points.spread,
        unit=points.unit,
        rounding=points.distance(4 * points.rounding),
        loss_rounding=points.loss_rounding,
        is_confirmed=is_confirmed,
        is_weak=is_weak,
        sides=objectives.box.sides(points.params) * steps.is_held,
        q=steps.basis.q,
        root=steps.basis.root,
    )


def _has_fallen(
    objectives: Objectives, points: Points, tried: GroupParams, is_whole: bool
) -> Flags:
    fitted, losses = objectives.evaluate(points.groups, tried)
    loss, groups = objectives.loss, points.groups
    if loss and not loss.is_quadratic:
        rises = loss.rises(objectives.y[groups] - points.fitted, fitted - points.fitted)
        return np.vecdot(objectives.shares[groups], rises) < 0
    # Near the optimum, Newton's whole step is surer than the losses that would confirm it.
    allowed = NO_RISE * (np.abs(points.loss) + points.unit) + 16 * points.loss_rounding
    return losses < points.loss + is_whole * allowed


def _line_search(
    objectives: Objectives, points: Points, changes: GroupParams, waiting: Indices
) -> tuple[GroupParams, Flags]:
    """The points after their steps, and which have moved."""
    params, has_moved = points.params.copy(), np.zeros(len(changes), bool)
    for share in _SHARES:
        if not len(waiting):
            break
        tried = objectives.box.clip(params[waiting] + share * changes[waiting])
        has_fallen = _has_fallen(objectives, take(points, waiting), tried, share == 1)
        params[waiting[has_fallen]], has_moved[waiting[has_fallen]] = tried[has_fallen], True
        waiting = waiting[~has_fallen]
    return params, has_moved


def solve(objectives: Objectives, groups: Indices, starts: GroupParams) -> Solved:
    """`groups` rise."""
    loss = objectives.loss
    first = points = measure(objectives, groups, starts)
    found, positions = [], []
    for steps_left in reversed(range(_MOST_STEPS)):
        if loss and not loss.is_quadratic:
            steps = kinked_steps(objectives, loss, points)
        else:
            steps = newton_steps(objectives, points)
        going = np.flatnonzero(~steps.is_last & (steps_left > 0))
        params, has_moved = _line_search(objectives, points, steps.change, going)
        if not has_moved.all():
            ended = ~has_moved if has_moved.any() else slice(None)
            found.append(_conclude(objectives, take(points, ended), take(steps, ended)))
            positions.append(points.groups[ended])
        if not has_moved.any():
            break
        points = measure(objectives, points.groups[has_moved], params[has_moved])
    return Solved(gathered(found, positions), first.fitted, first.loss)
