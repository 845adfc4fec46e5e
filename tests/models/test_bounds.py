"""Fits within bounds, and fits whose parameters run away."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, linprog, minimize

import regjax

X = np.linspace(0.5, 8, 40)
NOISE = np.random.default_rng(3).standard_normal(len(X))
DECAY = 3 * np.exp(-0.7 * X) + 1 + 0.03 * NOISE


def decay(p, x, xp=jnp):
    return p[0] * xp.exp(-p[1] * x) + p[2]


def guarded_decay(p, x):
    """It has no value beyond the bounds that it is given."""
    return jnp.where((p[1] <= 0.5) & (p[2] >= 0), decay(p, x), jnp.nan)


def saturation(p, x):
    return p[0] * x / (p[1] + x)


def logistic(p, x):
    return p[0] / (1 + jnp.exp(-p[1] * (x - p[2])))


def parabola(p, x):
    return p[0] + p[1] * x + p[2] * x**2


def cauchy(prediction, y, xp=jnp):
    return xp.mean(xp.log1p((prediction - y) ** 2))


def by_scipy(bounds):
    low, high = np.array(bounds, float).T
    box = np.nan_to_num(low, nan=-np.inf), np.nan_to_num(high, nan=np.inf)
    tight = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
    return least_squares(
        lambda p: decay(p, X, np) - DECAY, [2, 0.4, 1.2], "cs", box, "dogbox", **tight
    )


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs", "adam"])
@pytest.mark.parametrize(
    ("bounds", "on_bounds"),
    [
        ([[0, None], [0, 5], [0, None]], {}),
        ([[None, None], [0, 0.5], [None, None]], {"p[1]": "upper"}),
        ([[None, 2.5], [0.4, None], [1.1, 9]], {"p[0]": "upper", "p[2]": "lower"}),
    ],
)
def test_bounded_fits_agree_with_scipy(optimizer, bounds, on_bounds):
    fit = regjax.fit(X, DECAY, model=decay, init=[2, 0.4, 1.2], bounds=bounds, optimizer=optimizer)
    assert (fit.status, fit.failed_checks) == ("converged", [])
    assert fit.record["exact"].get("on_bounds", {}) == on_bounds
    assert_allclose(fit.coefficients, by_scipy(bounds).x, 1e-6)
    assert_allclose(fit.exact.coefficients, by_scipy(bounds).x, 1e-7)


@pytest.mark.parametrize("errors", ["classical", "hc3", "newey_west"])
def test_errors_are_those_of_the_free_parameters(errors, tmp_path):
    bounds = [[None, None], [None, 0.5], [0, None]]
    fit = regjax.fit(X, DECAY, model=guarded_decay, init=[2, 0.5, 0], bounds=bounds, errors=errors)
    assert (fit.status, fit.failed_checks) == ("converged", []) and fit.gradient_error < 1e-6
    assert "p[1] ends on its upper bound, 0.5" in str(fit) and "single row" not in str(fit)

    line = regjax.fit(np.exp(-0.5 * X), DECAY, errors=errors)
    assert_allclose(fit.covariance.iloc[[2, 0], [2, 0]], line.covariance, 1e-6)
    assert np.isnan(fit.covariance["p[1]"]).all()
    band, expected = (
        each.predict([at], interval="confidence") for each, at in [(fit, 2), (line, np.exp(-1))]
    )
    assert_allclose(band.upper, expected.upper, 1e-8)
    fit.save(tmp_path / "fit")
    assert str(regjax.load(tmp_path / "fit")) == str(fit)


def test_every_parameter_on_a_bound():
    fit = regjax.fit(X, DECAY, model=decay, init=[0.5, 2, 0], bounds=[[0, 1], [1, 3], [0, 0.5]])
    assert fit.status == "converged" and list(fit.coefficients) == [1, 1, 0.5]
    assert "No standard errors: every parameter is on a bound" in str(fit)


@pytest.mark.parametrize("most", [0.03, 1])
def test_a_kinked_loss_agrees_with_a_linear_program(most):
    bounds = [(None, 2.6), (None, None), (0, most)]
    fit = regjax.fit(X, DECAY, model=parabola, init=[1, 0, 0], bounds=bounds, loss="mae")
    ones, slack = np.ones(2 * len(X)), np.eye(len(X))
    rows = np.hstack([np.vander(X, 3, True), slack, -slack])
    best = linprog([0, 0, 0, *ones], A_eq=rows, b_eq=DECAY, bounds=bounds + [(0, None)] * len(ones))
    assert (fit.status, fit.failed_checks) == ("converged", [])
    assert_allclose(fit.exact.coefficients, best.x[:3], 1e-7)


def test_a_users_loss():
    bounds, start = [(None, None), (0.1, 0.5), (0, None)], [2, 0.1, 0]
    fit = regjax.fit(X, DECAY, model=guarded_decay, init=start, bounds=bounds, loss=cauchy)
    best = minimize(
        lambda p: cauchy(decay(p, X, np), DECAY, np), start, jac="cs", bounds=bounds, tol=1e-15
    )
    assert (fit.status, fit.failed_checks) == ("converged", [])
    assert_allclose(fit.exact.coefficients, best.x, 1e-6)


@pytest.mark.parametrize(
    ("model", "init", "y", "named", "options"),
    [
        (decay, [1, 0.5, 0], 9 - X, "p[0] to +infinity, p[2] to -infinity", {}),
        (decay, [1, 0.5, 0], 9 - X - 0.01 * X**2 + 0.03 * NOISE, "p[2] to -infinity", {}),
        (decay, [1, 0.5, 0], 9 - X, "p[2] to -infinity", {"optimizer": "lbfgs"}),
        (decay, [1, 0.5, 0], 9 - X - 0.01 * X**2, "p[2] to -infinity", {"loss": "mae"}),
        (decay, [1, 0.5, 0], 9 - X, "p[2] to -infinity", {"loss": cauchy}),
        (saturation, [1, 1], 2 * X + 0.02 * X**2, "p[1] to +infinity", {"bounds": [(0, None)] * 2}),
        (saturation, [1, 1], 2 * X, "p[0] to +infinity", {"optimizer": "adam"}),
        (logistic, [1, 1, 3], 1.0 * (X > 4), "p[1] to +infinity", {}),
        (logistic, [50, 1, 5], np.exp(0.5 * X), "p[0] to +infinity", {}),
    ],
)
def test_a_runaway_ends_early_and_its_remedy_works(model, init, y, named, options):
    options = {"model": model, "init": init, **options}
    fit = regjax.fit(X, y, **options)
    assert (fit.record["cause"], fit.failed_checks) == (
        "a parameter runs away",
        [],
    ) and fit.steps < 1100
    assert named in fit.record["advice"][0]
    cured = regjax.fit(X, y, **options | fit.remedy)
    assert cured.status == "converged"
    if "bounds" in fit.remedy:
        assert cured.record["exact"]["on_bounds"]
    else:  # a curve that bends the other way has an optimum, at a negative rate
        assert cured.loss < fit.loss


def test_the_advised_bound_keeps_the_plateau_of_an_unresolved_step():
    dose = np.repeat(10.0 ** np.arange(-3, 3), 2)
    signal = [0.96, 0.98, 0.96, 0.98, 0.97, 0.99, 0.99, 1.0, 0.97, 0.98, 0.35, 0.37]
    fit = regjax.fit(dose, signal, model="hill")
    cured = regjax.fit(dose, signal, model="hill", **fit.remedy)
    assert cured.status == "converged"
    assert min(cured.params["top"], cured.params["bottom"]) == pytest.approx(0.36, abs=0.01)
    # At best, the last two doses are met exactly and the others share one level.
    least = (8 * np.var(signal[:8]) + 2 * np.var(signal[8:10]) + 2 * np.var(signal[10:])) / 12
    assert cured.loss <= 1.01 * least


def test_redundant_parameters_do_not_run_away():
    fit = regjax.fit(X, DECAY, model=lambda p, x: p[0] * p[1] * x + p[2], init=[1, 2, 0])
    assert fit.record["cause"] == "parameters not determined"
