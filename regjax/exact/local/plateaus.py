"""Finds the weak parameters of each fit: those that the data do not determine at its point.

A parameter is weak if it is on a plateau, if the data cannot tell it from others, or if it moves
only rows that the loss ignores.
"""

import numpy as np

from regjax.exact.local.points import Points, without
from regjax.exact.local.stack import Objectives, ParamFlags, part
from regjax.exact.local.steps import FLAT, Steps
from regjax.numerics.arrays import GroupParams, PerGroup
from regjax.numerics.tolerances import DEPENDENT, INVOLVED

_NUDGE = 1e-8  # of the spread: a move of the fit that any smooth model makes in a straight line
_CLEAR_OF_ROUNDING = 100  # a nudge is also at least this many times the predictions' rounding
# At an optimum, a parameter that nudges the fit by moving this share of itself needs no trial.
_SMALL_MOVE = 1e-6


def _on_plateau(
    objectives: Objectives, points: Points, steps: Steps, is_tested: ParamFlags
) -> ParamFlags:
    """Move each parameter by what ought to nudge the fit, and see whether its slope holds.

    On a plateau that move is so long that it does not.
    """
    even, (low, high) = part(objectives.even_shares, points.fits), objectives.box
    least = _CLEAR_OF_ROUNDING * np.sqrt(np.vecdot(even, points.rounding**2))
    nudges = np.maximum(_NUDGE * points.spread, least)
    moves = nudges[:, None] / np.sqrt(np.matvec(points.jacobian**2, even))
    is_small = steps.is_optimal[:, None] & (moves < _SMALL_MOVE * np.abs(points.params))
    targets = points.params + np.where(points.params + moves <= high, moves, -moves)
    found = is_tested & (targets < low)  # no value within its bounds makes a difference
    is_tested = is_tested & ~is_small & ~found
    for index in np.flatnonzero(is_tested.any(axis=0)):
        some = np.flatnonzero(is_tested[:, index])
        params = points.params[some]
        move = targets[some, index] - params[:, index]
        params[:, index] = targets[some, index]
        fitted, _ = objectives.evaluate(points.fits[some], params)
        misses = fitted - part(points.fitted, some) - move[:, None] * points.jacobian[some, index]
        found[some, index] = ~(np.vecdot(part(even, some), misses**2) < (nudges[some] / 2) ** 2)
    return found


def _dependent(
    points: Points, steps: Steps, norms: GroupParams, is_tested: ParamFlags
) -> ParamFlags:
    """Find the parameters in any combination whose singular value is under DEPENDENT.

    The inverse of the Jacobian's triangle bounds the least singular value from below, which spares
    nearly every fit the decomposition.
    """
    inverse = np.where(is_tested[..., None], steps.basis.root * norms[..., None], 0.0)
    is_clear = np.linalg.norm(inverse, axis=(1, 2)) < 1 / DEPENDENT
    some = np.flatnonzero(~is_clear | steps.basis.is_dependent.any(axis=1))
    found = np.zeros_like(is_tested)
    if not len(some):
        return found
    columns = part(points.jacobian, some) * np.sqrt(part(points.curvatures, some))[:, None]
    columns /= norms[some, :, None]
    columns[~is_tested[some]] = 0.0
    # A row of its own for each parameter that is left out keeps it from looking dependent.
    stand_ins = ~is_tested[some, None] * np.eye(is_tested.shape[1])
    triangles = np.concatenate([np.linalg.qr(columns.mT, mode="r"), stand_ins], axis=1)
    _, sizes, directions = np.linalg.svd(triangles, full_matrices=False)
    found[some] = ((sizes <= DEPENDENT)[..., None] & (np.abs(directions) > INVOLVED)).any(axis=1)
    return found


def flattest(objectives: Objectives, points: Points, steps: Steps) -> tuple[PerGroup, GroupParams]:
    """The least that it costs to move each fit by its spread, and the move that does it."""
    root, even = steps.basis.root, part(objectives.even_shares, points.fits)
    moved = root.mT @ without(points.jacobian, steps.is_held)
    moved *= np.sqrt(even)[:, None]
    gram = np.nan_to_num(moved @ moved.mT, posinf=0.0, neginf=0.0)
    squares, directions = np.linalg.eigh(gram)
    return points.spread**2 / squares[:, -1] / 2, np.matvec(root, directions[..., -1])


def _ignored_by_loss(objectives: Objectives, points: Points, steps: Steps) -> ParamFlags:
    """Find the parameters of a move that shifts the fit by its spread at next to no cost."""
    cost, move = flattest(objectives, points, steps)
    jacobian = without(points.jacobian, steps.is_held)
    even = part(objectives.even_shares, points.fits)
    effects = np.abs(move) * np.sqrt(np.matvec(jacobian**2, even))
    is_involved = effects > INVOLVED * effects.max(axis=1, keepdims=True)
    return is_involved & (cost < FLAT * points.unit)[:, None]


def weak_parameters(objectives: Objectives, points: Points, steps: Steps) -> ParamFlags:
    """Flag the free parameters that fail any of the three tests."""
    if objectives.is_linear and objectives.loss:
        return steps.basis.is_dependent  # the global reference's test, of one column at a time
    # A loss without any curvature is not smooth, which is not the parameters' fault.
    is_free = ~steps.is_held & points.is_curved[:, None]
    norms = np.sqrt(np.matvec(points.jacobian**2, points.curvatures))
    is_weak = is_free & ~(np.isfinite(norms) & (norms > 0))
    if not objectives.is_linear:
        is_weak |= _on_plateau(objectives, points, steps, is_free & ~is_weak)
    is_weak |= _dependent(points, steps, norms, is_free & ~is_weak)
    if not objectives.loss:
        is_sound = ~is_weak.any(axis=1, keepdims=True)
        is_weak |= is_sound & is_free & _ignored_by_loss(objectives, points, steps)
    return is_weak
