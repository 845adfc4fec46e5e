"""Full disks, damaged parts and other people's environment variables."""

import errno
import os
import shutil
from pathlib import Path

import pytest

import regjax
from regjax.studies.plan import Plan
from regjax.studies.predict import predict
from regjax.studies.request import Request

QUICK = {"data": "house", "out": "out", "plots": False}
JOBS = {
    "fit": lambda: regjax.fit(**QUICK),
    "sweep": lambda: regjax.sweep(lr=[0.1, 0.2], **QUICK),
    "compare": lambda: regjax.rank_optimizers(optimizers=["sgd"], steps=20, **QUICK),
    "describe": lambda: regjax.summarize(**QUICK),
    "predict": lambda: predict(
        Request({"run": Path(__file__).parent / "saved/format1/fit", "at": [1800], "out": "out"})
    ),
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
