"""The reference for a user's own model or loss: a second-order solver, and tests of a local optimum.

Nothing here assumes that a user's loss depends on the residual alone, or that predictions are in
y's units. Every size comes from the predictions, and from the loss's slope and curvature on each row.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, minimize

from regjax.exact import robust
from regjax.exact.design import DEPENDENT
from regjax.exact.losses import Loss

EPS = np.finfo(float).eps
# A curvature this far under the usual one is rounding, as where a logistic fit runs off to infinity.
FLAT = 1e-13
# The unit of the gap is at most this many times the cost of the cheapest way to move the fit by its
# spread. A small gap then means a close fit even on rows that the loss cares little for.
UNEVEN = 100.0
# Newton's method may promise this share of the unit at a confirmed optimum.
SETTLED = 1e-18


class Derivatives(NamedTuple):
    gradient: np.ndarray  # of the mean loss, by the parameters
    hessian: np.ndarray
    slopes: np.ndarray  # of each row's loss, by its prediction
    curvatures: np.ndarray  # their sizes: a loss need not be convex


class Objective(NamedTuple):
    """A fit as NumPy functions of its parameters."""

    y: np.ndarray
    predict: Callable[[np.ndarray], np.ndarray]
    jacobian: Callable[[np.ndarray], np.ndarray]  # (rows, parameters)
    value: Callable[[np.ndarray], float]  # the loss
    loss_of: Callable[[np.ndarray], float]  # the loss of these predictions
    derivatives: Callable[[np.ndarray], Derivatives]
    loss: Loss | None  # None for the user's own


class Point(NamedTuple):
    """A fit, with the sizes that distances from it are measured in."""

    params: np.ndarray
    loss: float
    fitted: np.ndarray
    jacobian: np.ndarray
    curvatures: np.ndarray
    spread: float  # of the predictions and their noise
    unit: float  # the loss that is a gap of 1
    rounding: np.ndarray  # how far float64 can move each prediction
    loss_rounding: float

    def distance(self, shift: np.ndarray) -> float:
        """The rise in a smooth loss when predictions at its optimum shift. Nothing cancels in it."""
        return float(np.mean(self.curvatures * shift**2) / 2)


class Optimum(NamedTuple):
    point: Point
    weak: list[int]  # parameters that the data do not determine here
    confirmed: bool  # whether this is a local optimum, by the first- and second-order conditions


def _own_loss_sizes(
    objective: Objective, fitted: np.ndarray, loss: float, found: Derivatives
) -> tuple[float, float]:
    """The spread and the unit. Under a squared loss these would be y's standard deviation and variance."""
    curvature = found.curvatures.mean()
    noise = np.mean(found.slopes**2) / curvature**2  # the mean squared Newton step of a row alone
    level = np.average(fitted, weights=found.curvatures) if curvature > 0 else np.nan
    explained = np.mean(found.curvatures * (fitted - level) ** 2) / 2
    rise = objective.loss_of(np.full_like(fitted, level)) - loss
    if 0 < rise < explained:  # a robust loss grows more slowly than its curvature promises
        explained = rise
    spread, unit = np.sqrt(fitted.var() + noise), explained + curvature * noise / 2
    if spread <= 1e3 * EPS * abs(level):  # a perfect fit to a constant is measured against its size
        spread = abs(level) or 1.0
        unit = curvature * spread**2 / 2
    if not 0 < unit < np.inf:  # there is no curvature, so no optimum either
        return fitted.std() or 1.0, abs(loss) or 1.0
    return spread, unit


def measure(objective: Objective, params: np.ndarray) -> Point:
    y, loss = objective.y, objective.value(params)
    fitted, jacobian = objective.predict(params), objective.jacobian(params)
    if known := objective.loss:
        slopes, curvatures = known.slope(y - fitted), np.full(len(y), 1 / (known.bend or 1.0))
        spread, unit = known.spread(y), known.gap_unit(y, y - fitted)
    else:
        found = objective.derivatives(params)
        slopes, curvatures = found.slopes, np.nan_to_num(found.curvatures, posinf=0.0)
        spread, unit = _own_loss_sizes(
            objective, fitted, loss, found._replace(curvatures=curvatures)
        )
    rounding = EPS * (np.abs(fitted) + np.abs(jacobian) @ np.abs(params))
    loss_rounding = EPS * abs(loss) + np.mean(np.abs(slopes) * rounding)
    return Point(params, loss, fitted, jacobian, curvatures, spread, unit, rounding, loss_rounding)


