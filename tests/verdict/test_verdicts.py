"""A verdict must be true whatever the user's functions are.

Expected values are from statsmodels or SciPy.
"""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.core import loop
from regjax.running import shared
from regjax.starts.search import FoundStarts
from tests.helpers import advice, verdicts
from tests.helpers.verdicts import cauchy, decay, hill, log_cosh, logistic, peak, poisson, relative

X = np.linspace(0, 10, 40)
COUNTS = np.arange(6), np.array([20, 26, 39, 47, 70, 88])


def check(fit, coefficients, rtol=1e-7):
    assert (fit.status, fit.failed_checks) == ("converged", [])
    assert_allclose([fit.coefficients, fit.exact.coefficients], [coefficients] * 2, rtol)


@pytest.mark.parametrize("init", [[3.878, 0], None])
def test_a_poisson_loss(init):
    check(regjax.fit(*COUNTS, loss=poisson, init=init), [3.003440002, 0.299067780], 1e-8)
    assert regjax.fit(*COUNTS, loss=poisson, init=init, steps=0).status == "unfinished"


def test_the_mean_of_y_need_not_be_a_prediction():
    check(
        regjax.fit(COUNTS[0], COUNTS[1] * 1e9, loss=poisson),
        [3.003440002 + np.log(1e9), 0.299067780],
        1e-8,
    )


def test_a_relative_loss():
    y = np.exp(-2 * X) * (1 + 0.1 * np.sin(7 * X))
    fit = regjax.fit(
        X, y, model=lambda p, x: p[0] * jnp.exp(-p[1] * x), init=[1.5, 2], loss=relative
    )
    check(fit, [0.99374023, 2.00046610])


@pytest.mark.parametrize(("loss", "outlier"), [(log_cosh, 1e9), (log_cosh, 1e30), ("mae", 1e30)])
def test_an_outlier_does_not_hide_a_wrong_fit(loss, outlier):
    y = np.where(np.arange(40) == 7, outlier, 2 * X + 1 + 0.1 * np.sin(7 * X))
    own = {"model": lambda p, x: p[0] + p[1] * x} if loss == "mae" else {}
    fit = regjax.fit(X, y, loss=loss, init=[0, 0], steps=0, **own)
    assert (fit.status, fit.failed_checks) == ("unfinished", [])


def test_a_loss_without_a_minimum_does_not_converge():
    x = np.column_stack([X, X > 8])
    y = np.where(X > 8, 1, np.arange(40) % 2)  # the second column's rows are all ones
    fit = regjax.fit(x, y, loss=logistic)
    assert fit.status == "stalled" and not fit.failed_checks


def test_a_loss_that_ties_its_rows_together():
    y = 1e9 + X + np.sin(7 * X)
    fit = regjax.fit(X[:37], y[:37], loss=lambda p, y: jnp.sqrt(jnp.mean((p - y) ** 2)))
    check(fit, np.polyfit(X[:37], y[:37] - 1e9, 1)[::-1] + np.array([1e9, 0]), 1e-6)


def test_a_model_that_ties_its_rows_together():
    x, y = X[:37], np.sin(X[:37])
    fit = regjax.fit(
        x, y, model=lambda p, x: p[0] + p[1] * (x - x.mean()), init=[1, 1], optimizer="sgd"
    )
    check(fit, [y.mean(), np.polyfit(x, y, 1)[0]])


def test_arrays_inside_a_jitted_function_are_seen():
    def weighted(w):
        return jax.jit(lambda p, y: w * (p - y) ** 2)

    def scaled(w):
        return jax.jit(lambda p, x: p[0] * w * x)

    x, y, w = np.arange(1, 9), [1, 2, 3, 4, 10, 20, 30, 40], np.repeat([1.0, 0.0], 4)
    fits = [regjax.fit(x, y, loss=weighted(each), optimizer="sgd", lr=0.5) for each in (w, 1 - w)]
    assert_allclose([fit.coefficients for fit in fits], [[0, 1], [-40, 10]], atol=1e-8)
    options = {"init": [1], "optimizer": "sgd", "lr": [0.5], "plots": False}
    sweeps = [
        regjax.sweep(x, x, model=scaled(np.full(8, k)), out=f"by{k}", **options) for k in (2.0, 4.0)
    ]
    assert_allclose([sweep.best.coefficients for sweep in sweeps], [[0.5], [0.25]])
    with pytest.raises(regjax.InputError, match="other code"):
        regjax.sweep(x, x, model=scaled(np.full(8, 4.0)), out="by2.0", **options)


def test_a_corrected_derivative_rule_is_seen():
    def model(factor):
        square = jax.custom_jvp(lambda a: a * a)
        square.defjvps(lambda tangent, _, a: factor * a * tangent)
        return lambda p, x: square(p[0]) * x

    wrong, right = (
        regjax.fit(X, 4 * X, model=model(k), init=[1], optimizer="sgd", steps=999)
        for k in (2.002, 2)
    )
    assert "gradient" in wrong.failed_checks
    check(right, [2])


