"""Saving, loading, predicting, figures and pages."""

import json
import re
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import reduce
from operator import getitem
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from omegaconf import OmegaConf

import regjax
from regjax.numerics.arrays import Floats
from regjax.records.fit import Estimate, HeldOut, History, Hold
from regjax.records.runs import RunResult, Symptoms, Trained
from regjax.results import files
from regjax.results.formats.conversion import from_json, to_json
from regjax.results.formats.migrations import FORMAT
from regjax.results.parts import open_parts
from regjax.status import Cause, Check, Status
from tests.helpers.paths import SAVED

FORMAT_1 = SAVED / "format1"
FORMAT_2 = SAVED / "format2"
SAVED_FIGURES = {
    "fit": ["gap", "cost"],
    "percent": ["gap", "cost"],
    "versions": ["gap", "cost"],
    "custom": ["gap", "cost"],
    "sweep": ["degrees", "rates", "heatmap"],
    "comparison": ["rates"],
    "summary": [],
}


def exact_csv(path):
    """Before its release 3.1, pandas rounds a float's last digit unless it is told not to."""
    with warnings.catch_warnings(action="ignore"):
        return pd.read_csv(path, float_precision="round_trip")


def decay(p, x):
    return p["a"] * jnp.exp(-p["k"] * x) + p["c"]


