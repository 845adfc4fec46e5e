"""The loop against NumPy's textbook updates, the two checks, and the advice."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax import models
from regjax.config.groups import shipped
from regjax.core import compiled, losses
from regjax.models import functions

SLOPES = {
    "mse": lambda r: 2 * r,
    "half_mse": lambda r: r,
    "mae": np.sign,
    "huber": lambda r: np.clip(r, -1, 1),
    "quantile": lambda r: np.sign(r) / 2,
}


def textbook(a, y, loss, lr, batches, momentum=0.0):
    w, velocity, path = np.full(a.shape[1], 0.5), 0.0, []
    for rows in batches:
        path.append(w)
        velocity = momentum * velocity + a[rows].T @ SLOPES[loss](a[rows] @ w - y[rows]) / len(
            y[rows]
        )
        w = w - lr * velocity
    return np.array([*path, w])


@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize(("optimizer", "momentum"), [("sgd", 0), ("momentum", 0.9)])
def test_each_raw_step_is_the_textbook_update(cubic, loss, optimizer, momentum):
    x, y = cubic
    options = {"scaling": "none", "schedule": "constant", "tol": 0, "steps": 600, "init": [0.5] * 3}
    fit = regjax.fit(
        x, y, model="poly", degree=2, loss=loss, optimizer=optimizer, lr=1e-3, **options
    )
    path = textbook(np.vander(x, 3, True), y, loss, 1e-3, [slice(None)] * 600, momentum)
    assert_allclose(fit.history[fit.terms], path, 1e-12, 1e-12)
    assert list(fit.history.step) == list(range(601))
    if loss == "mse":
        assert_allclose(
            fit.history.loss, np.mean((path @ np.vander(x, 3, True).T - y) ** 2, axis=1), 1e-12
        )


@pytest.mark.parametrize("size", [1, 7])
def test_mini_batches_visit_every_row_once_an_epoch(cubic, size):
    x, y = cubic
    fit = regjax.fit(
        x,
        y,
        scaling="none",
        schedule="constant",
        lr=0.01,
        init=[0.5, 0.5],
        batch_size=size,
        epochs=3,
        seed=4,
    )
    rng = np.random.default_rng([4, 1])
    batches = [
        order[i : i + size]
        for order in [rng.permutation(60) for _ in range(3)]
        for i in range(0, 60, size)
    ]
    assert_allclose(
        fit.history[fit.terms], textbook(np.vander(x, 2, True), y, "mse", 0.01, batches), 1e-12
    )


@pytest.mark.parametrize("ddof", [0, 1])
def test_standard_scaling_is_the_textbooks(cubic, ddof):
    x, y = cubic
    z = np.vander((x - x.mean()) / x.std(ddof=ddof), 4, True)
    z[:, 1:] = (z - z.mean(0))[:, 1:] / z.std(0, ddof=ddof)[1:]
    theta = np.zeros(4)
    for _ in range(25):
        theta = theta - 0.1 * z.T @ (z @ theta - y) / 60
    fit = regjax.fit(x, y, model="poly", loss="half_mse", scaling="standard", steps=25, ddof=ddof)
    assert_allclose(fit.record["standardized"]["coefficients"], theta, 1e-11)
    assert_allclose(fit.record["standardized"]["exact"], np.linalg.lstsq(z, y)[0], 1e-11)


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("cosine", (1 + np.cos(np.pi * np.arange(4) / 4)) / 2),
        ("exponential", 1e-10 ** (np.arange(4) / 4)),
    ],
)
def test_schedules(schedule, shares):
    fit = regjax.fit(
        [1, 1],
        [1, 1],
        model="origin",
        loss="mae",
        scaling="none",
        lr=0.1,
        steps=4,
        schedule=schedule,
    )
    assert_allclose(fit.history.x[1:], np.cumsum(0.1 * shares), 1e-14)


@pytest.mark.parametrize("scaling", ["whiten", "standard", "none"])
def test_no_steps_give_the_cost_at_init(cubic, scaling):
    x, y = cubic
    fit = regjax.fit(x, y, model="poly", degree=2, init=[1, -2, 3], steps=0, scaling=scaling)
    assert_allclose(fit.coefficients, [1, -2, 3], 1e-13)
    assert (fit.status, fit.loss) == (
        "unfinished",
        pytest.approx(np.mean((1 - 2 * x + 3 * x**2 - y) ** 2), 1e-13),
    )


def test_a_numeric_tol_stops_at_the_first_step_under_it(cubic):
    fit = regjax.fit(*cubic, tol=1e-4)
    assert fit.status == "converged" and fit.history.gap.iloc[-2] > 1e-4 >= fit.gap
    assert fit.gap == pytest.approx(
        (fit.metrics["train"]["mse"] - fit.exact.loss) / cubic[1].var(), 1e-9
    )


def test_models_work_under_grad_and_jit():
    x, p = np.array([[1.0, 2.0], [3.0, -1.0]]), np.arange(1.0, 7)
    a, b = x.T
    for model, size, features in [
        (models.origin, 2, [a, b]),
        (models.linear, 3, [a**0, a, b]),
        (models.poly, 5, [a**0, a, b, a * a, b * b]),
        (lambda p, x: models.poly(p, x, interactions=True), 6, [a**0, a, b, a * a, a * b, b * b]),
    ]:
        assert_allclose(model(p[:size], x), p[:size] @ np.array(features))
        assert_allclose(jax.jit(jax.jacrev(model))(p[:size], x), np.transpose(features))
    assert models.poly(np.array([0.0, 0, 0, 0, 1]), np.array([100_000], np.int32)) == 1e20
    with pytest.raises(ValueError, match="shape"):
        losses.mse(jnp.ones((3, 1)), jnp.ones(3))
    assert jax.grad(losses.mae)(jnp.ones(1), jnp.ones(1)) == 0


def test_interactions(plane):
    x, y = plane
    fit = regjax.fit(x[:, :2], y, model="poly", degree=2, interactions=True)
    a, b = x[:, :2].T
    assert fit.terms == ["intercept", "x0", "x1", "x0^2", "x0*x1", "x1^2"]
    expected = np.linalg.lstsq(np.column_stack([a**0, a, b, a * a, a * b, b * b]), y)[0]
    assert_allclose([fit.coefficients, fit.exact.coefficients], [expected] * 2, 1e-8)


@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_a_wrong_model_fails_both_checks(cubic, loss, monkeypatch):
    monkeypatch.setattr(functions, "combine", lambda params, rows: 1.1 * params @ rows)
    fit = regjax.fit(*cubic, loss=loss, steps=2000)
    assert fit.failed_checks == ["gradient", "optimum"] and fit.status != "converged"
    assert "CHECK FAILED" in str(fit)


def test_a_wrong_loss_fails_both_checks(cubic, monkeypatch):
    monkeypatch.setattr(
        losses.absolute, "mae", lambda prediction, y: losses.quantile(prediction, y, 0.8)
    )
    fit = regjax.fit(*cubic, loss="mae", steps=2000)
    assert fit.failed_checks == ["gradient", "optimum"] and fit.status != "converged"


def test_wrong_features_fail_the_optimum_check(cubic, monkeypatch):
    from regjax.models.newton import NewtonBasis

    right = NewtonBasis.of_columns
    monkeypatch.setattr(
        NewtonBasis, "of_columns", lambda self, x: right(self, x + 1e-3 * np.sin(9 * x))
    )
    fit = regjax.fit(*cubic, steps=2000)
    assert fit.failed_checks == ["optimum"] and fit.status != "converged"


FAILURES = [
    ({"lr": 5}, "diverged", "rate too large"),
    ({"lr": 1.001, "steps": 50}, "diverged", "rate too large"),
    ({"lr": 1e300}, "diverged", "rate too large"),
    ({"lr": 1.0}, "stalled", "rate too large"),
    ({"lr": 1e-7}, "unfinished", "rate too small"),
    ({"steps": 10}, "unfinished", "too few steps"),
    ({"epochs": 10}, "unfinished", "too few steps"),
    ({"scaling": "none"}, "diverged", "rate too large"),
    ({"scaling": "none", "degree": 6, "lr": 1e-8}, "unfinished", "condition number"),
    ({"scaling": "standard", "degree": 8, "steps": 1000}, "unfinished", "condition number"),
    ({"optimizer": "momentum", "lr": 3}, "diverged", "rate too large"),
    (
        {"optimizer": "momentum", "optimizer.momentum": 0.9999, "steps": 1000},
        "stalled",
        "too much momentum",
    ),
    (
        {"optimizer": "adamw", "optimizer.weight_decay": 0.1, "steps": 5000},
        "unfinished",
        "weight decay",
    ),
    ({"optimizer": "rmsprop", "steps": 5000}, "stalled", "rate too large"),
    (
        {"batch_size": 4, "schedule": "constant", "steps": 5000},
        "stalled",
        "noise floor of mini-batches",
    ),
    ({"batch_size": 4, "epochs": 100}, "unfinished", "noise floor of mini-batches"),
    (
        {"batch_size": 4, "scaling": "standard", "schedule": "constant", "steps": 500},
        "stalled",
        "noise floor of mini-batches",
    ),
    ({"optimizer": lambda lr: optax.set_to_zero()}, "stalled", "the run does not move"),
    (
        {
            "optimizer": lambda lr: optax.chain(optax.add_decayed_weights(0.1), optax.sgd(lr)),
            "steps": 999,
        },
        "stalled",
        "weight decay",
    ),
    (
        {"schedule": "exponential", "schedule.end": 1e-20, "lr": 1e-3, "loss": "mae", "steps": 99},
        "unfinished",
        "rate too small",
    ),
    ({"optimizer": optax.scale, "lr": 1e-3}, "diverged", "steps uphill"),
    ({"batch_size": 4, "lr": 1e-7, "steps": 500}, "unfinished", "rate too small"),
    ({"loss": "mae", "schedule": "constant", "steps": 5000}, "stalled", "rate too large"),
    ({"loss": "mae", "lr": 1e-8, "steps": 5000}, "unfinished", "rate too small"),
    ({"loss": "mae", "batch_size": 4, "steps": 2000}, "unfinished", "noise floor of mini-batches"),
]


@pytest.mark.parametrize(("options", "status", "cause"), FAILURES)
def test_following_the_advice_converges(cubic, options, status, cause):
    fit = regjax.fit(*cubic, model="poly", **options)
    assert (fit.status, fit.record["cause"], fit.failed_checks) == (status, cause, [])
    if status == "unfinished":  # which claims that the run is still improving
        gaps = fit.history.set_index("step").gap
        assert gaps[gaps.index > fit.steps // 2].min() < gaps[gaps.index <= fit.steps // 2].min()
    assert fit.advice[-1].startswith("Run again with: ") and all(
        f"{key}=" in fit.advice[-1] for key in fit.remedy
    )
    assert regjax.fit(*cubic, model="poly", **options | fit.remedy).status == "converged"


@pytest.mark.parametrize("loss", ["mse", "mae"])
@pytest.mark.parametrize("optimizer", shipped("optimizer"))
def test_the_advice_works_for_every_optimizer(cubic, optimizer, loss):
    options = {
        "model": "poly",
        "loss": loss,
        "optimizer": optimizer,
        "scaling": "none",
        "lr": 1e-9,
        "steps": 3,
    }
    fit = regjax.fit(*cubic, **options)
    assert fit.status != "converged"
    assert regjax.fit(*cubic, **options | fit.remedy).status == "converged"


def test_the_test_rows_never_reach_training(cubic):
    x, y = cubic
    fit = regjax.fit(x, y, test_size=0.25, seed=3, scaling="standard", steps=5)
    train = fit.diagnostics().row.to_numpy() - 1
    test = np.setdiff1d(np.arange(60), train)
    assert len(test) == 15
    assert_allclose(
        fit.coefficients,
        regjax.fit(x[train], y[train], scaling="standard", steps=5).coefficients,
        1e-13,
    )
    assert fit.metrics["test"]["mse"] == pytest.approx(
        np.mean((np.polyval(fit.coefficients[::-1], x[test]) - y[test]) ** 2)
    )


def test_fit_leaves_jax_alone_and_compiles_once(cubic, compiles):
    x, y = cubic
    regjax.fit(x, y, schedule="cosine", steps=5)  # too few, so that finding the cause compiles too
    compiles.clear()
    regjax.fit(2 * x[:41], y[:41], lr=0.03, steps=77, scaling="standard", schedule="cosine")
    assert not compiles
    compiled.forget_programs()
    regjax.fit(x, y)
    assert compiles
    assert jnp.ones(1).dtype == jnp.float32


@pytest.mark.parametrize("batch_size", [None, 64])
def test_sparse_scoring_on_many_rows(batch_size):
    fit = regjax.fit(
        rows=60_000,
        model="poly",
        loss="mae",
        batch_size=batch_size,
        steps=3001,
        tol=1e-3 if batch_size else "auto",
    )
    assert (fit.status, fit.failed_checks) == ("converged", [])
    assert fit.loss == pytest.approx(fit.metrics["train"]["mae"], 1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lrr": 1}, "Unknown option 'lrr'. Did you mean 'lr'"),
        ({"lr": 0}, "lr must be a number above 0"),
        ({"lr": [0.1, 0.2]}, "regjax.sweep"),
        ({"steps": 1.5}, "whole number"),
        ({"model": "polly"}, "Did you mean 'poly'"),
        ({"degree": 2}, "model.degree does not apply to model=linear"),
        ({"b1": 0.5}, "optimizer.b1 does not apply"),
        ({"model": "poly", "degree": 51}, "from 1 to 50"),
        ({"init": [1]}, "2 coefficients: intercept, x"),
        ({"test_size": 0.999}, "Too few rows"),
        ({"steps": 5, "epochs": 5}, "not both"),
        ({"l2": 1, "loss": "mae"}, "l2 needs"),
        ({"at": ["abc"]}, "not a number"),
        ({"path": "a.csv"}, "one or the other"),
    ],
)
def test_bad_options(cubic, options, message):
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(*cubic, **options)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([1, 2, np.inf], [1, 2, 3], "Row 3, column 'x'.*infinite"),
        ([1, 2, 3], [1, 2], "3 rows"),
        ([1], [1], "Too few rows"),
        ([], [], "Too few rows"),
        ([1, 2, 3], [[1, 2]] * 3, "one column"),
        ([1j, 2, 3], [1, 2, 3], "complex"),
        ([1, "a", 3], [1, 2, 3], "'a' is not a number"),
        ([1e200, 2e200, 4e200], [1, 2, 3], "Rescale"),
        (np.ones((3, 1200)), [1, 2, 3], "limit of 1,000"),
    ],
)
def test_bad_arrays(x, y, message):
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(x, y)


NOISY = {"data": "spectrum", "data.features": 10, "data.rows": 1000, "data.condition": 30}
NOISY |= {"scaling": "none", "batch_size": 1, "schedule": "constant", "tol": 3e-3}


def test_one_lucky_mini_batch_is_not_convergence():
    fit = regjax.fit(**NOISY, lr=0.02, steps=20_000)
    assert (fit.status, fit.record["cause"]) == ("stalled", "noise floor of mini-batches")

    ends_there = regjax.fit(**NOISY, lr=0.02, steps=1092)  # its first step under tol
    assert ends_there.gap <= 3e-3
    assert ends_there.record["cause"] == "noise floor of mini-batches"
    assert "does not stay there" in str(ends_there)


def test_a_sweep_does_not_count_a_lucky_mini_batch_either():
    sweep = regjax.sweep(**NOISY, lr=[0.02, 0.021], steps=20_000)
    assert list(sweep.table.status) == ["stalled", "stalled"]


@pytest.mark.parametrize("model", [{}, {"formula": "a + b*x", "init": {"a": 0, "b": 0}}])
def test_a_run_on_mini_batches_ends_once_it_has_stayed_converged(model):
    x = np.linspace(-1, 1, 40)
    options = {"optimizer": "sgd", "lr": 0.05, "batch_size": 4, "schedule": "constant", "tol": 1e-3}
    fit = regjax.fit(x, 1 + 2 * x + 0.01 * np.sin(40 * x), **options, **model)
    since = fit.history.query("gap > 1e-3").step.max() + 1
    assert fit.status == "converged"
    assert fit.steps == 2 * since + 8

    brief = regjax.fit(x, 1 + 2 * x + 0.01 * np.sin(40 * x), **options, **model, steps=since + 1)
    assert (brief.status, brief.steps) == ("converged", since + 1)
