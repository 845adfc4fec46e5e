"""Full disks, damaged parts and other people's environment variables."""

import ast
import errno
import io
import os
import re
import shutil
import sys
import tomllib
from contextlib import redirect_stdout
from importlib.metadata import packages_distributions
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import regjax
from regjax.running.plan import Plan
from regjax.running.request import Request
from regjax.studies.predict import predict
from tests.helpers.paths import ROOT, SAVED

QUICK = {"data": "house", "out": "out", "plots": False}
JOBS = {
    "fit": lambda: regjax.fit(**QUICK),
    "sweep": lambda: regjax.sweep(lr=[0.1, 0.2], **QUICK),
    "compare": lambda: regjax.rank_optimizers(optimizers=["sgd"], steps=20, **QUICK),
    "describe": lambda: regjax.summarize(**QUICK),
    "predict": lambda: predict(Request({"run": SAVED / "format1/fit", "at": [1800], "out": "out"})),
}


@pytest.mark.parametrize(
    ("job", "file"),
    [
        ("fit", "report.html"),
        ("sweep", "parts/plan.json"),
        ("sweep", "best/history.csv"),
        ("compare", "best/report.html"),
        ("describe", "rows.csv"),
        ("predict", "predictions.csv"),
    ],
)
def test_a_failed_write_is_named_and_can_be_retried(job, file, monkeypatch):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    target, replace = Path("out", file), Path.replace

    def full_disk(self, path):
        if path == target:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(self, path)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space") as failure:
        patch.setattr(Path, "replace", full_disk)
        JOBS[job]()
    assert str(target) in str(failure.value)
    JOBS[job]()
    assert target.exists() and Path("out/notes.txt").read_text() == "mine"


def test_a_part_with_the_wrong_content_runs_again(monkeypatch):
    options = {"model": "poly", "degree": range(1, 8), "out": "out", "plots": False}
    whole, parts = regjax.sweep(**options), sorted(Path("out/parts").glob("0*.json"))
    for part, content in zip(parts, ["[]", "{}", "null", '[{"run": 3}]']):
        part.write_text(content)
    parts[4].write_text(parts[4].read_text().replace('"exact_loss"', '"other"'))
    shutil.copy(parts[6], parts[5])
    train, trained = Plan.train, []
    monkeypatch.setattr(
        Plan,
        "train",
        lambda self, number, *rest: trained.append(number) or train(self, number, *rest),
    )
    assert regjax.sweep(**options).table.equals(whole.table) and sorted(trained) == list(range(6))


def test_a_notebooks_backend_need_not_be_installed(process, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    process("describe", "data=house", "data.x=size", "out=out")
    assert Path("out/histogram.png").exists()


X = np.linspace(1, 3, 20)
Y = 2 * X + np.sin(7 * np.arange(20)) / 4
RESULTS = {
    "sigma": lambda x: regjax.fit(x, Y, sigma=np.full(20, 0.2)),
    "bounds": lambda x: regjax.fit(x, Y, model="power", bounds={"a": [0, 9]}),
    "groups": lambda x: regjax.fit_groups(x, np.c_[Y, -Y], sigma=np.full((20, 2), 0.2)),
    "sweep": lambda x: regjax.sweep(x, Y, lr=[0.3, 0.4]),
    "comparison": lambda x: regjax.rank_optimizers(x, Y, optimizers=["sgd"], steps=20),
    "summary": lambda x: regjax.summarize(data=pd.DataFrame(x).assign(y=Y)),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_a_result_prints_to_a_cp1252_file(kind):
    with Path("out.txt").open("w", encoding="cp1252") as file:
        print(RESULTS[kind]({"x": X}), file=file)
    assert "\\" not in Path("out.txt").read_text("cp1252")


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("kind", ["sigma", "groups", "sweep", "summary"])
def test_a_name_that_standard_output_cannot_encode_is_escaped(kind, encoding):
    result = RESULTS[kind]({"λ": X})
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stream:
        print(result, flush=True)
    assert rb"\u03bb" in stream.buffer.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        *({"loss": loss} for loss in ("mse", "half_mse", "mae", "huber", "quantile")),
        {"loss": lambda prediction, y: jnp.logaddexp(prediction - y, y - prediction)},
        {"model": "power", "loss": "huber"},
    ],
)
def test_a_fit_is_the_same_under_disable_jit(options):
    with jax.disable_jit():
        fit = regjax.fit(X, Y, **options)
    assert fit.status == "converged"
    assert fit.params == regjax.fit(X, Y, **options).params


def test_groups_and_sweeps_run_under_disable_jit():
    with jax.disable_jit():
        groups = regjax.fit_groups(X, np.c_[Y, -Y], loss="huber")
        sweep = regjax.sweep(X, Y, loss=["mse", "huber"])
    assert {*groups.table.status, *sweep.table.status} == {"converged"}


def test_every_imported_library_is_declared():
    root = ROOT
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    declared = {re.match(r"[\w-]+", each)[0] for each in project["dependencies"] + extras}
    imported = set()
    for file in [*root.glob("regjax/**/*.py"), *root.glob("hydra_plugins/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    undeclared = [
        module
        for module in imported - sys.stdlib_module_names - {"regjax"}
        if not declared & {name.lower().replace("_", "-") for name in providers[module]}
    ]
    assert undeclared == []
