import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import regjax
from regjax.config.groups import shipped, summary
from regjax.config.options import COMMANDS
from regjax.config.settings import groups_of


def test_the_main_job(process):
    out = process("train", "model=poly", "lr=1e-3", "steps=1e5")
    (folder,) = Path("outputs").iterdir()
    assert out.startswith("converged") and len(out.splitlines()) <= 24 and str(folder) in out
    assert {
        "result.json",
        "history.csv",
        "config.yaml",
        "report.html",
        "fit.png",
        "gap.png",
    } <= set(os.listdir(folder))
    assert os.listdir() == ["outputs"]
    assert json.loads((folder / "result.json").read_text())["coefficients"] == list(
        regjax.fit(model="poly", lr=1e-3).coefficients
    )


def test_awkward_names_need_only_the_shells_quotes(process, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("my data (1).csv").write_text(
        'id,CO(GT),Größe [m],"${x}, it\'s"\n007,1,5,3\n=1+1,2,1,5.5\nc,3,4,7\nd,4,9,9\n'
    )
    path = "data.path=~/my data (1).csv"
    out = process(
        "train",
        path,
        "data.x=[CO(GT),Größe [m]]",
        "data.y=${x}, it's",
        "out=a run",
        "plots=false",
        "at=[[2,3]]",
    )
    assert "${x}, it's = " in out
    command = regjax.load("a run").record["command"].replace("python", sys.executable, 1)
    again = subprocess.run(
        command + " plots=false", shell=True, capture_output=True, text=True, check=True
    ).stdout
    assert again.splitlines()[:-1] == out.splitlines()[:-1]
    process(
        "train",
        "-m",
        path,
        "data.x=CO(GT),Größe [m]",
        "data.y='${x}, it\\'s'",
        "out=grid",
        "plots=false",
    )
    assert list(pd.read_csv("grid/results.csv")["data.x"]) == ["CO(GT)", "Größe [m]"]
    process("predict", "run=a run", path, "out=new")
    table = pd.read_csv("new/predictions.csv", dtype={"id": str})
    assert list(table.id[:2]) == ["007", "'=1+1"] and list(table.columns[4:]) == [
        "prediction",
        "lower",
        "upper",
        "extrapolated",
    ]
    assert "2.5" in process("describe", path, "out=stats", "plots=false")
    assert list(pd.read_csv("stats/summary.csv")["max"]) == [4, 9, 9]


def test_predictions_stay_beside_their_rows(process):
    regjax.fit([1, 2, 3], [2, 4, 6], out="run", plots=False)
    Path("new.csv").write_text("x,note\n1,a\nNaN,?\n,\n3,c\n")
    assert "No prediction for 2 of" in process("predict", "run=run", "data.path=new.csv", "out=new")
    found = pd.read_csv("new/predictions.csv").prediction.fillna(0)
    assert list(found) == pytest.approx([2, 0, 0, 6])


def test_an_experiment_applies_to_a_comparison(process):
    assert "1,500 steps, schedule constant and scaling=none" in process(
        "compare", "experiment=textbook", "optimizers=[sgd]", "plots=false"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "+lrr=1"], "Did you mean 'lr'"),
        (["train", "model=polly"], "Did you mean 'poly'"),
        (["train", "data.pth=my data (1).csv"], "Did you mean 'data.path'"),
        (["train", "lr=-1"], "lr must be a number above 0"),
        (["train", "lr=0.1,0.2"], "Add -m"),
        (["train", "lr=(1"], "Cannot read the options"),
        (["train", "homes.csv"], "data.path=FILE"),
        (["train", "data.path=absent.csv"], "Unknown file"),
        (["train", "data=house", "data.x=sise"], "Did you mean 'size'"),
        (["train", "experiment=textbok"], "Did you mean 'textbook'"),
        (["train", "-m", "optimizer=sgd,adam", "optimizer.decay=0.5"], "does not apply"),
        (["train", "hydra.run.dir=here", "out=there"], "not both"),
        (["train", "-m", "hydra.run.dir=here"], "Give hydra.sweep.dir"),
        (["compare", "tol=1e-3"], "Use target"),
        (["predict", "run=.", "at=[1]"], "no saved result"),
    ],
)
def test_bad_input_exits_2_with_one_message(process, arguments, message):
    out = process(*arguments, code=2)
    assert message in out and len(out.splitlines()) == 1 and not os.listdir()