@pytest.mark.parametrize("steepness", [0.8, 1, 1.2])
@pytest.mark.parametrize(
    "model", [hill, lambda p, x: p[0] + (p[3] - p[0]) / (1 + (p[2] / x) ** p[1])]
)
def test_a_zero_dose(model, steepness):
    dose, effect = [0, 1, 3, 10, 30, 100, 300], [0.11, 0.35, 0.72, 1.31, 1.78, 2.02, 2.11]
    fit = regjax.fit(dose, effect, model=model, init=[0.1, steepness, 10, 2])
    check(fit, [0.108575, 1.022725, 6.980837, 2.150449], 5e-6)
    assert_allclose(fit.exact.stderr, [0.00635, 0.01277, 0.09951, 0.00706], atol=5e-6)
    assert np.isfinite(fit.predict([0], interval=True).upper).all()


@pytest.mark.parametrize("shift", [0, 1.7e9 - 1550])
def test_a_narrow_peak_far_from_zero(shift):
    x = np.linspace(1545.7, 1554.7, 200)
    y = 5 + 100 * np.exp(-((x - 1550.2) ** 2) / 0.18) + np.sin(40 * x)
    best = verdicts.polish(lambda p: peak(p, x - 1550, np) - y, [100, 0.2, 0.4, 5])
    fit = regjax.fit(x + shift, y, model=peak, init=[80, 1550.29 + shift, 0.55, 1])
    assert (fit.status, fit.failed_checks) == ("converged", []) and fit.gradient_error < 1e-4
    assert_allclose(fit.coefficients - [0, 1550 + shift, 0, 0], best, 1e-5)


def test_a_start_on_a_plateau_passes_the_gradient_check():
    x = np.linspace(1, 10, 60)
    fit = regjax.fit(x, 2 * np.exp(-0.5 * x) + 1, model=decay, init=[2, 35, 1])
    assert fit.failed_checks == [] and fit.gradient_error < 1e-4


@pytest.mark.parametrize(
    "options", [{}, {"loss": "mae", "batch_size": 7}, {"loss": cauchy, "optimizer": "sgd"}]
)
def test_the_gradient_check_sees_the_loops_own_gradient(cubic, options, monkeypatch):
    right = loop.sum_over_blocks

    def wrong(*arguments):
        found = right(*arguments)
        return (found[0], 1.001 * found[1]) if isinstance(found, tuple) else found

    monkeypatch.setattr(loop, "sum_over_blocks", wrong)
    own = options | {
        "optimizer": lambda lr: optax.sgd(lr * 1.0007)
    }  # a program that no other test shares
    assert regjax.fit(*cubic, steps=5, **own).failed_checks == ["gradient"]


@pytest.mark.parametrize(("outlier", "delta"), [(1e7, 1e6), (1e14, 1e6)])
def test_huber_with_a_huge_delta(outlier, delta):
    x = np.arange(20.0)
    y = np.where(x == 7, outlier, np.sin(x))
    fit = regjax.fit(x, y, loss="huber", delta=delta)
    assert (fit.status, fit.failed_checks) == ("converged", [])
    inner = np.vander(x[x != 7], 2, True)  # the outlier pulls with a force of delta
    best = np.linalg.solve(inner.T @ inner, inner.T @ y[x != 7] + delta * np.array([1, 7]))
    assert_allclose(fit.exact.coefficients, best, 1e-9)
    assert_allclose(fit.coefficients, best, 1e-2)


@pytest.mark.parametrize(
    ("name", "factory", "options"),
    [
        ("sgd", optax.sgd, {"lr": 1.001, "steps": 50}),
        ("nesterov", lambda lr: optax.sgd(lr, 0.9, nesterov=True), {"lr": 0.68, "steps": 50}),
        ("lbfgs", optax.lbfgs, {}),
        ("rmsprop", optax.rmsprop, {"steps": 500}),
    ],
)
def test_an_optimizers_spelling_changes_nothing(cubic, name, factory, options):
    named, own = (
        regjax.fit(*cubic, model="poly", optimizer=each, **options) for each in (name, factory)
    )
    for key in ("status", "cause", "remedy", "steps"):
        assert named.record[key] == own.record[key]
    assert (
        named.record["settings"]["lr"] == own.record["settings"]["lr"]
        and "optimizer" not in own.remedy
    )


def test_advice_keeps_an_optimizer_that_warms_up(cubic):
    def warm(lr):
        return optax.chain(optax.apply_every(8), optax.sgd(lr / 8))

    remedy = regjax.fit(*cubic, optimizer=warm, steps=30).remedy
    assert (
        "optimizer" not in remedy
        and regjax.fit(*cubic, optimizer=warm, **remedy).status == "converged"
    )


