"""The habits of a Hydra user."""

import json
import math
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hydra.utils import instantiate
from omegaconf import OmegaConf

import regjax
from regjax.config.groups import build, choose
from tests.helpers.paths import INPUTS

SPY = """
from hydra.experimental.callback import Callback

class Spy(Callback):
    def __getattribute__(self, name):
        def note(job_return=None, **_):
            ending = [job_return.status.name, job_return._return_value] if job_return else []
            print("heard", name, *ending)
        return note if name.startswith("on_") else super().__getattribute__(name)
"""
CALLBACK = "+hydra.callbacks.spy._target_=spy.Spy"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def heard(out):
    return [line.split(" ", 1)[1] for line in out.splitlines() if line.startswith("heard ")]


def same(name, *folders):
    return len({Path(folder, name).read_text() for folder in folders}) == 1


def test_hydras_folders_act_as_out_and_callbacks_hear_every_ending(cli):
    write({"spy.py": SPY})
    typed = ["plots=false", "hydra.run.dir=my runs/${now:%Y}/${lr}", CALLBACK]
    out = cli("train", *typed, "lr=50", code=1)
    assert regjax.load(f"my runs/{time.strftime('%Y')}/50").status == "diverged"
    endings = ["on_job_end COMPLETED inf", "on_run_end COMPLETED inf"]
    assert heard(out) == ["on_run_start", "on_job_start", *endings]
    assert "already holds results" in cli("train", *typed, "lr=50", code=2)
    out = cli("describe", "data.path=absent.csv", CALLBACK, code=2)
    assert heard(out)[-1].startswith("on_run_end FAILED") and "Error executing" not in out

    grid = ["hydra.mode=MULTIRUN", "experiment=lr_sweep", "~optimizer", "lr=0.1,0.2", "~steps"]
    out = cli("train", *grid, "hydra.sweep.dir=grid", "plots=false", CALLBACK)
    assert [line.split()[0] for line in heard(out)] == [
        *("on_multirun_start", "on_job_start", "on_job_end", "on_multirun_end")
    ]
    sweep = regjax.load("grid")
    assert len(sweep.table) == 2 and sweep.best.record["settings"]["steps"] == 100_000
    assert not Path("outputs").exists()


def test_own_configs_inherit_nest_and_show_what_would_run(cli):
    write(
        {
            "parts.py": "def wrap(lr, inner):\n    return inner(lr)",
            "own/mine.yaml": "defaults: [train, _self_]\nsteps: 30\ntol: 0\nplots: false\n"
            "hydra: {mode: MULTIRUN, sweep: {dir: 'runs/${steps}'}}",
            "own/optimizer/calm.yaml": "defaults: [adam]\nb1: 0.5",
            "own/optimizer/nested.yaml": "_target_: parts.wrap\n"
            "inner: {_target_: optax.adam, _partial_: true, b1: 0.5}",
            "own/schedule/ramp.yaml": "_target_: optax.linear_schedule\nend_value: 0.1\n"
            "transition_steps: ${steps}",
        }
    )
    cli("train", "-cd", "own", "-cn", "mine", "optimizer=calm,nested", "schedule=ramp,constant")
    table = regjax.load("runs/30").table
    assert list(table.optimizer + " " + table.schedule)[1:3] == ["calm constant", "nested ramp"]
    ramp = {"schedule": "optax.linear_schedule", "end_value": 0.1}
    losses = [
        regjax.fit(optimizer="adam", b1=0.5, steps=30, tol=0, **each).loss for each in (ramp, {})
    ]
    np.testing.assert_allclose(table.final_loss, losses * 2, rtol=1e-12)

    typed = ["optimizer=optax.yogi", "schedule=ramp", "schedule.warmup=10", "steps=30"]
    typed += ["-cd", "own", "plots=false"]
    shown = OmegaConf.create(cli("train", *typed, "--cfg", "job", "--resolve"))
    cli("train", *typed, "out=run")
    assert shown == OmegaConf.load("run/config.yaml") and shown.optimizer == {"name": "optax.yogi"}
    assert "transition_steps: ${steps}" in cli("train", *typed, "-c", "job", "-p", "schedule")
    assert "optimizer/adam" in cli("train", "--info", "defaults", "optimizer=adam", "-m", "lr=1,2")