def test_a_high_degree_on_years_predicts_the_same_after_loading():
    x = np.arange(1980.0, 2025)
    y = np.sin(x / 5)
    fit = regjax.fit(x, y, model="poly", degree=10, out="run", plots=False)
    loaded = regjax.load("run")
    assert (loaded.predict(x) == fit.predict(x)).all() and loaded.history.equals(fit.history)
    assert_allclose(loaded.predict(x), np.polynomial.Polynomial.fit(x, y, 10)(x), atol=1e-10)
    assert str(loaded) == str(fit) and loaded.figures == ["gap", "cost"]
    script = (
        "import regjax, sys; regjax.load('run').predict([2000]); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_format_1_still_opens():
    fit = regjax.load(FORMAT_1 / "fit")
    assert fit.status == "converged" and len(fit.history) == fit.steps + 1
    assert_allclose(
        fit.predict([1800], interval=True).iloc[0, :3].astype(float),
        [103310.3448, 86639.9, 119980.8],
        1e-6,
    )


def test_a_field_that_an_old_file_lacks_has_its_default():
    assert regjax.load(FORMAT_1 / "fit").rows["zero_weight"] == 0


def assert_holds(new, old):
    """Every value of the old JSON is in the new, whose objects may have more keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value)
    elif isinstance(old, list):
        for new_item, old_item in zip(new, old, strict=True):
            assert_holds(new_item, old_item)
    else:
        assert new == old and type(new) is type(old)


@pytest.mark.parametrize("name", [*SAVED_FIGURES, "sweep/best", "comparison/best"])
def test_format_1_keeps_every_value(name):
    result = regjax.load(FORMAT_1 / name)
    old = json.loads((FORMAT_1 / name / result.file).read_text())
    del old["checksum"]
    assert_holds(result.record, old | {"format": FORMAT})
    if isinstance(result, regjax.Fit):
        assert result.history.equals(exact_csv(FORMAT_1 / name / "history.csv"))


@pytest.mark.parametrize(
    ("file", "attribute"),
    [
        ("sweep/results.csv", "table"),
        ("comparison/ranking.csv", "table"),
        ("comparison/results.csv", "runs"),
        ("summary/summary.csv", "table"),
        ("summary/correlations.csv", "correlations"),
    ],
)
def test_format_1_tables_equal_their_files(file, attribute):
    table = getattr(regjax.load((FORMAT_1 / file).parent), attribute)
    saved = exact_csv(FORMAT_1 / file)
    if attribute == "correlations":
        saved = saved.set_index("column")
    assert list(table) == list(saved)
    for name, column in saved.items():
        assert list(table[name].isna()) == list(column.isna())
        expected = column.dropna().map(json.loads) if name == "coefficients" else column.dropna()
        assert list(table[name].dropna()) == list(expected)


@pytest.mark.parametrize(("name", "figures"), SAVED_FIGURES.items())
def test_format_1_prints_draws_and_saves_again(name, figures):
    result = regjax.load(FORMAT_1 / name)
    folder = result.save("again")
    assert result.figures == figures
    assert sorted(path.stem for path in folder.glob("*.png")) == sorted(figures)
    again = regjax.load(folder)
    assert again.record == result.record and str(again) == str(result)
    for old in (FORMAT_1 / name).rglob("*.csv"):
        if old.name != "rows.csv":  # it needs the data
            assert exact_csv(folder / old.relative_to(FORMAT_1 / name)).equals(exact_csv(old))


@pytest.mark.parametrize(
    "name", ["curve", "median", "groups", "sweep", "comparison", "suite", "summary"]
)
def test_format_2_keeps_every_value_and_table(name):
    saved = FORMAT_1.with_name("format2") / name
    result = regjax.load(saved)
    old = json.loads((saved / result.file).read_text())
    del old["checksum"]
    if "model" in old:  # this flag is now two, which are named for what they do
        for variable in [*old["model"]["inputs"], old["model"]["target"]]:
            flag = variable.pop("as_in_format_1")
            variable |= {"ignores_percent_sign": flag, "matches_labels_as_numbers": flag}
    assert_holds(result.record, old | {"format": FORMAT})
    folder = result.save("again", plots=False)
    for table in saved.rglob("*.csv"):
        if table.name != "rows.csv":  # it needs the data
            pd.testing.assert_frame_equal(
                exact_csv(folder / table.relative_to(saved)), exact_csv(table), rtol=1e-12, atol=0
            )


def test_a_custom_fit_of_format_1_predicts_once_given_its_function():
    x = np.array([1.0, 4.0])
    with pytest.raises(regjax.InputError, match="Give it again"):
        regjax.load(FORMAT_1 / "custom").predict(x)
    fit = regjax.load(FORMAT_1 / "custom", model=decay)
    a, k, c = fit.coefficients
    found = fit.predict(x, interval=True)
    assert_allclose(found.prediction, a * np.exp(-k * x) + c, rtol=1e-14)
    assert (found.lower < found.prediction).all() and (found.prediction < found.upper).all()


@pytest.mark.parametrize(("name", "function"), [("fit", None), ("custom", decay)])
def test_a_part_keeps_its_runs_whole(name, function):
    record = regjax.load(FORMAT_1 / name, model=function).typed
    verdict = replace(
        record.verdict,
        status=Status.DIVERGED,
        loss=np.float64(np.inf),
        gap=np.nan,
        failed_checks=(Check.GRADIENT,),
        cause=Cause.TOO_LARGE,
        remedy={"lr": 0.1, "init": [1.0, None]},
    )
    losses = np.array([1.0, np.inf])
    trained = Trained(
        verdict=verdict,
        coefficients=(-np.inf, np.nan),
        exact_loss=0.5,
        converged_at=None,
        held_out=HeldOut(cv=Estimate(np.nan, np.nan), test=np.inf),
        hold=Hold(3, None, None),
        symptoms=Symptoms(1.0, 10, np.False_, (0.0, np.inf), ("a",), True),
        step_seconds=1e-6,
        compile_seconds=0.2,
        history=History(np.arange(2), losses, losses, np.full((2, 3), np.nan)),
        record=record,
    )
    results = [RunResult(0, 2, 7, trained), RunResult(1, 9, 0, None, "Too few rows.")]
    with open_parts("out", {}) as parts:
        assert parts.load(0) is None
        parts.save(0, results)
        loaded = parts.load(0)
    expected = [asdict(result) for result in results]
    expected[0]["trained"]["record"]["model"]["curve"]["function"] = None
    assert_equal([asdict(result) for result in loaded], expected)
    assert loaded[0].status is Status.DIVERGED and loaded[0].trained.history.step.dtype.kind == "i"


def test_a_status_is_plain_text():
    sweep = regjax.load(FORMAT_1 / "sweep")
    assert sweep.best.status is Status.CONVERGED and repr(sweep.best.status) == "'converged'"
    assert type(sweep.table.status[0]) is str and type(sweep.best.record["status"]) is str


def test_columns_match_by_name_and_risks_are_flagged(plane):
    frame = pd.DataFrame(plane[0], columns=["a", "B", "c"])
    fit = regjax.fit(frame, plane[1])
    assert (
        fit.predict(frame[["c", "a", "B"]].rename(columns={"B": " b"}).assign(other="x"))
        == fit.predict(plane[0])
    ).all()
    assert fit.predict(plane[0][0]) == pytest.approx(fit.predict(frame.iloc[0]))
    with pytest.raises(regjax.InputError, match="Unknown column 'c'"):
        fit.predict(frame[["a", "B"]])
    with pytest.warns(UserWarning, match="extrapolated"):
        fit.predict([[99, 50, -3]])
    with pytest.warns(UserWarning, match="not converged"):
        regjax.fit(frame, plane[1], steps=2).predict(frame)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace(f'"format": {FORMAT}', '"format": 99'), "newer regjax"),
        (lambda text: text[:200], "damaged"),
        (lambda text: text.replace('"level": 74000.0', '"level": 75000.0'), "checksum"),
        (lambda text: text.replace('"terms": ["int', '"other": ["int'), "damaged"),
        (lambda text: "[]", "damaged"),
    ],
)
def test_newer_and_damaged_files(change, message):
    path = regjax.fit(data="house").save("run", plots=False) / "result.json"
    path.write_text(change(path.read_text()))
    with pytest.raises(regjax.InputError, match=message):
        regjax.load("run")


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("curve", ["steps"], "12"),
        ("curve", ["steps"], None),
        ("curve", ["terms"], "ak"),
        ("curve", ["coefficients"], 3.0),
        ("curve", ["rows", "used"], 1.5),
        ("curve", ["exact", "local"], "no"),
        ("curve", ["metrics", "train", "r2"], "high"),
        ("groups", ["is_local"], 1),
        ("sweep", ["table", 1, "gap"], "small"),
        ("sweep", ["facts", 0, "rival"], "yes"),
        ("comparison", ["table", 0, "solved"], "yes"),
        ("suite", ["lines", 0, "wins"], [2]),
        ("summary", ["table", 0, "count"], "5"),
    ],
)
def test_a_value_of_the_wrong_type_is_damage(name, path, value):
    file = Path(shutil.copytree(FORMAT_2 / name, "run"), regjax.load("run").file)
    saved = json.loads(file.read_text())
    reduce(getitem, path[:-1], saved)[path[-1]] = value
    file.write_text(json.dumps(saved))
    with pytest.raises(regjax.InputError, match=r"is damaged \(ValueError: Expected `"):
        regjax.load("run")


def test_a_fit_without_its_checks_is_damaged():
    file = Path(shutil.copytree(FORMAT_2 / "curve", "run"), "result.json")
    file.write_text(file.read_text().replace('"failed_checks"', '"other"'))
    with pytest.raises(regjax.InputError, match=r"damaged.*failed_checks"):
        regjax.load("run")


def test_a_record_is_saved_by_its_fields_alone():
    @dataclass
    class New:
        estimates: tuple[Estimate, ...]
        values: Floats
        status: Status | None = None
        limit: float | None = None

    saved = to_json(New((Estimate(1.5, np.inf),), np.array([2.0, np.nan]), Status.STALLED))
    assert saved == {
        "estimates": [{"mean": 1.5, "stderr": None}],
        "values": [2.0, None],
        "status": "stalled",
        "limit": None,
    }
    expected = New((Estimate(1.5, np.nan),), np.array([2.0, np.nan]), Status.STALLED)
    assert_equal(asdict(from_json(saved, New)), asdict(expected))


def test_a_diverged_run_is_strict_json():
    regjax.fit(data="house", lr=1e300, out="run", plots=False)
    record = json.loads(Path("run/result.json").read_text(), parse_constant=pytest.fail)
    assert (record["status"], record["loss"], regjax.load("run").status) == (
        "diverged",
        None,
        "diverged",
    )


def test_results_are_never_overwritten():
    fit = regjax.fit(data="house", out="run", plots=False)
    before = Path("run/result.json").read_text()
    for again in (
        lambda: fit.save("run"),
        lambda: regjax.fit(out="run"),
        lambda: regjax.sweep(lr=[0.1], out="run"),
    ):
        with pytest.raises(regjax.InputError, match="already holds results"):
            again()
    assert Path("run/result.json").read_text() == before
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(files.claim, [None] * 30))) == 30


def test_names_stay_text(cubic):
    frame = pd.DataFrame({"=cmd|${x}\x1b[2J": cubic[0], "<b>$a_{b$": cubic[1]})
    fit = regjax.fit(*frame.columns, data=frame, at=[1], out="run")
    assert "<b>" not in Path(
        "run/report.html"
    ).read_text() + fit._repr_html_() and "\x1b" not in str(fit)
    assert pd.read_csv("run/predictions.csv").columns[0] == "'" + frame.columns[0]
    assert OmegaConf.load("run/config.yaml").data.x[0] == frame.columns[0]
    assert fit.plot().axes[0].get_ylabel() == "<b>$a_{b$"


COMMON = ["fit", "gap", "cost", "residuals", "qq"]
DAYS = pd.Series(pd.date_range("2024-01-01", periods=9), name="day")


@pytest.mark.parametrize(
    ("options", "more"),
    [
        ({"data": "house", "model": "origin", "at": [1800], "loss": "mae"}, ["bowl"]),
        ({"data": "house", "lr": 1e300}, ["contours", "surface"]),
        ({"data": "house", "steps": 0, "log": ["x", "y"]}, ["contours", "surface"]),
        ({"x": [1, 2, 3], "y": [0, 0, 0]}, ["contours", "surface"]),
        ({"x": DAYS, "y": np.arange(9) ** 2, "model": "poly", "at": ["2024-02-01"]}, []),
        ({"x": ["a", "b", "c", "a"], "y": [1, 2, 3, 4]}, []),
        ({"rows": 20_000, "model": "poly", "test_size": 0.2, "outliers": "iqr"}, []),
    ],
)
def test_figures_of_a_fit(options, more):
    folder = regjax.fit(**options).save()
    assert sorted(path.stem for path in folder.glob("*.png")) == sorted(COMMON + more)
    page = (folder / "report.html").read_text()
    assert (
        page.count("data:image/png") == len(COMMON + more) and "http" not in page.split("<img")[0]
    )


def test_figures_and_loading_of_studies(plane):
    results = {
        ("degrees", "rates", "heatmap", "curves", "paths"): regjax.sweep(
            data="house", model="poly", degree=[1, 4, 5], lr=[1e-6, 0.1, 1e200], steps=300
        ),
        ("curves", "scores", "rates", "paths"): regjax.rank_optimizers(
            data="house", optimizers=["sgd", "adam"], steps=20
        ),
        ("histogram", "box", "qq", "scatter"): regjax.summarize(
            np.column_stack([plane[0], np.ones(80)])
        ),
    }
    for names, result in results.items():
        folder = result.save()
        assert result.figures == list(names) and all(
            (folder / f"{name}.png").exists() for name in names
        )
        assert "<table>" in result._repr_html_() and result.plot()._repr_png_().startswith(
            b"\x89PNG"
        )
        assert regjax.load(folder).table.equals(result.table)


@pytest.mark.parametrize("kind", ["sweep", "comparison", "suite", "summary"])
def test_a_changed_study_does_not_match_its_checksum(kind):
    study = regjax.load(SAVED / "format2" / kind)
    path = study.save("again", plots=False) / study.file
    assert regjax.load("again").record == study.record
    # One digit of the file's last decimal number.
    changed = re.sub(
        r"(?s)(.*: \d+\.)(\d)", lambda at: f"{at[1]}{(int(at[2]) + 1) % 10}", path.read_text()
    )
    path.write_text(changed)
    with pytest.raises(regjax.InputError, match="checksum"):
        regjax.load("again")