def test_a_diverged_run_exits_1_and_its_advice_can_be_pasted(process):
    typed = ["data=house", "experiment=textbook", "plots=false"]
    advice = next(
        line
        for line in process("train", *typed, code=1).splitlines()
        if line.startswith("Run again with: ")
    )
    assert process("train", *typed, *advice.split(": ")[1].split()).startswith("converged")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_every_option(process, command):
    out = process(command, "--help")
    assert all(f"  {key}=" in out for key in COMMANDS[command])
    for group in groups_of(command):
        assert all(summary(group, name) in out for name in shipped(group))


@pytest.mark.parametrize("experiment", shipped("experiment"))
def test_shipped_experiments(process, experiment):
    process("train", f"experiment={experiment}", "plots=false", "out=out")
    result = regjax.load("out")
    assert getattr(result, "best", result).gap < 1e-12


def test_sweeping_experiments(process):
    Path("own/experiment").mkdir(parents=True)
    Path("own/experiment/short.yaml").write_text("# @package _global_\nsteps: 7")
    process(
        "train",
        "-m",
        "--config-dir",
        "own",
        "experiment=textbook,short",
        "lr=0.05",
        "out=out",
        "plots=false",
    )
    assert list(pd.read_csv("out/results.csv").steps_taken) == [1500, 7]


def test_hydras_sweep_syntax(process):
    grid = [
        "model=choice(linear,poly)",
        "model.degree=range(2,4)",
        "optimizer=glob(*,exclude=[a*,l*,n*,r*,sh*])",
        "lr=log:0.01:0.1:2",
    ]
    process("train", "-m", *grid, "optimizer.momentum=0.5", "out=out", "plots=false")
    table = pd.read_csv("out/results.csv")
    assert (
        list(table.columns[:5]) == ["model", "model.degree", "optimizer", "lr", "status"]
        and len(table) == 3 * 2 * 2
    )
    process("train", "experiment=lr_sweep", "lr=0.1", "out=fixed", "plots=false")
    assert list(pd.read_csv("fixed/results.csv").optimizer) == ["sgd", "adam"]


@pytest.mark.parametrize(
    "launcher",
    [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["hydra/launcher=submitit_local"]],
)
def test_launchers_give_the_same_table(process, launcher):
    process(
        "train",
        "-m",
        "model=poly",
        "model.degree=2,3",
        "lr=0.1,0.2",
        "out=out",
        "plots=false",
        *launcher,
    )
    assert (
        regjax.load("out")
        .table.rename(columns={"model.degree": "degree"})
        .equals(regjax.sweep(model="poly", degree=[2, 3], lr=[0.1, 0.2]).table)
    )
    assert os.listdir() == ["out"]


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_sweep_resumes(process, stop, code):
    arguments = ["-m", "seed=range(12)", "batch_size=4", "steps=150000", "out=out", "plots=false"]
    reset = "import signal, runpy; signal.signal(2, signal.default_int_handler); "
    reset += "runpy.run_module('regjax.train', run_name='__main__')"
    child = subprocess.Popen([sys.executable, "-c", reset, *arguments], stderr=subprocess.DEVNULL)
    while not list(Path().glob("out/parts/0*.json")):
        assert child.poll() is None
        time.sleep(0.01)
    child.send_signal(stop)
    assert child.wait(60) == code
    saved = {path: path.stat().st_mtime_ns for path in Path().glob("out/parts/0*.json")}
    assert "12 runs" in process("train", *arguments) and len(saved) < 12
    assert all(path.stat().st_mtime_ns == when for path, when in saved.items())


def test_help_imports_no_numerical_library():
    script = (
        "import sys; from regjax.cli.main import main; sys.argv[1:] = ['--help']; main('train'); "
        "print(sorted({'numpy', 'jax', 'pandas'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines()[-1] == "[]"
