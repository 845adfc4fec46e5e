"""Brings a single fit from a distant start to near a local optimum, by a trust-region method.

An analytic loss goes to SciPy's least squares, and a user's loss to Newton's method in `trust`.
Both stop when the loss does, at half of float64's digits, and neither confirms anything.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from regjax.exact.local import trust
from regjax.exact.local.single import Objective, Restriction
from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import Params, Square
from regjax.numerics.tolerances import DEPENDENT

_TIGHTEST = 1e-15  # the least tolerance that SciPy's least_squares accepts
_ROUNDED_KINK = 0.01  # in spreads: the width over which a kink is smoothed


class Limits(NamedTuple):
    """The most work that one search for an optimum may do."""

    evaluations: int  # of least squares
    trust_steps: int  # under a user's loss
    attempts: int  # a solver's coordinates suit its start, so from far away it must start anew
    linear_programs: int  # in the polish, under a kinked loss


def _descend_residuals(
    objective: Objective, loss: ExactLoss, start: Params, limits: Limits
) -> Params:
    """Run SciPy's trust-region least squares, with any kink smoothed."""
    spread = loss.spread(objective.y)
    scale = np.sqrt(objective.weights) / spread
    robust_form = {}
    if not loss.is_quadratic:
        reach = min(loss.curved_reach / spread, 1e9) or _ROUNDED_KINK
        robust_form = {"loss": "soft_l1", "f_scale": reach}
    return least_squares(
        lambda params: scale * (objective.predict(params) - objective.y),
        start,
        lambda params: scale[:, None] * objective.jacobian(params),
        bounds=objective.box,
        x_scale=np.where(start == 0, 1.0, np.abs(start)),
        ftol=_TIGHTEST,
        xtol=_TIGHTEST,
        gtol=_TIGHTEST,
        max_nfev=limits.evaluations,
        **robust_form,
    ).x


def _trust_coordinates(objective: Objective, params: Params) -> Square:
    """Find coordinates in which a step of 1 moves the fit by about its own spread."""
    jacobian, fitted = objective.jacobian(params), objective.predict(params)
    norms = np.sqrt(np.mean(jacobian**2, axis=0))
    norms = np.where(norms > 0, norms, 1.0)
    triangle = np.linalg.qr(jacobian / norms / np.sqrt(len(fitted)), mode="r")
    _, sizes, directions = np.linalg.svd(triangle)
    return (fitted.std() or 1.0) * directions.T / np.maximum(sizes, DEPENDENT) / norms[:, None]


def _trust_newton(objective: Objective, start: Params, limits: Limits) -> Params:
    """Run Newton's method in a trust region.

    A parameter that steps beyond a bound counts as on it, and there the loss is flat in it.
    """
    axes, box = _trust_coordinates(objective, start), objective.box

    def value(step: Params) -> float:
        return objective.value(box.clip(start + axes @ step))

    def derivatives(step: Params) -> tuple[Params, Square]:
        moved = start + axes @ step
        found = objective.derivatives(box.clip(moved))
        inside = axes * (box.clip(moved) == moved)[:, None]
        return inside.T @ found.gradient, inside.T @ found.hessian @ inside

    step = trust.minimize(value, derivatives, len(start), limits.trust_steps)
    return box.clip(start + axes @ step)


def _descend_own_loss(objective: Objective, start: Params, limits: Limits) -> Params:
    """Descend a user's loss, in the parameters that no bound holds back."""
    sides = objective.box.sides(start)
    is_held = sides * objective.derivatives(start).gradient < 0
    if is_held.all():
        return start
    free = Restriction(objective, start, ~is_held)
    return free.placed(_trust_newton(free.objective, free.start, limits))


def descend(objective: Objective, start: Params, limits: Limits) -> Params:
    """Return where the solver ends, or the start if that is no worse."""
    try:
        if objective.loss:
            ended = _descend_residuals(objective, objective.loss, start, limits)
        else:
            ended = _descend_own_loss(objective, start, limits)
    except ValueError:  # SciPy refuses a point where the model or its derivative is not finite
        return start
    return min(ended, start, key=objective.value)  # smoothing a kink can lead away from it
