"""Seeded problems with users' own functions, whose verdicts statsmodels and SciPy check.

A third of the runs are cut short or given a poor optimizer, so that a false `converged` has its
chance. The peers work on the well-scaled problem that each was made from, with their own
derivatives.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import statsmodels.api as sm
from scipy.optimize import least_squares

import regjax

ROWS, DEGREES = (12, 60), (1, 2)  # few sizes, since each is a compile
AGREEMENT = 1e-4  # of the fitted values' spread: the peers are not reliable beyond it


class Case(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    options: dict
    peer: Callable  # from a fit's coefficients and fitted values to the optimum's fitted values


def poisson(prediction, y):
    return jnp.exp(prediction) - y * prediction


def gamma(prediction, y):
    return jnp.mean(y * jnp.exp(-prediction) + prediction)


def logistic(prediction, y):
    return jnp.logaddexp(0, prediction) - y * prediction


def relative(prediction, y):
    return ((prediction - y) / y) ** 2


def log_cosh(prediction, y):
    return jnp.logaddexp(prediction - y, y - prediction)


def cauchy(prediction, y):
    return jnp.mean(jnp.log1p((prediction - y) ** 2))


def _log_cosh_of_square(z):
    """SciPy's form: the loss as a function of r², and two derivatives."""
    r = np.sqrt(np.maximum(z, 1e-12))
    slope = np.tanh(r) / r
    return np.array(
        [2 * (np.logaddexp(r, -r) - np.log(2)), slope, (1 - np.tanh(r) ** 2 - slope) / (2 * r * r)]
    )


def polish(residuals, start, loss="linear"):
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "x_scale": "jac", "max_nfev": 2000}
    return least_squares(residuals, start, "cs", loss=loss, **tight).x


def odd_scale(rng, decades=6):
    return 10.0 ** rng.uniform(-decades, decades) if rng.random() < 0.7 else 1.0


def odd_offset(rng):
    return rng.choice([0, 0, 2000, -1e5, 1e7])


def linear_case(rng, loss):
    """A line or a parabola under the user's loss."""
    rows, degree = rng.choice(ROWS), rng.choice(DEGREES)
    t = np.sort(rng.uniform(-1, 1, rows))
    x = (t + odd_offset(rng)) * (unit := odd_scale(rng))
    design = np.vander((x - x.mean()) / unit, degree + 1, increasing=True)
    shape = design[:, 1:] @ rng.uniform(-2, 2, degree)
    families = sm.families
    if loss is poisson:
        y, family = rng.poisson(np.exp(shape + rng.uniform(1, 20))) * 1.0, families.Poisson()
    elif loss is gamma:
        y, family = (
            rng.gamma(4, np.exp(shape)) * odd_scale(rng, 9),
            families.Gamma(families.links.Log()),
        )
    elif loss is logistic:
        y, family = 1.0 * (rng.random(rows) < 1 / (1 + np.exp(-shape))), families.Binomial()
    elif loss is relative:
        y = np.exp(shape * rng.choice([1, 5]) + rng.normal(0, 0.1, rows)) * odd_scale(rng, 9)
    else:
        y = (
            shape * 10 ** rng.uniform(-2, 3)
            + rng.normal(0, 10 ** rng.uniform(-3, 0.5), rows)
            + odd_offset(rng)
        )
        y[rng.integers(rows)] += rng.choice([0, 1e2, 1e6, -1e9])

    def peer(_, fitted):
        if loss is relative:
            return design @ sm.WLS(y, design, y**-2).fit(method="qr").params
        if loss in (poisson, gamma, logistic):
            return design @ sm.GLM(y, design, family).fit(tol=1e-13, maxiter=1000).params
        # Cauchy's loss has several optima, so the peer looks for the one where the run ended.
        # Moving a far outlier in keeps its pull under log-cosh, and the others' losses in sight.
        r = np.clip(y - fitted, -1e3, 1e3) if loss is log_cosh else y - fitted
        robust = _log_cosh_of_square if loss is log_cosh else "cauchy"
        # So that a fit outside the model's span fails.
        rest = np.linalg.lstsq(design, fitted - fitted.mean())[0]
        return fitted.mean() + design @ (
            rest + polish(lambda w: design @ (w - 1) - r, np.ones(degree + 1), robust) - 1
        )

    options = {"model": "poly", "degree": degree, "loss": loss}
    if rng.random() < 0.3 and loss in (poisson, gamma):  # a plausible start that is flat
        options["init"] = [np.log(y.mean()), *np.zeros(degree)]
    return Case(x, y, options, peer)


