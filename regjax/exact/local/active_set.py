"""Decides which parameters their bounds hold.

At an optimum the free parameters are level, and each of the others presses on its bound. So a
parameter that meets a bound is held there, until letting it go would lower the loss.
"""

import numpy as np

from regjax.exact.local.effort import KINKED_SETTLED, Effort
from regjax.exact.local.plateaus import weak_parameters
from regjax.exact.local.points import Points, measure
from regjax.exact.local.stack import Objectives, part
from regjax.exact.local.steps import Steps, propose
from regjax.numerics.arrays import Flags

_TOUCHING = 1e-7  # in spreads: a fit this close to the one on a bound is put there
_WORTH_A_TRIAL = 1e-4  # in spreads: a fit whose slope puts it further from that one is not tried


def onto_bounds(objectives: Objectives, points: Points) -> Points:
    """Put each parameter on a bound that it has all but reached. Solvers only approach one."""
    (low, high), params = objectives.box, points.params.copy()
    nearest = np.where(params - low < high - params, low, high)
    for index in np.flatnonzero(np.isfinite(low) | np.isfinite(high)):
        distances = np.abs(nearest[:, index] - params[:, index])
        expected = distances * np.abs(points.jacobian[:, index]).max(axis=1)
        some = np.flatnonzero((distances > 0) & ~(expected > _WORTH_A_TRIAL * points.spread))
        if len(some):
            moved = params[some]
            moved[:, index] = nearest[some, index]
            shifts = objectives.evaluate(points.fits[some], moved)[0] - points.fitted[some]
            is_touching = np.abs(shifts).max(axis=1) <= _TOUCHING * points.spread[some]
            params[some[is_touching]] = moved[is_touching]
    if np.array_equal(params, points.params, equal_nan=True):
        return points
    return measure(objectives, points.fits, params)


def _pulls_inwards(
    objectives: Objectives, points: Points, held: Steps, index: int, effort: Effort
) -> Flags:
    """Whether the loss would fall if this parameter left its bound, and the free ones followed."""
    is_it = np.arange(points.params.shape[1]) == index
    released = propose(objectives, points, held.is_held & ~is_it, effort)
    side, is_kinked = objectives.box.sides(points.params)[:, index], bool(objectives.kinked_loss)
    gains = released.promised - held.promised > effort.negligible_gain(points, is_kinked)
    pulls = gains & (side * released.change[:, index] < 0)
    if is_kinked:
        return pulls
    # Where the data do not determine the step, only the parameter's own slope can be trusted.
    is_unsure = weak_parameters(objectives, points, released).any(axis=1) | ~points.is_curved
    size = np.where(points.params[:, index] == 0, 1.0, np.abs(points.params[:, index]))
    is_steep = side * points.gradient[:, index] * size > KINKED_SETTLED * points.unit
    return np.where(is_unsure, is_steep, pulls)


def bounded_steps(objectives: Objectives, points: Points, effort: Effort) -> Steps:
    """Propose steps with the parameters on bounds held, but for the first that pulls inwards."""
    sides = objectives.box.sides(points.params)
    is_held = sides != 0
    steps = propose(objectives, points, is_held, effort)
    if not is_held.any():
        return steps
    if objectives.kinked_loss:  # on a kink, the slope by one parameter says nothing
        may_leave = is_held & (steps.is_optimal | steps.basis.is_dependent.any(axis=1))[:, None]
    else:
        may_leave = sides * points.gradient > 0
    is_released = np.zeros_like(is_held)
    for index in range(is_held.shape[1]):
        some = np.flatnonzero(may_leave[:, index] & ~is_released.any(axis=1))
        if len(some):
            is_released[some, index] = _pulls_inwards(
                objectives, part(points, some), part(steps, some), index, effort
            )
    if not is_released.any():
        return steps
    return propose(objectives, points, is_held & ~is_released, effort)
