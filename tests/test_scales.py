"""Losses whose predictions are on another scale than y, such as logits."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.core.losses import Loss
from regjax.prepare.units import predicts_y

RNG = np.random.default_rng(0)
X = np.linspace(-2, 2, 100)
FLAGS = RNG.binomial(1, 1 / (1 + np.exp(-2 * X))).astype(float)
COUNTS = RNG.poisson(np.exp(1 + X)).astype(float)


def logistic(p, y):
    return jnp.logaddexp(0, p) - y * p


def poisson(p, y):
    return jnp.exp(p) - y * p


def relative(p, y):
    return (p / y - 1) ** 2


@pytest.mark.parametrize(
    ("loss", "y", "expected"),
    [
        (logistic, FLAGS, False),
        (logistic, 0 * FLAGS, False),
        (logistic, np.linspace(0.01, 0.99, 100), False),
        (lambda p, y: jnp.logaddexp(0, -y * p), 2 * FLAGS - 1, False),
        (poisson, COUNTS, False),
        (poisson, 1e6 + COUNTS, False),
        (lambda p, y: p + y * jnp.exp(-p), 1e6 * (1 + COUNTS), False),
        (lambda p, y: (p - jnp.log(y)) ** 2, 1 + COUNTS, False),
        (lambda p, y: np.arange(100.0) * poisson(p, y), COUNTS, False),
        (lambda p, y: np.arange(100.0) * (p - y) ** 2, COUNTS, True),
        (lambda p, y: jnp.logaddexp(p - y, y - p), 1e-9 * COUNTS, True),
        (lambda p, y: jnp.logaddexp(p - y, y - p), 1e12 + COUNTS, True),
        (lambda p, y: 0.9 * (y - p) + jnp.logaddexp(0, p - y), COUNTS, True),
        (relative, np.geomspace(1e-6, 1e6, 100), True),
        (lambda p, y: p - y * jnp.log(p), COUNTS, True),
        (lambda p, y: -y * jnp.log(p) - (1 - y) * jnp.log1p(-p), FLAGS, True),
    ],
)
def test_which_losses_predict_y(loss, y, expected):
    assert predicts_y(Loss(loss), y, len(y)) is expected


@pytest.fixture(params=[(logistic, FLAGS), (poisson, COUNTS)], ids=["logistic", "poisson"])
def case(request):
    return request.param


def test_a_fit_has_no_metric_that_mixes_the_scales(case):
    loss, y = case
    fit = regjax.fit(X, y, loss=loss, test_size=0.2)
    unknown = {"mse": None, "mae": None, "r2": None}
    assert fit.metrics == {"train": unknown, "test": unknown}
    assert "not on the scale of y" in str(fit)
    assert f"Test: loss {fit.record['test_loss']:.6g}" in str(fit)
    assert "residual" not in fit.diagnostics()
    assert str(regjax.load(fit.save("run", plots=False))) == str(fit)


def test_the_figure_gives_each_scale_an_axis(case):
    loss, y = case
    fit = regjax.fit(X, y, loss=loss)
    assert fit.figures == ["fit", "gap", "cost"]
    assert_allclose(fit.plot().axes[0].lines[0].get_xydata(), np.c_[fit.predict(X), y])


def test_groups_mix_no_scales_either(case):
    loss, y = case
    groups = regjax.fit_groups(X, np.c_[y, y[::-1]], loss=loss)
    assert groups.table.r2.isna().all()
    assert "not on the scale of" in str(regjax.load(groups.save("run", plots=False)))
    (dots,) = groups.plot("groups").axes[0].lines
    assert_allclose(dots.get_ydata(), y)


def test_a_relative_loss_keeps_its_metrics():
    y = 10 + X + np.sin(7 * np.arange(100))
    fit = regjax.fit(X, y, loss=relative)
    assert fit.metrics["train"]["r2"] == pytest.approx(
        1 - np.mean((y - fit.predict(X)) ** 2) / y.var()
    )
