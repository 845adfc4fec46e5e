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
from regjax.models.formula import parse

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
    assert "reduced chi²" in said and "90% interval" in said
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
        ("a" + "^a" * 200, "deeper"),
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


MEASURED = pd.DataFrame({"conc": X, "signal": Y, "sd": SIGMA, "lab": np.arange(24) % 2})
NEW_ROWS = pd.DataFrame({"conc": NEW, "sd": [0.5, 0.01], "lab": [1, 0]})
ENDS = ["lower", "upper"]


@pytest.mark.parametrize("key", ["sigma", "weights"])
def test_a_whole_number_is_no_position_among_named_columns(key):
    with pytest.raises(regjax.InputError, match=rf"{key}=2\.0 for the number, or data.{key}=sd"):
        regjax.fit("conc", "signal", data=MEASURED, **{key: 2})


def test_a_whole_number_is_a_position_without_a_header():
    np.savetxt("a.csv", np.c_[X, Y, SIGMA], delimiter=",")
    fit = regjax.fit(path="a.csv", sigma=2)
    assert_allclose(fit.coefficients, np.polyfit(X, Y, 1, w=1 / SIGMA)[::-1], 1e-8)


@pytest.mark.parametrize("options", [{"sigma": "sd"}, {"weights": "1/(sd*x)^2"}])
def test_new_rows_bring_their_own_noise(cli, options):
    options = options | {"errors": "classical"}
    fit = regjax.fit("conc", "signal", data=MEASURED, out="fit", plots=False, **options)
    design, new = np.vander(X, 2), np.vander(NEW, 2)
    if "sigma" in options:
        covariance = np.linalg.inv(design.T @ (design / SIGMA[:, None] ** 2))
        spread = np.sqrt(np.diag(new @ covariance @ new.T) + NEW_ROWS.sd**2)
        centre = new @ np.polyfit(X, Y, 1, w=1 / SIGMA)
        expected = np.transpose(stats.norm.interval(0.95, centre, spread))
    else:
        theirs = sm.WLS(Y, design, (SIGMA * X) ** -2).fit()
        noise = theirs.scale * (NEW_ROWS.sd * NEW) ** 2
        spread = np.sqrt(np.diag(new @ theirs.cov_params() @ new.T) + noise)
        expected = np.transpose(stats.t.interval(0.95, 22, new @ theirs.params, spread))
    assert_allclose(fit.predict(NEW_ROWS, interval=True)[ENDS], expected, 1e-8)
    NEW_ROWS.to_csv("new.csv", index=False)
    cli("predict", "run=fit", "data.path=new.csv", "out=new")
    assert_allclose(pd.read_csv("new/predictions.csv")[ENDS], expected, 1e-8)


def test_new_rows_of_groups_bring_their_own_noise(cli):
    options = {"sigma": "sd*sqrt(y)", "by": "lab", "out": "fit", "plots": False}
    groups = regjax.fit_groups("conc", "signal", data=MEASURED, **options)
    sigma = NEW_ROWS.sd * np.sqrt(groups.predict(NEW_ROWS))
    expected = groups.predict(NEW, NEW_ROWS.lab, interval=True, sigma=sigma)[ENDS]
    assert_allclose(groups.predict(NEW_ROWS, interval=True)[ENDS], expected, 1e-8)
    for_all = groups.predict(NEW_ROWS[["conc", "sd"]], interval=True)
    assert_allclose(for_all[ENDS].iloc[[2, 1]], expected, 1e-8)
    NEW_ROWS.to_csv("new.csv", index=False)
    cli("predict", "run=fit", "data.path=new.csv", "out=new")
    assert_allclose(pd.read_csv("new/predictions.csv")[ENDS], expected, 1e-8)


def test_unknowns_bring_their_own_noise(cli):
    fit = regjax.fit("conc", "signal", data=MEASURED, sigma="sd", out="fit", plots=False)
    Path("new.csv").write_text("signal,sd\n3,0.5\n40,0.01\n")
    cli("predict", "run=fit", "data.path=new.csv", "invert=signal", "out=new")
    expected = fit.invert([3, 40], sigma=[0.5, 0.01])[ENDS]
    assert_allclose(pd.read_csv("new/inverted.csv")[ENDS], expected, 1e-8)


def test_a_new_row_needs_a_usable_sigma_for_an_interval():
    fit = regjax.fit("conc", "signal", data=MEASURED, sigma="sd")
    found = fit.predict(NEW_ROWS.assign(sd=[1, np.nan]), interval=True)
    assert list(found.lower.isna()) == [False, True]
    with pytest.raises(regjax.InputError, match="sigma=sd is -1 in row 2"):
        fit.predict(NEW_ROWS.assign(sd=[1, -1]), interval=True)


@pytest.mark.parametrize("scale", [1e308, 1e-305])
def test_only_the_ratios_of_weights_matter(scale):
    relative = 0.5 / X
    table = MEASURED.assign(w=relative * scale)
    fit = regjax.fit("conc", "signal", data=table, weights="w", errors="classical")
    assert_allclose(fit.diagnostics().weight, table.w, 1e-15)
    theirs = sm.WLS(Y, np.vander(X, 2, True), relative).fit()
    assert_allclose(fit.covariance, theirs.cov_params(), 1e-9)
    bands = theirs.get_prediction(np.vander(NEW, 2, True), weights=1.0)
    found = reloaded(fit).predict(NEW, interval=True, weights=scale)
    assert_allclose(found[ENDS], bands.conf_int(obs=True), 1e-9)
    groups = regjax.fit_groups("conc", "signal", data=table, weights="w", by="lab")
    expected = np.polyfit(X[::2], Y[::2], 1, w=np.sqrt(relative[::2]))[::-1]
    assert_allclose(groups[0].coefficients, expected, 1e-8)


def test_a_column_of_weights_called_y_is_not_the_prediction():
    options = {"x": "conc", "y": "signal"}
    called_y = regjax.fit(data=MEASURED.rename(columns={"sd": "y"}), sigma="2*y", **options)
    called_sd = regjax.fit(data=MEASURED, sigma="2*sd", **options)
    points = {"conc": NEW}
    assert called_y.predict(points, interval=True).equals(called_sd.predict(points, interval=True))
