"""Measures how far values vary, in ways that outliers cannot sway."""

import numpy as np

from regjax.numerics.arrays import Floats

_SAMPLED = 20_000  # this many values are enough to find a typical size


def sample_of(values: Floats) -> Floats:
    """Returns every k-th value, with k chosen so that at most `_SAMPLED` are left."""
    return values[:: len(values) // _SAMPLED + 1]


def typical_size(values: Floats, floor: float = 0.0) -> float:
    """Returns the median of the absolute values that are above the floor, or 0 if none is.

    Neither outliers nor ties at zero can move it far. A long array is sampled.
    """
    sizes = np.abs(sample_of(values))
    if sizes.max() <= floor:  # the sample may have missed the few that are not ties
        sizes = np.abs(values)
    sizes = sizes[sizes > floor]
    return float(np.median(sizes)) if len(sizes) else 0.0


def spread_of(y: Floats, robust: bool) -> float:
    """Returns the standard deviation, or if `robust` the typical distance from the median.

    For a constant it returns its absolute value, or 1 if that is 0, so it is safe to divide by.
    """
    if y.min() == y.max():
        return float(abs(y[0]) or 1.0)
    return typical_size(y - np.median(y)) if robust else float(y.std())