def test_a_line_search_ends_where_the_loss_is_all_rounding():
    """Here optax's zoom search has been neither done nor failed, which no signal interrupts."""
    script = """
import jax.numpy as jnp, numpy as np, regjax
def wave(p, x, xp=jnp): return p[0] * xp.exp(-p[1] * x) * xp.cos(p[2] * x + p[3])
x, noise = np.linspace(0, 10, 100), np.random.default_rng(3).standard_normal(200)[100:]
y = wave([2, 0.2, 3, 0.5], x, np) + 0.05 * noise
fit = regjax.fit(x, y, model=wave, init=[1, 0.1, 1, 1], starts=1000, optimizer="lbfgs")
assert fit.status == "converged" and abs(abs(fit.coefficients[2]) - 3) < 0.01
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_advice_drops_a_bad_start():
    x = np.arange(2000, 2020)
    options = {"model": "poly", "degree": 2, "optimizer": "adam", "init": [1, 1, 1]}
    remedy = regjax.fit(x, np.sin(x), **options).remedy
    assert (
        remedy["init"] is None
        and regjax.fit(x, np.sin(x), **options | remedy).status == "converged"
    )


@pytest.mark.parametrize(
    "kind", ["poisson", "gamma", "logistic", "relative", "log_cosh", "cauchy", "hill", "peak"]
)
def test_a_slice_of_the_verdict_trial(kind, monkeypatch):
    monkeypatch.setattr(verdicts, "ROWS", (60,))
    monkeypatch.setattr(verdicts, "DEGREES", (2,))
    outcomes = [verdicts.trial(kind, seed) for seed in range(10)]
    assert not [outcome for _, outcome in outcomes if verdicts.is_fault(outcome)]
    assert {outcome for hindered, outcome in outcomes if not hindered} == {"converged"}


def test_the_verdict_trial_sees_a_false_verdict(monkeypatch):
    monkeypatch.setattr(verdicts, "ROWS", (60,))
    monkeypatch.setattr(verdicts, "DEGREES", (2,))
    fit = regjax.fit
    monkeypatch.setattr(
        regjax, "fit", lambda *data, **options: fit(*data, **options | {"steps": 0, "tol": 1e9})
    )
    assert verdicts.trial("poisson", 0)[1] == "false converged"


def test_a_slice_of_the_advice_trial():
    cured = [advice.trial(seed, seed % 2, ["sgd"]) for seed in range(12)]
    assert False not in cured and cured.count(True) >= 8


def test_a_failed_run_does_not_show_the_optimum_s_scores_as_its_own():
    x, y = [1, 2, 3, 4, 5], [1.1, 1.9, 3.2, 3.8, 5.1]
    assert "; the optimum's adjusted R²" in str(regjax.fit(x, y, lr=1e-6, steps=10))
    assert "; adjusted R²" in str(regjax.fit(x, y))


@pytest.mark.parametrize("seed", [0, 2, 3, 11])
def test_a_slice_of_the_dose_response_trial(seed):
    followed = advice.dose_trial(seed)
    assert followed.converges
    assert followed.beside_least <= advice.NEAR_THE_LEAST


def cross_entropy(prediction, y):
    return optax.sigmoid_binary_cross_entropy(prediction, y)


ROWS = np.arange(20.0)
STEP = 1.0 * (ROWS > 8)


@pytest.mark.parametrize(
    ("x", "y", "loss"),
    [
        (ROWS, STEP, logistic),
        (ROWS, STEP, cross_entropy),
        (ROWS, 1.0 * (ROWS > 14), cross_entropy),
        (np.append(ROWS, 8), np.append(STEP, 1), logistic),  # both labels on the boundary
        (STEP, (1 - STEP) * ROWS, poisson),  # a level with no counts
    ],
)
def test_separated_rows_have_no_optimum(x, y, loss):
    fit = regjax.fit(x, y, loss=loss)
    assert "there is no optimum" in str(fit).splitlines()[0]
    assert "separates the rows" in fit.advice[0]
    assert fit.remedy == {}
    assert fit.failed_checks == []


def test_rows_that_barely_overlap_have_an_optimum():
    y = STEP.copy()
    y[8:10] = 1, 0
    assert regjax.fit(ROWS, y, loss=logistic).status == "converged"


def test_a_loss_that_reaches_its_minimum_is_not_said_to_have_none():
    def squared_hinge(prediction, y):
        return jnp.maximum(0, 1 - (2 * y - 1) * prediction) ** 2

    assert "separates" not in str(regjax.fit(ROWS, STEP, loss=squared_hinge))


def test_redundant_parameters_get_a_consistent_verdict_and_no_untried_advice():
    fit = regjax.fit(X, 2 * X + np.sin(X), formula="a*b*x")
    assert str(fit).splitlines()[0].endswith("since some parameters are not determined here")
    assert all("starts=64" not in sentence for sentence in fit.advice)
    assert fit.advice[-1].startswith("No other settings were found")
    assert fit.remedy == {}


def test_a_failed_search_is_not_blamed_on_the_data(monkeypatch):
    on_a_plateau = np.array([[0.0, 1e300]])
    no_twin = np.full(on_a_plateau.shape[1], np.nan)
    monkeypatch.setattr(
        shared, "search", lambda *_, **__: FoundStarts(on_a_plateau, on_a_plateau, 0, no_twin)
    )
    fit = regjax.fit(X + 1, 3 * np.exp(-X), formula="a*exp(-k*x)")
    assert fit.advice[0].startswith("The search for a start found no fit")
    assert "data do not" not in str(fit)
