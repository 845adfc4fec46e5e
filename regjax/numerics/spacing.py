"""Counts that are spaced by doubling, and which of a run's many steps to keep."""

import numpy as np

from regjax.numerics.arrays import Flags, Indices

_KEPT_PER_DOUBLING = 4


def is_evenly_spaced(steps: Indices, per_doubling: int) -> Flags:
    """As many steps are left from each power of two to the next."""
    stride = 1 << np.maximum(np.frexp(steps)[1] - per_doubling.bit_length(), 0)
    return steps % stride == 0


def thinned_steps(steps: Indices) -> Flags:
    return is_evenly_spaced(steps, _KEPT_PER_DOUBLING) | (steps == steps[-1])


def power_of_two_below(value: float, least: int = 1, most: int = 2**62) -> int:
    power = 1 << max(int(value).bit_length() - 1, 0)
    return min(max(power, least), most)