def test_own_data_configs_name_tables(cli, cubic):
    pd.DataFrame({"a": cubic[0], "b": cubic[1]}).to_csv("t.csv", index=False)
    write(
        {
            "own/data/ab.yaml": "path: t.csv\nx: [a]\ny: b",
            "own/data/ba.yaml": "defaults: [ab]\nx: b\ny: a",
        }
    )
    cli("train", "-cd", "own", "-m", "data=ab,ba", "plots=false", "out=grid")
    cli("train", "-cd", "own", "data=ab", "data.x=b", "data.y=a", "plots=false", "out=one")
    cli("describe", "-cd", "own", "data=ab", "plots=false", "out=stats")
    assert OmegaConf.load("stats/config.yaml").data.path == "t.csv"
    lines = [np.polyfit(*pair, 1)[::-1] for pair in (cubic, cubic[::-1])]
    np.testing.assert_allclose(list(regjax.load("grid").table.coefficients), lines, rtol=1e-9)
    np.testing.assert_allclose(regjax.load("one").coefficients, lines[1], rtol=1e-9)


def test_a_saved_fit_description_and_prediction_run_again(cli, cubic):
    pd.DataFrame({"1e3": cubic[0], "${y}": cubic[1]}).to_csv("a.csv", index=False)
    data = {"x": "1e3", "y": "${y}", "path": "a.csv", "plots": False}
    regjax.fit(**data, model="poly", degree=2, optimizer="adam", b1=0.8, epochs=40, out="fit")
    regjax.summarize(**data, percentiles=[10], out="stats")
    cli("predict", "run=fit", "at=[1.5]", "out=new")
    for command, folder, file in [
        ("train", "fit", "history.csv"),
        ("describe", "stats", "summary.csv"),
        ("predict", "new", "predictions.csv"),
    ]:
        again = cli(command, "-cd", folder, "-cn", "config").split("Saved in ")[1].strip()
        assert again != folder and same(file, folder, again)

    cli("train", "-cd", "fit", "-cn", "config", "model=linear", "steps=7", "out=line")
    expected = regjax.fit(**data, optimizer="adam", b1=0.8, steps=7)
    assert list(regjax.load("line").coefficients) == list(expected.coefficients)
    regjax.fit(*cubic, out="arrays", plots=False)
    assert "given in Python" in cli("train", "-cd", "arrays", "-cn", "config", code=2)


def test_a_saved_sweep_runs_again(cli):
    """Lion and Adam have other defaults, so the best run's must not reach the rest."""
    grid = ["optimizer=adam,lion", "seed=0,1", "data.seed=${seed}", "init=[1,2]", "steps=20"]
    cli("train", "-m", *grid, "plots=false", "out=grid")
    cli("train", "-cd", "grid", "-cn", "config", "out=again")
    assert same("results.csv", "grid", "again")
    assert OmegaConf.load("grid/config.yaml") == OmegaConf.load("again/config.yaml")
    cli("train", "-cd", "grid", "-cn", "config", "optimizer=lion", "out=part")
    assert "followed seed" in cli("train", "-cd", "grid", "-cn", "config", "seed=5", code=2)
    losses = regjax.load("grid").table.final_loss
    assert list(regjax.load("part").table.final_loss) == list(losses[2:])


@pytest.mark.parametrize("noise", [1, [1, 2]])
def test_a_saved_comparison_or_suite_runs_again(cli, noise):
    small = {"seeds": 1, "steps": 100, "lr": [0.1, 0.3], "momentum": 0.9, "plots": False}
    regjax.rank_optimizers(optimizers={"heavy": "momentum"}, noise=noise, out="first", **small)
    cli("compare", "-cd", "first", "-cn", "config", "out=again", "plots=false")
    first, again = (pd.read_csv(f"{folder}/ranking.csv") for folder in ("first", "again"))
    columns = ["optimizer", "lr", "steps", "final_gap", "trials"]
    assert first[columns].equals(again[columns]) and len(first) == np.size(noise)


