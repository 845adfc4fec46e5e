"""One policy for errors, whatever the rows' order or the route; and intervals that hold."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_less
from scipy import stats
from scipy.signal import lfilter

import regjax
from regjax.inference.bootstrap import draw_weights
from tests.helpers.bootstrap import solved
from tests.helpers.paths import SAVED

PREFIXES = {"classical": "", "hc3": "robust_", "newey_west": "newey_west_"}
ENDS = ["lower", "upper"]


def ar1(rng, count):
    return lfilter([1], [1, -0.8], rng.standard_normal(count))


def trusted(fit, name="stderr"):
    return getattr(fit.exact, PREFIXES[fit.exact.errors] + name)


def hac(y, x, lags):
    return sm.OLS(y, sm.add_constant(x)).fit(cov_type="HAC", cov_kwds={"maxlags": lags}).bse


def wells():
    """Groups of unlike sizes, each of which calls for another choice."""
    rng, parts = np.random.default_rng(5), []
    for name, count in {"even": 70, "uneven": 90, "serial": 80, "repeats": 84, "few": 12}.items():
        x = np.sort(rng.uniform(1, 10, count))
        noise = ar1(rng, count) if name in ("serial", "repeats") else rng.standard_normal(count)
        x = np.round(x) if name == "repeats" else x
        noise *= x**2 / 25 if name == "uneven" else 1
        days = np.arange(count) // (3 if name == "repeats" else 1)
        columns = {
            "well": name,
            "x": x,
            "z": rng.standard_normal(count),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "w": rng.uniform(0.8, 1.2, count),
            "y": 3 + 2 * x + 0.3 * noise,
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


WELLS = wells()
SHUFFLED = WELLS.sample(frac=1, random_state=1)


def fit_well(name, x="x", data=WELLS, **options):
    return regjax.fit(x, "y", data=data[data.well == name], **options)


def fit_wells(x="x", data=WELLS, **options):
    return regjax.fit_groups(x, "y", by="well", data=data, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "poly", "degree": 2, "weights": "w"},
        {"model": "origin"},
        {"sigma": "w"},
        {"x": ["x", "z"]},
        {"x": ["x", "day"], "weights": "w"},
        {"formula": "a + b*x^c", "init": {"a": 3, "b": 2, "c": 1}, "weights": "w"},
    ],
    ids=str,
)
def test_neither_the_order_nor_the_route_changes_an_error(options):
    together = [fit_wells(data=data, **options) for data in (WELLS, SHUFFLED)]
    for name in WELLS.well.unique():
        expected, shuffled = (fit_well(name, data=data, **options) for data in (WELLS, SHUFFLED))
        for fit in (shuffled, *(groups[name] for groups in together)):
            assert fit.exact.errors == expected.exact.errors
            assert fit.exact.lags == expected.exact.lags
            assert_allclose(trusted(fit, "interval"), trusted(expected, "interval"), 1e-6)
            assert_allclose(fit.exact.stderr, expected.exact.stderr, 1e-6)
            assert_allclose(fit.exact.uneven_p, expected.exact.uneven_p, 1e-5)
        assert shuffled.record.get("loo_loss") == pytest.approx(expected.record.get("loo_loss"))


def test_a_table_of_groups_shows_each_kind_beside_the_classical_error():
    groups = regjax.load(fit_wells(data=SHUFFLED).save(plots=False))
    table = groups.table.set_index("well")
    kinds = table.errors[["even", "uneven", "serial"]]
    assert list(kinds) == ["classical", "hc3", "newey_west"]
    uneven, serial = (WELLS[WELLS.well == name] for name in ("uneven", "serial"))
    ols = sm.OLS(uneven.y, sm.add_constant(uneven.x)).fit()
    assert table.x_stderr["uneven"] == pytest.approx(ols.HC3_se.x, 1e-9)
    assert table.x_classical_stderr["uneven"] == pytest.approx(ols.bse.x, 1e-9)
    lags = groups["serial"].exact.lags
    assert table.x_stderr["serial"] == pytest.approx(hac(serial.y, serial.x, lags).x, 1e-9)
    assert "median classical err" in str(groups)


@pytest.mark.parametrize("errors", ["hc3", "newey_west"])
def test_groups_take_any_kind_that_is_asked_for(errors):
    groups = fit_wells(errors=errors, weights="w")
    for name in groups:
        alone = fit_well(name, errors=errors, weights="w")
        assert_allclose(trusted(groups[name]), trusted(alone), 1e-8)
        for kind in ("confidence", "prediction"):
            found = groups.predict([4.0], name, kind, weights=1.0)[ENDS]
            assert_allclose(found, alone.predict([4.0], kind, weights=1.0)[ENDS], 1e-8)


def test_a_level_of_one_row_costs_a_group_only_its_own_error():
    data = WELLS.assign(lot=np.where(WELLS.groupby("well").cumcount() == 3, "b", "a"))
    found = fit_wells(["x", "lot"], data, errors="hc3")["uneven"].exact.robust_stderr
    assert_allclose(found, fit_well("uneven", ["x", "lot"], data, errors="hc3").exact.robust_stderr)
    assert list(np.isnan(found)) == [False, False, True]


@pytest.mark.parametrize("order", ["file", "shuffled", "by y"])
def test_auto_mpg_in_any_order(reference, order):
    path = reference / "classic/auto-mpg.data"
    cars = pd.read_csv(path, sep=r"\s+", header=None, na_values="?")[[3, 0]].dropna()
    orders = {"shuffled": cars.sample(frac=1, random_state=0), "by y": cars.sort_values(0)}
    fit = regjax.fit(*orders.get(order, cars).to_numpy().T)
    assert str(fit).splitlines()[5].split()[3:5] == ["0.007494", "0.006446"]
    assert ("errors=newey_west" in str(fit)) == (order != "shuffled")


def test_residuals_that_follow_the_table_are_named_and_the_advice_works():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 200)
    y = x + ar1(rng, 200)
    fit = regjax.fit(x, y)
    assert fit.exact.errors == "classical"
    assert "errors=newey_west" in str(fit)
    assert "errors=newey_west" in str(regjax.fit_groups(x, y[:, None]))
    for options in ({"errors": "newey_west"}, {"split": "ordered"}):
        fit = regjax.fit(x, y, **options)
        assert_allclose(fit.exact.newey_west_stderr, hac(y, x, fit.exact.lags), 1e-9)


def test_rows_of_one_date_get_driscoll_and_kraays_errors():
    rng, days = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    y = 0.1 * days + ar1(rng, 60)[days] + 0.3 * rng.standard_normal(180)
    table = pd.DataFrame({"day": dates, "y": y}).sample(frac=1, random_state=0)
    fit = regjax.fit("day", "y", data=table)
    how = {"time": days, "maxlags": fit.exact.lags, "use_correction": False}
    theirs = sm.OLS(y, sm.add_constant(days)).fit(cov_type="hac-groupsum", cov_kwds=how)
    assert_allclose(fit.exact.newey_west_stderr, theirs.bse, 1e-9)


def test_the_rounding_of_a_perfect_fit_chooses_nothing():
    x = np.linspace(0, 1, 300)
    assert regjax.fit(x, 0.1 + x / 3).exact.errors == "classical"
    assert regjax.fit_groups(x, 0.1 + x[:, None] / 3)[0].exact.errors == "classical"


@pytest.mark.parametrize("options", [{}, {"errors": "hc3", "sigma": 0.1}, {"bootstrap": 200}])
def test_a_prediction_interval_contains_the_confidence_interval(options):
    x = np.linspace(1, 10, 30)
    y = 2 * x + 5 * np.sin(7 * np.arange(30)) * (x / 10) ** 6
    options = options | {"model": "poly", "degree": 3}
    fit = regjax.fit(x, y, **options)
    asks = [lambda kind: fit.predict(x, kind), lambda kind: fit.invert([5, 12], kind)]
    if "bootstrap" not in options:
        groups = regjax.fit_groups(x, y[:, None], **options)
        asks.append(lambda kind: groups.predict(x, 0, kind))
    for ask in asks:
        mean, new = ask("confidence"), ask("prediction")
        assert_array_less(new.lower, mean.lower)
        assert_array_less(mean.upper, new.upper)


@pytest.mark.parametrize("level", [0.95, 0.99])
def test_no_interval_leaves_its_bounds(level):
    x = np.linspace(0, 1, 20)
    y = 1 + 0.5 * x + np.cos(40 * x)
    options = {"formula": "A + B*x", "bounds": {"B": [0, None]}, "level": level}
    free = sm.OLS(y, sm.add_constant(x)).fit().conf_int(1 - level)
    assert free[1, 0] < 0
    expected = [free[0], [0, free[1, 1]]]
    fit = regjax.load(regjax.fit(x, y, **options).save(plots=False))
    groups = regjax.load(regjax.fit_groups(x, y[:, None], **options).save(plots=False))
    for each in (fit, groups[0]):
        assert_allclose(each.exact.interval, expected, 1e-6)
        assert_allclose(each.derive(["A", "B"])[ENDS], expected, 1e-6)
    assert_allclose(groups.typed.intervals[:, 0].T, expected, 1e-6)
    assert_allclose(fit.derive("sqrt(B)")[ENDS].iloc[0], np.sqrt(expected[1]), 1e-6)
    drawn = regjax.fit(x, y, bootstrap=400, **options)
    assert drawn.exact.bootstrap_interval[1, 0] == 0


@pytest.mark.parametrize("options", [{}, {"formula": "intercept + slope*x"}], ids=str)
def test_bootstrap_intervals_are_percentiles_after_loading(options):
    rng, count = np.random.default_rng(0), 40
    x = rng.uniform(0, 5, count)
    y = 5 + 2 * x + rng.lognormal(0, 1, count)
    fit = regjax.load(regjax.fit(x, y, bootstrap=199, level=0.9, **options).save(plots=False))

    problem, _ = solved(x, y, {})
    weights = np.vstack(list(draw_weights(problem, 199, seed=0)))[:199]
    exact = np.polyfit(x, y, 1)[::-1]
    draws = np.array([np.polyfit(x, y, 1, w=np.sqrt(each))[::-1] for each in weights])
    widening = 41 / 38 * stats.t.ppf(0.975, 38) / stats.norm.ppf(0.975)
    a, b = (exact + widening * (draws - exact)).T
    # Of 199 draws, the 10th from each end bound 90%, and the 20th bound 80%.
    assert_allclose(fit.exact.bootstrap_interval, np.sort([a, b])[:, [9, -10]], 1e-6)
    ratio = fit.derive("/".join(fit.terms), level=0.8)
    assert_allclose(ratio[ENDS].iloc[0], np.sort(a / b)[[19, -20]], 1e-6)
    band = fit.predict([3.0], "confidence", level=0.8)
    assert_allclose(band[ENDS].iloc[0], np.sort(a + 3 * b)[[19, -20]], 1e-6)


def test_the_bootstrap_band_of_a_function_is_that_of_its_formula():
    x = np.linspace(0.5, 5, 30)
    y = 9 * x / (2 + x) + 0.3 * np.cos(40 * x)
    options = {"init": {"v": 9, "k": 2}, "bootstrap": 100}
    own = regjax.fit(x, y, model=lambda p, x: p["v"] * x / (p["k"] + x), **options)
    written = regjax.fit(x, y, formula="v*x/(k+x)", **options)
    assert_allclose(
        own.predict(x, "confidence")[ENDS], written.predict(x, "confidence")[ENDS], 1e-6
    )


def test_a_level_beyond_the_draws_has_no_interval():
    fit = fit_well("even", loss="mae", bootstrap=100, level=0.999)
    assert np.isnan(fit.exact.interval).all()
    assert "need bootstrap=1999" in str(fit)
    with pytest.warns(UserWarning, match="need bootstrap=1999"):
        assert "lower" not in fit.predict([3.0], "confidence")


@pytest.mark.parametrize("q", [0.01, 0.99])
def test_an_extreme_quantile_of_few_rows_has_no_interval(q):
    x, noise = np.random.default_rng(0).standard_normal((2, 100))
    fit = regjax.fit(x, x + noise, loss="quantile", q=q, bootstrap=200)
    assert fit.exact.stderr is None
    assert "takes 1,980 rows" in str(fit)


def test_groups_of_format_2_keep_their_classical_errors():
    folder = SAVED / "format2/groups"
    groups, saved = regjax.load(folder), pd.read_csv(folder / "groups.csv")
    first = groups[next(iter(groups))]
    assert first.exact.errors == "classical"
    assert_allclose(first.exact.stderr, saved.filter(like="_stderr").iloc[0], 1e-12)
