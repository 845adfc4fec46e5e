"""The default start of a linear model under a user's loss: the flat line with the least loss.

The mean of y may be an absurd prediction, as it is for a Poisson loss, which wants logarithms. So
many levels are tried.
"""

from collections.abc import Callable

import numpy as np

from regjax.numerics.arrays import Features, Floats, Indices, Params, PerRow
from regjax.numerics.stacks import is_own_row, medians, orthonormal

_POWERS = 4.0 ** np.arange(-16, 17)
# The levels that are tried, beside y's mean and median.
_LEVELS = np.concatenate([[0.0], _POWERS, -_POWERS])


def _predicting_ones(features: Features, is_own: Floats, has_intercept: bool) -> Params:
    """Find the parameters whose predictions are nearest to 1 on every row."""
    size, rows = features.shape[-2:]
    if has_intercept:
        return np.eye(size)[0] / features[..., 0, :1]
    found = orthonormal((features * is_own[..., None, :]).reshape(-1, size, rows))
    return np.matvec(found.root, found.q.sum(axis=-1)).reshape(features.shape[:-1])


def flat_start(
    features: Features,
    y: PerRow,
    loss_at: Callable[[Params], Floats | float],
    has_intercept: bool,
    counts: Indices | None = None,
) -> Params:
    """Return the parameters of the flat line with the least loss.

    For a stack of groups, each array has a first axis more, and `counts` are the groups' rows.
    """
    is_own = np.ones(len(y)) if counts is None else is_own_row(y, counts).astype(float)
    ones = _predicting_ones(features, is_own, has_intercept)
    mean = np.average(y, axis=-1, weights=is_own)
    levels = np.array([mean, medians(y, counts), *(np.full_like(mean, each) for each in _LEVELS)])
    losses = np.array([loss_at(level[..., None] * ones) for level in levels])
    best = np.argmin(np.where(np.isfinite(losses), losses, np.inf), axis=0, keepdims=True)
    return np.take_along_axis(levels, best, axis=0)[0, ..., None] * ones
