import shlex
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest

import regjax
from regjax.core.loop import Steps
from regjax.training.recorder import Recorder


def test_plain_descent_agrees_with_theory():
    q = np.linalg.qr(np.random.default_rng(0).normal(size=(50, 2)))[0] * np.sqrt(50)
    x = q * [1, 0.1]  # the Hessian's eigenvalues are 2 and 0.02
    ranking = regjax.rank_optimizers(
        x, q.sum(1), model="origin", scaling="none", optimizers=["sgd"], lr="log:0.1:2:60"
    )
    best, spacing = ranking.table.iloc[0], 20 ** (1 / 59)
    assert ranking.best.record["condition_number"] == pytest.approx(100)
    assert 1 / spacing <= best.lr / (2 / 2.02) <= spacing
    assert ranking.record["theory"]["plain descent"]["factor"] == pytest.approx(99 / 101)
    assert 1 / spacing <= best.steps / ranking.record["theory"]["plain descent"]["steps"] <= spacing


@pytest.mark.parametrize("cuts", [[], [1], [3, 4], [2, 5, 6]])
def test_staying_differs_from_touching(cuts):
    gaps = np.array([[9, 0.5, 9, 9, 0.5, 0.5, 0.5], [9, 0.5, 0.5, 0.5, 0.5, 0.5, 9], [0.5] * 7]).T
    recorder, lanes = Recorder(1, 6, np.ones(3), has_target=True, is_random=False), np.arange(3)
    for steps in np.split(np.arange(7), cuts):
        searched = recorder.holding.count_searches(lanes, np.full((len(steps), 3), 2.0))
        taken = Steps(gaps[steps], searched, gaps[steps, :, None])
        recorder.record(lanes, steps, taken, np.full(3, len(steps) - 1), gaps[steps])
    holding = recorder.holding
    assert list(holding.first_hit) == [1, 1, 0]
    assert list(holding.settled) == [4, -1, 0]
    assert holding.evaluations[0] == 12


def test_each_printed_command_reproduces_its_row(cli):
    out = cli(
        "compare", "model=poly", "optimizers=[sgd,adam,rmsprop,lbfgs]", "steps=1000", "out=out"
    )
    table = pd.read_csv("out/ranking.csv")
    assert "condition number" in out and table.evaluations[0] > table.steps[0]
    for row in table.itertuples():
        cli("train", *shlex.split(row.command)[3:], f"out={row.optimizer}", "plots=false")
        alone = regjax.load(row.optimizer).record
        assert (alone["settled_step"] or -1, alone["gap"]) == (
            row.steps if row.solved else -1,
            pytest.approx(row.final_gap, 1e-6),
        )


def test_misses_ties_and_extension(cubic):
    def twin(lr):
        return optax.sgd(lr)

    optimizers = {"sgd": "sgd", "twin": twin, "frozen": lambda lr: optax.scale(0 * lr)}
    ranking = regjax.rank_optimizers(*cubic, optimizers=optimizers, lr="log:1e-3:1e-2:5", steps=300)
    table = ranking.table.set_index("optimizer")
    assert list(table["rank"][:2]) == [1, 1] and "tie" in str(ranking) and "1=" in str(ranking)
    assert not table.solved.frozen and np.isnan(table.steps.frozen)
    assert (
        table.lr.sgd == pytest.approx(0.562, 0.01)
        and table.trials.sgd > 5
        and table.trials.frozen == 5
    )


def test_seeds_and_tuned_settings(cubic):
    ranking = regjax.rank_optimizers(
        *cubic,
        optimizers=["sgd", "momentum"],
        momentum=[0.3, 0.6],
        batch_size=10,
        seeds=3,
        steps=400,
        lr="log:1e-4:10:6",
    )
    runs, table = ranking.runs, ranking.table.set_index("optimizer")
    assert (table.trials.sgd, table.trials.momentum, len(runs)) == (6, 12, 54)
    steps = runs[(runs.optimizer == "sgd") & (runs.lr == table.lr.sgd)].settled_step
    assert (table.steps_min.sgd, table.steps.sgd, table.steps_max.sgd) == tuple(sorted(steps))
    assert ranking.record["target"] == 1e-3 and "schedule cosine" in str(ranking)


def test_own_optimizers_on_the_command_line(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import optax\ndef noisy(lr): return optax.noisy_sgd(lr, eta=0.0, key=0)"
    )
    (tmp_path / "heavy.yaml").write_text("_target_: optax.sgd\nmomentum: 0.5")
    cli("compare", "optimizers=[sgd,mine.noisy,heavy.yaml]", "steps=600", "out=out")
    table = pd.read_csv("out/ranking.csv").set_index("optimizer")
    assert table.solved.all() and table.steps["mine.noisy"] == table.steps.sgd != table.steps.heavy
    assert "converged" in cli("train", "optimizer=mine.noisy", "plots=false")
    (tmp_path / "own/optimizer").mkdir(parents=True)
    (tmp_path / "heavy.yaml").rename("own/optimizer/heavy.yaml")
    textbook = ["scaling=none", "lr=0.01", "steps=5", "tol=0", "out=heavy", "plots=false"]
    Path("line.csv").write_text("x,y\n1,3\n2,4\n4,9\n")
    cli(
        "train",
        "--config-dir",
        "own",
        "optimizer=heavy",
        "optimizer.momentum=0.2",
        "data.path=line.csv",
        *textbook,
    )
    a, y = np.array([[1.0, 1], [1, 2], [1, 4]]), np.array([3.0, 4, 9])
    weights, velocity = np.zeros(2), np.zeros(2)
    for _ in range(5):  # the heavy ball, by hand
        velocity = 0.2 * velocity + 2 * a.T @ (a @ weights - y) / len(y)
        weights -= 0.01 * velocity
    fit = regjax.load("heavy")
    assert fit.coefficients == pytest.approx(weights, rel=1e-12)
    assert Path(fit.record["settings"]["optimizer"]).samefile("own/optimizer/heavy.yaml")


def test_a_broken_factory_is_explained(cubic):
    with pytest.raises(regjax.InputError, match=r"optimizer bad failed.*JAX scalars"):
        regjax.rank_optimizers(
            *cubic, optimizers={"bad": lambda lr: optax.sgd(lr if lr > 0 else 1)}
        )
