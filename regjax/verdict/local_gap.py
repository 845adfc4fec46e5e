"""Measures the gap to a local optimum, and says how small it must be.

Each function takes the numbers of one fit, or arrays with an entry for each group.
"""

import numpy as np

from regjax.numerics.arrays import Flags, PerGroup
from regjax.verdict.convex import KINKED_GAP, KINKED_SHARE, SQUARED_GAP

PerFit = float | PerGroup

# A user's own loss has converged at this gap, with its fitted values within 1e-6 of their spread.
_OWN_LOSS_GAP = 1e-12
# The largest gap that the rounding of the parameters may excuse.
_COARSEST_GAP = 1e-8
# The smallest gap that is asked of a kinked loss, however good the fit is.
_FINEST_KINKED_GAP = 1e-12
# A difference of two losses is mostly rounding under this gap,
CANCELLING_GAP = 1e-10
# or under this many times the rounding of one loss.
CANCELLING = 1e3
# Two optima are equally good if their losses differ by less than this share,
TIED = 1e-12
# or by less than this gap.
TIED_GAP = 1e-24


def kinked_threshold(least_loss: PerFit, unit: PerFit) -> PerGroup:
    """Return the gap at which a fit under a kinked loss has converged."""
    return np.fmin(KINKED_GAP, np.maximum(KINKED_SHARE * least_loss / unit, _FINEST_KINKED_GAP))


def smooth_threshold(is_quadratic: bool, rounding: PerFit, unit: PerFit) -> PerGroup:
    """Return the gap at which a fit under a smooth loss has converged.

    `rounding` is the rise of the loss that rounding the parameters can cause.
    """
    excused = np.minimum(rounding / unit, _COARSEST_GAP)
    return np.fmax(SQUARED_GAP if is_quadratic else _OWN_LOSS_GAP, excused)


def smooth_rise(
    of_losses: PerFit,
    between_fits: PerFit,
    unit: PerFit,
    loss_rounding: PerFit,
    is_confirmed: bool | Flags,
) -> PerGroup:
    """Return how far a smooth loss lies above its optimum, given two measures of that.

    `of_losses` is the difference of the two losses, which rounding blurs when it is small. Near a
    confirmed optimum the result is `between_fits`, the quadratic form of the predictions' change.
    """
    noise = CANCELLING_GAP * unit + CANCELLING * loss_rounding
    is_near = is_confirmed & ((between_fits <= noise) | (of_losses <= noise))
    return np.where(is_near, between_fits, np.maximum(of_losses, 0.0))


def allowed_excess(
    loss: PerFit, unit: PerFit, loss_rounding: PerFit, is_as_confirmed: bool | Flags
) -> PerGroup:
    """Return how far the optimum near a run's end may lie above the start's, and still judge it.

    The numbers are of the optimum that the reference found from the start. The one near the end
    wins a tie, unless only the other is confirmed.
    """
    tie = TIED * np.abs(loss) + TIED_GAP * unit + 16 * np.nan_to_num(loss_rounding)
    return np.where(is_as_confirmed, tie, -tie)
