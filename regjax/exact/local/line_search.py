"""Finds how much of each fit's step lowers its loss."""

import numpy as np

from regjax.exact.local.effort import Effort
from regjax.exact.local.points import Points
from regjax.exact.local.stack import Objectives, part
from regjax.exact.local.steps import Steps
from regjax.numerics.arrays import Flags, GroupParams, GroupRows, Indices, PerGroup

_NO_RISE = 1e-12  # a whole Newton step may raise the loss by this share, which is rounding


def rises_at(
    objectives: Objectives, points: Points, some: Indices, tried: GroupParams
) -> tuple[PerGroup, GroupRows]:
    """How much more some of the points lose at these parameters, and the predictions there."""
    fits = points.fits[some]
    fitted, losses = objectives.evaluate(fits, tried)
    if loss := objectives.kinked_loss:
        before = part(points.fitted, some)
        rises = loss.rises(part(objectives.y, fits) - before, fitted - before)
        return np.vecdot(part(objectives.shares, fits), rises), fitted
    return losses - points.loss[some], fitted


def _correction(
    points: Points, steps: Steps, some: Indices, share: float, fitted: GroupRows
) -> GroupParams:
    """The further move that brings the predictions back to the straight line that was aimed for.

    A straight step in the parameters climbs out of a curved valley, and has to be far shorter.
    """
    misses = points.fitted[some] + share * steps.shift[some] - fitted
    along = np.matvec(steps.basis.q[some], misses * np.sqrt(points.curvatures[some]))
    return np.matvec(steps.basis.root[some], along)


def line_search(
    objectives: Objectives, points: Points, steps: Steps, is_going: Flags, effort: Effort
) -> GroupParams:
    """Halve each step until the loss falls. A fit whose loss never does keeps its parameters."""
    params, box = points.params.copy(), objectives.box
    some = np.flatnonzero(is_going & np.isfinite(steps.change).all(axis=1))
    takes_whole_steps = effort.has_descended and not objectives.kinked_loss
    corrections = 0 if objectives.is_linear else effort.corrections
    # Near the optimum, Newton's whole step is surer than the losses that would confirm it.
    allowed = _NO_RISE * (np.abs(points.loss) + points.unit) + 16 * points.loss_rounding
    for share in 0.5 ** np.arange(1 if takes_whole_steps else effort.halvings):
        if not len(some):
            break
        best = tried = box.advance(params[some], share * steps.change[some])
        least, fitted = rises_at(objectives, points, some, tried)
        for _ in range(corrections):
            tried = box.clip(tried + _correction(points, steps, some, share, fitted))
            rises, fitted = rises_at(objectives, points, some, tried)
            is_better = rises < least
            best, least[is_better] = np.where(is_better[:, None], tried, best), rises[is_better]
        has_fallen = least < (allowed[some] if share == 1 and not objectives.kinked_loss else 0.0)
        params[some[has_fallen]] = best[has_fallen]
        some = some[~has_fallen]
    return params
