"""Thins a run's steps to a roughly logarithmic spacing, and rounds counts to powers of two."""

import numpy as np

from regjax.numerics.arrays import Flags, Indices

_KEPT_PER_DOUBLING = 4  # the steps that thinning keeps from one power of two to the next


def is_evenly_spaced(steps: Indices, per_doubling: int) -> Flags:
    """Flags `per_doubling` evenly spaced steps from each power of two to the next.

    `per_doubling` must be a power of two. For 4, they are 0 to 8, 10, 12, 14, 16, 20, 24, ...
    """
    stride = 1 << np.maximum(np.frexp(steps)[1] - per_doubling.bit_length(), 0)
    return steps % stride == 0


def thinned_steps(steps: Indices) -> Flags:
    """Flags the steps that a thinned history keeps: a few in each doubling, and the last."""
    return is_evenly_spaced(steps, _KEPT_PER_DOUBLING) | (steps == steps[-1])


def power_of_two_below(value: float, least: int = 1, most: int = 2**62) -> int:
    """Returns the largest power of two that is at most `value`, clipped to `least` and `most`."""
    power = 1 << max(int(value).bit_length() - 1, 0)
    return min(max(power, least), most)
