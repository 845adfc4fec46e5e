"""The reference for a user's own model or loss: a second-order solver, and tests that it found a local optimum."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, minimize

from regjax.exact import robust
from regjax.exact.design import DEPENDENT
from regjax.exact.losses import Loss


class Objective(NamedTuple):
    """A fit as NumPy functions of its parameters."""

    y: np.ndarray
    predict: Callable[[np.ndarray], np.ndarray]
    jacobian: Callable[[np.ndarray], np.ndarray]  # (rows, parameters)
    value: Callable[[np.ndarray], float]  # the loss
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # its gradient and Hessian
    loss: Loss | None  # None for the user's own
    unit: float  # the loss that is a gap of 1


class Optimum(NamedTuple):
    params: np.ndarray
    loss: float
    fitted: np.ndarray
    weak: list[int]  # parameters that the data do not determine here
    confirmed: bool  # whether this is a local optimum, by the first- and second-order conditions


def _weak(objective: Objective, params: np.ndarray) -> list[int]:
    """Parameters on a plateau, and those that the data cannot tell apart."""
    jacobian, fitted = objective.jacobian(params), objective.predict(params)
    norms = np.linalg.norm(jacobian, axis=0)
    flat = ~(np.isfinite(norms) & (norms > 0))
    # On a plateau, a move that ought to nudge the fit is so long that the slope no longer holds.
    nudge = 1e-8 * (np.linalg.norm(objective.y) or 1.0)
    for j in np.flatnonzero(~flat):
        move = np.eye(len(params))[j] * nudge / norms[j]
        flat[j] = not np.linalg.norm(objective.predict(params + move) - fitted - jacobian @ move) < nudge / 2
    if not flat.all():
        triangle = np.linalg.qr(jacobian[:, ~flat] / norms[~flat], mode="r")
        _, sizes, directions = np.linalg.svd(triangle)
        flat[~flat] = (np.abs(directions[np.sum(sizes > DEPENDENT) :]) > 1e-3).any(axis=0)
    return np.flatnonzero(flat).tolist()


def whitening(jacobian: np.ndarray) -> np.ndarray:
    """The matrix that makes the Jacobian's columns orthogonal, of mean square 1."""
    return np.linalg.inv(np.linalg.qr(jacobian / np.sqrt(len(jacobian)), mode="r"))


def _newton(objective: Objective, params: np.ndarray) -> tuple[np.ndarray, bool]:
    """Solvers stop when the loss stops falling, at half of float64's digits. The gradient gives the rest."""
    frame, best, least = whitening(objective.jacobian(params)), params, np.inf
    ceiling = objective.value(params) + 1e-12 * (abs(objective.value(params)) + objective.unit)
    for _ in range(20):
        gradient, hessian = objective.derivatives(params)
        gradient, hessian = frame.T @ gradient, frame.T @ hessian @ frame
        if not (np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[0] > 0):
            break
        step = np.linalg.solve(hessian, gradient)
        if not (gradient @ step < least and objective.value(params) <= ceiling):
            break
        best, least, params = params, gradient @ step, params - frame @ step
    return best, least <= 1e-18 * objective.unit


def _linear_programs(objective: Objective, loss: Loss, params: np.ndarray) -> tuple[np.ndarray, bool]:
    """Gauss-Newton for a kinked loss: solve the linearized fit exactly, and halve the step until the loss falls."""
    for _ in range(200):
        if _weak(objective, params):
            break
        jacobian, r = objective.jacobian(params), objective.y - objective.predict(params)
        frame = whitening(jacobian)
        step = frame @ robust.minimize((jacobian @ frame).T, r, loss)[0]
        now = loss.mean(r)
        promised = now - loss.mean(r - jacobian @ step)
        length = next((t for t in 0.5 ** np.arange(40) if objective.value(params + t * step) < now), 0.0)
        params = params + length * step
        if promised <= 1e-12 * objective.unit or not length:
            return params, promised <= 1e-7 * objective.unit
    return params, False


def _descend(objective: Objective, start: np.ndarray) -> np.ndarray:
    if objective.loss:
        spread = np.abs(objective.y).max() or 1.0
        kinked = objective.loss.high < np.inf
        scale = min(objective.loss.high, 1e9 * spread) if objective.loss.bend else objective.unit / 100
        return least_squares(
            lambda params: (objective.predict(params) - objective.y) / spread,
            start,
            lambda params: objective.jacobian(params) / spread,
            x_scale=np.where(start == 0, 1.0, np.abs(start)),
            loss="soft_l1" if kinked else "linear",
            f_scale=scale / spread if kinked else 1.0,
            ftol=1e-15,
            xtol=1e-15,
            gtol=1e-15,
            max_nfev=3000,
        ).x
    norms = np.linalg.norm(objective.jacobian(start), axis=0) / (np.linalg.norm(objective.y) or 1.0)
    size = 1 / np.where(norms > 0, norms, 1.0)
    found = minimize(
        lambda u: np.nan_to_num(objective.value(start + size * u) / objective.unit, nan=np.inf),
        np.zeros(len(start)),
        method="trust-exact",
        jac=lambda u: size * objective.derivatives(start + size * u)[0] / objective.unit,
        hess=lambda u: np.outer(size, size) * objective.derivatives(start + size * u)[1] / objective.unit,
        options={"gtol": 1e-10},
    )
    return start + size * found.x


def local_optimum(objective: Objective, start: np.ndarray, search: bool = True) -> Optimum:
    """Without `search`, only polish a point that should already be at an optimum."""
    with np.errstate(all="ignore"):
        try:
            params = _descend(objective, start) if search else start
        except ValueError:  # SciPy refuses a point where the model or its derivative is not finite
            params = start
        confirmed = False
        if objective.loss and objective.loss.high < np.inf:
            # Smoothing has brought the fit close, unless it was closer already.
            params, confirmed = _linear_programs(objective, objective.loss, min(params, start, key=objective.value))
        elif not _weak(objective, params):
            params, confirmed = _newton(objective, params)
        weak = _weak(objective, params)
        return Optimum(params, objective.value(params), objective.predict(params), weak, bool(confirmed and not weak))
