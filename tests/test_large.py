"""Arrays large enough to be read in place and in threads give what small ones do."""

import csv
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import regjax
from regjax.training import screens


def plane(rows, columns, noise=1.0):
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(rows, columns)) * rng.lognormal(size=columns) + 3
    return x, 2 + x @ np.arange(columns) + noise * rng.standard_t(5, rows)


@pytest.mark.parametrize(
    ("rows", "columns", "order"), [(300_000, 8, "C"), (70_000, 30, "C"), (70_000, 30, "F")]
)
def test_a_fit_agrees_with_statsmodels_and_copies_nothing(rows, columns, order):
    x, y = plane(rows, columns)
    x, weights, threads = np.asarray(x, order=order), 1 + np.arange(rows) % 3, threadpool_info()
    x.flags.writeable = False
    fit, expected = regjax.fit(x, y, weights=weights), sm.WLS(y, sm.add_constant(x), weights).fit()
    assert fit.status == "converged" and not fit.failed_checks and fit._training.data.x is x
    assert_allclose([fit.coefficients, fit.exact.coefficients], [expected.params] * 2, 1e-8)
    assert_allclose(fit.exact.stderr, expected.bse, 1e-9)
    assert_allclose(fit.predict(x), expected.fittedvalues, 1e-10)
    assert_allclose([fit.typed.model.low, fit.typed.model.high], [x.min(axis=0), x.max(axis=0)])
    assert threadpool_info()[: len(threads)] == threads


def test_a_perfect_fit_is_still_refined_beyond_float64():
    x = np.random.default_rng(0).integers(-9, 9, (300_000, 8)).astype(float)
    fit = regjax.fit(x, 5 + x @ np.arange(8))
    assert fit.status == "converged"
    assert_allclose(fit.exact.coefficients, [5, *range(8)], rtol=0, atol=1e-24)


def test_missing_and_infinite_values_are_still_seen():
    x, y = plane(300_000, 8)
    x[250_000, 3], y[7] = np.nan, np.nan
    fit = regjax.fit(x, y)
    assert fit.rows["missing"] == 2
    kept = np.isfinite(x.sum(axis=1) + y)
    assert_allclose(fit.coefficients, np.linalg.lstsq(sm.add_constant(x[kept]), y[kept])[0], 1e-8)
    x[250_000, 3] = -np.inf
    with pytest.raises(regjax.InputError, match="Row 250001, column 'x3'"):
        regjax.fit(x, y)


def test_screening_in_place_takes_the_same_steps(monkeypatch):
    x, y = plane(40_000, 3)
    options = {
        "loss": "mae",
        "weights": 1 + np.arange(len(y)) % 3,
        "lr": 0.003,
        "steps": 1500,
        "tol": 0,
    }
    copied = regjax.fit(x, y, **options)
    monkeypatch.setattr(screens, "_NEVER_COPIED", 0)
    in_place = regjax.fit(x, y, **options)
    assert not in_place.failed_checks
    assert_allclose(in_place.history[in_place.terms], copied.history[copied.terms], 1e-10, 1e-12)


def test_a_long_file_keeps_its_codes_in_the_predictions(cli):
    regjax.fit([1, 2, 3], [2, 4, 6], out="run", plots=False)
    Path("new.csv").write_text("fips,x,note\n" + '01001,1.50,"a,""b"""\n01003,,=1\n' * 150_000)
    cli("predict", "run=run", "data.path=new.csv", "out=out")
    with Path("out/predictions.csv").open(newline="") as file:
        _, *rows = csv.reader(file)
    assert len(rows) == 300_000 and rows[-2][:3] == ["01001", "1.5", 'a,"b"']
    assert float(rows[-2][3]) == pytest.approx(3) and rows[-1][:4] == ["01003", "", "'=1", ""]
