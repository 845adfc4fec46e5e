"""The declaration of options, those that depend on each other, and the user's own config files."""

import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.cli.interpolation import defer, derive
from regjax.config.grid import Axis
from regjax.config.groups import defaults, shipped, shipped_choices, summary
from regjax.config.options import COMMANDS, GROUPS, OPTIONS, OUTPUT_KEYS, checked
from regjax.config.settings import TABLE_KEYS, WARMUP, Settings, groups_of
from regjax.running.runs import expand
from regjax.studies.sweep import work


def test_interpolations_are_resolved_for_each_run(process):
    Path("own/experiment").mkdir(parents=True)
    Path("own/experiment/tied.yaml").write_text(
        "# @package _global_\ndata:\n  noise: ${lr}\n"
        "hydra:\n  sweeper:\n    params:\n      init: '[${seed},0]'"
    )
    grid = ["seed=0,1", "data.seed=${seed}", "lr=log:0.1:0.4:2", "out=runs/${lr}", "plots=false"]
    process("train", "-m", "--config-dir", "own", "experiment=tied", *grid)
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
    process("train", "-m", "--config-dir", "own", "experiment=tied", *grid)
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


def test_a_huge_range_is_refused_before_it_is_shuffled(process):
    assert "limit of 200,000 runs" in process(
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


def test_an_experiment_cannot_give_both_steps_and_epochs(process):
    Path("own/experiment").mkdir(parents=True)
    Path("own/experiment/both.yaml").write_text("# @package _global_\nsteps: 100000\nepochs: 3")
    assert "not both" in process("train", "--config-dir", "own", "experiment=both", code=2)


def _shipped_settings(command):
    found = {WARMUP: 0} if WARMUP in COMMANDS[command] else {}
    for group in groups_of(command):
        for choice in shipped_choices(group):
            found |= choice.options(group)
    return found


@pytest.mark.parametrize("command", COMMANDS)
def test_each_option_has_a_valid_default(command):
    usual = _shipped_settings(command) | defaults(command)
    assert set(COMMANDS[command]) <= set(usual)
    assert set(defaults(command)) <= set(OPTIONS)
    for key in COMMANDS[command]:
        if (command, key) != ("compare", "lr"):  # a grid of rates
            checked(key, usual[key])


def test_each_option_of_a_run_has_a_typed_field():
    declared = set(COMMANDS["train"]) - set(OUTPUT_KEYS) - set(_shipped_settings("train"))
    assert declared == {*Settings._fields, *TABLE_KEYS, "by"}  # which makes many runs


@pytest.mark.parametrize("group", [*GROUPS, "experiment"])
def test_each_shipped_file_says_what_it_is(group):
    assert all(summary(group, name) for name in shipped(group))


OWN_MODULE = """
import jax.numpy as jnp
import numpy as np

from regjax.core.losses import Loss


def expectile(prediction, y, tau):
    r = y - prediction
    return jnp.mean(jnp.where(r > 0, tau, 1 - tau) * r**2)


def make_expectile(tau):
    return Loss(expectile, {"tau": tau})


def line(slope, noise):
    x = np.linspace(-1, 1, 40)
    return {"x": x, "y": slope * x + noise * np.cos(17 * x)}
"""
OWN_FILES = {
    "loss/expectile": "_target_: own_parts.make_expectile\ntau: 0.5",
    "schedule/ramp": "_target_: optax.linear_schedule\nend_value: 0.5",
    "schedule/drops": (
        "_target_: optax.piecewise_constant_schedule\nboundaries_and_scales: {5: 0.5}"
    ),
    "model/curved": "_target_: regjax.models.families.Polynomial\ndegree: 2\nintercept: true",
    "data/line": "_target_: own_parts.line\nslope: 2.0\nnoise: 0.3",
    "optimizer/heavy": "_target_: optax.sgd\nmomentum: 0.5",
}


@pytest.fixture
def own_files(monkeypatch):
    Path("own_parts.py").write_text(OWN_MODULE)
    for name, text in OWN_FILES.items():
        path = Path(f"own/{name}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("own_parts", None)


def test_own_files_take_their_settings_as_keywords(own_files):
    data = Path("own/data/line.yaml")
    fit = regjax.fit(data=data, slope=3, noise=0, schedule="own/schedule/drops.yaml")
    assert_allclose(fit.coefficients, [0, 3], atol=1e-5)
    # The limits of the synthetic data's noise are not those of another file's.
    assert regjax.summarize(data, noise=-1).typed.rows == 40

    sweep = regjax.sweep(data=data, loss=["mse", "own/loss/expectile.yaml"], tau=[0.5, 0.9])
    squared, even, high = sweep.table.exact_loss
    assert_allclose(even, squared / 2, rtol=1e-9)
    assert not np.isclose(high, even)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "own/loss/expectile.yaml", "taau": 1}, "Did you mean 'tau'"),
        ({"loss": "own/loss/expectile.yaml", "loss.tao": 1}, "Did you mean 'loss.tau'"),
        ({"loss": "own/loss/expectile.yaml", "tau": "high"}, "loss.tau must be a finite number"),
        ({"model": "own/model/curved.yaml", "degree": 0}, "model.degree must be a whole number"),
        ({"loss.tau": 0.5}, "Unknown option 'loss.tau'"),
    ],
)
def test_bad_settings_of_own_files_are_refused(own_files, options, message):
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(**options)


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize("command", ["train", "compare", "sweep"])
def test_own_files_work_on_the_command_line(process, own_files, command, by_path):
    members = {"loss": "expectile", "schedule": "ramp", "model": "curved", "data": "line"}
    members["optimizer"] = "heavy"
    settings = {"loss.tau": 0.8, "schedule.end_value": 0.9, "model.intercept": False}
    settings["data.slope"] = 5
    arguments = ["steps=200", "out=out", "plots=false"]
    arguments += [f"{key}={value}" for key, value in settings.items()]
    if by_path:
        members = {group: f"own/{group}/{name}.yaml" for group, name in members.items()}
    else:
        arguments += ["--config-dir", "own"]
    if command == "compare":
        arguments += [f"optimizers=[{members.pop('optimizer')}]", "lr=[0.1,0.3]"]
    if command == "sweep":  # a member twice is one run
        members = {group: f"{name},{name}" for group, name in members.items()}
        arguments.append("-m")
    arguments += [f"{group}={name}" for group, name in members.items()]
    process("compare" if command == "compare" else "train", *arguments)

    result = regjax.load("out")
    fit = getattr(result, "best", result)
    assert settings.items() <= fit.record["settings"].items()
    assert_allclose(fit.coefficients[0], 5, atol=1e-3)  # the noise is even, so it has no slope
