"""Options that depend on each other, and the limits of a grid."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import regjax
from regjax import configs
from regjax.cli.interpolation import defer, derive
from regjax.config.grid import Axis, expand
from regjax.studies.sweep import work


def test_interpolations_are_resolved_for_each_run(cli):
    Path("own/experiment").mkdir(parents=True)
    Path("own/experiment/tied.yaml").write_text(
        "# @package _global_\ndata:\n  noise: ${lr}\nhydra:\n  sweeper:\n    params:\n      init: '[${seed},0]'"
    )
    grid = ["seed=0,1", "data.seed=${seed}", "lr=log:0.1:0.4:2", "out=runs/${lr}", "plots=false"]
    cli("train", "-m", "--config-dir", "own", "experiment=tied", *grid)
    folder = Path("runs/${lr}")
    sweep = regjax.load(folder)
    assert len(sweep.table) == 4
    for row in sweep.table.itertuples():
        alone = regjax.fit(lr=row.lr, noise=row.lr, init=[row.seed, 0], **{"data.seed": row.seed})
        assert_allclose([row.exact_loss, row.steps_taken], [alone.exact.loss, alone.steps], 1e-12)
    # A launcher's worker has only the saved plan to go by.
    part = folder / "parts/00003.json"
    part.unlink()
    work(folder.absolute(), 3)
    made = part.stat().st_mtime_ns
    cli("train", "-m", "--config-dir", "own", "experiment=tied", *grid)
    assert regjax.load(folder).table.equals(sweep.table) and part.stat().st_mtime_ns == made


def test_interpolations_chain_and_can_be_swept():
    axes = [Axis("seed", "seed", [2, 3]), Axis("steps", "steps", [defer("${data.seed}"), 7])]
    options, derived = derive({"data.seed": defer("${seed}"), "data.y": defer(r"\${y}")}, axes)
    runs, labels = expand(options, axes, derived)
    assert [(run.data.builtin.get("seed"), run.steps) for run in runs] == [
        (2, 2),
        (2, 7),
        (3, 3),
        (3, 7),
    ]
    assert [label["steps"] for label in labels] == [2, 7, 3, 7] and runs[0].data.y == "${y}"
    with pytest.raises(regjax.InputError, match="whole sweep"):
        derive({"out": defer("runs/${seed}")}, axes[:1])


def test_a_huge_range_is_refused_before_it_is_shuffled(cli):
    assert "limit of 200,000 runs" in cli(
        "train", "-m", "seed=shuffle(sort(int(range(0,1000000000))))", code=2
    )


def test_steps_and_epochs_conflict_even_at_the_default(cubic):
    for call in (regjax.fit, regjax.sweep, regjax.rank_optimizers):
        with pytest.raises(regjax.InputError, match="not both"):
            call(*cubic, steps=100_000, epochs=3)
    fit = regjax.fit(epochs=3)
    assert "steps" not in fit.record["command"]
    assert regjax.fit(**fit.record["settings"]).steps == 3
    assert regjax.fit(**{"epochs": 3} | fit.remedy).status == "converged"


@pytest.mark.parametrize("group", ["data", "model", "loss", "schedule"])
def test_a_file_with_no_code_behind_it_is_refused(group, monkeypatch):
    shipped, read = configs.shipped, configs._read_shipped
    monkeypatch.setattr(configs, "shipped", lambda name: (*shipped(name), "mine"))
    monkeypatch.setattr(
        configs, "_read_shipped", lambda path: {} if path.stem == "mine" else read(path)
    )
    with pytest.raises(regjax.InputError, match=f"{group}/mine.yaml cannot add a choice"):
        regjax.fit(**{group: "mine"})


def test_an_experiment_cannot_give_both_steps_and_epochs(cli):
    Path("own/experiment").mkdir(parents=True)
    Path("own/experiment/both.yaml").write_text("# @package _global_\nsteps: 100000\nepochs: 3")
    assert "not both" in cli("train", "--config-dir", "own", "experiment=both", code=2)
