"""The uncertainty of an exact least-squares fit."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np

from regjax.arrays import Floats, Params, PerRow
from regjax.exact.leverage import Influence, held_out
from regjax.exact.losses import ExactLoss

UPPER_TAIL = 0.975  # a two-sided 95% interval leaves 2.5% above it
SIGNIFICANT = 0.05  # the customary level, for the Breusch-Pagan test
# That test can miss a few rows of high leverage, which the two kinds of error still disagree about.
DISAGREEMENT = 1.5  # the ratio of a robust error to the classical one that counts as such
ENOUGH_DOF = 30  # with fewer, the robust errors are too noisy for that ratio to mean much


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
    sigma: float  # the noise's standard deviation, on a row of weight 1
    t95: float
    classical: Errors
    robust: Errors  # HC3
    uneven_p: float  # of the Breusch-Pagan test
    uneven: bool  # whether the robust errors are the ones to trust
    adjusted_r2: float | None


def mean_and_error(values: Floats, weights: Floats | None = None) -> tuple[float, float]:
    """The mean m = Σ w v / Σ w of n values, and its standard error.

    That is √(n / (n - 1) Σ w² (v - m)²) / Σ w, or s / √n for equal weights.
    """
    with np.errstate(all="ignore"):
        if weights is None:
            mean = values.mean()
            deviation = values.std()
        else:
            relative = weights / weights.max()
            mean = np.average(values, weights=relative)
            deviation = np.std(relative * (values - mean)) / relative.mean()
        return float(mean), float(deviation / np.sqrt(len(values) - 1))


def leave_one_out(
    loss: ExactLoss, residuals: PerRow, influence: Influence, weights: PerRow | None = None
) -> tuple[float, float]:
    """The mean loss of each row under the fit to all the others, and its standard error."""
    return mean_and_error(loss.each(held_out(residuals, influence.leverage)), weights)


def estimate_uncertainty(
    coefficients: Params,
    residuals: PerRow,
    influence: Influence,
    y: PerRow,
    has_intercept: bool,
    weights: PerRow | None = None,
) -> Uncertainty:
    """Classical and HC3 errors, with sigma² = Σ w r² / dof. There must be a degree of freedom.

    The residuals are in y's units, and the weights on the scale that `influence` was found with.
    `has_intercept` says that the model is known to have a constant term. If not, its features
    decide.
    """
    from scipy.special import stdtrit

    dof = len(residuals) - len(coefficients)
    sigma = _root_mean_square(residuals, weights, dof)
    t95 = float(stdtrit(dof, UPPER_TAIL))
    classical = _errors(coefficients, sigma * influence.unit_errors, dof, t95)
    robust = _errors(coefficients, influence.robust_errors, dof, t95)

    # With weights the intercept's feature is √w, which need not be constant.
    uneven_p = _breusch_pagan_p(influence, has_constant=has_intercept and weights is None)
    disagree = dof >= ENOUGH_DOF and np.any(robust.stderr > DISAGREEMENT * classical.stderr)
    return Uncertainty(
        dof=dof,
        sigma=sigma,
        t95=t95,
        classical=classical,
        robust=robust,
        uneven_p=uneven_p,
        uneven=bool(uneven_p < SIGNIFICANT or disagree),
        adjusted_r2=_adjusted_r2(sigma, y, weights),
    )


def _root_mean_square(values: PerRow, weights: PerRow | None, dof: int) -> float:
    """√(Σ w v² / dof)."""
    if weights is None:
        return float(np.sqrt(values @ values / dof))
    heaviest = weights.max()  # kept apart, so that weights of any scale stay in range
    return float(np.sqrt(heaviest) * np.sqrt(weights / heaviest @ values**2 / dof))


def _errors(coefficients: Params, stderr: Params, dof: int, t95: float) -> Errors:
    from scipy.special import stdtr

    t = coefficients / np.where(stderr > 0, stderr, np.nan)
    margin = t95 * stderr
    interval = np.stack([coefficients - margin, coefficients + margin], axis=1)
    return Errors(stderr=stderr, t=t, p=2 * stdtr(dof, -np.abs(t)), interval=interval)


def _breusch_pagan_p(influence: Influence, has_constant: bool) -> float:
    """The statistic is χ², with a degree of freedom for each regressor apart from the constant."""
    from scipy.special import chdtrc

    regressors = len(influence.unit_errors)
    if has_constant or influence.spans_constant:
        regressors -= 1
    return float(chdtrc(max(regressors, 1), influence.unevenness))


def _adjusted_r2(sigma: float, y: PerRow, weights: PerRow | None) -> float | None:
    """1 - sigma² / s², where s² = Σ w (y - mean)² / (n - 1). A constant y has none."""
    if y.min() == y.max():
        return None
    if weights is None:
        return float(1 - sigma**2 / y.var(ddof=1))
    mean = np.average(y, weights=weights / weights.max())
    return 1 - (sigma / _root_mean_square(y - mean, weights, len(y) - 1)) ** 2


def uncertainty(
    coefficients: Params, residuals: PerRow, found: Influence, intercept: bool
) -> dict[str, Any]:
    """`estimate_uncertainty` as result.json holds it, without the adjusted R² that needs y."""
    estimate = estimate_uncertainty(coefficients, residuals, found, np.zeros(1), intercept)
    robust = {f"robust_{key}": value for key, value in asdict(estimate.robust).items()}
    return {
        "dof": estimate.dof,
        "sigma": estimate.sigma,
        "t95": estimate.t95,
        **asdict(estimate.classical),
        **robust,
        "uneven_p": estimate.uneven_p,
        "uneven": estimate.uneven,
    }
