"""The standard errors and the test statistics of an exact least-squares fit.

`Uncertainty` holds them, together with any other kinds of errors that a fit is given later.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, NamedTuple

import numpy as np

from regjax.exact.linear.leverage import Influence, held_out
from regjax.exact.losses import ExactLoss
from regjax.inference.serial import Along, Autocorrelation
from regjax.numerics.arrays import Flags, Floats, Indices, Params, PerRow

USUAL_LEVEL = 0.95
SIGNIFICANT = 0.05  # the customary level, for the Breusch-Pagan test
# That test can miss a few rows of high leverage, which the two kinds of error still disagree about.
DISAGREEMENT = 1.5  # the ratio of a robust error to the classical one that counts as such
ENOUGH_DOF = 30  # with fewer, the robust errors are too noisy for that ratio to mean much
_UNLIKELY = 0.01  # the chance below which a χ² counts as too large, or as too small
_PERFECT = 1e-24  # a fit is perfect if its loss is below this share of the best constant's


class ErrorKind(StrEnum):
    CLASSICAL = "classical"
    HC3 = "hc3"
    NEWEY_WEST = "newey_west"
    BOOTSTRAP = "bootstrap"


@dataclass(frozen=True)
class Errors:
    """Standard errors, with their two-sided t tests and intervals."""

    stderr: Params
    t: Params
    p: Params
    interval: Annotated[Floats, "parameters 2"]


class ChiSquare(NamedTuple):
    """The goodness-of-fit test of Σ (r / sigma)², for known errors of y."""

    value: float
    reduced: float  # for each degree of freedom
    p: float  # of one so large, if the model and the errors are right

    @property
    def is_too_large(self) -> bool:
        return self.p < _UNLIKELY

    @property
    def is_too_small(self) -> bool:
        return self.p > 1 - _UNLIKELY


@dataclass(frozen=True)
class Uncertainty:
    """Each kind of standard errors that a fit has, the kind to trust, and the tests behind that."""

    dof: int
    errors: Mapping[ErrorKind, Errors] = field(default_factory=dict)
    trusted: ErrorKind = ErrorKind.CLASSICAL
    level: float = USUAL_LEVEL
    draws: int | None = None  # of the bootstrap
    # The rest belongs to least squares.
    sigma: float = math.nan  # the noise's standard deviation, on a row of the mean weight
    t95: float = math.nan  # what the classical errors are multiplied by, for a 95% interval
    uneven_p: float = math.nan  # of the Breusch-Pagan test
    uneven: bool = False  # whether the noise differs from row to row by more than the weights say
    adjusted_r2: float | None = None
    chi_square: ChiSquare | None = None
    serial: Autocorrelation | None = None
    along: Along | None = None  # the order of that test, and of any Newey-West errors
    aic: float | None = None
    bic: float | None = None

    def degrees_of_freedom(self, kind: ErrorKind) -> float:
        """Return those of this kind's t tests, which are infinite if the errors of y are known."""
        return math.inf if self.chi_square and kind is ErrorKind.CLASSICAL else self.dof

    def multiplier(self, kind: ErrorKind, level: float) -> float:
        """Return the factor that turns a standard error into an interval's half-width."""
        if kind is ErrorKind.CLASSICAL and level == USUAL_LEVEL:  # without waiting for SciPy
            return self.t95
        return t_multiplier(self.degrees_of_freedom(kind), level)


