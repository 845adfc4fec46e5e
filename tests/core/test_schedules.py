import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import regjax

STEPS, RATE = 60, 0.02
RAW = {"scaling": "none", "steps": STEPS, "tol": 0, "lr": RATE}


def by_hand(x, y, optimizer, schedule, batches=(slice(None),)):
    """Each step's parameters. Optax counts steps in int32, from which it would derive float32."""
    with jax.enable_x64(True):
        optimizer = optimizer(lambda count: schedule(np.int64(count)))
        params, path = np.zeros(2), [np.zeros(2)]
        state = optimizer.init(params)
        for step in range(STEPS):
            rows = batches[step % len(batches)]
            r = params[0] + params[1] * x[rows] - y[rows]
            gradient = 2 * np.array([r.mean(), (r * x[rows]).mean()])
            updates, state = optimizer.update(gradient, state, params)
            params = params + np.asarray(updates)
            path.append(params)
    return np.array(path)


def halved_at_20(step):
    return 1.0 if step < 20 else 0.5


CASES = {
    "a warm-up before a named schedule": (
        {"schedule": "cosine", "warmup": 10},
        lambda: optax.warmup_cosine_decay_schedule(0, RATE, 10, STEPS),
    ),
    "a warm-up alone": ({"warmup": 7}, lambda: optax.linear_schedule(0, RATE, 7)),
    "a factory by name": (
        {"schedule": "optax.warmup_cosine_decay_schedule", "warmup_steps": 5, "end_value": 0.1},
        lambda: optax.warmup_cosine_decay_schedule(0, RATE, 5, STEPS, RATE / 10),
    ),
    "a factory that mistakes arrays": (
        {"schedule": optax.cosine_onecycle_schedule},
        lambda: optax.cosine_onecycle_schedule(STEPS, RATE),
    ),
    "a built schedule": (
        {"schedule": optax.piecewise_constant_schedule(1.0, {9: 0.5})},
        lambda: optax.piecewise_constant_schedule(RATE, {9: 0.5}),
    ),
    "plain Python": ({"schedule": halved_at_20}, lambda: lambda step: RATE * halved_at_20(step)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_steps_are_those_of_an_optax_loop(cubic, case):
    options, schedule = CASES[case]
    history = regjax.fit(*cubic, optimizer="adam", **RAW, **options).history
    with jax.enable_x64(True):
        schedule = schedule()
        rates = [schedule(np.int64(step)) for step in range(STEPS + 1)]
    assert_allclose(history[["intercept", "x"]], by_hand(*cubic, optax.adam, schedule), 1e-12)
    assert_allclose(history.rate, rates, 1e-12, 1e-17)


def test_without_shuffling_the_rows_come_in_order(cubic):
    batches = [slice(first, first + 8) for first in range(0, 60, 8)]
    expected = by_hand(*cubic, optax.sgd, lambda step: RATE, batches)
    for seed in (0, 1):
        fit = regjax.fit(*cubic, batch_size=8, shuffle=False, schedule="constant", seed=seed, **RAW)
        assert_allclose(fit.history[["intercept", "x"]], expected, 1e-12)


def test_functions_of_one_name_stay_apart_in_a_sweep(cubic):
    schedules = [optax.linear_schedule(1, end, 30) for end in (0.1, 0.5)]
    table = regjax.sweep(*cubic, schedule=schedules, **RAW).table
    assert table.schedule.nunique() == table.gap.nunique() == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": "optax.linear_schedule"}, "needs schedule.end_value"),
        ({"schedule": lambda step: 1 - step / 50_000}, "negative rate"),
        ({"schedule": lambda step: [step, step]}, "must take a step"),
        ({"schedule.warmup": -1}, "whole number"),
        ({"schedule": "cosine", "schedule.alfa": 0.1}, "signature of its factory"),
    ],
)
def test_bad_schedules(cubic, options, message):
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(*cubic, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"schedule": "optax.constant_schedule", "value": 100.0}, "rate too large"),
        ({"warmup": 500, "steps": 100}, "too few steps"),
        ({"schedule": "halving", "half_life": 0.5}, "rate too small"),
    ],
)
def test_advice_allows_for_the_schedule(cubic, options, cause):
    fit = regjax.fit(*cubic, **options)
    given = {key: fit.record["settings"][key] for key in fit.record["settings"] if "sched" in key}
    again = regjax.fit(*cubic, **given | {"steps": options.get("steps", 10**5)} | fit.remedy)
    assert (fit.record["cause"], again.status) == (cause, "converged")
