"""The gap to a local optimum, and how small it must be. Each rule takes one fit, or many."""

import numpy as np

from regjax.numerics.arrays import Flags, PerGroup
from regjax.verdict.convex import KINKED_GAP, KINKED_SHARE, SQUARED_GAP

PerFit = float | PerGroup

_OWN_LOSS_GAP = 1e-12  # fitted values within 1e-6 of their spread
_COARSEST_GAP = 1e-8  # the most that the parameters' own rounding may excuse
_FINEST_KINKED_GAP = 1e-12
# Under this gap, or this many times the loss's rounding, a difference of two losses is noise.
CANCELLING_GAP, CANCELLING = 1e-10, 1e3


def kinked_threshold(least_loss: PerFit, unit: PerFit) -> PerGroup:
    return np.fmin(KINKED_GAP, np.maximum(KINKED_SHARE * least_loss / unit, _FINEST_KINKED_GAP))


def smooth_threshold(is_quadratic: bool, rounding: PerFit, unit: PerFit) -> PerGroup:
    """`rounding` is the rise of the loss that rounding the parameters can make."""
    excused = np.minimum(rounding / unit, _COARSEST_GAP)
    return np.fmax(SQUARED_GAP if is_quadratic else _OWN_LOSS_GAP, excused)


def smooth_rise(
    of_losses: PerFit,
    between_fits: PerFit,
    unit: PerFit,
    loss_rounding: PerFit,
    is_confirmed: bool | Flags,
) -> PerGroup:
    """A small one is measured between the two fits, so it cannot come from losses' rounding."""
    noise = CANCELLING_GAP * unit + CANCELLING * loss_rounding
    is_near = is_confirmed & ((between_fits <= noise) | (of_losses <= noise))
    return np.where(is_near, between_fits, np.maximum(of_losses, 0.0))
