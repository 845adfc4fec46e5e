"""What the output says: its digits, names, notes and counts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import regjax


def said(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize("level", [1550.2, 1.7e9])
def test_digits_follow_the_error(level):
    x = np.linspace(-1, 1, 100)
    y = level + x + np.random.default_rng(0).normal(0, 0.01, 100)
    ols, lines = sm.OLS(y, sm.add_constant(x)).fit(), str(regjax.fit(x, y, at=[0])).splitlines()
    row, error = lines[4].split(), ols.bse[0]
    assert_allclose([float(row[-3]), float(row[-1])], ols.conf_int()[0], rtol=0, atol=error / 10)
    assert_allclose(
        [float(lines[1].split()[2]), float(row[2])], ols.params[0], rtol=0, atol=error / 10
    )
    predicted = next(lines[i + 1] for i, line in enumerate(lines) if "95% lower" in line).split()
    expected = ols.get_prediction([1, 0]).conf_int(obs=True)[0]
    assert_allclose([float(end) for end in predicted[-2:]], expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("names", "options", "terms"),
    [
        (["intercept", "b"], {}, ["intercept", "`intercept`", "b"]),
        (["intercept", "b"], {"model": "origin"}, ["intercept", "b"]),
        (
            ["x", "x^2"],
            {"model": "poly", "degree": 2},
            ["intercept", "x", "`x^2`", "x^2", "`x^2`^2"],
        ),
        (["a", "a"], {}, ["intercept", "a", "a (2)"]),
        (["loss", "loss coefficient"], {}, ["intercept", "loss", "loss coefficient"]),
    ],
)
def test_no_term_is_lost_to_its_name(plane, names, options, terms):
    fit = regjax.fit(pd.DataFrame(plane[0][:, :2], columns=names), plane[1], **options)
    assert fit.params == dict(zip(terms, fit.coefficients))
    assert_allclose(fit.history.iloc[-1, 3:-2], fit.coefficients)
    shown = terms if options.get("model") == "origin" else terms[1:]
    assert all(f" {term}" in str(fit).splitlines()[1] for term in shown)


def test_an_input_named_like_a_prediction_is_kept(cubic):
    found = regjax.fit({"lower": cubic[0]}, cubic[1], at=[1]).predictions
    assert found["lower (input)"][0] == 1 and found.lower[0] < found.prediction[0]


def test_settings_that_do_nothing_are_named(cubic, plane):
    assert "interactions adds no term" in said(regjax.fit(*cubic, model="poly", interactions=True))
    assert "adds no term" in said(regjax.fit(*plane, model="poly", degree=1, interactions=True))
    assert "adds no term" not in said(regjax.fit(*plane, model="poly", degree=2, interactions=True))
    assert "No residual lies beyond" in said(regjax.fit(*cubic, loss="huber", delta=100, steps=5))
    assert "No residual lies beyond" not in said(regjax.fit(*cubic, loss="huber", steps=5))


def test_columns_that_are_left_out_are_named(cubic):
    frame = pd.DataFrame({"x": cubic[0], "town": ["a", "b"] * 30, "y": cubic[1]})
    assert "Left out as not numeric: town." in said(regjax.fit(frame, "y"))
    assert "Left out" not in said(regjax.fit("x", "y", data=frame))


def test_only_a_converged_run_has_the_exact_fits_score(cubic):
    sweep = regjax.sweep(*cubic, model="poly", degree=[1, 3], lr=[1e-9, 0.1, 9], steps=500)
    table = sweep.table
    assert list(table.status[:3]) == ["unfinished", "converged", "diverged"]
    assert list(table.loo_loss.notna()) == list(table.status == "converged")
    press = sm.OLS(cubic[1], sm.add_constant(cubic[0])).fit().get_influence().resid_press
    assert_allclose([table.loo_loss[1], *table.exact_loo_loss[:3]], np.mean(press**2), 1e-9)
    assert (sweep.best.status, len(sweep.best.terms)) == ("converged", 4)
    short = regjax.sweep(*cubic, model="poly", degree=[1, 3], steps=2)
    assert len(short.best.terms) == 4 and "none of its runs reached" in said(short)
    assert "the optimum's loo_loss" in said(short.best)


def test_tables_count_the_rows_that_they_leave_out(cubic):
    sweep = regjax.sweep(*cubic, lr="log:0.01:0.3:30")
    assert "and 18 more" in str(sweep)
    page = sweep._repr_html_()
    assert f"and {30 - (page.count('<tr>') - 1)} more" in page
    pairs = 20 * 19 // 2
    assert f"and {pairs - 5} more" in str(
        regjax.summarize(np.random.default_rng(0).normal(size=(9, 20)))
    )
