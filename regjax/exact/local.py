"""The reference for a problem that is not convex: a second-order solver, and its tests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, minimize

from regjax.arrays import Floats, Params, Square
from regjax.exact import robust
from regjax.exact.design import DEPENDENT
from regjax.exact.losses import ExactLoss
from regjax.exact.optimum import Optimum
from regjax.exact.plateaus import FLAT, flattest, weak_parameters
from regjax.exact.point import Objective, Point, measure, whitening
from regjax.exact.squares import influence

# The unit of the gap is at most this many times the cost of the cheapest way to move the fit by its
# spread. A small gap then means a close fit even on rows that the loss cares little for.
_UNEVEN = 100.0
# The share of the unit that a step may still promise at a confirmed optimum.
_SETTLED, _KINKED_SETTLED = 1e-18, 1e-7
_KINKED_DONE = 1e-12  # and at which no more steps are taken
_NO_RISE = 1e-12  # a Newton step may raise the loss by this share, which is rounding

_NEWTON_STEPS, _LINEAR_PROGRAMS, _HALVINGS = 20, 200, 40
_EVALUATIONS, _TRUST_STEPS = 3000, 200
_ATTEMPTS = 5  # a solver's coordinates suit its start, so from far away it must start anew
_TIGHTEST = 1e-15  # the tolerance that SciPy's least_squares accepts
_ROUNDED_KINK = 0.01  # in spreads: where a kink is smoothed, for a start


class Minimum(NamedTuple):
    point: Point
    weak: list[int]  # parameters that the data do not determine here
    is_confirmed: bool  # by the first- and second-order conditions


def _newton(objective: Objective, start: Point) -> tuple[Params, bool]:
    """Solvers stop with the loss, at half of float64's digits. The gradient gives the rest."""
    frame, params = whitening(start.weighted_jacobian), start.params
    best, least_promise = params, np.inf
    ceiling = start.loss + _NO_RISE * (abs(start.loss) + start.unit) + 16 * start.loss_rounding
    for _ in range(_NEWTON_STEPS):
        found = objective.derivatives(params)
        gradient, hessian = frame.T @ found.gradient, frame.T @ found.hessian @ frame
        if not (np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[0] > FLAT):
            break
        step = np.linalg.solve(hessian, gradient)
        if not (gradient @ step < least_promise and objective.value(params) <= ceiling):
            break
        best, least_promise = params, float(gradient @ step)
        params = params - frame @ step
    return best, least_promise <= _SETTLED * start.unit + start.distance(4 * start.rounding)


def _linear_programs(objective: Objective, loss: ExactLoss, params: Params) -> tuple[Params, bool]:
    """Gauss-Newton for a kinked loss: solve the linearized fit, and halve until the loss falls."""
    weights = objective.weights
    for _ in range(_LINEAR_PROGRAMS):
        point = measure(objective, params)
        if weak_parameters(objective, point):
            break
        r, frame = objective.y - point.fitted, whitening(point.jacobian)
        step = frame @ robust.minimize((point.jacobian @ frame).T, r, loss, weights)[0]
        promised = -loss.change(r, point.jacobian @ step, weights)
        for moved in params + 0.5 ** np.arange(_HALVINGS)[:, None] * step:
            if loss.change(r, objective.predict(moved) - point.fitted, weights) < 0:
                params = moved
                break
        if promised <= _KINKED_DONE * point.unit or params is point.params:
            return params, promised <= _KINKED_SETTLED * point.unit
    return params, False


def _descend_residuals(objective: Objective, loss: ExactLoss, start: Params) -> Params:
    """Trust-region least squares, with any kink smoothed."""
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
        x_scale=np.where(start == 0, 1.0, np.abs(start)),
        ftol=_TIGHTEST,
        xtol=_TIGHTEST,
        gtol=_TIGHTEST,
        max_nfev=_EVALUATIONS,
        **robust_form,
    ).x