def _weighted_jacobian(point: Point) -> np.ndarray:
    return point.jacobian * np.sqrt(point.curvatures)[:, None]


def whitening(jacobian: np.ndarray) -> np.ndarray:
    """The matrix that makes the Jacobian's columns orthogonal, of mean square 1."""
    return np.linalg.inv(np.linalg.qr(jacobian / np.sqrt(len(jacobian)), mode="r"))


def _flattest(point: Point) -> tuple[float, np.ndarray]:
    """The least that it costs to move the fit by its spread, and the parameters' move that does it."""
    frame = whitening(_weighted_jacobian(point))
    moved = point.jacobian @ frame
    squares, directions = np.linalg.eigh(moved.T @ moved / len(moved))
    return point.spread**2 / squares[-1] / 2, frame @ directions[:, -1]


def _on_plateau(objective: Objective, point: Point, index: int) -> bool:
    """On a plateau, a move that ought to nudge the fit is so long that the slope no longer holds."""
    column = point.jacobian[:, index]
    nudge = max(1e-8 * point.spread * np.sqrt(len(column)), 100 * np.linalg.norm(point.rounding))
    moved = point.params.copy()
    moved[index] += nudge / np.linalg.norm(column)
    expected = column * (moved[index] - point.params[index])
    return not np.linalg.norm(objective.predict(moved) - point.fitted - expected) < nudge / 2


def _weak(objective: Objective, point: Point) -> list[int]:
    """Parameters on a plateau, those that the data cannot tell apart, and those that the loss ignores."""
    if not point.curvatures.any():
        return []  # the loss is not smooth, which is not the parameters' fault
    weighted = _weighted_jacobian(point)
    norms = np.linalg.norm(weighted, axis=0)
    weak = ~(np.isfinite(norms) & (norms > 0))
    for index in np.flatnonzero(~weak).tolist():
        weak[index] = _on_plateau(objective, point, index)
    if not weak.all():
        triangle = np.linalg.qr(weighted[:, ~weak] / norms[~weak], mode="r")
        _, sizes, directions = np.linalg.svd(triangle)
        weak[~weak] = (np.abs(directions[np.sum(sizes > DEPENDENT) :]) > 1e-3).any(axis=0)
    if not weak.any() and not objective.loss:
        cost, move = _flattest(point)
        effects = np.abs(move) * np.linalg.norm(point.jacobian, axis=0)
        weak = (effects > 1e-3 * effects.max()) & (cost < FLAT * point.unit)
    return np.flatnonzero(weak).tolist()


def _newton(objective: Objective, start: Point) -> tuple[np.ndarray, bool]:
    """Solvers stop when the loss stops falling, at half of float64's digits. The gradient gives the rest."""
    frame, params = whitening(_weighted_jacobian(start)), start.params
    best, least = params, np.inf
    ceiling = start.loss + 1e-12 * (abs(start.loss) + start.unit) + 16 * start.loss_rounding
    for _ in range(20):
        found = objective.derivatives(params)
        gradient, hessian = frame.T @ found.gradient, frame.T @ found.hessian @ frame
        if not (np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[0] > FLAT):
            break
        step = np.linalg.solve(hessian, gradient)
        if not (gradient @ step < least and objective.value(params) <= ceiling):
            break
        best, least, params = params, gradient @ step, params - frame @ step
    return best, least <= SETTLED * start.unit + start.distance(4 * start.rounding)


