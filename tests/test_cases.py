"""Inputs that trip other regression tools, and textbook figures."""

import re
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import regjax


def check(fit, coefficients, rtol=1e-9, atol=0.0):
    assert (fit.status, fit.failed_checks) == ("converged", [])
    assert_allclose(fit.coefficients, coefficients, rtol, atol)
    assert_allclose(fit.exact.coefficients, coefficients, rtol, atol)


def rational_least_squares(x, y, degree):
    """The normal equations of a polynomial, solved in fractions by Gauss-Jordan elimination."""
    points, powers = (
        [(Fraction(a), Fraction(b)) for a, b in zip(x.tolist(), y.tolist())],
        range(degree + 1),
    )
    rows = [
        [*(sum(a ** (i + j) for a, _ in points) for j in powers), sum(a**i * b for a, b in points)]
        for i in powers
    ]
    for i in powers:
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[value - row[i] * p for value, p in zip(row, pivot)] for row in rows]
        rows[i] = pivot
    return [float(row[-1]) for row in rows]


def least_absolute_line(x, y):
    """Some best line passes through two of the points, so try every pair."""
    i, j = np.transpose(list(combinations(range(len(x)), 2)))
    slopes = (y[j] - y[i]) / (x[j] - x[i])
    best = np.abs(y - y[i, None] - slopes[:, None] * (x - x[i, None])).sum(axis=1).argmin()
    return [y[i[best]] - slopes[best] * x[i[best]], slopes[best]]


def test_calendar_years():
    x = np.arange(2000, 2021)
    check(regjax.fit(x, (x - 2010) ** 2, model="poly", degree=2), [4040100, -4020, 1])


@pytest.mark.parametrize("scaling", ["whiten", "standard", "none"])
def test_coefficients_are_in_the_users_units(scaling):
    x = np.arange(5)
    check(
        regjax.fit(x, x**2, model="poly", degree=2, scaling=scaling, lr=0.01), [0, 0, 1], atol=1e-10
    )


def test_huge_x():
    check(regjax.fit(np.linspace(1.3e14, 1.9e14, 10), np.linspace(1, 0, 10)), [19 / 6, -1 / 6e13])


def test_r2_never_falls_with_the_degree():
    x = np.linspace(0, 6, 200)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 200)
    table = regjax.sweep(x, y, model="poly", degree=range(1, 31)).table
    assert set(table.status) == {"converged"} and "failed_checks" not in table
    assert (np.diff(table.final_loss) <= 1e-15).all()
    assert regjax.fit(x, y, model="poly", degree=30).metrics["train"]["mse"] == pytest.approx(
        table.final_loss.iloc[-1], 1e-12
    )


@pytest.mark.parametrize("scaling", ["whiten", "standard"])
def test_origin_is_never_centred(scaling):
    x = np.arange(10.0, 21)
    fit = regjax.fit(x, y := 3 * x + 50, model="origin", scaling=scaling)
    check(fit, [x @ y / (x @ x)])
    assert "about the mean" in str(fit) and "uncentred" in str(fit)


def test_divergence_names_the_stable_rate():
    x = np.arange(101)
    fit = regjax.fit(x, 5 * x + 3, scaling="none", lr=0.01)
    assert fit.status == "diverged" and "below 2.984e-4" in " ".join(fit.advice)
    check(regjax.fit(x, 5 * x + 3, **{"scaling": "none"} | fit.remedy), [3, 5])


def test_column_shaped_y(cubic):
    x, y = cubic
    assert (regjax.fit(x, y[:, None]).coefficients == regjax.fit(x[:, None], y).coefficients).all()


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32])
def test_narrow_types_do_not_overflow(dtype):
    x, y = np.arange(100_000, 100_030), np.arange(30) ** 2 % 17
    check(
        regjax.fit(x.astype(dtype), y.astype(dtype), model="poly", degree=4),
        rational_least_squares(x, y, 4),
    )


@pytest.mark.parametrize("outlier", [1000, 1e9, 1e30])
def test_mae_ignores_an_outlier(outlier):
    x = np.arange(1.0, 17)
    fit = regjax.fit(x, [*x[:-1], outlier], loss="mae")
    check(fit, [0, 1], atol=2e-5)  # a gap of 1e-6 is 4e-6 in the loss
    assert fit.loss == pytest.approx((outlier - 16) / 16, 1e-7)


@pytest.mark.parametrize("scaling", ["whiten", "standard", "none"])
@pytest.mark.parametrize(
    ("x", "line"), [(np.arange(1.0, 17), [0, 1]), (np.arange(2000.0, 2020), [-200.3, 0.1])]
)
def test_mae_started_at_the_optimum(x, line, scaling):
    fit = regjax.fit(x, line[0] + line[1] * x, loss="mae", init=line, scaling=scaling)
    assert (fit.status, fit.steps) == ("converged", 0)


