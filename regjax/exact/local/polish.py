"""Takes each fit of a stack from a given point to a local optimum, and confirms that it is one.

An optimum is confirmed where a further step promises next to nothing, the loss curves upwards, no
bound holds a parameter that would rather leave it, and the data determine the free parameters.
"""

from typing import NamedTuple

import numpy as np

from regjax.exact.local.active_set import bounded_steps, onto_bounds
from regjax.exact.local.effort import Effort
from regjax.exact.local.line_search import line_search, rises_at
from regjax.exact.local.plateaus import flattest, weak_parameters
from regjax.exact.local.points import Points, measure
from regjax.exact.local.stack import Objectives, ParamFlags, part
from regjax.exact.local.steps import Steps
from regjax.numerics.arrays import (
    Flags,
    GroupFeatures,
    GroupParams,
    GroupRows,
    GroupSquares,
    Indices,
    PerGroup,
)
from regjax.numerics.stacks import gathered

# The unit of the gap is at most this many times the cost of the cheapest way to move the fit by its
# spread. A small gap then means a close fit even on rows that the loss cares little for.
_UNEVEN = 100.0
_SHORT_STEP = 1e-6  # in spreads: a last step this short needs no check under a smooth loss
_USUAL_EFFORT = Effort()


class Optima(NamedTuple):
    """Where each fit ended, which is an optimum only if `is_confirmed`."""

    params: GroupParams
    loss: PerGroup
    fitted: GroupRows
    curvatures: GroupRows  # times the rows' shares
    spread: PerGroup
    unit: PerGroup  # the loss that is a gap of 1
    rounding: PerGroup  # the rise of a smooth loss that rounding the parameters can make
    loss_rounding: PerGroup
    is_confirmed: Flags
    is_weak: ParamFlags  # those that the data do not determine here
    sides: GroupParams  # -1 for a parameter that its lower bound holds, and 1 for its upper one
    q: GroupFeatures  # orthonormal: rootᵀ @ the Jacobian × √curvatures
    root: GroupSquares


class Solved(NamedTuple):
    optima: Optima
    start_fitted: GroupRows
    start_loss: PerGroup


def _last_step(
    objectives: Objectives, points: Points, steps: Steps, is_taken: Flags
) -> tuple[GroupParams, GroupRows]:
    """Take the step that gives the remaining digits, and return the parameters and predictions.

    It promises nothing, and yet it may be long: among tied fits, or where the loss is flat. Then it
    is taken only if the loss falls, unless the model is linear and the loss analytic.
    """
    params = objectives.box.clip(points.params + steps.change)
    fitted = points.fitted + steps.shift
    if not (objectives.is_linear and objectives.loss):
        lengths = np.sqrt(np.vecdot(part(objectives.even_shares, points.fits), steps.shift**2))
        is_safe = (lengths <= _SHORT_STEP * points.spread) & (not objectives.kinked_loss)
        some, is_taken = np.flatnonzero(is_taken & ~is_safe), is_taken & is_safe
        if len(some):
            rises, fitted[some] = rises_at(objectives, points, some, params[some])
            is_taken[some] = rises < 0
    params[~is_taken], fitted[~is_taken] = points.params[~is_taken], points.fitted[~is_taken]
    return params, fitted


def _conclude(objectives: Objectives, points: Points, steps: Steps) -> Optima:
    is_weak = weak_parameters(objectives, points, steps)
    is_confirmed = steps.is_optimal & ~is_weak.any(axis=1) & np.isfinite(points.loss)
    params, fitted = _last_step(objectives, points, steps, is_confirmed & steps.is_last)
    unit = points.unit
    if not objectives.loss and is_confirmed.any():
        cheapest, _ = flattest(objectives, points, steps)
        unit = np.where(is_confirmed, np.fmin(unit, _UNEVEN * cheapest), unit)
    return Optima(
        params=params,
        loss=points.loss,
        fitted=fitted,
        curvatures=points.curvatures,
        spread=points.spread,
        unit=unit,
        rounding=points.rounding_rise,
        loss_rounding=points.loss_rounding,
        is_confirmed=is_confirmed,
        is_weak=is_weak,
        sides=objectives.box.sides(points.params) * steps.is_held,
        q=steps.basis.q,
        root=steps.basis.root,
    )


