import gc
import logging
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

from regjax.cli.main import main

jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(autouse=True, scope="session")
def _compiles_kept_apart(tmp_path_factory):
    """Tests and their commands share compiles, which stay out of the user's own cache."""
    settings = {
        "jax_compilation_cache_dir": str(tmp_path_factory.mktemp("compiled")),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in settings.items():
        jax.config.update(name, value)
    with mock.patch.dict(os.environ, {name.upper(): str(each) for name, each in settings.items()}):
        yield


def pytest_collection_modifyitems(items):
    """The longest test goes first, or one worker would be left running it alone."""
    items.sort(key=lambda item: item.name != "test_nist_nonlinear")


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def reference():
    """The folder of public reference data."""
    if not (folder := os.environ.get("REGJAX_REFERENCE_DATA")):
        pytest.skip("set REGJAX_REFERENCE_DATA to test on the public reference data")
    return Path(__file__).parents[1] / folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Commands run in this process, which spares each its imports."""
    monkeypatch.syspath_prepend(Path.cwd())  # as `python -m` does
    for name in ("freeze", "set_threshold"):  # which suit only a process that ends with the command
        monkeypatch.setattr(gc, name, lambda *_: None)

    def run(command, *arguments, code=0):
        root = logging.getLogger()
        level = root.level
        with monkeypatch.context() as patch, mock.patch.dict(os.environ):
            patch.setattr(root, "handlers", [])  # --info prints through a handler that it adds
            patch.setattr(sys, "argv", [command, *map(str, arguments)])
            patch.setattr(sys, "stderr", sys.stderr)  # a failed job wraps it
            try:
                main(command)
                ending = 0
            except SystemExit as stop:
                ending = stop.code
            finally:
                root.setLevel(level)
        out = "".join(capsys.readouterr())
        assert ending == code and "Traceback" not in out, out
        return out

    return run


@pytest.fixture
def process():
    """As `cli`, but each command is a process of its own."""

    def run(command, *arguments, code=0):
        call = [sys.executable, "-m", f"regjax.{command}", *map(str, arguments)]
        done = subprocess.run(call, capture_output=True, text=True, timeout=200)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    return run


_COMPILES = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **_: _COMPILES.extend([event] * ("backend_compile" in event))
)


@pytest.fixture
def compiles():
    """A list that gets an entry each time JAX compiles."""
    return _COMPILES


@pytest.fixture
def cubic():
    rng = np.random.default_rng(5)
    x = rng.uniform(-2, 4, 60)
    return x, 2 - x + 0.3 * x**3 + rng.normal(size=60)


@pytest.fixture
def plane():
    rng = np.random.default_rng(6)
    x = rng.normal([0, 50, -3], [1, 10, 0.1], (80, 3))
    return x, 1 + x @ [2, -0.3, 5] + rng.normal(size=80)
