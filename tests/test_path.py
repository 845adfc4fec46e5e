"""The steps of a fit, each called alone."""

import sys
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.data.load import pair_table
from regjax.prepare.prepared import prepare
from regjax.running import batch
from regjax.running.plan import Cache, Plan
from regjax.running.runs import expand
from regjax.training.train import Run, train


def bent(p, x):
    return p[0] + p[1] * jnp.exp(p[2] * x)


def log_cosh(prediction, y):
    return jnp.logaddexp(prediction - y, y - prediction)


BENT = {"model": bent, "init": [0, 1, 0.5]}
PROBLEMS = [
    {},
    {"model": "poly", "loss": "mae"},
    {"loss": "huber"},
    {"model": "origin", "loss": "quantile"},
    {"loss": log_cosh},
    BENT,
]


def planned(x, y, options, weights=None):
    (run,), _ = expand({"data.x": 0, "data.y": 1, **options})
    cache = Cache(pair_table(x, y))
    cache.datasets[cache.dataset_key(run)] = replace(cache.dataset(run), weights=weights)
    return Plan([run], cache)


@pytest.mark.parametrize("options", PROBLEMS)
def test_a_problem_trains_without_its_reference(cubic, options):
    plan = planned(*cubic, options | {"steps": 4000})
    shared, method, _ = plan.batches[0]
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_globals.get("__name__", "")))
    try:
        prepared = prepare(shared.whole)
        run = Run(prepared, prepared.start(None)[None], {"learning_rate": plan.runs[0].lr})
        trace = train([run], method)
    finally:
        sys.setprofile(None)
    assert "regjax.training.engine" in called
    assert not [name for name in called if name.startswith(("regjax.exact", "regjax.verdict"))]
    exact = regjax.fit(*cubic, **options).exact.coefficients
    assert_allclose(prepared.coefficients(trace.best.params[0]), exact, rtol=1e-4)


@pytest.mark.parametrize("options", PROBLEMS)
def test_a_weight_is_a_repeated_row(cubic, options):
    x, y = cubic
    counts = np.random.default_rng(1).integers(1, 5, len(y))
    (result,) = planned(x, y, options, counts.astype(float)).train(0, lambda done: None)
    repeated = regjax.fit(np.repeat(x, counts), np.repeat(y, counts), **options)
    record = result.trained.record
    assert (record.verdict.status, record.verdict.failed_checks) == ("converged", ())
    assert_allclose(record.reference.coefficients, repeated.exact.coefficients, rtol=1e-8)
    assert record.reference.loss == pytest.approx(repeated.exact.loss, rel=1e-10)
    assert record.verdict.loss == pytest.approx(repeated.loss, rel=1e-5)


def test_folds_train_together_as_they_do_apart(cubic, monkeypatch):
    options = {"model": "poly", "folds": 12, "lr": [0.01, 0.2], "steps": 40}
    calls = []
    monkeypatch.setattr(batch, "train", lambda *given: calls.append(given) or train(*given))
    together = regjax.sweep(*cubic, **options).table
    assert [len(runs) for runs, *_ in calls[:2]] == [2, 24]
    monkeypatch.setattr(batch, "_FEWEST_FOLDS_TOGETHER", 13)
    apart = regjax.sweep(*cubic, **options).table
    assert len(calls) >= 2 + 13
    assert_allclose(together[["cv_loss", "cv_se"]], apart[["cv_loss", "cv_se"]], rtol=1e-12)
