"""A fit, a sweep of one run and a group of one give the same rows the same verdict and answer."""

from functools import cache
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.core.losses import Loss
from regjax.report.groups_text import advice
from regjax.status import Cause

SEED = 0
X = np.linspace(0, 10, 50)
DECAY = {"formula": "a*exp(-k*x)+c", "init": {"a": 2, "k": 0.3, "c": 0.5}}
QUADRATIC = {"model": "poly", "degree": 2}
# The default start has the right intercept, whose gradient is then pure rounding. Adam magnifies
# that into steps, which no two programs share, so this run has a start of its own.
SLOW_ADAM = {"optimizer": "adam", "lr": 1e-4, "steps": 50, "init": [1, 1, 0]}


def log_cosh(prediction, y):
    return jnp.mean(jnp.logaddexp(prediction - y, y - prediction))


def uphill(learning_rate):
    return optax.scale(learning_rate)


def still(learning_rate):
    return optax.scale(0 * learning_rate)


# The options, and the status and the cause that they are chosen to give. Cases that differ only in
# numbers share their compiled programs.
CASES = [
    ({}, "converged", None),
    ({"optimizer": "sgd", "lr": 0.1}, "converged", None),
    ({"optimizer": "sgd", "lr": 1e-20, "steps": 600}, "stalled", Cause.TOO_SMALL),
    ({"optimizer": "sgd", "lr": 1e-3, "steps": 100}, "unfinished", Cause.TOO_SMALL),
    ({"optimizer": "sgd", "lr": 0.1, "steps": 10}, "unfinished", Cause.TOO_FEW),
    ({"optimizer": "sgd", "lr": 1.00001, "steps": 600}, "diverged", Cause.TOO_LARGE),
    ({"optimizer": "sgd", "lr": 5}, "diverged", Cause.TOO_LARGE),
    ({"optimizer": "adamw", "weight_decay": 0.1, "steps": 600}, "stalled", Cause.DECAY),
    ({"optimizer": uphill, "lr": 1e-3, "steps": 50}, "stalled", Cause.UPHILL),
    ({"optimizer": still, "lr": 0.1, "steps": 50}, "stalled", Cause.STILL),
    (QUADRATIC | {"optimizer": "adam"}, "converged", None),
    (SLOW_ADAM | QUADRATIC, "unfinished", Cause.TOO_SMALL),
    ({"loss": "mae"}, "converged", None),
    ({"loss": "huber", "optimizer": "sgd", "lr": 1e-4, "steps": 50}, "unfinished", Cause.TOO_SMALL),
    ({"loss": log_cosh, "optimizer": "lm"}, "converged", None),
    (DECAY, "converged", None),
    (DECAY | {"steps": 2}, "unfinished", Cause.TOO_FEW),
    (DECAY | {"optimizer": "adam"}, "converged", None),
    (DECAY | {"optimizer": "adam", "lr": 1e-4, "steps": 150}, "unfinished", Cause.TOO_SMALL),
    (DECAY | {"optimizer": "adam", "lr": 1e-20, "steps": 150}, "stalled", Cause.TOO_SMALL),
]


def noisy_rows(options, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(2, 4), rng.uniform(0.4, 0.8)
    if "formula" in options:
        return X, a * np.exp(-b * X) + 1 + 0.05 * rng.normal(size=len(X))
    return X, a + b * X + rng.normal(size=len(X))


def by_each_route(options, seed):
    x, y = noisy_rows(options, seed)
    options = options | {"errors": "classical"} if "loss" not in options else options
    return {
        "fit": regjax.fit(x, y, **options),
        "sweep": regjax.sweep(x, y, **options, seed=[0]).best,
        "group": regjax.fit_groups(x, y[:, None], **options)[0],
    }


@cache
def results(case):
    return by_each_route(CASES[case][0], SEED)


each_case = pytest.mark.parametrize("case", range(len(CASES)))


def test_at_least_half_of_the_runs_fail_on_purpose():
    assert np.mean([status != "converged" for _, status, _ in CASES]) >= 0.5


@each_case
def test_every_route_gives_the_same_verdict_and_answer(case):
    (options, status, cause), fits = CASES[case], results(case)
    for route, fit in fits.items():
        assert (fit.status, fit.typed.verdict.cause) == (status, cause), route
        # Converged runs stop within 1e-8 of one optimum, and failed ones take the same steps.
        assert_allclose(fit.coefficients, fits["fit"].coefficients, rtol=1e-7, err_msg=route)
        if "loss" not in options:
            assert_allclose(fit.exact.stderr, fits["fit"].exact.stderr, rtol=1e-7, err_msg=route)
        assert not fit.failed_checks, route


@each_case
def test_a_failed_group_is_told_what_to_do(case):
    group, cause = results(case)["group"], CASES[case][2]
    assert group.advice[:1] == ([f"Cause: {cause}."] if cause else [])


def test_groups_have_advice_for_every_cause_that_they_can_have():
    needs_other_options = {Cause.NOISE, Cause.CONDITION}  # mini-batches, or no whitening
    assert all(advice(cause) for cause in set(Cause) - needs_other_options)


def test_groups_of_unlike_sizes_and_weights_each_take_their_own_steps():
    x, y = noisy_rows(DECAY, SEED)
    rows = pd.DataFrame({"x": x, "y": y, "w": 1 + x, "g": np.arange(len(x)) % 5 < 2})
    options = DECAY | {"optimizer": "adam", "lr": 1e-3, "steps": 150, "weights": "w"}
    groups = regjax.fit_groups("x", "y", by="g", data=rows, **options)
    for name, own in rows.groupby("g"):
        alone = regjax.fit("x", "y", data=own, **options)
        assert_allclose(groups[name].coefficients, alone.coefficients, rtol=1e-9)


def convex_log_cosh():
    return Loss(log_cosh, is_convex=True)


def test_a_convex_loss_has_a_global_optimum_in_groups_too():
    Path("convex.yaml").write_text(f"_target_: {__name__}.convex_log_cosh\n")
    x, y = noisy_rows({}, SEED)
    groups = regjax.fit_groups(x, y[:, None], loss="convex.yaml", out="run", plots=False)
    for result in (groups, regjax.load("run")):
        assert not result[0].typed.reference.is_local
        assert "finite differences" in str(result)
        assert "finite differences" in str(result[0])


@pytest.mark.parametrize("step", ["7h13min", "1001ms", "700ns"])
def test_a_groups_own_dates_are_not_extrapolated(step):
    moments = pd.date_range("2024-01-01", periods=120, freq=step, unit="ns")
    rows = pd.DataFrame({"t": moments, "y": np.sin(np.arange(120)), "g": np.arange(120) // 6})
    groups = regjax.fit_groups("t", "y", by="g", data=rows)
    for name, own in rows.groupby("g"):
        found = groups[name].predict(own, interval=True)
        assert not found.extrapolated.any()
        line = np.polyval(np.polyfit(np.arange(6), own.y, 1), np.arange(6))
        assert_allclose(found.prediction, line, atol=1e-9)
