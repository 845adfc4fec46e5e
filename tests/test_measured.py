"""Weights, known errors, and what follows from a covariance, against statsmodels and SciPy."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats

import regjax
from regjax.formula import parse

X = np.repeat([0.5, 1, 2, 5, 10, 20, 50, 100], 3)
SIGMA = 0.02 * X
Y = 0.1 + 2 * X - 0.002 * X**2 + SIGMA * np.random.default_rng(3).normal(size=24)
NEW = np.array([0.7, 30.0])


def saturating(p, x):
    return p["Vmax"] * x / (p["Km"] + x)


def reloaded(fit, **more):
    loaded = regjax.load(fit.save(plots=False), **more)
    assert str(loaded) == str(fit) and loaded.record["exact"] == fit.record["exact"]
    return loaded


@pytest.mark.parametrize("kind", ["classical", "hc3", "newey_west"])
def test_weighted_least_squares(kind):
    options = {"model": "poly", "degree": 2, "weights": "1/x^2", "level": 0.9}
    fit = regjax.fit(X, Y, errors=kind, **options)
    diagnostics, fit = fit.diagnostics(), reloaded(fit)
    how = {
        "classical": {},
        "hc3": {"cov_type": "HC3"},
        "newey_west": {"cov_type": "HAC", "cov_kwds": {"maxlags": fit.exact.lags}},
    }[kind]
    theirs = sm.WLS(Y, np.vander(X, 3, True), 1 / X**2).fit(use_t=True, **how)
    prefix = {"classical": "", "hc3": "robust_"}.get(kind, f"{kind}_")
    assert_allclose(fit.coefficients, theirs.params, 1e-9)
    assert_allclose(fit.covariance, theirs.cov_params(), 1e-9)
    assert_allclose(getattr(fit.exact, f"{prefix}interval"), theirs.conf_int(0.1), 1e-9)
    assert_allclose([fit.exact.aic, fit.exact.bic], [theirs.aic, theirs.bic], 1e-9)
    assert fit.metrics["train"]["r2"] == pytest.approx(theirs.rsquared, 1e-9)
    bands = theirs.get_prediction(np.vander(NEW, 3, True), weights=1 / NEW**2)
    assert_allclose(
        fit.predict(NEW, "confidence")[["lower", "upper"]], bands.conf_int(alpha=0.1), 1e-9
    )
    if kind == "classical":
        ours = fit.predict(NEW, True, level=0.99)[["lower", "upper"]]
        assert_allclose(ours, bands.conf_int(obs=True, alpha=0.01), 1e-9)
        whitened = sm.OLS(Y / X, np.vander(X, 3, True) / X[:, None]).fit().get_influence()
        assert_allclose(diagnostics.cooks_distance, whitened.cooks_distance[0], 1e-8)


def test_robust_bands_with_cross_terms(plane):
    x, y = plane
    fit = regjax.fit(x, y, model="poly", degree=2, interactions=True, errors="hc3")
    assert_allclose(np.sqrt(np.diag(fit.covariance)), fit.exact.robust_stderr, 1e-7)


def test_known_errors_and_the_delta_method():
    y = 9 * X / (4 + X) + 0.1 * np.sqrt(X) * np.random.default_rng(0).normal(size=24)
    sigma = 0.1 * np.sqrt(X)
    fit = regjax.fit(X, y, model=saturating, init={"Vmax": 5, "Km": 1}, sigma=sigma)
    fit = reloaded(fit, model=saturating)
    tight = {"xtol": 1e-15, "ftol": 1e-15, "method": "trf", "jac": "3-point"}
    (v, k), covariance = optimize.curve_fit(
        lambda x, v, k: v * x / (k + x), X, y, [5, 1], sigma, absolute_sigma=True, **tight
    )
    assert_allclose(fit.coefficients, [v, k], 1e-6)
    assert_allclose(fit.covariance, covariance, 1e-6)
    chi2 = np.sum(((y - v * X / (k + X)) / sigma) ** 2)
    found = [fit.exact.chi2, fit.exact.reduced_chi2, fit.exact.chi2_p]
    assert_allclose(found, [chi2, chi2 / 22, stats.chi2.sf(chi2, 22)], 1e-6)

    slopes = np.array([1 / k, -v / k**2])
    error = np.sqrt(slopes @ covariance @ slopes)
    ends = stats.norm.interval(0.95, v / k, error)
    assert_allclose(fit.derive("Vmax/Km").iloc[0], [v / k, error, *ends], 1e-6)
    half = fit.invert(v / 2, interval="confidence").iloc[0]
    assert half.value == pytest.approx(k, 1e-6) and half.lower < k < half.upper
    with pytest.warns(UserWarning, match="No x for 1 measured value"):
        assert fit.invert([v + 0.01]).solutions.item() == 0


def test_inverting_a_line_gives_fiellers_interval():
    y = 3 + 0.05 * X + np.random.default_rng(1).normal(size=24)
    fit, measured, repeats = regjax.fit(X, y, errors="classical"), 6.0, 2
    (intercept, slope), s, t = fit.exact.coefficients, fit.exact.sigma, stats.t.ppf(0.975, 22)
    sxx, apart = np.sum((X - X.mean()) ** 2), measured - y.mean()
    alone = 1 / repeats + 1 / 24
    ends = np.roots(
        [slope**2 - (t * s) ** 2 / sxx, -2 * slope * apart, apart**2 - (t * s) ** 2 * alone]
    )
    error = s / slope * np.sqrt(alone + apart**2 / slope**2 / sxx)
    expected = [(measured - intercept) / slope, error, *np.sort(ends) + X.mean()]
    found = fit.invert(pd.Series([measured], ["well A1"]), repeats=repeats).loc["well A1"]
    assert_allclose(found[["value", "stderr", "lower", "upper"]].astype(float), expected, 1e-8)


def test_inverting_where_there_are_several_or_no_bounds():
    x = np.linspace(-2, 3, 21)
    fit = regjax.fit(x, x**2 + 0.01 * np.sin(9 * x), model="poly", degree=2)
    with pytest.warns(UserWarning) as heard:
        found = fit.invert([1, 6.25, 16, -1, np.nan])
    assert list(found.index) == [0, 0, 1, 2, 3, 4] and list(found.solutions) == [2, 2, 1, 1, 0, 0]
    assert_allclose(found.value, [-1, 1, 2.5, 4, np.nan, np.nan], atol=0.01)
    assert list(found.extrapolated) == [False, False, False, True, False, False] and len(heard) == 3
    assert_allclose(regjax.fit(x, 2 * x).invert(5)[["lower", "upper"]], 2.5, 1e-12)
    with pytest.warns(UserWarning, match="too flat"):
        assert regjax.fit(x, np.cos(40 * x) + 0.05 * x).invert(0.0).upper.item() == np.inf


def test_logarithms_carry_errors_and_come_back():
    fit = regjax.fit(X, Y, log=["x", "y"], sigma=0.02 * Y)
    plain = regjax.fit(np.log(X), np.log(Y), sigma=0.02)
    assert_allclose(fit.covariance, plain.covariance, 1e-9)
    ends = ["value", "lower", "upper"]
    assert_allclose(fit.invert(7, sigma=0.14)[ends], np.exp(plain.invert(np.log(7))[ends]), 1e-8)


@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_whole_weights_are_repeated_rows(cubic, loss):
    counts = np.random.default_rng(0).integers(0, 4, 60)
    table = pd.DataFrame({"a": cubic[0], "b": cubic[1], "n": counts})
    fit = regjax.fit(table, "b", weights="n", loss=loss)
    repeated = regjax.fit(*(np.repeat(each, counts) for each in cubic), loss=loss)
    assert_allclose(fit.coefficients, repeated.coefficients, 1e-8)
    with pytest.raises(regjax.InputError, match="different indexes"):
        regjax.fit("a", "b", data=table, weights=table.n.sort_values())
    assert f"{np.sum(counts == 0)} left out for a weight of 0" in str(fit)


def test_weights_reach_the_folds_and_a_sweep():
    left_out = [
        Y[i] - np.polyval(np.polyfit(*np.delete([X, Y], i, 1), 1, w=np.delete(1 / X, i)), X[i])
        for i in range(24)
    ]
    sweep = regjax.sweep(X, Y, weights=[None, "1/x^2"])
    expected = np.average(np.square(left_out), weights=1 / X**2)
    assert sweep.table.loo_loss[1] == pytest.approx(expected, 1e-9)
    assert "cannot be ranked together" in sweep.notes[-1]
    record = regjax.fit(X, Y, weights="1/x^2", folds=24).record
    assert record["cv_loss"] == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize(
    ("cell", "key", "message"),
    [
        ("-1", "weights", "is negative at .*line 3"),
        ("", "weights", "has no value at .*line 3"),
        ("0", "sigma", "perfect measurement, at .*line 3"),
        ("1e-200", "sigma", "infinite weight at .*line 3"),
        ("inf", "weights", "line 3"),
    ],
)
def test_bad_weights_name_their_line(cell, key, message):
    Path("a.csv").write_text(f"a,b,w\n1,2,1\n2,4,{cell}\n3,5,2\n4,9,1\n")
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(path="a.csv", **{key: "w"})


def test_ordered_rows_are_validated_forwards():
    rng, days = np.random.default_rng(2), np.arange(240.0)
    noise = np.convolve(rng.normal(size=259), 0.8 ** np.arange(20), "valid")
    y, shuffled = 0.05 * days + noise, rng.permutation(240)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    table = pd.DataFrame({"day": dates, "level": y}).iloc[shuffled]
    fit = regjax.fit("day", "level", data=table, test_size=0.25, folds=2)

    def error(end, last):
        return np.mean((np.polyval(np.polyfit(days[:end], y[:end], 1), days) - y)[end:last] ** 2)

    assert fit.record["test_loss"] == pytest.approx(error(180, 240), 1e-9)
    assert fit.record["cv_loss"] == pytest.approx((error(60, 120) + error(120, 180)) / 2, 1e-9)
    theirs = sm.OLS(y[:180], sm.add_constant(days[:180]))
    theirs = theirs.fit(cov_type="HAC", cov_kwds={"maxlags": fit.exact.lags})
    assert_allclose(fit.covariance, theirs.cov_params(), 1e-9)
    assert "Errors: Newey-West" in str(fit) and "loo_loss" not in fit.record


def test_the_commands(cli):
    pd.DataFrame({"conc": X, "signal": Y, "sd": SIGMA}).to_csv("a.csv", index=False)
    asked = ["derive=[conc/2]", "covariance=true", "level=0.9"]
    said = cli(
        "train", "data.path=a.csv", "data.sigma=sd", *asked, "invert=[3]", "out=fit", "plots=false"
    )
    assert "reduced χ²" in said and "90% interval" in said
    Path("new.csv").write_text("well,signal\n01,3\n02,40\n")
    cli("predict", "run=fit", "data.path=new.csv", "invert=signal", *asked, "out=new")
    fit = regjax.fit(X, Y, sigma="0.02*x", level=0.9)
    found = pd.read_csv("new/inverted.csv", dtype={"well": str})
    assert list(found.well) == ["01", "02"]
    assert_allclose(found[["value", "stderr"]], fit.invert([3, 40])[["value", "stderr"]], 1e-8)
    assert_allclose(pd.read_csv("fit/inverted.csv").upper, found.upper[:1], 1e-12)
    assert_allclose(pd.read_csv("new/covariance.csv", index_col=0), fit.covariance, 1e-9)
    assert_allclose(pd.read_csv("new/derived.csv").stderr, fit.exact.stderr[1] / 2, 1e-9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-a^2 + 2^-b", -9 + 0.25),
        ("2**b^a / (a - b)", 256),
        ("`in (µ)` × a² − lambda", 0.5 * 9 - 7),
        ("max(ln(a), erf(b)) * cos(pi)", -np.log(3)),
    ],
)
def test_formulas(text, expected):
    values = {"a": 3.0, "b": 2.0, "in (µ)": 0.5, "lambda": 7.0}
    for xp in (np, jnp):
        arrays = {name: xp.asarray(value) for name, value in values.items()}
        assert float(parse(text, "f").evaluate(arrays, xp)) == pytest.approx(expected, 1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "has no place"),
        ("open(a)", "Unknown function"),
        ("2 a", "missing before 'a'"),
        ("a(b + 1)", "To multiply"),
        ("exp(a, b)", "one argument"),
        ("exp(*a)", "out of place"),
        ("a +", "missing"),
        ("a" + "+a" * 200, "deeper"),
        ("(" * 900 + "a" + ")" * 900, "too deeply"),
        ("a" * 3000, "longer"),
    ],
)
def test_bad_formulas(text, message):
    with pytest.raises(regjax.InputError, match=message):
        parse(text, "f")


def test_a_power_is_not_taken_for_a_term(cubic):
    fit = regjax.fit(*cubic, model="poly", degree=2)
    with pytest.raises(regjax.InputError, match="`x\\^2` for the coefficient"):
        fit.derive("-x/(2*x^2)")
    _, slope, curvature = fit.exact.coefficients
    assert fit.derive("-x/(2*`x^2`)").value.item() == pytest.approx(-slope / 2 / curvature)