def test_experiments_in_python():
    write({"short.yaml": "defaults: [textbook, _self_]\nsteps: 9\ndata: {noise: '${lr}'}"})
    textbook = {"loss": "half_mse", "schedule": "constant", "scaling": "none", "tol": 0}
    fit = regjax.fit(experiment="short.yaml", lr=0.02)
    assert fit.loss == regjax.fit(**textbook, steps=9, lr=0.02, noise=0.02).loss
    sweep = regjax.sweep(experiment="lr_sweep", lr=[0.1, 0.2], steps=5)
    assert list(sweep.table.optimizer) == ["sgd", "sgd", "adam", "adam"]
    assert len(sweep.best.coefficients) == 4
    ranking = regjax.rank_optimizers(experiment="short.yaml", optimizers=["sgd"], seeds=1, noise=1)
    assert ranking.record["steps"] == 9
    with pytest.raises(regjax.InputError, match=r"regjax\.sweep"):
        regjax.fit(experiment="degree_sweep")


def test_optuna_tunes_the_rate_and_chooses_the_degree(cli):
    optuna = ["-m", "hydra/sweeper=optuna", "hydra.sweeper.sampler.seed=0", "plots=false"]
    rates = [*optuna, "hydra.sweeper.n_trials=5", "lr=tag(log,interval(0.01,10))", "out=rates"]
    cli("train", *rates)
    trials = [json.loads(file.read_text()) for file in Path("rates").glob("*/result.json")]
    assert len(trials) == 5 and "diverged" in [trial["status"] for trial in trials]
    sweep = regjax.sweep(lr=[trial["settings"]["lr"] for trial in trials])
    best = OmegaConf.load("rates/optimization_results.yaml")
    assert best.best_params.lr == sweep.best.record["settings"]["lr"]
    assert best.best_value == sweep.best.steps
    assert "already holds results" in cli("train", *rates, code=2)

    # Training loss would choose 9, and the fewest steps 1.
    degrees = ["hydra/sweeper/sampler=grid", "model=poly", "degree=1,3,9", "hydra.sweep.dir=deg"]
    cli("train", *optuna[:2], "plots=false", *degrees, "optimizer=sgd,momentum")
    best = OmegaConf.load("deg/optimization_results.yaml")
    losses = regjax.sweep(model="poly", degree=[1, 3, 9]).table.loo_loss
    assert best.best_params.pop("optimizer") in ("sgd", "momentum")
    assert list(best.best_params.values()) == [3] and math.isclose(best.best_value, min(losses))


def test_tab_completion_in_bash():
    write({"own/model/pond.yaml": "_target_: regjax.models.families.Polynomial"})
    script = 'eval "$(python -m regjax.train -sc install=bash)"\n'
    for end in ("-cd own model=po", "lr=1 model.d", "hydra/launcher=j"):
        script += f"COMP_LINE='python -m regjax.train {end}'; COMP_POINT=${{#COMP_LINE}}\n"
        script += "COMP_WORDBREAKS=' ='; _regjax_complete; echo ${COMPREPLY[@]}\n"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    out = subprocess.check_output(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, text=True
    )
    assert out.splitlines() == ["poly pond power", "model.degree=", "joblib"]


OWN = INPUTS / "conf"
BOTH = [OWN / "experiment" / f"{name}.yaml" for name in ("g1", "g2")]
SWEEP_BOTH = ["-cd", OWN, "-m", "experiment=g1,g2", "plots=false"]


def rows(table, *columns):
    return list(table[list(columns)].itertuples(index=False, name=None))


