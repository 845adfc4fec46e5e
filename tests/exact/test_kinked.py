"""MAE, quantiles and Huber: the last digits, ties, and screened rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, linprog

import regjax
from regjax.exact.kinked.duality import KinkedFit
from regjax.exact.kinked.robust import by_newton
from regjax.exact.losses import ExactLoss
from regjax.training import screens
from tests.helpers.skewed import digits, make_problem


def linear_program(x, y, q=0.5, least_loss=None, direction=None):
    """A quantile fit by HiGHS; or, among those with the least loss, the furthest one way."""
    a, count = np.column_stack([np.ones(len(y)), x]), len(y)
    loss = np.concatenate([np.zeros(a.shape[1]), np.full(count, q), np.full(count, 1 - q)])
    program = {
        "A_eq": np.hstack([a, np.eye(count), -np.eye(count)]),
        "b_eq": y,
        "bounds": [(None, None)] * a.shape[1] + [(0, None)] * 2 * count,
    }
    if direction is None:
        found = linprog(loss, **program)
    else:
        found = linprog(np.pad(direction, (0, 2 * count)), [loss], [least_loss], **program)
    return found.x[: a.shape[1]], found.fun


def test_an_extreme_quantile_follows_a_wild_row():
    x = np.arange(20.0)
    y = np.append(99999999, (x / 10 + 0.1 * np.sin(7 * x))[1:])
    fit = regjax.fit(x, y, loss="quantile", q=0.99)
    assert fit.status == "converged"
    assert_allclose(fit.coefficients, [y[0], (y[-1] - y[0]) / 19], 1e-9)


@pytest.mark.parametrize("optimizer", ["shor", "sgd", "adam"])
def test_engel_to_eight_digits(reference, optimizer):
    x, y = np.loadtxt(reference / "classic/engel.csv", delimiter=",", skiprows=1)[:, -2:].T
    fit = regjax.fit(x, y, loss="mae", optimizer=optimizer)
    assert_allclose(fit.coefficients, linear_program(x, y)[0], 1e-8)
    assert "matches the exact answer (" in str(fit)


def test_skewed_problems_by_default():
    for seed in range(2000, 2010):
        _, x, y, options = make_problem(seed)
        fit = regjax.fit(x, y, **options)
        assert fit.status == "converged" and not fit.failed_checks
        assert not fit.exact.unique or digits(fit, x, y) >= 8


def test_the_verdict_claims_no_more_than_there_is(cubic):
    x, y = cubic
    fit = regjax.fit(x, y, loss="mae", tol=1e-6)
    apart = np.sqrt(np.mean((fit.predict(x) - np.polyval(linear_program(x, y)[0][::-1], x)) ** 2))
    claimed = int(str(fit).partition("exact answer to ")[2][0])
    assert 10.0 ** -(claimed + 2) < apart / y.std() < 10.0**-claimed
    assert "within tol of the exact answer" in str(regjax.fit(x, y, tol=0.1))


def test_ties_are_told_from_single_optima():
    told = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x, y = np.append([0, 1], rng.integers(0, 3, 8)), rng.integers(0, 6, 10)
        _, least = linear_program(x, y)
        way = rng.normal(size=2)
        ends = [linear_program(x, y, 0.5, least + 1e-9, sign * way)[0] for sign in (1, -1)]
        fit = regjax.fit(x, y, loss="mae")
        assert fit.exact.unique == np.allclose(*ends, atol=1e-5)
        assert ("Many fits tie" in str(fit)) != fit.exact.unique
        assert fit.loss == pytest.approx(2 * least / 10, rel=1e-9)
        told.append(fit.exact.unique)
    assert 5 < sum(told) < 25


def test_tuning_gets_plain_descent(cubic):
    def optimizer(**options):
        return regjax.fit(*cubic, loss="mae", steps=1, **options).record["settings"]["optimizer"]

    assert optimizer() == "shor"
    assert optimizer(lr=0.1) == optimizer(scaling="none") == optimizer(schedule="cosine") == "sgd"
    sweep = regjax.sweep(*cubic, loss="mae", scaling=["whiten", "standard"], steps=1)
    assert {facts["optimizer"] for facts in sweep.record["facts"]} == {"sgd"}


def paths(x, y, weights, options, rates):
    sweep = regjax.sweep(x, y, weights=weights, lr=rates, tol=0, steps=600, **options)
    assert sweep.is_trusted
    return sweep._histories.values()


@pytest.mark.parametrize(
    ("options", "weighted"),
    [
        ({"loss": "mae", "optimizer": "sgd"}, False),
        ({"loss": "quantile", "loss.q": 0.9, "optimizer": "momentum"}, True),
        ({"loss": "huber", "optimizer": "sgd", "scaling": "standard"}, False),
        ({"loss": "huber", "loss.delta": 3.0, "optimizer": "sgd"}, True),
    ],
)
def test_screened_steps_are_the_plain_ones(options, weighted, monkeypatch):
    rng, count = np.random.default_rng(1), 40_001
    x = rng.lognormal(0, 0.7, (count, 2))
    y = 5 + x @ [3, -2] + rng.standard_t(2, count)
    # Rates above the stable limit would magnify any rounding. Wild rows lower that limit.
    rates = np.geomspace(1e-4, 0.1, 4)
    if options.get("scaling") != "standard":
        y[:3], rates = [1e9, -1e9, 99999], rates / 1e4
    weights = rng.exponential(size=count) if weighted else None
    made, make = [], screens.Screens._make
    monkeypatch.setattr(screens.Screens, "_make", lambda *args: made.append(1) or make(*args))
    screened = paths(x, y, weights, options, rates)
    assert len(made) > 1  # so the centre has moved
    monkeypatch.setattr(screens, "_FEWEST_ROWS", np.inf)
    for ours, plain in zip(screened, paths(x, y, weights, options, rates), strict=True):
        size = np.abs(plain.coefficients).max()
        assert_allclose(ours.coefficients, plain.coefficients, 0, 1e-12 * size)
        assert_allclose(ours.gap, plain.gap, 1e-9, 1e-12)


@pytest.mark.parametrize("bend", [0.2, 1.0, 5.0])
def test_newtons_method_solves_huber_at_any_bend(bend):
    random, delta = np.random.default_rng(0), 2.0
    q = np.linalg.qr(random.normal(size=(200, 3)))[0].T
    y = [1.0, 2.0, 3.0] @ q + random.standard_t(2, 200)
    loss = ExactLoss(-delta / bend, delta / bend, bend)
    found = by_newton(KinkedFit(q, y, loss, None), q @ y)
    # Some releases of SciPy rescale the Jacobian in place, so it gets a copy.
    expected = least_squares(
        lambda p: p @ q - y, q @ y, lambda p: q.T.copy(), loss="huber", f_scale=delta, ftol=1e-15
    )
    assert_allclose(found.params, expected.x, rtol=1e-6)
