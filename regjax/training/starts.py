"""Where the lanes of a run begin."""

import numpy as np

from regjax.numerics.arrays import LaneParams, Params
from regjax.prepare.prepared import Prepared

_REACH = 2.0  # the standard deviation of the logarithm of how far a linear model's starts go


def _scattered(prepared: Prepared, start: Params, count: int, seed: int) -> LaneParams:
    """The start, then each parameter times a log-normal factor, or a normal value if it is 0."""
    if count == 1:
        return start[None]
    draws = np.random.default_rng([seed, 2]).standard_normal((count, len(start)))
    draws[0] = 0
    surface = prepared.surface
    if not (surface and surface.is_linear):
        return np.where(start == 0, draws, start * np.exp(draws))
    # These parameters are regjax's own, so a draw moves the fit by its spread: near, or far.
    spread = np.nan_to_num(surface.survey(start[None]).spread[0], nan=1.0)
    effects = np.sqrt(np.mean(surface.jacobian(start) ** 2, axis=0))
    reach = np.exp(_REACH * np.roll(draws[:, :1], 1))
    return start + draws * reach * spread / effects


def lane_starts(
    prepared: Prepared, first: Params, searched: LaneParams | None, count: int, seed: int
) -> LaneParams:
    """The first, then those that were searched for, and any more scattered around the first."""
    starts = _scattered(prepared, first, count, seed)
    if searched is not None:
        further = searched[: count - 1]
        starts = np.vstack([first, further, starts[1 + len(further) :]])
    bounds = prepared.problem.model.bounds
    return np.clip(starts, *bounds) if bounds else starts