def test_each_swept_experiment_brings_its_own_sweep(cli):
    cli("train", *SWEEP_BOTH, "out=both")
    table = regjax.load("both").table
    assert rows(table, "experiment", "lr", "optimizer") == [
        *(("g1", lr, name) for lr in (0.05, 0.1) for name in ("sgd", "momentum")),
        *(("g2", lr, "sgd") for lr in (0.2, 0.3, 0.4)),
    ]
    alone = pd.concat([regjax.sweep(experiment=file).table for file in BOTH])
    assert list(table.steps_taken) == list(alone.steps_taken)
    regjax.sweep(experiment=BOTH, out="python")
    cli("train", "-cd", "both", "-cn", "config", "out=again")
    assert same("results.csv", "both", "python", "again")


def test_typed_values_replace_and_cross_the_experiments_sweeps(cli):
    cli("train", *SWEEP_BOTH, "lr=0.1", "data.seed=1,2", "out=both")
    regjax.sweep(experiment=BOTH, lr=0.1, **{"data.seed": [1, 2]}, out="python", plots=False)
    pairs = [("g1", "sgd"), ("g1", "momentum"), ("g2", "sgd")]
    found = rows(regjax.load("both").table, "experiment", "optimizer", "data.seed")
    assert found == [(*pair, seed) for pair in pairs for seed in (1, 2)]
    assert same("results.csv", "both", "python")


def test_a_suite_has_each_experiments_problems(cli):
    sweeps = "# @package _global_\nhydra: {sweeper: {params: {%s}}}"
    write(
        {
            "own/experiment/a.yaml": sweeps % "data.noise: '1,2', lr: '0.1,0.3'",
            "own/experiment/b.yaml": sweeps % "data.rows: '30,40'",
        }
    )
    typed = ["-cd", "own", "-m", "experiment=a,b", "optimizers=[sgd]", "seeds=1", "plots=false"]
    assert "differ in lr" in cli("compare", *typed, code=2)
    cli("compare", *typed, "lr=0.1,0.3", "steps=100", "out=suite")
    problems = regjax.load("suite").typed.problems
    assert [each.label["experiment"] for each in problems] == ["a", "a", "b", "b"]
    assert [each.label["data.rows"] for each in problems[2:]] == [30, 40]


def echo(*args, **kwargs):
    return repr((args, sorted((key, type(value), value) for key, value in kwargs.items())))


@pytest.mark.parametrize(
    "lines",
    [
        "a: {b: [1, 2]}",
        "_convert_: all\na: {b: 1}\nc: [1, 2]",
        "_recursive_: false\na: {_target_: math.sqrt, _args_: [4]}",
        "_args_: [1, {_target_: math.sqrt, _args_: [4]}]",
        "a: {_target_: ECHO, _convert_: object, b: {c: '${...d}'}}\nd: 3",
    ],
)
def test_a_target_gets_what_hydra_would_give_it(lines):
    write({"mine.yaml": f"_target_: ECHO\n{lines}".replace("ECHO", f"{__name__}.echo")})
    assert build(choose("loss", "mine.yaml")) == instantiate(OmegaConf.load("mine.yaml"))


@pytest.mark.parametrize(
    "text",
    [
        "defaults: [adam, {optional extra: absent}]\nb1: 0.5\n_convert_: all",
        "defaults: [/optimizer/adam@_here_, {extra: null}, _self_]\nb1: 0.5",
        "defaults: [_self_, adam, {extra@_here_: half}]\nb1: 0.1",
        "defaults: [base, {override extra@_here_: half}]",
        "# @package _global_\ndefaults: [adam@optimizer]\noptimizer: {b1: 0.5}",
        "_target_: parts_of_mine.wrap\n_args_: [{_target_: optax.adam, _partial_: true, b1: 0.5}]",
    ],
)
def test_what_hydra_composes_runs_by_every_route(cli, text):
    write(
        {
            "parts_of_mine.py": "def wrap(inner, lr):\n    return inner(lr)",
            "own/optimizer/mine.yaml": text,
            "own/optimizer/base.yaml": "defaults: [adam, {extra@_here_: null}]",
            "own/optimizer/extra/half.yaml": "b1: 0.5",
        }
    )
    expected = regjax.fit(optimizer="adam", b1=0.5, steps=9).loss
    cli("train", "-cd", "own", "optimizer=mine", "steps=9", "plots=false", "out=run")
    assert regjax.load("run").loss == pytest.approx(expected, rel=1e-12)
    in_python = regjax.fit(optimizer="own/optimizer/mine.yaml", steps=9)
    assert in_python.loss == pytest.approx(expected, rel=1e-12)


