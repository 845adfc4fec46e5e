"""The uncertainty of an exact least-squares fit."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from regjax.arrays import Floats, Params
from regjax.exact.losses import Loss
from regjax.exact.squares import Influence, held_out


@dataclass(frozen=True)
class Errors:
    """Standard errors, with their two-sided t tests and 95% intervals."""

    stderr: Params
    t: Params
    p: Params
    interval: Annotated[Floats, "parameters 2"]


@dataclass(frozen=True)
class Uncertainty:
    dof: int
    sigma: float  # the noise's standard deviation
    t95: float
    classical: Errors
    robust: Errors  # HC3
    uneven_p: float  # of the Breusch-Pagan test
    uneven: bool  # whether the robust errors are the ones to trust
    adjusted_r2: float | None


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    """A mean and its standard error."""
    with np.errstate(all="ignore"):
        return float(values.mean()), float(values.std() / np.sqrt(np.float64(len(values) - 1)))


def leave_one_out(loss: Loss, residuals: np.ndarray, found: Influence) -> tuple[float, float]:
    return mean_and_error(loss.each(held_out(residuals, found.leverage)))


def uncertainty(
    coefficients: np.ndarray, residuals: np.ndarray, found: Influence, intercept: bool
) -> dict[str, Any]:
    """Classical and HC3 standard errors, with two-sided t tests and 95% intervals.

    `intercept` says that the model is known to have a constant term. If not, its features decide.
    """
    from scipy.special import chdtrc, stdtr, stdtrit

    dof = len(residuals) - len(coefficients)
    sigma, t95 = float(np.sqrt(residuals @ residuals / dof)), float(stdtrit(dof, 0.975))
    result: dict[str, Any] = {"dof": dof, "sigma": sigma, "t95": t95}
    for prefix, errors in (("", sigma * found.unit_errors), ("robust_", found.robust_errors)):
        t = coefficients / np.where(errors > 0, errors, np.nan)
        interval = np.stack([coefficients - t95 * errors, coefficients + t95 * errors], axis=1)
        tests = {"stderr": errors, "t": t, "p": 2 * stdtr(dof, -np.abs(t)), "interval": interval}
        result |= {prefix + key: value for key, value in tests.items()}
    regressors = len(coefficients)  # of the Breusch-Pagan regression, apart from its constant
    if intercept or found.spans_constant:
        regressors -= 1
    result["uneven_p"] = float(chdtrc(max(regressors, 1), found.unevenness))
    # The test can miss a few rows of high leverage, which the two kinds of error still disagree about.
    disagree = dof >= 30 and np.any(found.robust_errors > 1.5 * result["stderr"])
    result["uneven"] = bool(result["uneven_p"] < 0.05 or disagree)
    return result
