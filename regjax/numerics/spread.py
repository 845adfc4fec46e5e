"""How far values vary, in a way that outliers cannot sway."""

import numpy as np

from regjax.numerics.arrays import Floats

_SAMPLED = 20_000  # values are enough to find a typical size


def sample_of(values: Floats) -> Floats:
    return values[:: len(values) // _SAMPLED + 1]


def typical_size(values: Floats, floor: float = 0.0) -> float:
    """The median size above the floor, which neither outliers nor ties at zero can move far."""
    sizes = np.abs(sample_of(values))
    if sizes.max() <= floor:  # the sample may have missed the few that are not ties
        sizes = np.abs(values)
    sizes = sizes[sizes > floor]
    return float(np.median(sizes)) if len(sizes) else 0.0


def spread_of(y: Floats, robust: bool) -> float:
    """The standard deviation, or the typical distance from the median; or a constant's size."""
    if y.min() == y.max():
        return float(abs(y[0]) or 1.0)
    return typical_size(y - np.median(y)) if robust else float(y.std())
