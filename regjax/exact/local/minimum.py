"""The reference for a single fit that has no exact solver.

It descends from a start and polishes the point that it reaches. If that is not confirmed as a local
optimum, it looks for the reason: parameters that run away, or rows that the model separates.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regjax.exact.linear.squares import Influence, influence
from regjax.exact.local.descent import Limits, descend
from regjax.exact.local.effort import Effort
from regjax.exact.local.polish import polish
from regjax.exact.local.runaway import Escape, find_escape
from regjax.exact.local.separation import Separation, separation_from
from regjax.exact.local.single import ONLY, Objective, Point, point_at
from regjax.exact.optimum import Optimum
from regjax.numerics.arrays import Flags, Params, Square

_NEWTON_STEPS = 20  # of the polish; two or three are usual
_HALVINGS = 40  # of a step under a kinked loss
# Most fits need no more than the brief limits, and one that runs away would use up any.
_BRIEF = Limits(evaluations=150, trust_steps=50, attempts=2, linear_programs=20)
_FULL = Limits(evaluations=3000, trust_steps=200, attempts=5, linear_programs=200)


class Minimum(NamedTuple):
    """Where a search ended, and what is known of that point."""

    point: Point
    weak: list[int]  # parameters that the data do not determine here
    is_confirmed: bool  # by the first- and second-order conditions
    escape: Escape | None = None  # if there is no minimum, since parameters run away
    separation: Separation | None = None  # or since the model separates the rows


def _polish(objective: Objective, start: Params, limits: Limits) -> Minimum:
    """Polish the fit as a stack of one, and measure it anew after the last step."""
    stack = objective.as_stack(for_steps=True)
    steps = limits.linear_programs if stack.kinked_loss else _NEWTON_STEPS
    optima = polish(stack, ONLY, start[None], Effort(steps, _HALVINGS, has_descended=True)).optima
    params, unit = optima.params[0], float(optima.unit[0])
    weak, is_confirmed = np.flatnonzero(optima.is_weak[0]).tolist(), bool(optima.is_confirmed[0])
    del stack, optima  # which are as large as the Jacobian
    return Minimum(point_at(objective, params)._replace(unit=unit), weak, is_confirmed)


def _search(objective: Objective, start: Params, limits: Limits) -> Minimum:
    """Descend and polish. Under a user's loss, do so again until an optimum is confirmed."""
    for _ in range(limits.attempts):
        ended = descend(objective, start, limits)
        minimum = _polish(objective, ended, limits)
        if minimum.is_confirmed or objective.loss or np.array_equal(ended, start):
            break
        start = ended
    return minimum


def brief_minimum(objective: Objective, start: Params) -> Minimum:
    """Search with little effort, from a start that is already near."""
    return _search(objective, start, _BRIEF)


def brief_solver(objective: Objective, start: Params) -> Params:
    return brief_minimum(objective, start).point.params


def escape_from(objective: Objective, params: Params) -> Escape | None:
    """Find how the parameters run away, if the valley that this point lies in falls for ever."""
    with np.errstate(all="ignore"):
        try:
            return find_escape(objective, params, brief_solver)
        except np.linalg.LinAlgError:  # the profile has left the range of float64
            return None


def local_minimum(objective: Objective, start: Params, search: bool = True) -> Minimum:
    """Find the local optimum that this start leads to, or the reason that there is none.

    Without `search`, only polish a point that should already be at one.
    """
    start = objective.box.clip(start)
    with np.errstate(all="ignore"):
        if not search:
            return _polish(objective, start, _FULL)
        for limits in (_BRIEF, _FULL):
            minimum = _search(objective, start, limits)
            # This comes first, since a slope that has rounded to 0 can pass for an optimum.
            if separation := separation_from(objective, minimum.point.params):
                point = minimum.point._replace(unit=separation.fall)  # no curvature is left
                return Minimum(point, minimum.weak, is_confirmed=False, separation=separation)
            if minimum.is_confirmed:
                break
            if escape := escape_from(objective, minimum.point.params):
                return minimum._replace(escape=escape)
        return minimum


def _influence(objective: Objective, point: Point, is_free: Flags) -> tuple[Influence, Square]:
    """Find the rows' influence on the free parameters, and the root of their covariance.

    The parameters on bounds have no error, and add none to a prediction.
    """
    scale = np.sqrt(objective.weights)
    q, r = np.linalg.qr(scale[:, None] * point.jacobian[:, is_free])
    root, weighted = np.zeros((len(is_free), len(r))), scale * (objective.y - point.fitted)
    root[is_free] = np.linalg.inv(r)
    found = influence([(q.T, weighted)], root[is_free], np.abs(weighted).max() or 1.0)
    errors = np.full((2, len(is_free)), np.nan)
    errors[:, is_free] = found.unit_errors, found.robust_errors
    return found._replace(unit_errors=errors[0], robust_errors=errors[1]), root


def as_optimum(
    objective: Objective, minimum: Minimum, names: Sequence[str], coefficients: Params
) -> Optimum:
    """Describe the minimum for the verdict. Under a squared loss, the Jacobian gives its errors."""
    point, found, root = minimum.point, None, None
    sides = objective.box.sides(point.params)
    if objective.loss and objective.loss.is_quadratic and minimum.is_confirmed and not sides.all():
        found, root = _influence(objective, point, sides == 0)
    return Optimum(
        coefficients=coefficients,
        loss=point.loss,
        unit=point.unit,
        level=0.0,
        fitted=point.fitted,
        residuals=objective.y - point.fitted,
        is_global=False,
        is_confirmed=minimum.is_confirmed,
        influence=found,
        weak=tuple(names[index] for index in minimum.weak),
        params=point.params,
        root=root,
        on_bounds={
            name: "lower" if side < 0 else "upper" for name, side in zip(names, sides) if side
        },
        runaway=minimum.escape.named(names) if minimum.escape else None,
    )
