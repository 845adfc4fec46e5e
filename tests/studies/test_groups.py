"""One fit for each group."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import regjax
from regjax.prepare import stack
from regjax.prepare.stack import cut_batches
from regjax.running.group_plan import GroupPlan

DOSES = np.repeat([0, *np.geomspace(0.01, 100, 9)], 2)
TERMS = ["bottom", "top", "ec50", "n"]


def hill(x, bottom, top, ec50, n):
    with np.errstate(all="ignore"):
        return bottom + (top - bottom) / (1 + (ec50 / x) ** n)


def plate(count=6, seed=0):
    """Groups of unlike sizes, with their rows shuffled together."""
    rng, parts = np.random.default_rng(seed), []
    for index in range(count):
        x = DOSES[rng.permutation(len(DOSES))[: len(DOSES) - index % 4]]
        truth = (
            rng.normal(8, 1),
            rng.normal(100, 9),
            10 ** rng.uniform(-0.6, 0.6),
            rng.uniform(1, 2),
        )
        sd = rng.uniform(1, 3, len(x))
        signal = hill(x, *truth) + sd * rng.standard_normal(len(x))
        parts.append(pd.DataFrame({"well": f"W{index}", "dose": x, "signal": signal, "sd": sd}))
    return pd.concat(parts).sample(frac=1, random_state=0).reset_index(drop=True)


PLATE = plate()


def fit_plate(data=PLATE, **options):
    return regjax.fit_groups("dose", "signal", by="well", data=data, **options)


def alone(name, data=PLATE, **options):
    return regjax.fit("dose", "signal", data=data[data.well == name], **options)


def own_hill(p, x):
    return p["bottom"] + (p["top"] - p["bottom"]) / (1 + (p["ec50"] / x) ** p["n"])


def log_cosh(prediction, y):
    return jnp.logaddexp((prediction - y) / 5, (y - prediction) / 5)


START = dict(zip(TERMS, [5, 90, 1, 1]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "origin", "loss": "half_mse", "weights": "sd"},
        {"model": "poly", "degree": 3, "errors": "hc3", "init": [1, 2, 0, 0]},
        {"optimizer": "adam", "sigma": "sd"},
        {"loss": "quantile", "q": 0.77, "weights": "sd"},
        {"loss": "huber", "delta": 20},
        {"loss": log_cosh},
        {"model": "hill"},
        {"model": "hill", "sigma": "sd", "fixed": {"bottom": 8}, "init": {"ec50": 1}},
        {"model": "hill", "bounds": {"top": [None, 100], "n": [1.3, None]}},
        {"model": "hill", "loss": "mae", "weights": "sd", "init": START},
        {"model": own_hill, "loss": log_cosh, "init": START},
    ],
)
def test_a_row_equals_the_same_fit_alone(options):
    groups = fit_plate(**options)
    assert groups.counts == {"converged": 6} and groups.is_trusted
    table = groups.table.set_index("well")
    for name in ["W1", "W3"]:
        row, single = table.loc[name], alone(name, **options)
        assert (row.status, row.rows) == (single.status, single.rows["train"])
        assert_allclose(row[single.terms].astype(float), single.coefficients, 1e-8)
        assert_allclose(groups[name].exact.coefficients, single.exact.coefficients, 1e-8)
        assert_allclose([row.loss, row.r2], [single.loss, single.metrics["train"]["r2"]], 1e-8)
        errors = single.exact.stderr
        if errors is not None:
            errors = np.sqrt(np.diag(single.covariance))
        expected = np.nan if errors is None else errors
        assert_allclose(row[[f"{t}_stderr" for t in single.terms]].astype(float), expected, 1e-8)


def test_curves_with_no_start_agree_with_curve_fit():
    data = plate(300, seed=1)
    table = fit_plate(data, model="hill", errors="classical").table.set_index("well")
    assert (table.status == "converged").all()
    for name, rows in data.groupby("well"):
        found, covariance = curve_fit(
            hill, rows.dose, rows.signal, [8, 100, 1, 1.5], xtol=1e-13, ftol=1e-13
        )
        assert_allclose(table.loc[name, TERMS].astype(float), found, 1e-5)
        errors = table.loc[name, [f"{term}_stderr" for term in TERMS]].astype(float)
        assert_allclose(errors, np.sqrt(np.diag(covariance)), 1e-3)


def test_each_group_finds_its_own_scales_and_the_conventional_form():
    rng, t = np.random.default_rng(2), np.arange(40.0)
    unit, cycles = 10 ** rng.uniform(-3, 3, 150), rng.uniform(0.03, 0.4, 150)
    phase = rng.uniform(-3, 3, 150)
    y = 2 * np.sin(2 * np.pi * np.outer(cycles, t) + phase[:, None]) + 0.05 * rng.normal(
        size=(150, 40)
    )
    x, by = np.outer(unit, t).ravel(), np.repeat(np.arange(150), 40)
    table = regjax.fit_groups(x, y.ravel(), by=by, formula="a*sin(w*x+p)").table
    assert_allclose(table.w * unit, 2 * np.pi * cycles, atol=0.005)
    assert_allclose(table.a, 2, atol=0.06)
    assert_allclose(table.p, phase, atol=0.08)


def test_lines_far_from_zero_agree_with_polyfit():
    rng, years = np.random.default_rng(3), np.arange(1990.0, 2020)
    y = 1e9 + np.outer(years - 2000, rng.normal(size=50)) + rng.normal(size=(30, 50))
    groups = regjax.fit_groups(years, y)
    slope, intercept = np.polyfit(years - 2000, y - 1e9, 1)
    assert groups.counts == {"converged": 50} and list(groups) == list(range(50))
    assert_allclose(groups.table.x, slope, 1e-10)
    assert_allclose(groups.table.intercept, 1e9 + intercept - 2000 * slope, 1e-14)


def test_a_group_that_cannot_be_fitted_is_a_row_with_its_cause():
    x = np.linspace(1, 8, 12)
    cases = {
        "good": (x, 3 * np.exp(-0.7 * x) + 1 + 0.01 * np.sin(9 * x)),
        "short": (x[:2], x[:2]),
        "blank": (x, x * np.nan),
        "one x": (0 * x + 2, x),
        "straight": (x, 9 - x + 0.01 * np.sin(9 * x) - 0.01 * x**2),
        "overflow": (-1e4 * x, x),
        "three": (x[::4], 3 * np.exp(-0.7 * x[::4]) + 1),
    }
    data = pd.concat(pd.DataFrame({"g": g, "x": a, "y": b}) for g, (a, b) in cases.items())
    groups = regjax.fit_groups(data, "y", by="g", formula="a*exp(-k*x)+c", init=[1, 0.5, 0])
    table = groups.table.set_index("g")
    assert list(table.index) == list(cases)
    assert table.status.tolist() == [
        *("converged", "undetermined", "undetermined", "stalled"),
        *("stalled", "undetermined", "converged"),
    ]
    assert table.cause.tolist()[1:6] == [
        "too few rows: 2 for 3 parameters",
        "too few rows: 0 for 3 parameters",
        "parameters not determined: a, k, c",
        "a parameter runs away: a, c",
        "no finite loss at the start",
    ]
    assert table.a_stderr.notna().tolist() == [True] + [False] * 6
    assert table.note["three"] == "no rows are left over for errors"
    assert "7 groups by g: 2 converged, 2 stalled, 3 undetermined" in str(groups)
    assert "6 need a look" in str(groups) and "runs away" in str(groups["straight"])
    with pytest.raises(regjax.InputError, match="short has no fit: too few rows"):
        groups["short"]
    assert [groups.plot(name) for name in groups.figures] and groups["straight"].plot()

    lines = regjax.fit_groups(data, "y", by="g").table.set_index("g")
    assert (lines.status["one x"], lines.cause["one x"]) == (
        "undetermined",
        "parameters not determined: x",
    )


def test_the_verdict_is_that_of_the_reference():
    for options, status in [({"lr": 0.01, "steps": 20}, "unfinished"), ({"lr": 5}, "diverged")]:
        groups = fit_plate(**options)
        assert groups.counts == {status: 6}
        single = alone("W2", **options)
        assert_allclose(groups["W2"].exact.coefficients, single.exact.coefficients, 1e-10)
    assert_allclose(
        fit_plate(lr=0.01, steps=20)["W2"].gap, alone("W2", lr=0.01, steps=20).gap, 1e-9
    )
    early = fit_plate(model="hill", init=START, steps=2)
    for name in early:
        assert early[name].status == alone(name, model="hill", init=START, steps=2).status
    assert early["W2"].status == "unfinished"
    assert_allclose(early["W2"].gap, alone("W2", model="hill", init=START, steps=2).gap, 1e-7)


def test_a_saddle_is_no_optimum():
    x = np.linspace(-4, 4, 17)
    y = np.exp(-((x - 2.5) ** 2)) + np.exp(-((x + 2.5) ** 2))
    groups = regjax.fit_groups(x, y[:, None], formula="exp(-(x-m)^2)", init=[0], steps=0)
    assert groups.table.cause.tolist() != [None] and groups.counts != {"converged": 1}


def test_a_wrong_derivative_fails_the_check():
    @jax.custom_jvp
    def wrong(p, x):
        return p[0] * x

    wrong.defjvp(lambda at, moves: (wrong(*at), 2 * moves[0][0] * at[1]))
    groups = fit_plate(model=lambda p, x: wrong(p, x), init=[1])
    assert not groups.is_trusted and groups["W4"].failed_checks == ["gradient"]
    assert "CHECK FAILED" in str(groups)


def test_a_model_that_mixes_rows_is_not_padded():
    def centred(p, x):
        return p[0] + p[1] * (x - x.mean())

    data = PLATE[PLATE.well.isin(["W0", "W1"])].groupby("well").head(16).iloc[:-3]
    groups = fit_plate(data, model=centred, init=[0, 0])
    assert_allclose(groups.table["p[0]"], data.groupby("well", sort=False).signal.mean(), 1e-10)
    fitted = pd.Series(groups.predict(data), data.index)
    assert_allclose(fitted.groupby(data.well).mean(), data.groupby("well").signal.mean(), 1e-10)


def test_a_kinked_fit_on_a_bound_agrees_with_the_fit_alone():
    options = {"formula": "a+b*x", "loss": "mae", "weights": "sd", "bounds": {"b": [None, 0.8]}}
    table = fit_plate(**options).table.set_index("well")
    assert (table.status == "converged").all() and table.note.notna().sum() > 0
    for name in ["W0", "W5"]:
        assert_allclose(table.loss[name], alone(name, **options).loss, 1e-10)


def test_one_large_group_pads_no_other():
    counts = np.array([1_000_000, *[20] * 5000, 3])
    batches = cut_batches(counts, 4, can_pad=True)
    assert sorted(np.concatenate([batch.groups for batch in batches])) == list(range(5001))
    assert sum(len(batch.groups) * batch.length for batch in batches) < 1.2 * counts.sum()


def test_the_ways_to_give_groups_agree(cli):
    x = np.linspace(1, 5, 9)
    wide = pd.DataFrame({"A": 2 * x + np.sin(x), "B": np.cos(x) - x, "C": x**2})
    wide.loc[3, "B"] = np.nan
    sigma = np.arange(1.0, 28).reshape(9, 3)
    long = wide.assign(t=x).melt("t", var_name="column").assign(s=sigma.T.ravel())
    expected = regjax.fit_groups("t", "value", by="column", data=long).table
    assert expected.rows.tolist() == [9, 8, 9]
    wide.assign(t=x)[["t", "A", "B", "C"]].to_csv("wide.csv", index=False)
    cli("train", "data.path=wide.csv", "data.y=all", "out=all", "plots=false")
    cli("train", "-cd", "all", "-cn", "config", "data.y=[A,B,C]", "out=listed")
    for groups in [
        regjax.fit_groups(pd.Series(x, name="t"), wide),
        regjax.fit_groups(long.t, long.value, by=long.column),
        regjax.fit_groups(wide.assign(t=x), ["A", "B", "C"]),
        regjax.fit_groups("t", "all", data=wide.assign(t=x)),
        regjax.load("all"),
        regjax.load("listed"),
    ]:
        pd.testing.assert_frame_equal(
            groups.table.drop(columns="gap"), expected.drop(columns="gap")
        )
    weighted = regjax.fit_groups("t", "value", by="column", data=long, sigma="s").table
    assert_allclose(regjax.fit_groups(x, wide.to_numpy(), sigma=sigma).table.x, weighted.t)


def test_labels_stay_as_they_were_typed(cli):
    labels = ["01001", "3.1", "3.10", "=cmd", "", " 3.1"]
    lines = [f"{label},{s},{x},{x * x}" for label in labels for s in (1, 2) for x in range(3)]
    Path("a.csv").write_text("\n".join(["status,site,x,y", *lines]))
    out = cli("train", "data.path=a.csv", "by=[status,site]", "out=run", "plots=false")
    assert "8 groups by status, site" in out and "6 left out for a missing value" in out
    table = pd.read_csv("run/groups.csv", dtype=str)
    assert list(table.columns[:5]) == ["status (2)", "site", "status", "rows", "loss"]
    assert table["status (2)"].tolist()[::2] == ["01001", "3.1", "3.10", "'=cmd"]
    groups = regjax.load("run")
    assert groups["3.1", 2].rows["train"] == 6 and ("3.10", "1") in groups


@pytest.mark.parametrize(
    "options", [{"model": "poly", "degree": 2}, {"model": "hill", "weights": "1/y"}]
)
def test_a_saved_result_predicts_by_group(options, cli):
    groups = fit_plate(**options, out="run", plots=False)
    loaded = regjax.load("run")
    assert str(loaded) == str(groups) and str(loaded["W1"]) == str(groups["W1"])
    new = pd.DataFrame({"dose": [3.0, 0.5, 7.0], "well": ["W3", "W1", "W3"]}, index=[7, 8, 9])
    for interval in ["prediction", "confidence"]:
        found = loaded.predict(new, interval=interval)
        single = alone("W3", **options).predict(new.loc[[7, 9]], interval=interval)
        pd.testing.assert_frame_equal(found.loc[[7, 9]], single, rtol=1e-8)
        pd.testing.assert_frame_equal(
            loaded["W3"].predict(new.loc[[7, 9]], interval=interval), single, rtol=1e-8
        )
    assert_allclose(loaded.predict([3, 7], by="W3"), single.prediction, 1e-8)
    assert_allclose(
        loaded.predict([3, 7]).query("well == 'W3'").prediction, single.prediction, 1e-8
    )

    new.to_csv("new.csv", index=False)
    cli("predict", "run=run", "data.path=new.csv", "interval=confidence", "out=answers")
    assert_allclose(pd.read_csv("answers/predictions.csv").upper, found.upper, 1e-12)
    with pytest.raises(regjax.InputError, match=r"Unknown group 'W33'\. Did you mean 'W3'"):
        loaded.predict(new.assign(well="W33"))
    with pytest.raises(KeyError, match="Unknown group"):
        loaded["nobody"]


def test_a_damaged_result_is_refused():
    fit_plate(out="run", plots=False)
    saved = json.loads(Path("run/groups.json").read_text())
    saved["labels"][0].reverse()
    Path("run/groups.json").write_text(json.dumps(saved))
    with pytest.raises(regjax.InputError, match="damaged"):
        regjax.load("run")


def test_an_interrupted_job_resumes(monkeypatch):
    monkeypatch.setattr(stack, "_BATCH_NUMBERS", 1)
    data, fit, done = plate(400), GroupPlan.fit, []

    def counted(plan, number, tick):
        done.append(number)
        return fit(plan, number, tick)

    whole = fit_plate(data, out="run", plots=False).table
    monkeypatch.setattr(GroupPlan, "fit", counted)
    Path("run/parts/00001.npz").unlink()
    Path("run/parts/00002.npz").write_bytes(Path("run/parts/00002.npz").read_bytes()[:999])
    pd.testing.assert_frame_equal(fit_plate(data, out="run", plots=False).table, whole)
    assert sorted(done) == [1, 2]
    with pytest.raises(regjax.InputError, match="other data"):
        fit_plate(data.assign(signal=data.signal + 1), out="run")


def test_a_launcher_fits_the_batches(process):
    PLATE.to_csv("plate.csv", index=False)
    options = ["data.path=plate.csv", "data.x=dose", "data.y=signal", "by=well", "plots=false"]
    process("train", "-m", *options, "errors=hc3", "hydra/launcher=joblib", "out=run")
    assert_allclose(regjax.load("run").table.dose_stderr, fit_plate(errors="hc3").table.dose_stderr)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "wel"}, "Did you mean 'well'"),
        ({"by": "dose"}, "tells the groups apart"),
        ({"by": None}, "Give by"),
        ({"by": np.arange(5)}, "has 5"),
        ({"folds": 3}, "folds is for a single fit"),
        ({"derive": "dose"}, r"groups\[name\] is a Fit"),
        ({"lr": [0.1, 0.2]}, "lr must be"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit_groups("dose", "signal", data=PLATE, **{"by": "well"} | options)


def test_groups_are_not_taken_for_one_fit():
    for call in (regjax.fit, regjax.sweep):
        with pytest.raises(regjax.InputError, match="fit_groups"):
            call("dose", "signal", by="well", data=PLATE)
    with pytest.raises(regjax.InputError, match=r"Give y\.T"):
        regjax.fit_groups(DOSES, np.ones((3, len(DOSES))))


@pytest.mark.parametrize("model", ["gaussian", "hill"])
def test_a_few_hits_among_many_blanks_are_all_found(model):
    rng = np.random.default_rng(5)
    is_hit, places = rng.random(200) > 0.85, rng.uniform(size=(200, 1))
    x = np.linspace(0, 100, 100) if model == "gaussian" else DOSES
    shapes = np.exp(-(((x - 10 - 80 * places) / 2) ** 2) / 2)
    shapes = shapes if model == "gaussian" else hill(x, 0, 1, 10 ** (2 * places - 1), 1)
    noise = 0.08 * rng.normal(size=shapes.shape)
    hits = regjax.fit_groups(x, (is_hit[:, None] * shapes + noise).T, model=model).table[is_hit]
    assert (hits.loss <= np.mean(noise[is_hit] ** 2, axis=1)).all()  # which the truth has


def test_like_terms_keep_their_columns():
    rng, t = np.random.default_rng(0), np.linspace(0, 30, 40)
    fast = np.exp(-np.outer(t, rng.uniform(0.8, 1.2, 20)))
    y = 5 * fast + 2 * np.exp(-0.05 * t)[:, None] + 0.02 * rng.normal(size=fast.shape)
    formula = "A*exp(-a*x)+B*exp(-b*x)"
    assert_allclose(regjax.fit_groups(t, y, formula=formula).table.b, 0.05, 0.1)
    assert_allclose(
        [regjax.fit(t, each, formula=formula).params["b"] for each in y.T[:4]], 0.05, 0.1
    )


def test_dates_count_from_each_groups_first(tmp_path):
    days = np.arange(10)
    data = pd.concat(
        pd.DataFrame({"g": g, "x": pd.Timestamp(first) + pd.to_timedelta(days, "D")})
        for g, first in [(np.float32(0.1), "2020-01-01"), (np.float32(0.2), "2024-06-01")]
    ).assign(y=np.tile(5 * np.exp(-0.5 * days) + 1, 2) + 0.05 * np.sin(np.arange(20) ** 2))
    groups = regjax.fit_groups("x", "y", by="g", data=data, model="exponential")
    single, new = regjax.fit("x", "y", data=data[10:], model="exponential"), ["2024-06-03"]
    assert list(groups) == [0.1, 0.2]
    for result in (groups, regjax.load(groups.save("run"))):
        assert_allclose(result[0.2].coefficients, single.coefficients, 1e-8)
        assert_allclose(
            [result.predict(new, by=0.2), result[0.2].predict(new)], [single.predict(new)] * 2
        )
    assert_allclose(groups.predict(data, by="g")[10:], single.predict(data[10:]), 1e-8)


@pytest.mark.parametrize(
    ("offset", "size", "options"),
    [(1e7, 1, {"model": "exponential"}), (0, 1e-15, {"loss": "huber"})],
)
def test_extreme_scales_converge(offset, size, options):
    x, noise = np.arange(12.0), np.random.default_rng(0).normal(0, 0.1, (12, 20))
    y = offset + size * (3 * np.exp(-0.5 * x)[:, None] + noise)
    assert regjax.fit_groups(x, y, **options).counts == {"converged": 20}