@pytest.mark.parametrize(("loss", "atol"), [("mse", 1e-3), ("mae", 0.15)])
@pytest.mark.parametrize(("intercept", "slope"), [(3, 1e9), (1e9, 1)])
def test_a_small_coefficient_beside_a_huge_one(intercept, slope, loss, atol):
    x = np.linspace(0, 10, 100)
    y = intercept + slope * x + np.random.default_rng(1).normal(size=100)
    fit = regjax.fit(x, y, loss=loss)
    check(
        fit,
        rational_least_squares(x, y, 1) if loss == "mse" else least_absolute_line(x, y),
        0,
        atol,
    )
    assert (
        fit.loss <= 1.001 * fit.exact.loss
        and abs(fit.exact.coefficients - [intercept, slope]).max() < 0.5
    )


def test_mae_follows_a_far_point_that_lies_on_the_line():
    x = np.array([*range(15), 1e9])
    check(regjax.fit(x, 2 * x + 1, loss="mae"), [1, 2], atol=1e-3)


def test_tied_lines_are_judged_by_loss():
    fit = regjax.fit([0, 0, 1, 1], [0, 1, 0, 3], loss="mae")
    assert fit.status == "converged" and fit.loss == pytest.approx(1)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ({"a": [1, 2, 4, 7], "b": [1, 2, 4, 7]}, {}, "'a', 'b' are collinear.*l2="),
        (
            {"a": [1, 2, 4, 7], "c": [0, 1, 0, 5], "b": [0.4, 0.5, 0.7, 1.0]},
            {},
            "'a', 'b' are collinear",
        ),
        ({"a": [0.1] * 4}, {}, "'a' is constant"),
        ({"a": [1, 1, 2, 3]}, {"model": "poly"}, "highest degree that the data determine is 2"),
        (np.eye(4), {}, "Too few rows"),
    ],
)
def test_undetermined_fits_are_refused(x, options, message):
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(x, [1, 3, 2, 5], **options)


@pytest.mark.parametrize("loss", ["mse", "mae", "huber"])
@pytest.mark.parametrize("y", [0.1, 0.0])
def test_constant_y(y, loss):
    fit = regjax.fit([1, 2, 4], [y] * 3, loss=loss)
    check(fit, [y, 0], 1e-15)
    assert fit.metrics["train"]["r2"] is None


@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_units_do_not_matter(cubic, loss):
    x, y = cubic
    fits = [
        regjax.fit(x * a, y * b, model="poly", loss=loss)
        for a in (1, 1e-9, 1e9)
        for b in (1, 1e-9, 1e9)
    ]
    assert {fit.status for fit in fits} == {"converged"}
    assert np.ptp([fit.steps for fit in fits]) <= 0.05 * fits[0].steps


def test_house():
    fit = regjax.fit(data="house")
    check(fit, [-28586.2069, 73.275862], 1e-8)
    assert fit.metrics["train"]["r2"] == pytest.approx(0.982405, abs=1e-6)
    check(regjax.fit(data="house", model="origin"), [53.998073], 1e-8)
    mae = regjax.fit(data="house", loss="mae")
    check(mae, [-37142.857, 78.571429], 1e-4)
    assert mae.exact.loss == pytest.approx(2285.7143)
    losses = regjax.sweep(data="house", model="poly", degree=[2, 3, 4]).table.final_loss
    assert_allclose(losses, [4115316.79, 1150910.75, 0], atol=0.01)
    assert re.search(r"below 4\.816e-7", str(regjax.fit(data="house", scaling="none")))


def test_admissions(reference):
    columns = {"path": reference / "admissions/Admission_Predict.csv", "x": 1, "y": 8}
    fit = regjax.fit(**columns, scaling="none", lr=1e-7, steps=100)
    assert fit.status == "unfinished" and fit.record["cause"] == "condition number"
    assert_allclose(fit.coefficients, [6.22519982e-06, 0.00199496529], 1e-8)
    assert fit.metrics["train"]["r2"] == pytest.approx(-0.1883, abs=1e-4)
    check(regjax.fit(**columns), [-2.436084245, 0.009975882026])


def test_statistics():
    values = [1, 1, 2, 2, 3, 3, 4, 5, 5, 6]
    before, after = (regjax.summarize(each).table.iloc[0] for each in (values, [*values, 100]))
    assert (before["mean"], after["mean"], before["median"], after["median"]) == (3.2, 12, 3, 3)
    assert (before.outliers, after.outliers) == (0, 1) and after.upper_fence < 100
    scores = [2, 2, 3, 4, 5, 5, 5, 6, 7, 8, 8, 8, 8, 8, 9, 9, 10, 11, 11, 12]
    assert regjax.summarize(scores, rank_of=[10]).table.rank_of_10.iloc[0] == 80