def decay(p, x, xp=jnp):
    return p[0] * xp.exp(-p[1] * x) + p[2]


def peak(p, x, xp=jnp):
    return p[0] * xp.exp(-(((x - p[1]) / p[2]) ** 2)) + p[3]


def hill(p, x, xp=jnp):
    return p[3] + (p[0] - p[3]) / (1 + (x / p[2]) ** p[1])


def saturation(p, x, xp=jnp):
    return p[0] * x / (p[1] + x)


def curve_case(rng, model, loss):
    """The user's model.

    Its parameters are `offsets + units × plain ones`, where the plain ones are near 1.
    """
    t = np.linspace(0, 4, ROWS[-1])
    x_unit, y_unit = (
        odd_scale(rng),
        odd_scale(rng) if loss in ("mse", relative) else 10 ** rng.uniform(0, 2),
    )
    x_offset = rng.choice([0, 1550, 1.7e9]) * x_unit if model is peak else 0.0
    y_offset = odd_offset(rng) * y_unit if loss is not relative and model is not saturation else 0.0
    truth, units, offsets = {
        decay: ([2, 1, 0.5], [y_unit, 1 / x_unit, y_unit], [0, 0, y_offset]),
        peak: ([2, 2, 0.6, 0.5], [y_unit, x_unit, x_unit, y_unit], [0, x_offset, 0, y_offset]),
        hill: ([0.5, 1.2, 1, 3], [y_unit, 1, x_unit, y_unit], [y_offset, 0, 0, y_offset]),
        saturation: ([3, 1], [y_unit, x_unit], [0, 0]),
    }[model]
    t = t + 0.1 * (model is saturation)
    truth = truth * rng.uniform(0.7, 1.4, len(truth))
    plain_y = model(truth, t, np) * (1 + rng.normal(0, 10 ** rng.uniform(-4, -1.3), len(t)))
    if loss in (log_cosh, cauchy):
        plain_y[rng.integers(len(t))] += rng.choice([0, 10, 1e4])
    x, y = x_offset + x_unit * t, y_offset + y_unit * plain_y
    t, plain_y = (x - x_offset) / x_unit + 1e-200, (y - y_offset) / y_unit
    start = truth * rng.lognormal(0, rng.choice([0.05, 0.3]), len(truth))

    def peer(coefficients, _):
        weights = 1 / plain_y if loss is relative else y_unit if loss in (log_cosh, cauchy) else 1.0
        robust = {log_cosh: _log_cosh_of_square, cauchy: "cauchy"}.get(loss, "linear")
        best = polish(
            lambda p: weights * (model(p, t, np) - plain_y),
            (coefficients - offsets) / units,
            robust,
        )
        return y_offset + y_unit * model(best, t, np)

    return Case(x, y, {"model": model, "loss": loss, "init": offsets + start * units}, peer)


KINDS = {
    **{
        f"{loss.__name__}": (linear_case, loss)
        for loss in (poisson, gamma, logistic, relative, log_cosh, cauchy)
    },
    **{model.__name__: (curve_case, model, "mse") for model in (decay, peak, hill, saturation)},
    "decay, relative": (curve_case, decay, relative),
    "peak, log_cosh": (curve_case, peak, log_cosh),
    "hill, cauchy": (curve_case, hill, cauchy),
}


def trial(kind, seed):
    """Whether the run was hindered; and its status, or what was wrong with the verdict."""
    rng = np.random.default_rng([seed, 11])
    make, *arguments = KINDS[kind]
    case = make(rng, *arguments)
    hindrances = [{"steps": 0}, {"steps": 3}, {"steps": 10}, {"lr": 1e-9, "steps": 50}]
    hindrance = hindrances[rng.integers(4)] if rng.random() < 1 / 3 else {}
    try:
        fit = regjax.fit(case.x, case.y, **case.options, **hindrance)
        str(fit)
    except Exception as error:
        return bool(hindrance), f"raised {error!r}"
    if fit.failed_checks:
        return bool(hindrance), "failed a check"
    if fit.status == "converged":
        fitted = fit.predict(case.x)
        with warnings.catch_warnings(action="ignore"):
            expected = case.peer(fit.coefficients, fitted)
        if (
            not np.abs(fitted - expected).max()
            <= AGREEMENT * np.ptp(expected) + 1e-14 * np.abs(expected).max()
        ):
            return bool(hindrance), "false converged"
    return bool(hindrance), fit.status if fit.status == "converged" else fit.record["cause"]


def is_fault(outcome):
    return outcome.startswith(("raised", "failed", "false"))