class _Progress(NamedTuple):
    """What each fit's previous step promised, and with which parameters held."""

    promised: PerGroup
    is_optimal: Flags
    is_held: ParamFlags


def _after_descent(
    objectives: Objectives, points: Points, steps: Steps, before: _Progress | None, is_final: bool
) -> tuple[Steps, Flags]:
    """Apply the rules of `Effort.has_descended`. Return the steps, and which may be taken."""
    is_going = ~steps.is_last & steps.is_convex
    if objectives.kinked_loss:
        # A fit that is still gaining when its steps run out is searched again, with more of them.
        steps = steps._replace(is_optimal=steps.is_last if is_final else steps.is_optimal)
    elif before:
        is_comparable = (steps.is_held == before.is_held).all(axis=1)
        has_stalled = is_comparable & ~(steps.promised < before.promised)  # the rest is rounding
        steps = steps._replace(is_optimal=steps.is_optimal | (has_stalled & before.is_optimal))
        is_going &= ~has_stalled
    if is_going.any():
        is_going &= ~weak_parameters(objectives, points, steps).any(axis=1)
    return steps, is_going


def _is_close_enough(
    objectives: Objectives, before: GroupParams, after: GroupParams, effort: Effort
) -> Flags:
    """Whether a kinked fit has moved too little to matter, and not for meeting a bound.

    At an optimum between kinks the steps stay long, and only their halving shows that it is near.
    """
    if not (effort.precision and objectives.kinked_loss):
        return np.zeros(len(before), bool)
    lengths = np.linalg.norm((after - before) @ effort.precision.metric.T, axis=1)
    keeps_bounds = (objectives.box.sides(after) == objectives.box.sides(before)).all(axis=1)
    return (lengths > 0) & (lengths <= 1) & keeps_bounds


@np.errstate(all="ignore")  # a step may go where the functions have no value
def polish(
    objectives: Objectives, fits: Indices, starts: GroupParams, effort: Effort = _USUAL_EFFORT
) -> Solved:
    """Polish these fits, whose positions in the stack must rise, from a start for each."""
    points = measure(objectives, fits, starts)
    start_fitted, start_loss = points.fitted, points.loss
    points = onto_bounds(objectives, points)
    bounded = np.count_nonzero(np.isfinite(objectives.box).any(axis=0))
    most_steps = effort.steps + 2 * int(bounded)  # enough for each to meet a bound and to leave one
    found, positions, before = [], [], None
    for steps_left in reversed(range(most_steps + 1)):
        steps = bounded_steps(objectives, points, effort)
        is_going = ~steps.is_last
        if effort.has_descended:
            steps, is_going = _after_descent(objectives, points, steps, before, not steps_left)
        params = line_search(objectives, points, steps, is_going & (steps_left > 0), effort)
        is_close = _is_close_enough(objectives, points.params, params, effort)
        steps = steps._replace(is_optimal=steps.is_optimal | is_close)
        has_moved = (np.abs(params - points.params) > 0).any(axis=1) & ~is_close

        ended, moved = np.flatnonzero(~has_moved), np.flatnonzero(has_moved)
        if len(ended):
            found.append(_conclude(objectives, part(points, ended), part(steps, ended)))
            positions.append(points.fits[ended])
        if not len(moved):
            break
        before = part(_Progress(steps.promised, steps.is_optimal, steps.is_held), moved)
        fits = points.fits[moved]
        del steps  # whose basis is as large as the Jacobian
        points = measure(objectives, fits, params[moved])
    return Solved(gathered(found, positions), start_fitted, start_loss)
