"""Saving, loading, predicting, figures and pages."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from omegaconf import OmegaConf

import regjax
from regjax.results import files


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
    fit = regjax.load(Path(__file__).parent / "saved/format1/fit")
    assert fit.status == "converged" and len(fit.history) == fit.steps + 1
    assert_allclose(
        fit.predict([1800], interval=True).iloc[0, :3].astype(float),
        [103310.3448, 86639.9, 119980.8],
        1e-6,
    )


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
        (lambda text: text.replace('"format": 2', '"format": 3'), "newer regjax"),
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
        ("degrees", "rates", "heatmap", "curves"): regjax.sweep(
            data="house", model="poly", degree=[1, 4, 5], lr=[1e-6, 0.1, 1e200], steps=300
        ),
        ("curves", "rates", "paths"): regjax.rank_optimizers(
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
