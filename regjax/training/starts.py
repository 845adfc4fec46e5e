"""Chooses the point at which each lane of a run begins."""

import numpy as np

from regjax.numerics.arrays import LaneParams, Params
from regjax.prepare.prepared import Prepared

# The distances of a linear model's starts are log-normal, with this standard deviation.
_REACH = 2.0


def _scattered(prepared: Prepared, start: Params, count: int, seed: int) -> LaneParams:
    """Return the start, followed by random points around it.

    Each parameter is multiplied by a log-normal factor. One that is 0 gets a normal value.
    """
    if count == 1:
        return start[None]
    draws = np.random.default_rng([seed, 2]).standard_normal((count, len(start)))
    draws[0] = 0
    surface = prepared.surface
    if not (surface and surface.is_linear):
        return np.where(start == 0, draws, start * np.exp(draws))
    # A linear model's training parameters have no natural sizes, so a draw moves the fit by a
    # random multiple of its spread.
    spread = np.nan_to_num(surface.survey(start[None]).spread[0], nan=1.0)
    effects = np.sqrt(np.mean(surface.jacobian(start) ** 2, axis=0))
    reach = np.exp(_REACH * np.roll(draws[:, :1], 1))
    return start + draws * reach * spread / effects


def lane_starts(
    prepared: Prepared, first: Params, searched: LaneParams | None, count: int, seed: int
) -> LaneParams:
    """Return `count` starts, within the model's bounds.

    `first` leads, then come those that the search found, and any more are scattered around `first`.
    """
    starts = _scattered(prepared, first, count, seed)
    if searched is not None:
        further = searched[: count - 1]
        starts = np.vstack([first, further, starts[1 + len(further) :]])
    bounds = prepared.problem.model.bounds
    return np.clip(starts, *bounds) if bounds else starts
