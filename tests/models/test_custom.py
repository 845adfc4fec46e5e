"""A user's own model or loss."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit, minimize

import regjax

X = np.linspace(0, 10, 50)
Y = 2 * np.exp(-0.6 * X) + 1 + np.random.default_rng(2).normal(0, 0.05, 50)
START = [1.0, 0.1, 0.0]


def decay(p, x):
    return p[0] * jnp.exp(-p[1] * x) + p[2]


def plain(x, a, k, c):
    return a * np.exp(-k * x) + c


BEST, COVARIANCE = curve_fit(plain, X, Y, START, xtol=1e-14, ftol=1e-14)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e6, 1e-6), (1e-6, 1e9)])
def test_one_rate_suits_parameters_of_any_size(x_unit, y_unit):
    units = np.array([y_unit, 1 / x_unit, y_unit])
    fit = regjax.fit(X * x_unit, Y * y_unit, model=decay, init=START * units)
    assert (
        (fit.status, fit.failed_checks) == ("converged", [])
        and "local optimum" in str(fit)
        and "Trained by lm" in str(fit)
    )
    assert_allclose(
        [fit.coefficients / units, fit.exact.stderr / units],
        [BEST, np.sqrt(np.diag(COVARIANCE))],
        1e-6,
    )


def test_named_parameters_and_several_columns(plane):
    fit = regjax.fit(
        *plane, model=lambda p, x: x @ p["w"] + p["bias"], init={"w": [0, 0, 0], "bias": 0}
    )
    linear = regjax.fit(*plane)
    assert fit.status == "converged" and fit.terms == ["w[0]", "w[1]", "w[2]", "bias"]
    assert_allclose(
        fit.predict(plane[0], interval=True).upper,
        linear.predict(plane[0], interval=True).upper,
        1e-9,
    )


def test_sweeps_and_comparisons():
    sweep = regjax.sweep(
        X, Y, model=decay, init=START, optimizer="adam", lr=[1e-5, 0.1], steps=5000
    )
    assert list(sweep.table.status) == ["unfinished", "converged"]
    ranking = regjax.rank_optimizers(
        X, Y, model=decay, init=START, optimizers=["sgd", "momentum"], steps=1000
    )
    assert ranking.table.solved.all()
    assert_allclose(ranking.best.coefficients, BEST, 1e-2)


def test_a_kinked_loss():
    fit = regjax.fit(X, Y, model=decay, init=START, loss="mae")
    peer = minimize(
        lambda p: np.abs(plain(X, *p) - Y).mean(), BEST, method="Nelder-Mead", tol=1e-12
    )
    assert (fit.status, fit.failed_checks) == ("converged", []) and fit.exact.loss <= peer.fun * (
        1 + 1e-9
    ) <= fit.loss * 1.001


def test_an_own_loss(cubic):
    def log_cosh(prediction, y):
        return jnp.logaddexp(prediction - y, y - prediction)

    x, y = cubic
    fit = regjax.fit(x, y, model="poly", loss=log_cosh)
    assert (fit.status, fit.failed_checks, fit.exact.stderr) == ("converged", [], None)
    a = np.vander(x, 4, True)
    assert np.abs(np.tanh(a @ fit.coefficients - y) @ a).max() < 1e-6
    assert_allclose(fit.predict(x), a @ fit.coefficients)


@pytest.mark.parametrize(
    ("model", "init", "named"),
    [
        (lambda p, x: p[0] * p[1] * x + p[2], [1, 1, 1], "p[0], p[1] here"),
        (lambda p, x: p[0] * (1 - jnp.exp(-p[1] * (x + 1))), [1, 500], "p[1] to +infinity"),
    ],
)
def test_undetermined_parameters_are_named(model, init, named):
    fit = regjax.fit(X, Y, model=model, init=init, optimizer="adam", steps=3000)
    assert fit.status == "stalled" and named in fit.advice[0] and fit.exact.stderr is None


def test_a_maximum_is_not_an_optimum():
    fit = regjax.fit(
        [1, -1],
        [3, 1],
        model=lambda p, x: jnp.where(x > 0, jnp.cos(p[0]), jnp.sin(p[0])),
        init=[np.arctan2(-1, -3)],
        steps=0,
    )
    assert fit.status != "converged"


def test_starts_report_the_distinct_optima():
    y = np.exp(-((X - 3) ** 2)) + 2 * np.exp(-((X - 8) ** 2))
    options = {"model": lambda p, x: p[0] * jnp.exp(-((x - p[1]) ** 2)), "init": [1, 3.5]}
    fit = regjax.fit(X, y, starts=40, **options)
    assert fit.status == "converged" and sum(optimum["starts"] for optimum in fit.optima) <= 40
    assert_allclose([optimum["coefficients"] for optimum in fit.optima[:2]], [[2, 8], [1, 3]], 1e-3)
    assert fit.figures[-2:] == ["contours", "surface"] and fit.save().exists()


def test_a_wrong_derivative_fails_the_gradient_check():
    fit = regjax.fit(
        X,
        Y,
        model=lambda p, x: p[0] * x + jax.lax.stop_gradient(p[0]) * x,
        init=[1.0],
        optimizer="sgd",
        steps=10,
    )
    assert "gradient" in fit.failed_checks


def test_a_changed_global_is_not_met_by_a_stale_compile():
    power = 1

    def model(p, x):
        return p[0] * x**power

    for power in (1, 2):
        assert_allclose(
            regjax.fit(
                X, 3 * X**power, model=model, init=[1], optimizer="sgd", lr=0.5
            ).coefficients,
            [3],
        )


def with_numpy(p, x):
    return np.exp(p[0] * x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": with_numpy}, "with_numpy uses NumPy.*jax.numpy"),
        ({"model": lambda p, x: x if p[0] > 0 else -x}, "jax.numpy.where"),
        ({"model": lambda p, x: (p[0] * x)[:, None]}, r"shape \(50, 1\), not \(50,\)"),
        ({"model": lambda p, x: jnp.log(p[0] - x)}, "NaN or infinite at the start"),
        ({"model": lambda p, x: jnp.sqrt(p[0] - 1) * x}, "The derivative of"),
        (
            {"model": lambda p, x: jnp.round(p[0] * x).astype(int)},
            "int64 values, which have no gradient",
        ),
        (
            {
                "model": lambda p, x: jax.lax.while_loop(
                    lambda v: v[1] < 9, lambda v: 2 * v, p[0] * x
                )
            },
            "jax.lax.scan",
        ),
        ({"model": lambda p, x: p[0] * x * X, "batch_size": 5}, "only on all 50 rows"),
        ({"model": lambda p, x: (p[0] * x).astype(jnp.float32)}, "returned float32"),
        ({"model": decay}, "decay reads past the end of init"),
        ({"model": lambda x, a, b: a * x + b}, r"must take \(params, x\)"),
        ({"model": decay, "init": None}, "needs init"),
        ({"model": "custom", "function": "nowhere.decay"}, "Cannot import nowhere.decay"),
        ({"loss": lambda a, b: (a - b)[:3], "init": None}, "returned shape"),
    ],
)
def test_mistakes_name_the_function_and_the_fix(options, message):
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(X, Y, **{"init": [1.0]} | options)


def test_the_command_line_and_loading(process):
    Path("curves.py").write_text(
        "import jax.numpy as jnp\nprint('imported')\n"
        "def decay(p, x): return p['a'] * jnp.exp(-p['k'] * x) + p['c']"
    )
    pd.DataFrame({"t": X, "level": Y}).to_csv("a.csv", index=False)
    process(
        "train",
        "model=custom",
        "model.function=curves.decay",
        "init={a:1,k:0.1,c:0}",
        "data.path=a.csv",
        "out=run",
    )
    assert_allclose(regjax.load("run").coefficients, BEST, 1e-6)
    refused = process("predict", "run=run", "at=[2]", code=2)
    assert "model.function=curves.decay" in refused and "imported\n" not in refused
    process("predict", "run=run", "at=[2]", "model.function=curves.decay", "out=new")
    assert pd.read_csv("new/predictions.csv").prediction[0] == pytest.approx(plain(2, *BEST))
