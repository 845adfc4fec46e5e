"""Finds which parameters enter a model linearly, from second differences of its predictions."""

import numpy as np

from regjax.numerics.arrays import LaneParams
from regjax.starts.descent import LANES, SearchSpace

_STRAIGHT = 1e-11  # a second difference under this share of the predictions is rounding
_CANCELLED = 1e-14  # and so is this share of a parameter, as in low + (high - low)


def linear_parameters(
    space: SearchSpace, guesses: LaneParams, rng: np.random.Generator
) -> tuple[int, ...]:
    """Find a set of parameters in which the model is jointly linear, testing it at `guesses`.

    The set is built greedily, so of a and b in a × b × x it holds only the first.
    """
    middle = space.predict(guesses)
    usable = np.flatnonzero(np.isfinite(middle).all(axis=1))[: 2 * LANES]
    if not len(usable):
        return ()
    points, middle = guesses[usable], middle[usable]
    # The moves cross zero, where abs(a) bends.
    moves = np.where(points == 0, 1.0, points) * rng.uniform(1.2, 2, points.shape)
    cancelled = _CANCELLED * np.abs(points / space.units.factors).max(axis=1)

    def is_straight(parameters: list[int]) -> bool:
        move = moves * np.isin(np.arange(points.shape[1]), parameters)
        above, below = space.predict(points + move), space.predict(points - move)
        bends = np.abs(above + below - 2 * middle).max(axis=1)
        sizes = np.max(np.abs(above) + np.abs(below), axis=1)
        return bool(np.all(bends <= _STRAIGHT * sizes + cancelled) and np.isfinite(sizes).all())

    linear: list[int] = []
    for parameter in range(points.shape[1]):
        if is_straight([*linear, parameter]):
            linear.append(parameter)
    return tuple(linear)
