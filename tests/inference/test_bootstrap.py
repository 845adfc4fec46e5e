"""The bootstrap's draws, each against an independent solution under the same weights."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

from regjax import InputError
from regjax.exact.kinked import reweighted
from regjax.exact.solvers import solve
from regjax.inference.bootstrap import bootstrap_draws, draw_weights, widening
from tests.helpers.bootstrap import (
    SATURATION,
    coverage,
    in_user_units,
    log_cosh,
    saturation,
    solved,
)

DRAWS = 12
NEGLIGIBLE = 0.01  # of a standard error


def draws_and_weights(problem, curve):
    """The optima as they were solved, in the user's units."""
    distances = (bootstrap_draws(problem, curve, DRAWS, seed=3) - curve.exact) / widening(problem)
    weights = np.vstack(list(draw_weights(problem, DRAWS, seed=3)))
    return in_user_units(curve, curve.exact + distances), weights[:DRAWS]


def with_weights(problem, weights):
    return replace(problem, data=replace(problem.data, weights=weights))


def assert_alike(draws, expected):
    assert (np.abs(draws - expected) < NEGLIGIBLE * np.std(expected, axis=0)).all()


@pytest.mark.parametrize("many_rows", [reweighted.MANY_ROWS, 10])
@pytest.mark.parametrize("loss", ["mae", "quantile", "huber", "mse"])
def test_draws_are_optima_despite_weights_a_rare_category_and_a_wild_y(
    loss, many_rows, monkeypatch
):
    monkeypatch.setattr(reweighted, "MANY_ROWS", many_rows)
    monkeypatch.setattr(reweighted, "IN_DOUBT", 1)  # so that some draws need a second attempt
    rng = np.random.default_rng(1)
    x = np.column_stack([rng.normal(50, 3, 400), np.arange(400) < 2])
    y = x @ [2, 5] + rng.standard_t(3, 400) + 1e9 * (np.arange(400) == 9)
    options = {"data.x": [0, 1], "data.y": 2, "loss": loss}
    options |= {"loss.q": 0.8} if loss == "quantile" else {}
    problem, curve = solved(x, y, options, weights=rng.uniform(1e3, 1e4, 400))
    draws, weights = draws_and_weights(problem, curve)
    assert_alike(draws, [solve(with_weights(problem, each)).coefficients for each in weights])


def test_a_ridge_keeps_its_penalty_in_every_draw(cubic):
    x, y = cubic
    draws, weights = draws_and_weights(*solved(x, y, {"l2": 0.5}))
    design, penalty = np.vander(x, 2, increasing=True), np.diag([0, 0.5 * x.var(ddof=1)])
    weighted = [design.T * each / each.sum() for each in weights]
    assert_alike(draws, [np.linalg.solve(rows @ design + penalty, rows @ y) for rows in weighted])


@pytest.mark.parametrize(
    ("options", "model", "loss"),
    [
        ({"loss": log_cosh}, lambda p, x: p[0] + p[1] * x, lambda r: np.logaddexp(r, -r)),
        (SATURATION, saturation, np.square),
        (SATURATION | {"loss": "mae"}, saturation, np.abs),
    ],
)
def test_custom_draws_are_optima(options, model, loss):
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 5, 45)
    y = saturation([20, 1], x) + rng.standard_normal(45)
    problem, curve = solved(x, y, options)
    draws, weights = draws_and_weights(problem, curve)

    def optimum(each):
        start = in_user_units(curve, curve.exact)
        return optimize.fmin(lambda p: each @ loss(y - model(p, x)), start, xtol=1e-8, disp=False)

    assert_alike(draws, [optimum(each) for each in weights])


def test_draws_that_run_away_are_dropped():
    """These data barely bend, so under many weights a straight line beats every saturation."""
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 5, 45)
    y = saturation([100, 50], x) + 0.5 * rng.standard_normal(45)
    problem, curve = solved(x, y, SATURATION)
    draws = bootstrap_draws(problem, curve, 3 * DRAWS, seed=3)
    assert DRAWS < len(draws) < 3 * DRAWS
    assert np.abs(draws).max() < 1e6


def test_a_loss_that_mixes_rows_is_refused(cubic):
    problem, curve = solved(*cubic, {})
    root = replace(problem.loss, function=lambda p, y: jnp.linalg.norm(p - y), slope=None)
    with pytest.raises(InputError, match="must be a mean of one loss a row"):
        bootstrap_draws(replace(problem, loss=root), curve, DRAWS, seed=0)


def test_a_perfect_fit_does_not_move():
    x = np.arange(9.0)
    problem, curve = solved(x, 1 + 2 * x, {"loss": "mae"})
    assert (bootstrap_draws(problem, curve, DRAWS, seed=0) == [curve.exact] * DRAWS).all()


def test_small_samples_are_covered():
    """200 data sets know a share of 95% to within 3%, at two standard errors."""
    assert 0.92 <= coverage("mse-uneven", sets=200, rows=15).mean() <= 0.98
