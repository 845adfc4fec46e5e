"""The gradient check: `jax.grad` against a derivative that JAX had no part in."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from regjax.configs import Choice
from regjax.core import losses
from regjax.exact.losses import gradient, make_loss, monomials
from regjax.models import functions

_ROWS = 32  # always this many, so that a new row count needs no compile


@partial(jax.jit, static_argnums=(0, 1, 2))
def _autodiff(model: Callable[..., Any], loss: Callable[..., Any], terms: functions.Terms, *data: Any) -> jax.Array:
    params, x, y, settings = data
    return jax.grad(lambda at: loss(model(at, x, terms), y, **settings))(params)


def analytic_error(x: np.ndarray, y: np.ndarray, terms: functions.Terms, loss: Choice) -> float:
    """The largest relative difference, on a sample of the original rows, at a seeded point off the optimum."""
    rng, settings = np.random.default_rng(0), dict(loss.settings)
    rows = rng.integers(len(y), size=_ROWS)
    x, y = x[rows], y[rows]
    jacobian = monomials(x, terms)
    size, reach = np.abs(y).max() or 1.0, np.abs(jacobian).max(axis=1)
    params = rng.uniform(-1, 1, len(terms)) * size / np.where(reach > 0, reach, 1)
    if terms[0] == ():  # put residuals on both sides, to try both branches of a kinked loss
        params[0] += np.median(y - params @ jacobian) + size / 137
    expected, scale = gradient(make_loss(loss.name, **settings), jacobian, y - params @ jacobian)
    found = _autodiff(functions.polynomial, getattr(losses, loss.name), terms, params, x, y, settings)
    return float(np.max(np.abs(np.asarray(found) - expected) / np.where(scale > 0, scale, 1)))


def finite_difference_error(value: Callable[[np.ndarray], float], found: np.ndarray, params: np.ndarray) -> float:
    """The largest relative difference from central differences, each at the step that suits it best."""
    worst, visible = 0.0, 1e-8 * abs(value(params))
    for direction, slope, size in zip(np.eye(len(params)), found, np.abs(params)):
        errors = []
        for step in (size or 1.0) * 10.0 ** np.array([-6, -4, -8, -2, -10]):
            rise, expected = (value(params + step * direction) - value(params - step * direction), 2 * step * slope)
            if abs(rise) > visible or abs(expected) > visible:  # a smaller change is lost in rounding
                errors.append(np.nan_to_num(abs(rise - expected) / max(abs(rise), abs(expected)), nan=1.0))
                if errors[-1] < 1e-7:
                    break
        worst = max(worst, min(errors, default=0.0))
    return float(worst)
