import json
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

import regjax
from regjax.config.groups import shipped
from regjax.exact import solvers
from regjax.running import plan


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
    for module, name in ((plan, "load_table"), (solvers, "least_squares")):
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


def test_the_best_rate_and_the_range_follow_from_theory(cubic):
    """Whitened, each step multiplies the error by 1 - 2 lr."""
    rates = [1e-3, 0.01, 0.1, 0.45, 0.9, 1.1]
    sweep = regjax.sweep(*cubic, lr=rates, optimizer=["sgd", "adam"], steps=2000, tol=1e-12)
    sgd = sweep.tuning.set_index("optimizer").loc["sgd"]
    assert (sgd.best_lr, sgd.lr_min, sgd.lr_max, sgd.rates_converged) == (0.45, 0.01, 0.9, 4)
    assert sgd.steps_to_converge == 6  # the gap falls by 100 in each
    assert "0.01 to 0.9" in str(sweep) and "adam" in str(sweep)
    (panel,) = sweep.plot("rates").axes
    legend = [text.get_text() for text in panel.get_legend().get_texts()]
    assert legend[0] == "sgd: best at 0.45 (6 steps), works 0.01 to 0.9"


def test_the_median_seed_decides_and_not_the_luckiest(cubic):
    options = {"batch_size": 4, "steps": 40, "schedule": "constant", "tol": 0}
    sweep = regjax.sweep(*cubic, lr=[0.02, 0.05, 0.1, 0.2], seed=range(7), **options)
    table = sweep.table
    medians = table.groupby("lr").gap.median()
    assert table.lr[table.gap.idxmin()] != medians.idxmin() == sweep.best.record["settings"]["lr"]
    assert sweep.best.gap == pytest.approx(medians.min(), rel=1e-9)
    assert sweep.tuning.gap.item() == medians.min()
    assert sweep.plot("rates").axes[0].collections  # the band


def test_draws_of_the_data_are_seeds_too():
    sweep = regjax.sweep(model="poly", degree=[2, 3, 9], **{"data.seed": range(5)})
    medians = sweep.table.groupby("degree").loo_loss.median()
    assert f"degree={medians.idxmin()}: {medians.min():.6g}" in sweep.notes[0]
    assert not any("cannot be ranked" in note for note in sweep.notes)


@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_a_history_has_the_rate_the_gradient_and_the_test_loss(cubic, loss):
    x, y = cubic
    options = {"scaling": "none", "lr": 0.01, "steps": 30, "tol": 0, "schedule": "cosine"}
    history = regjax.fit(x, y, loss=loss, test_size=0.25, **options).history
    is_test = np.isin(np.arange(60), np.random.default_rng(0).permutation(60)[:15])
    a = np.vander(x, 2, True)
    r = history[["intercept", "x"]].to_numpy() @ a.T - y
    losses, slopes = (r**2, 2 * r) if loss == "mse" else (abs(r), np.sign(r))
    gradients = slopes[:, ~is_test] @ a[~is_test] / 45
    assert_allclose(history.gradient_norm, np.linalg.norm(gradients, axis=1), 1e-12)
    assert_allclose(history.test_loss, losses[:, is_test].mean(axis=1), 1e-12)


def test_every_run_has_a_history_up_to_the_limit(cubic, monkeypatch):
    options = {"loss": ["mse", "half_mse"], "steps": 3000, "test_size": 0.2, "plots": False}
    sweep = regjax.sweep(*cubic, lr="log:1e-3:2:15", out="out", **options)
    histories = sweep.histories
    ends = histories.groupby("run").last()
    assert list(ends.step) == list(sweep.table.steps_taken)
    assert_allclose(ends.loss, sweep.table.final_loss, 1e-12)
    assert list(ends["loss (swept)"]) == list(sweep.table.loss)
    assert regjax.load("out").histories.equals(histories)
    outline = histories[histories.run == 3].set_index("step")[["gap", "rate", "test_loss"]]
    alone = regjax.fit(*cubic, loss="half_mse", lr=sweep.table.lr[3], steps=3000, test_size=0.2)
    assert_allclose(outline[:30], alone.history.loc[outline.index[:30], list(outline)], 1e-9)

    monkeypatch.setattr("regjax.running.history.MOST_HISTORIES", 29)
    with pytest.raises(regjax.InputError, match="no histories"):
        _ = regjax.sweep(*cubic, lr="log:1e-3:2:15", **options).histories


def test_every_swept_key_shows_in_a_figure(cubic):
    axes = {"loss": ["mse", "half_mse"], "scaling": ["whiten", "standard"], "l2": [0.5, 2.0]}
    for more, name in (({}, "settings"), ({"lr": [0.01, 0.1]}, "rates")):
        figure = regjax.sweep(*cubic, steps=50, **axes, **more).plot(name)
        text = " ".join(each.get_text() for each in figure.findobj(Text))
        assert all(word in text for word in ("half_mse", "standard", "l2=0.5", "l2=2"))


def test_odd_grids_are_read_honestly(cubic):
    def text_of(figure):
        return " ".join(each.get_text() for each in figure.findobj(Text))

    diverged = regjax.sweep(*cubic, lr=[100, 50])
    assert diverged.tuning.best_lr[0] == 50 and "every rate diverges" in text_of(
        diverged.plot("rates")
    )
    models = regjax.sweep(*cubic, model=["origin", "linear", "poly"], steps=5)
    assert "origin" in text_of(models.plot("models"))

    def mine(lr):
        return optax.sgd(lr)

    mine.__module__ = "__main__"  # as in a notebook
    own = regjax.sweep(*cubic, optimizer=[mine, "sgd"], warmup=[0, 5], lr=[0.1, 0.2])
    assert "__main__" in text_of(own.plot("rates")) and "warmup" not in " ".join(own.notes)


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


@pytest.mark.parametrize(("loss", "multiple"), [("mse", 1), ("half_mse", 0.5)])
def test_the_training_curve_of_a_ridge_is_the_loss_alone(cubic, loss, multiple):
    x, y = cubic
    weights = np.linspace(1, 3, len(y))
    sweep = regjax.sweep(x, y, model="poly", degree=3, loss=loss, weights=weights, l2=[0, 0.1, 10])
    squares = [(y - np.polyval(each[::-1], x)) ** 2 for each in sweep.table.coefficients]
    expected = multiple * np.average(squares, axis=1, weights=weights)
    assert_allclose(sweep.table.train_loss, expected, rtol=1e-9)
    curves = {each.get_label(): each[0] for each in sweep.plot("models").axes[0].containers}
    assert_allclose(curves["training"].get_ydata().astype(float), expected, rtol=1e-9)


def stars(figure):
    return [line.get_xdata()[0] for line in figure.axes[0].lines if line.get_marker() == "*"]


@pytest.mark.parametrize("figure", ["models", "settings"])
def test_the_star_marks_the_best_model(cubic, figure):
    sweep = regjax.sweep(*cubic, model="poly", degree=5, l2=[1e-4, 0.01, 1, 100])
    assert stars(sweep.plot(figure)) == [np.log10(sweep.best.record["settings"]["l2"])]


def test_no_model_gets_a_star_without_a_held_out_score(cubic):
    sweep = regjax.sweep(*cubic, model="poly", degree=[1, 2], loss="mae")
    assert stars(sweep.plot("settings")) == []