def test_a_member_can_choose_from_another_group_and_leave_a_value_to_be_given():
    choice = "defaults: [{override /loss@_global_.loss: half_mse}]"
    write({"mine.yaml": f"{choice}\n_target_: optax.adam\nb1: ???"})
    expected = regjax.fit(optimizer="adam", b1=0.5, loss="half_mse", steps=9)
    assert regjax.fit(optimizer="mine.yaml", b1=0.5, steps=9).loss == expected.loss
    with pytest.raises(regjax.InputError, match="b1 a value"):
        regjax.fit(optimizer="mine.yaml")


def test_own_groups_and_nested_keys_can_be_chosen_and_swept(cli):
    write(
        {
            "parts_of_ours.py": "def wrap(lr, inner):\n    return inner(lr)",
            "own/optimizer/nested.yaml": "_target_: parts_of_ours.wrap\n"
            "inner: {_target_: optax.adam, _partial_: true, b1: 0.9}",
            "own/budget/short.yaml": "steps: 5",
            "own/budget/long.yaml": "steps: 9",
        }
    )
    typed = ["-cd", "own", "-m", "optimizer=nested", "optimizer.inner.b1=0.3,0.5", "plots=false"]
    cli("train", *typed, "+budget@_global_=short,long", "out=grid")
    table = regjax.load("grid").table
    assert list(table["budget@_global_"]) == ["short", "long"] * 2
    expected = regjax.sweep(optimizer="adam", b1=[0.3, 0.5], steps=[5, 9]).table
    np.testing.assert_allclose(table.final_loss, expected.final_loss, rtol=1e-12)


def test_a_group_within_a_member_can_be_overridden(cli):
    write(
        {
            "own/optimizer/mine.yaml": "defaults: [adam, {extra@_here_: null}]",
            "own/optimizer/extra/half.yaml": "b1: 0.5",
        }
    )
    typed = ["-cd", "own", "optimizer=mine", "optimizer/extra@optimizer=half", "--cfg", "job"]
    assert OmegaConf.create(cli("train", *typed)).optimizer.b1 == 0.5


def test_a_member_inherits_across_the_search_path(cli):
    write(
        {"a/optimizer/mine.yaml": "defaults: [base]", "b/optimizer/base.yaml": "defaults: [adam]"}
    )
    typed = ["-cd", "a", f"hydra.searchpath=[file://{Path('b').absolute()}]", "optimizer=mine"]
    assert OmegaConf.create(cli("train", *typed, "--cfg", "job")).optimizer.b2 == 0.999


def test_a_change_to_an_inherited_file_is_seen():
    for b1 in (0.5, 0.6):
        write({"mine.yaml": "defaults: [base]", "base.yaml": f"defaults: [adam]\nb1: {b1}"})
        assert choose("optimizer", "mine.yaml").get("b1") == b1


@pytest.mark.parametrize(("group", "second"), [("optimizer", "a"), ("experiment", "b")])
def test_a_cycle_of_defaults_is_named(cli, group, second):
    write({f"own/{group}/a.yaml": f"defaults: [{second}]", f"own/{group}/b.yaml": "defaults: [a]"})
    message = f"{group}/{second}.* leads back to itself"
    assert re.search(message, cli("train", "-cd", "own", f"{group}=a", code=2))
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(**{group: f"own/{group}/a.yaml"})


def test_an_ordinary_fit_does_not_import_hydra():
    script = "import regjax, sys; regjax.fit(); sys.exit('hydra' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
