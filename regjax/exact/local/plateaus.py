"""Finds the parameters that the data do not determine at a point."""

import numpy as np

from regjax.exact.local.point import Objective, Point, whitening
from regjax.numerics.arrays import Flags, Params
from regjax.numerics.stacks import DEPENDENT, INVOLVED

# A curvature this far under the usual one is rounding, as where a logistic fit runs away.
FLAT = 1e-13
NUDGE = 1e-8  # of the spread: a move of the fit that any smooth model makes in a straight line
CLEAR_OF_ROUNDING = 100


def flattest(point: Point) -> tuple[float, Params]:
    """The least that it costs to move the fit by its spread, and the move that does it."""
    frame = whitening(point.weighted_jacobian)
    moved = point.jacobian @ frame
    squares, directions = np.linalg.eigh(moved.T @ moved / len(moved))
    return point.spread**2 / squares[-1] / 2, frame @ directions[:, -1]


def _is_on_plateau(objective: Objective, point: Point, index: int) -> bool:
    """There, a move that ought to nudge the fit is so long that the slope no longer holds."""
    column = point.jacobian[:, index]
    least = CLEAR_OF_ROUNDING * float(np.linalg.norm(point.rounding))
    nudge = max(NUDGE * point.spread * np.sqrt(len(column)), least)
    moved, box = point.params.copy(), objective.box
    move = nudge / np.linalg.norm(column)
    moved[index] += move if moved[index] + move <= box.high[index] else -move
    if moved[index] < box.low[index]:  # no value within its bounds makes a difference
        return True
    expected = column * (moved[index] - point.params[index])
    return not np.linalg.norm(objective.predict(moved) - point.fitted - expected) < nudge / 2


def _ignored_by_loss(point: Point) -> Flags:
    cost, move = flattest(point)
    effects = np.abs(move) * np.linalg.norm(point.jacobian, axis=0)
    return (effects > INVOLVED * effects.max()) & (cost < FLAT * point.unit)


def weak_parameters(objective: Objective, point: Point) -> list[int]:
    """Those on a plateau, those that the data cannot tell apart, and those the loss ignores."""
    if not len(point.params):
        return []
    if not point.curvatures.any():
        return []  # the loss is not smooth, which is not the parameters' fault
    weighted = point.weighted_jacobian
    norms = np.linalg.norm(weighted, axis=0)
    is_weak = ~(np.isfinite(norms) & (norms > 0))
    for index in np.flatnonzero(~is_weak).tolist():
        is_weak[index] = _is_on_plateau(objective, point, index)
    if not is_weak.all():
        triangle = np.linalg.qr(weighted[:, ~is_weak] / norms[~is_weak], mode="r")
        _, sizes, directions = np.linalg.svd(triangle)
        dependent = directions[np.sum(sizes > DEPENDENT) :]
        is_weak[~is_weak] = (np.abs(dependent) > INVOLVED).any(axis=0)
    if not is_weak.any() and not objective.loss:
        is_weak = _ignored_by_loss(point)
    return np.flatnonzero(is_weak).tolist()
