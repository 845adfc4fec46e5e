"""Newton's method within a trust region, for a loss that need not be convex.

SciPy's `trust-exact` can loop for ever on a singular Hessian before its release 1.17.
"""

from collections.abc import Callable

import numpy as np

from regjax.numerics.arrays import Params, Square

_LEVEL = 1e-10  # the descent ends when the gradient is this share of its first size
_POOR = 0.25  # the region shrinks if a step gains less than this share of what it promised
_GOOD = 0.75  # and may grow if it gains more than this share
_TAKEN = 0.15  # a step is taken if it gains more than this share
# The shifts of the Hessian that are tried, as shares of the largest that can be needed.
_SHIFTS = np.append(2.0 ** -np.arange(0, 120, 1 / 8), 0)


def _step(gradient: Params, hessian: Square, radius: float) -> tuple[Params, bool]:
    """Solve (H + shift) step = -gradient, for the least shift that keeps it within the region.

    It also says whether the region held the step back.
    """
    curvatures, axes = np.linalg.eigh(hessian)
    slopes, upwards = gradient @ axes, curvatures - min(curvatures[0], 0.0)
    shifts = _SHIFTS * np.linalg.norm(gradient) / radius
    steps = np.where(slopes == 0, 0.0, -slopes / (upwards + shifts[:, None]))
    within = max(int(np.sum(np.linalg.norm(steps, axis=1) <= radius)), 1)
    return axes @ steps[within - 1], within < len(shifts)


def minimize(
    value: Callable[[Params], float],
    derivatives: Callable[[Params], tuple[Params, Square]],
    size: int,
    most_steps: int,
) -> Params:
    """Descend from zeros, in coordinates in which a step of 1 is a fair first try."""
    point, radius = np.zeros(size), 1.0
    loss, (gradient, hessian) = value(point), derivatives(point)
    level = _LEVEL * np.linalg.norm(gradient)
    for _ in range(most_steps):
        if not (np.linalg.norm(gradient) > level and np.isfinite(hessian).all()):
            break
        step, is_held_back = _step(gradient, hessian, radius)
        promised = -step @ (gradient + hessian @ step / 2)
        if not loss - promised < loss:  # what is left is lost in rounding
            break
        tried = value(point + step)
        share = (loss - tried) / promised if np.isfinite(tried) else 0.0
        if share < _POOR:
            radius = float(np.linalg.norm(step)) / 4
        elif share > _GOOD and is_held_back:
            radius *= 2
        if share > _TAKEN:
            point, loss = point + step, tried
            gradient, hessian = derivatives(point)
    return point