def _linear_programs(
    objective: Objective, loss: Loss, params: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Gauss-Newton for a kinked loss: solve the linearized fit exactly, and halve the step until the loss falls."""
    for _ in range(200):
        point = measure(objective, params)
        if _weak(objective, point):
            break
        r, frame = objective.y - point.fitted, whitening(point.jacobian)
        step = frame @ robust.minimize((point.jacobian @ frame).T, r, loss)[0]
        promised = -loss.change(r, point.jacobian @ step)
        lengths = 0.5 ** np.arange(40)
        falls = (
            t
            for t in lengths
            if loss.change(r, objective.predict(params + t * step) - point.fitted) < 0
        )
        length = next(falls, 0.0)
        params = params + length * step
        if promised <= 1e-12 * point.unit or not length:
            return params, promised <= 1e-7 * point.unit
    return params, False


def _descend_residuals(objective: Objective, loss: Loss, start: np.ndarray) -> np.ndarray:
    """Trust-region least squares, with a kink smoothed."""
    size, kinked = loss.spread(objective.y), loss.high < np.inf
    rounded = (
        min(loss.high / size, 1e9) if loss.bend else 0.01
    )  # where the kink is smoothed, in spreads
    return least_squares(
        lambda params: (objective.predict(params) - objective.y) / size,
        start,
        lambda params: objective.jacobian(params) / size,
        x_scale=np.where(start == 0, 1.0, np.abs(start)),
        loss="soft_l1" if kinked else "linear",
        f_scale=rounded if kinked else 1.0,
        ftol=1e-15,
        xtol=1e-15,
        gtol=1e-15,
        max_nfev=3000,
    ).x


def _descend_own_loss(objective: Objective, start: np.ndarray) -> np.ndarray:
    """Trust-region Newton, in coordinates where a step of 1 moves the fit by about its own size."""
    jacobian, fitted = objective.jacobian(start), objective.predict(start)
    norms = np.sqrt(np.mean(jacobian**2, axis=0))
    norms = np.where(norms > 0, norms, 1.0)
    _, sizes, directions = np.linalg.svd(
        np.linalg.qr(jacobian / norms / np.sqrt(len(fitted)), mode="r")
    )
    frame = (fitted.std() or 1.0) * directions.T / np.maximum(sizes, DEPENDENT) / norms[:, None]
    scale = np.linalg.norm(frame.T @ objective.derivatives(start).gradient)
    if not 0 < scale < np.inf:
        return start

    def value(u: np.ndarray) -> float:
        found = objective.value(start + frame @ u) / scale
        return found if np.isfinite(found) else np.inf

    # SciPy takes the derivatives of a step before it sees that the loss there is not finite.
    def gradient(u: np.ndarray) -> np.ndarray:
        found = frame.T @ objective.derivatives(start + frame @ u).gradient / scale
        return np.nan_to_num(found, posinf=0.0, neginf=0.0)

    def hessian(u: np.ndarray) -> np.ndarray:
        found = frame.T @ objective.derivatives(start + frame @ u).hessian @ frame / scale
        return np.nan_to_num(found, posinf=0.0, neginf=0.0)

    options = {"gtol": 1e-10, "maxiter": 200, "max_trust_radius": np.inf}
    found = minimize(
        value,
        np.zeros(len(start)),
        method="trust-exact",
        jac=gradient,
        hess=hessian,
        options=options,
    )
    return start + frame @ found.x


def _descend(objective: Objective, start: np.ndarray) -> np.ndarray:
    try:
        if objective.loss:
            return _descend_residuals(objective, objective.loss, start)
        return _descend_own_loss(objective, start)
    except ValueError:  # SciPy refuses a point where the model or its derivative is not finite
        return start


def _polish(objective: Objective, params: np.ndarray) -> Optimum:
    confirmed = False
    if objective.loss and objective.loss.high < np.inf:
        params, confirmed = _linear_programs(objective, objective.loss, params)
    elif (point := measure(objective, params)).curvatures.any() and not _weak(objective, point):
        params, confirmed = _newton(objective, point)
    point = measure(objective, params)
    weak = _weak(objective, point)
    confirmed = bool(confirmed and not weak)
    if confirmed and not objective.loss:
        point = point._replace(unit=min(point.unit, UNEVEN * _flattest(point)[0]))
    return Optimum(point, weak, confirmed)


def local_optimum(objective: Objective, start: np.ndarray, search: bool = True) -> Optimum:
    """Without `search`, only polish a point that should already be at an optimum."""
    with np.errstate(all="ignore"):
        if not search:
            return _polish(objective, start)
        for _ in range(
            5
        ):  # a solver's coordinates suit its start, so from far away it must start anew
            params = min(_descend(objective, start), start, key=objective.value)
            optimum = _polish(objective, params)
            if optimum.confirmed or objective.loss or np.array_equal(params, start):
                break
            start = params
        return optimum