def _trust_frame(objective: Objective, params: Params) -> Square:
    """Coordinates in which a step of 1 moves the fit by about its own spread."""
    jacobian, fitted = objective.jacobian(params), objective.predict(params)
    norms = np.sqrt(np.mean(jacobian**2, axis=0))
    norms = np.where(norms > 0, norms, 1.0)
    triangle = np.linalg.qr(jacobian / norms / np.sqrt(len(fitted)), mode="r")
    _, sizes, directions = np.linalg.svd(triangle)
    return (fitted.std() or 1.0) * directions.T / np.maximum(sizes, DEPENDENT) / norms[:, None]


def _descend_own_loss(objective: Objective, start: Params) -> Params:
    """Trust-region Newton."""
    frame = _trust_frame(objective, start)
    scale = float(np.linalg.norm(frame.T @ objective.derivatives(start).gradient))
    if not 0 < scale < np.inf:
        return start

    def value(step: Params) -> float:
        loss = objective.value(start + frame @ step) / scale
        return loss if np.isfinite(loss) else np.inf

    def finite(derivative: Floats) -> Floats:
        """SciPy takes the derivatives of a step before it sees that the loss there is infinite."""
        return np.nan_to_num(derivative / scale, posinf=0.0, neginf=0.0)

    found = minimize(
        value,
        np.zeros(len(start)),
        method="trust-exact",
        jac=lambda step: finite(frame.T @ objective.derivatives(start + frame @ step).gradient),
        hess=lambda step: finite(
            frame.T @ objective.derivatives(start + frame @ step).hessian @ frame
        ),
        options={"gtol": 1e-10, "maxiter": _TRUST_STEPS, "max_trust_radius": np.inf},
    )
    return start + frame @ found.x


def _descend(objective: Objective, start: Params) -> Params:
    try:
        if objective.loss:
            ended = _descend_residuals(objective, objective.loss, start)
        else:
            ended = _descend_own_loss(objective, start)
    except ValueError:  # SciPy refuses a point where the model or its derivative is not finite
        return start
    return min(ended, start, key=objective.value)  # smoothing a kink can lead away from it


def _polish(objective: Objective, params: Params) -> Minimum:
    has_settled = False
    if objective.loss and not objective.loss.is_quadratic:
        params, has_settled = _linear_programs(objective, objective.loss, params)
    else:
        point = measure(objective, params)
        if point.curvatures.any() and not weak_parameters(objective, point):
            params, has_settled = _newton(objective, point)
    point = measure(objective, params)
    weak = weak_parameters(objective, point)
    is_confirmed = bool(has_settled and not weak)
    if is_confirmed and not objective.loss:
        point = point._replace(unit=min(point.unit, _UNEVEN * flattest(point)[0]))
    return Minimum(point, weak, is_confirmed)


def local_minimum(objective: Objective, start: Params, search: bool = True) -> Minimum:
    """Without `search`, only polish a point that should already be at one."""
    with np.errstate(all="ignore"):
        if not search:
            return _polish(objective, start)
        for _ in range(_ATTEMPTS):
            ended = _descend(objective, start)
            minimum = _polish(objective, ended)
            if minimum.is_confirmed or objective.loss or np.array_equal(ended, start):
                break
            start = ended
        return minimum


def as_optimum(
    objective: Objective, minimum: Minimum, names: Sequence[str], coefficients: Params
) -> Optimum:
    """Under a squared loss, its uncertainty comes from the Jacobian."""
    point, found, root = minimum.point, None, None
    residuals = objective.y - point.fitted
    if objective.loss and objective.loss.is_quadratic and minimum.is_confirmed:
        scale = np.sqrt(objective.weights)
        q, r = np.linalg.qr(scale[:, None] * point.jacobian)
        root, weighted = np.linalg.inv(r), scale * residuals
        found = influence([(q.T, weighted)], root, np.abs(weighted).max() or 1.0)
    return Optimum(
        coefficients=coefficients,
        loss=point.loss,
        unit=point.unit,
        level=0.0,
        fitted=point.fitted,
        residuals=residuals,
        is_global=False,
        is_confirmed=minimum.is_confirmed,
        influence=found,
        weak=tuple(names[index] for index in minimum.weak),
        params=point.params,
        root=root,
    )
