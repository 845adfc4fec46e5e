"""One polish serves a single fit and a stack, so both must reach the same optima."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from regjax.exact.bounds import Box
from regjax.exact.local.polish import polish
from regjax.exact.local.sizes import analytic_unit, even_shares, y_sizes
from regjax.exact.local.stack import Expansion, Objectives
from regjax.exact.losses import ExactLoss

LOSSES = {
    "mse": ExactLoss(-np.inf, np.inf, 0.5),
    "mae": ExactLoss(-1.0, 1.0, 0.0),
    "quantile": ExactLoss(-0.2, 0.8, 0.0),
    "huber": ExactLoss(-0.1, 0.1, 1.0),
}
X = np.linspace(0, 4, 30)
Y = 3 * np.exp(-0.7 * X) + 0.1 * np.random.default_rng(0).standard_normal((3, len(X)))
FREE = Box.open(2)


def decays(y, loss, box):
    """A stack of fits of a exp(-k x), with derivatives worked out by hand."""
    shares = np.full(y.shape, 1 / len(X))

    def evaluate(fits, params):
        fitted = params[:, :1] * np.exp(-params[:, 1:] * X)
        return fitted, loss.each(y[fits] - fitted).mean(axis=1)

    def expand(fits, params):
        fitted, _ = evaluate(fits, params)
        return Expansion(fitted, np.stack([np.exp(-params[:, 1:] * X), -X * fitted], axis=1))

    sizes = y_sizes(loss, y, shares, shares)
    return Objectives(y, shares, shares, evaluate, expand, None, loss, sizes, box, False)


def polished(y, loss, start, box=FREE):
    return polish(decays(y, loss, box), np.arange(len(y)), np.tile(start, (len(y), 1))).optima


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(
    ("high", "start"),
    [(np.inf, 0.5), (0.6, 0.5), (0.9, 0.9)],
    ids=["free", "meets a bound", "leaves a bound"],
)
def test_each_fit_reaches_the_optimum_of_a_simplex_search(name, count, high, start):
    loss, box = LOSSES[name], Box(FREE.low, np.array([np.inf, high]))
    optima = polished(Y[:count], loss, [2.5, start], box)

    def least_loss(y):
        def value(params):
            rate = min(params[1], 2 * high - params[1])  # mirrored, since a flat would trap it
            return loss.each(y - params[0] * np.exp(-rate * X)).mean()

        return value(optimize.fmin(value, [2.5, 0.5], xtol=1e-11, ftol=1e-14, disp=False))

    assert optima.is_confirmed.all()
    # A kinked optimum is confirmed to 1e-7 of a unit, which here is a few times the loss.
    assert_allclose(optima.loss, [least_loss(y) for y in Y[:count]], rtol=1e-6)


@pytest.mark.parametrize("count", [1, 3])
def test_a_rate_on_a_plateau_is_weak(count):
    y = np.tile(3.0 * (X == 0), (count, 1))
    optima = polished(y, LOSSES["mse"], [3.0, 400.0])
    assert optima.is_weak.tolist() == [[False, True]] * count
    assert not optima.is_confirmed.any()


@pytest.mark.parametrize("name", LOSSES)
def test_a_padded_stack_has_the_sizes_of_the_global_reference(name):
    loss, rng, counts = LOSSES[name], np.random.default_rng(1), np.array([12, 7, 10, 5])
    y, r = rng.standard_t(2, (2, 4, 12))
    y[3] = 4.0
    weights = rng.uniform(1, 9, y.shape) * (np.arange(12) < counts[:, None])
    shares = weights / weights.sum(axis=1, keepdims=True)
    sizes = y_sizes(loss, y, shares, even_shares(shares))
    alone = [(y[k, :count], r[k, :count], weights[k, :count]) for k, count in enumerate(counts)]
    assert_allclose(sizes.spread, [loss.spread(rows[0]) for rows in alone], rtol=1e-12)
    units = analytic_unit(loss, sizes, r, even_shares(shares))
    assert_allclose(units, [loss.gap_unit(*rows) for rows in alone], rtol=1e-12)
