import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")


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
def cli():
    def run(command, *arguments, code=0):
        call = [sys.executable, "-m", f"regjax.{command}", *map(str, arguments)]
        done = subprocess.run(call, capture_output=True, text=True, timeout=200)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    return run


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