def mean_and_error(values: Floats, weights: Floats | None = None) -> tuple[float, float]:
    """Return the mean m = Σ w v / Σ w of n values, and its standard error.

    The error is √(n / (n - 1) Σ w² (v - m)²) / Σ w, or s / √n for equal weights.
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
    """Return the mean loss of each row under the fit to all the others, and its standard error."""
    return mean_and_error(loss.each(held_out(residuals, influence.leverage)), weights)


def estimate_uncertainty(
    coefficients: Params,
    residuals: PerRow,
    influence: Influence,
    y: PerRow,
    has_intercept: bool,
    weights: PerRow | None = None,
    known_sigma: float | None = None,
    is_perfect: bool = False,
) -> Uncertainty:
    """Compute the classical and the HC3 errors of a least-squares fit, with its test statistics.

    The noise variance for a weight of 1 is sigma² = Σ w r² / dof, unless sigma is known.
    The residuals are in y's units, and the weights on the scale that `influence` was found with.
    `has_intercept` says that the model is known to have a constant term. If not, its features
    decide. For `is_perfect`, see `fits_perfectly`.
    """
    count, size = len(residuals), influence.free
    dof = count - size
    scatter = _root_mean_square(residuals, weights, dof or 1)
    sigma = known_sigma or scatter
    chi_square = chi_square_of(scatter / known_sigma, dof) if known_sigma else None
    classical_dof = math.inf if known_sigma else dof
    classical = make_errors(coefficients, sigma * influence.unit_errors, classical_dof)
    robust = make_errors(coefficients, influence.robust_errors, dof)

    # With weights the intercept's feature is √w, which need not be constant.
    uneven_p = breusch_pagan_p(influence, size, has_intercept and weights is None)
    uneven = is_uneven(uneven_p, classical.stderr, robust.stderr, dof)
    deviance = _deviance(count, sigma, dof, chi_square, weights)
    return Uncertainty(
        dof=dof,
        errors={ErrorKind.CLASSICAL: classical, ErrorKind.HC3: robust},
        sigma=sigma,
        t95=t_multiplier(classical_dof, USUAL_LEVEL),
        uneven_p=float(uneven_p),
        uneven=bool(uneven) and not is_perfect,
        adjusted_r2=_adjusted_r2(scatter, y, weights) if dof else None,
        chi_square=chi_square,
        aic=deviance + 2 * size,
        bic=deviance + math.log(count) * size,
    )


def chi_square_of(ratio: float, dof: int) -> ChiSquare:
    """Make the χ² test, from the ratio of the residuals' scatter to the known sigma."""
    from scipy.special import chdtrc

    if not dof:
        return ChiSquare(0.0, math.nan, math.nan)
    return ChiSquare(ratio**2 * dof, ratio**2, float(chdtrc(dof, ratio**2 * dof)))


def _deviance(
    count: int, sigma: float, dof: int, chi_square: ChiSquare | None, weights: PerRow | None
) -> float:
    """Return -2 log likelihood, for normal noise of the known size or else the likeliest."""
    if not sigma:
        return math.nan
    log_variance = 2 * math.log(sigma) + (0.0 if chi_square else math.log(dof / count))
    of_weights = 0.0 if weights is None else float(np.log(weights).sum())
    misfit = chi_square.value if chi_square else count
    return count * (math.log(2 * math.pi) + log_variance) - of_weights + misfit


def t_multiplier(dof: float, level: float) -> float:
    """Return the quantile of Student's t that bounds a two-sided interval at this level."""
    from scipy.special import stdtrit

    return float(stdtrit(dof, (1 + level) / 2))


def _root_mean_square(values: PerRow, weights: PerRow | None, dof: int) -> float:
    """Return √(Σ w v² / dof)."""
    if weights is None:
        return float(np.sqrt(values @ values / dof))
    heaviest = weights.max()  # kept apart, so that weights of any scale stay in range
    return float(np.sqrt(heaviest) * np.sqrt(weights / heaviest @ values**2 / dof))


def make_errors(
    coefficients: Params, stderr: Params, dof: float, level: float = USUAL_LEVEL
) -> Errors:
    """Add the t tests and the intervals to the coefficients' standard errors."""
    from scipy.special import stdtr

    t = coefficients / np.where(stderr > 0, stderr, np.nan)
    margin = t_multiplier(dof, level) * stderr
    interval = np.stack([coefficients - margin, coefficients + margin], axis=1)
    return Errors(stderr=stderr, t=t, p=2 * stdtr(dof, -np.abs(t)), interval=interval)


def fits_perfectly(loss: Floats | float, unit: Floats | float) -> Flags:
    """Say whether the residuals are only rounding error, of which no test can say anything.

    `unit` is the loss of the best constant.
    """
    return np.less_equal(loss, _PERFECT * unit)


def breusch_pagan_p(influence: Influence, free: Indices | int, has_constant: bool) -> Floats:
    """Return the p-value of the Breusch-Pagan test for even noise, for one fit or a stack.

    The statistic is χ², with a degree of freedom for each `free` parameter apart from the constant.
    """
    from scipy.special import chdtrc

    regressors = free - (influence.spans_constant | has_constant).astype(int)
    return np.asarray(chdtrc(np.maximum(regressors, 1), influence.unevenness))


def is_uneven(p: Floats, classical: Floats, robust: Floats, dof: Indices | int) -> Flags:
    """Say whether the Breusch-Pagan test, or else the HC3 errors, show noise of uneven size."""
    disagree = (robust > DISAGREEMENT * classical).any(axis=-1) & (dof >= ENOUGH_DOF)
    return (p < SIGNIFICANT) | disagree


def _adjusted_r2(sigma: float, y: PerRow, weights: PerRow | None) -> float | None:
    """Return 1 - sigma² / s², where s² = Σ w (y - mean)² / (n - 1), or None for a constant y."""
    if y.min() == y.max():
        return None
    if weights is None:
        return float(1 - sigma**2 / y.var(ddof=1))
    mean = np.average(y, weights=weights / weights.max())
    return 1 - (sigma / _root_mean_square(y - mean, weights, len(y) - 1)) ** 2
