"""Intervals, and the test for an uneven spread, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import het_breuschpagan

import regjax
from regjax.exact.linear.design import Design
from regjax.exact.linear.squares import least_squares
from regjax.exact.losses import ExactLoss
from regjax.inference.uncertainty import ErrorKind, estimate_uncertainty, leave_one_out
from regjax.models.functions import make_terms

X = np.linspace(5, 10, 200)
FAN = 2 * X + np.sin(7 * np.arange(200)) * (X - 4) / 2
MIXED = np.random.default_rng(0).permutation(200)
WEIGHTS = 1 / (X - 4) ** 1.5
MSE = ExactLoss(-np.inf, np.inf, 0.5)


def test_confidence_interval_of_cars(reference):
    fit = regjax.fit("speed", "dist", path=reference / "classic/cars.csv")
    found = fit.predict([15], interval="confidence")
    assert_allclose([found.lower[0], found.upper[0]], [37.021152, 45.792921], atol=1e-6)


def test_kinds_of_interval(plane):
    x, y = plane
    fit, theirs = regjax.fit(x, y), sm.OLS(y, sm.add_constant(x)).fit().get_prediction()
    for interval, of_observations in ((True, True), ("prediction", True), ("confidence", False)):
        found = fit.predict(x, interval=interval)
        assert_allclose(found[["lower", "upper"]], theirs.conf_int(obs=of_observations), 1e-9)
    for interval in (0.99, 1, None, "", "mean", [True]):
        with pytest.raises(regjax.InputError, match="interval must be"):
            fit.predict(x, interval=interval)


def test_intervals_keep_the_index(plane):
    frame = pd.DataFrame(plane[0], columns=["a", "b", "c"], index=range(100, 180))
    several, one = regjax.fit(frame, plane[1]), regjax.fit(frame.a, plane[1])
    assert list(several.predict(frame.iloc[3:6], interval=True).index) == [103, 104, 105]
    assert list(several.predict(frame.iloc[3], interval=True).index) == [103]
    assert list(one.predict(frame.a.iloc[[5, 5, 2]], interval=True).index) == [105, 105, 102]


@pytest.mark.parametrize(
    ("options", "regressors"),
    [
        ({"model": "origin"}, lambda p: X),
        (
            {"model": lambda p, x: p[0] * x ** p[1], "init": [2, 1]},
            lambda p: np.c_[X ** p[1], X ** p[1] * np.log(X)],
        ),
        ({"model": lambda p, x: p[0] * (x + p[1]), "init": [2, 1]}, lambda p: X),
    ],
    ids=["origin", "custom", "custom with a hidden constant"],
)
def test_breusch_pagan_has_one_constant(options, regressors):
    fit = regjax.fit(X, FAN, **options)
    expected = het_breuschpagan(
        fit.diagnostics().residual, sm.add_constant(regressors(fit.exact.coefficients))
    )[1]
    assert_allclose(fit.exact.uneven_p, expected, 1e-7)
    if options["model"] == "origin":
        assert_allclose(fit.exact.uneven_p, 7.6689e-19, 1e-4)


def test_indicators_through_the_origin_span_a_constant():
    group = np.arange(200) % 2
    fit = regjax.fit({"x": X, "group": np.array(["a", "b"])[group]}, FAN, model="origin")
    ols = sm.OLS(FAN, sm.add_constant(np.c_[X, group])).fit()
    assert_allclose(fit.exact.uneven_p, het_breuschpagan(ols.resid, ols.model.exog)[1], 1e-7)


def test_a_category_of_one_row_keeps_the_test_of_spread():
    alone = np.arange(200) == 7
    fit = regjax.fit({"x": X[MIXED], "group": np.where(alone, "b", "a")[MIXED]}, FAN[MIXED])
    ols = sm.OLS(FAN, sm.add_constant(np.c_[X, alone])).fit()
    assert_allclose(fit.exact.uneven_p, het_breuschpagan(ols.resid, ols.model.exog)[1], 1e-7)
    # That row has no say in the other coefficients, so their errors are those without it.
    without = sm.OLS(FAN[~alone], sm.add_constant(X[~alone])).fit()
    assert_allclose(fit.exact.robust_stderr, [*without.HC3_se, np.nan], 1e-8)
    assert "Errors: HC3" in str(fit) and "No HC3 error for group[b]" in str(fit)


def test_the_errors_to_trust_are_the_ones_printed():
    y = 2 * X + np.sin(7 * MIXED) * (X - 4) / 2  # as uneven as FAN, but not correlated along x
    classical = sm.OLS(y, sm.add_constant(X)).fit()
    theirs = classical.get_robustcov_results("HC3")
    screen = str(regjax.fit(X, y))
    error, beside, _, p, low, _, high = screen.splitlines()[4].split()[-7:]
    assert "Errors: HC3" in screen and float(error) == float(f"{theirs.bse[0]:.4g}")
    assert float(beside) == float(f"{classical.bse[0]:.4g}")
    assert float(p) == float(f"{theirs.pvalues[0]:.2g}")
    assert [float(low), float(high)] == [float(f"{end:.4g}") for end in theirs.conf_int()[0]]


def solve_line(y, weights, intercept=True):
    terms = make_terms(1, intercept=intercept)
    return least_squares(Design(X[:, None], terms, "x", weights=weights), y)


def line_uncertainty(y, weights, intercept=True):
    found = solve_line(y, weights, intercept)
    return estimate_uncertainty(
        found.coefficients, found.residuals, found.influence, y, intercept, weights
    )


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
@pytest.mark.parametrize("intercept", [True, False])
def test_weighted_errors_equal_statsmodels(intercept, scale):
    weights = scale * WEIGHTS
    found = line_uncertainty(FAN, weights, intercept)
    wls = sm.WLS(FAN, sm.add_constant(X) if intercept else X, weights).fit()
    for errors, theirs in (
        (found.errors[ErrorKind.CLASSICAL], wls),
        (found.errors[ErrorKind.HC3], wls.get_robustcov_results("HC3")),
    ):
        assert_allclose(errors.stderr, theirs.bse, 1e-10)
        assert_allclose(errors.t, theirs.tvalues, 1e-10)
        assert_allclose(errors.p, theirs.pvalues, 1e-8)
        assert_allclose(errors.interval, theirs.conf_int(), 1e-10)
    assert_allclose(found.sigma**2, wls.scale, 1e-12)
    if intercept:
        assert_allclose(found.adjusted_r2, wls.rsquared_adj, 1e-12)


def test_the_test_of_spread_sees_weighted_rows():
    wls = sm.WLS(FAN, sm.add_constant(X), WEIGHTS).fit()
    expected = het_breuschpagan(wls.wresid, sm.add_constant(wls.model.wexog))[1]
    assert_allclose(line_uncertainty(FAN, WEIGHTS).uneven_p, expected, 1e-7)
    assert line_uncertainty(FAN, None).uneven
    assert not line_uncertainty(FAN, 1 / (X - 4) ** 2).uneven


def test_equal_weights_change_only_the_unit_of_sigma():
    plain = line_uncertainty(FAN, None)
    weighted = line_uncertainty(FAN, np.full(200, 9.0))
    assert_allclose(weighted.sigma, 3 * plain.sigma, 1e-13)
    assert_allclose(
        weighted.errors[ErrorKind.CLASSICAL].stderr, plain.errors[ErrorKind.CLASSICAL].stderr, 1e-12
    )
    assert_allclose(weighted.uneven_p, plain.uneven_p, 1e-9)
    assert_allclose(weighted.adjusted_r2, plain.adjusted_r2, 1e-13)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_constant_y_has_no_adjusted_r2(weights):
    assert line_uncertainty(np.full(200, 0.1), weights).adjusted_r2 is None


def test_weighted_leave_one_out_equals_refitting():
    losses = np.empty(200)
    for row in range(200):
        others = np.arange(200) != row
        line = np.polyfit(X[others], FAN[others], 1, w=np.sqrt(WEIGHTS[others]))
        losses[row] = (FAN[row] - np.polyval(line, X[row])) ** 2
    mean = sm.WLS(losses, np.ones(200), WEIGHTS).fit()
    found = solve_line(FAN, WEIGHTS)
    assert_allclose(
        leave_one_out(MSE, found.residuals, found.influence, WEIGHTS),
        [mean.params[0], mean.HC1_se[0]],
        1e-10,
    )
