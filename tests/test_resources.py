"""Memory, compiles and devices."""

import os
import subprocess
import sys
import tracemalloc
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import regjax
from regjax.core import compiled


def decay(p, x):
    return p[0] * jnp.exp(-p[1] * x)


def test_new_row_counts_share_the_loop_and_old_programs_are_dropped(monkeypatch):
    compiled.forget_programs()
    monkeypatch.setattr(compiled, "MAX_PROGRAMS", 9)
    loops = set()
    for rows in range(17, 25):
        x = np.linspace(0, 3, rows)
        fit = regjax.fit(x, 2 * np.exp(-x), model=decay, init=[1, 0.5], optimizer="sgd", lr=0.5)
        assert fit.status == "converged" and fit.rows["train"] == rows
        loops |= {
            program
            for key, program in compiled._programs.items()
            if key[0].__name__ == "take_steps"
        }
    assert len(loops) == 1 and len(compiled._programs) == 9


def test_memory_does_not_grow_with_the_folds():
    def peak(folds):
        tracemalloc.start()
        try:
            regjax.fit(rows=100_000, folds=folds)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    regjax.fit()
    assert peak(60) < 1.3 * peak(10)


def test_a_level_with_one_row_is_never_held_out(cubic):
    x, y = cubic
    frame = pd.DataFrame({"x": x, "town": ["Ayr", *["Bude", "Cork"] * 29, "Bude"], "y": y})
    fit = regjax.fit(["x", "town"], "y", data=frame, folds=60)
    design = np.column_stack([x, pd.get_dummies(frame.town)]).astype(float)
    errors = [
        y[i] - design[i] @ np.linalg.lstsq(np.delete(design, i, 0), np.delete(y, i))[0]
        for i in range(1, 60)
    ]
    assert fit.record["cv_loss"] == pytest.approx(np.mean(np.square(errors)))
    assert "Never held out" in str(fit) and "data rows 1." in str(fit)


def test_a_fold_that_does_not_determine_the_model_is_explained():
    fit = regjax.fit(data="house", model="poly", degree=4, folds=5)
    assert fit.record["cv_loss"] is None and "No cv_loss" in str(fit)


def test_no_cpu_backend_is_needed(monkeypatch):
    devices = jax.devices()

    def without_cpu(backend=None):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return devices

    monkeypatch.setattr(jax, "devices", without_cpu)
    assert regjax.fit().status == "converged"


def test_the_default_device_is_used_in_every_thread():
    script = """
import jax, regjax
from regjax.training import engine
seen, advance = set(), engine.advance
engine.advance = lambda *args: seen.update((found := advance(*args)).params.devices()) or found
with jax.default_device(jax.devices()[1]):
    assert set(regjax.sweep(model="poly", degree=[1, 2]).table.status) == {"converged"}
assert seen == {jax.devices()[1]}, seen
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, check=True
    )


@pytest.mark.parametrize("option", compiled.FOR_BRIEF_WORK)
def test_xla_accepts_each_option_for_brief_work(option):
    assert compiled.is_accepted(option, compiled.FOR_BRIEF_WORK[option])


def test_an_option_that_xla_refuses_does_not_take_the_others_with_it():
    lowered = mock.Mock(wraps=jax.jit(jnp.negative).lower(1.0))
    program = compiled._compile(lowered, compiled.FOR_BRIEF_WORK | {"xla_no_such_option": True})
    assert program(2.0) == -2
    lowered.compile.assert_called_with(compiled.FOR_BRIEF_WORK)


@pytest.mark.parametrize("is_nested", [False, True])
def test_scipys_blas_is_limited_though_it_loads_later(is_nested):
    script = f"""
import numpy, threadpoolctl
from regjax.numerics.cores import one_blas_thread

def threads():
    return {{pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}}

at_first = threads()
with one_blas_thread:
    import scipy.special
    if {is_nested}:
        with one_blas_thread:
            assert set(threads().values()) <= {{1}}, threads()
with one_blas_thread:
    assert set(threads().values()) <= {{1}}, threads()
assert set(threads().values()) == set(at_first.values()), threads()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
