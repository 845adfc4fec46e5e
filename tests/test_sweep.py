import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.config.groups import shipped
from regjax.exact import optimum
from regjax.studies import plan


@pytest.mark.parametrize(
    "more", [{}, {"batch_size": 8, "folds": 3}], ids=["full", "mini-batches and folds"]
)
@pytest.mark.parametrize("optimizer", shipped("optimizer"))
def test_a_row_equals_the_run_alone(cubic, optimizer, more):
    options = {
        "model": "poly",
        "optimizer": optimizer,
        "steps": 20,
        "tol": 0,
        "scaling": "standard",
    } | more
    table = regjax.sweep(
        *cubic, degree=[3] if more else [2, 3], lr=[0.01, 0.05], seed=[1, 2], **options
    ).table
    for row in table[table.degree == table.degree.min()].itertuples():
        alone = regjax.fit(*cubic, degree=row.degree, lr=row.lr, seed=row.seed, **options)
        assert_allclose(row.coefficients, alone.coefficients, 1e-9)
        assert (row.status, getattr(row, "cv_loss", None)) == (
            alone.status,
            pytest.approx(alone.record.get("cv_loss")),
        )


def test_runs_that_end_at_different_steps_equal_themselves_alone(cubic):
    table = regjax.sweep(*cubic, lr="log:1e-3:3:300", steps=9000).table
    assert set(table.status) == {"converged", "unfinished", "diverged"} or set(table.status) == {
        "converged",
        "diverged",
    }
    for row in table.iloc[::23].itertuples():
        alone = regjax.fit(*cubic, lr=row.lr, steps=9000)
        assert (
            row.status == alone.status and abs(row.steps_taken - alone.steps) <= 0.01 * alone.steps
        )
        assert_allclose(row.coefficients, alone.coefficients, 1e-9)


def test_a_setting_applies_to_the_choices_that_have_it(cubic):
    table = regjax.sweep(
        *cubic,
        model=["linear", "poly"],
        degree=[2, 3],
        optimizer=["sgd", "adam"],
        b1=[0.8, 0.9],
        steps=5,
    ).table
    assert len(table) == 3 * 3 and table.degree.isna().sum() == 3 and table.b1.isna().sum() == 3
    assert len({tuple(row) for row in table.coefficients}) == 9
    with pytest.raises(regjax.InputError, match=r"optimizer\.b1 does not apply"):
        regjax.sweep(*cubic, optimizer=["sgd", "momentum"], b1=[0.8, 0.9])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": [0.1, -1]}, "lr must"),
        ({"lr": "log:0:1:5"}, "log:FROM:TO:COUNT"),
        ({"lr": []}, "no values"),
        ({"seed": range(10**9)}, "limit"),
        ({"model": "poly", "degree": [1, 2], "init": [0, 0]}, "3 coefficients"),
        ({"plots": [True, False]}, "whole sweep"),
    ],
)
def test_the_whole_grid_is_validated_first(cubic, options, message, monkeypatch):
    monkeypatch.setattr(plan.Plan, "train", None)
    with pytest.raises(regjax.InputError, match=message):
        regjax.sweep(*cubic, out="out", **options)
    assert not Path("out").exists()


def test_each_file_is_read_and_each_reference_solved_once(cubic, monkeypatch):
    pd.DataFrame(dict(zip("xy", cubic))).to_csv("a.csv", index=False)
    calls = []
    for module, name in ((plan, "load_table"), (optimum, "least_squares")):
        original = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *args, f=original, name=name: calls.append(name) or f(*args)
        )
    regjax.sweep(
        path="a.csv",
        model="poly",
        degree=[1, 3],
        optimizer=["sgd", "adam"],
        scaling=["whiten", "standard"],
        steps=3,
    )
    assert sorted(calls) == ["least_squares"] * 2 + ["load_table"]


def test_failures_are_rows():
    sweep = regjax.sweep(data="house", model="poly", degree=[1, 5], lr=[0.1, 9])
    assert list(sweep.table.status) == ["converged", "diverged", "undetermined", "undetermined"]
    assert "highest degree" in sweep.table.cause[2] and sweep.best.status == "converged"
    with pytest.raises(regjax.InputError, match="highest degree"):
        regjax.sweep(data="house", model="poly", degree=[5, 6], out="out")
    regjax.sweep(data="house", model="poly", degree=[1, 2], out="out", plots=False)


def test_cross_validation_equals_refitting(cubic):
    x, y = cubic
    errors = np.array(
        [
            (y[i] - np.polyval(np.polyfit(np.delete(x, i), np.delete(y, i), 2), x[i])) ** 2
            for i in range(60)
        ]
    )
    record = regjax.fit(x, y, model="poly", degree=2, folds=60).record
    assert_allclose([record["cv_loss"], record["loo_loss"]], errors.mean(), 1e-9)
    assert_allclose([record["cv_se"], record["loo_se"]], errors.std(ddof=1) / np.sqrt(60), 1e-9)


def test_choosing(cubic):
    rates = regjax.sweep(*cubic, lr=[0.01, 0.1, 0.4])
    assert (
        rates.best.steps == rates.table.steps_taken.min() and "edge of the grid" in rates.notes[-1]
    )
    assert regjax.sweep(*cubic, lr=[0.01, 0.4, 0.95], steps=3).best.record["settings"]["lr"] == 0.4
    for score, more in (("loo", {}), ("cv", {"folds": 5})):
        sweep = regjax.sweep(*cubic, model="poly", degree=range(1, 11), test_size=0.1, **more)
        table = sweep.table.set_index("degree")
        best = table[f"{score}_loss"].idxmin()
        simplest = table.index[
            table[f"{score}_loss"] <= table[f"{score}_loss"][best] + table[f"{score}_se"][best]
        ].min()
        assert len(sweep.best.terms) == best + 1 < 11
        assert (
            sweep.notes[0].startswith(f"By {score}_loss")
            and f"degree={simplest}." in sweep.notes[1]
        )


def test_no_choice_by_training_loss_or_across_losses(cubic):
    sweep = regjax.sweep(*cubic, model="poly", degree=[3, 1], loss="mae")
    assert "No model is chosen" in sweep.notes[0] and len(sweep.best.terms) == 2
    sweep = regjax.sweep(*cubic, loss=["mse", "half_mse"])
    assert (
        "cannot be ranked together" in sweep.notes[-1]
        and sweep.best.record["settings"]["loss"] == "mse"
    )


def test_resuming_runs_only_what_is_missing(cubic, monkeypatch):
    options = {"model": "poly", "degree": [1, 2, 3], "lr": [0.1, 0.2], "out": "out", "plots": False}
    whole, train, trained = regjax.sweep(*cubic, **options), plan.Plan.train, []
    Path("out/parts/00001.json").unlink()
    Path("out/parts/00002.json").write_text('[{"cut short')
    monkeypatch.setattr(
        plan.Plan,
        "train",
        lambda self, number, *rest: trained.append(number) or train(self, number, *rest),
    )
    assert regjax.sweep(*cubic, **options).table.equals(whole.table) and sorted(trained) == [1, 2]
    assert regjax.load("out").table.equals(whole.table)
    assert json.loads(pd.read_csv("out/results.csv").coefficients[0]) == whole.table.coefficients[0]
    with pytest.raises(regjax.InputError, match="another grid"):
        regjax.sweep(*cubic, **options | {"lr": [0.1, 0.3]})
    with pytest.raises(regjax.InputError, match="other data"):
        regjax.sweep(cubic[0], cubic[1] + 1e-9, **options)
