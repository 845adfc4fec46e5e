"""Fits with no starting values, against the parameters that made the data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import regjax
from regjax.core.geometry import Sample
from regjax.core.lanes import Turns
from regjax.core.losses import mse
from regjax.core.reweighting import Shape
from regjax.errors import InputError
from regjax.search.convention import conventional
from regjax.search.descent import Landscape, Program

X = np.linspace(0, 10, 41)
NOISE = 0.01 * np.random.default_rng(0).standard_normal(len(X))


def peak(p, x, xp=jnp):
    return p[0] * xp.exp(-(((x - p[1]) / p[2]) ** 2))


def test_a_peak_far_from_the_origin_is_found_and_then_trained():
    x, truth = 1e6 + 1e3 * X, [3e-5, 1.004e6, 900]
    y = peak(truth, x, np) + 1e-5 * NOISE
    expected = curve_fit(lambda x, *p: peak(p, x, np), x, y, truth, xtol=1e-14, ftol=1e-14)[0]
    fit = regjax.fit(x, y, model=peak, init=[None] * 3)
    assert fit.status == "converged" and fit.steps > 0 and "searched for" in str(fit)
    assert_allclose(fit.coefficients, expected, rtol=1e-6)

    stuck = regjax.fit(x, y, model=peak, init=[1, 1, 1])
    assert stuck.status != "converged" and stuck.remedy["init"] == [None] * 3
    assert_allclose(regjax.fit(x, y, model=peak, **stuck.remedy).coefficients, expected, rtol=1e-6)


def test_rivals_are_shown_and_bounds_and_starts_choose_among_them():
    y = peak([1, 2.5, 0.6], X, np) + peak([-1.01, 7.5, 0.6], X, np)
    fit = regjax.fit(X, y, model=peak, init=[None] * 3)
    assert_allclose([each["coefficients"][1] for each in fit.optima], [7.5, 2.5], rtol=1e-3)
    assert "about equally well" in str(fit)

    near = {"model": peak, "init": [1, 2, 1]}
    assert regjax.fit(X, y, **near).coefficients[0] > 0
    assert regjax.fit(X, y, **near, starts=4).coefficients[0] < 0
    bounded = regjax.fit(X, y, model=peak, init=[None, None, 1], bounds={"p[0]": [0, None]})
    assert_allclose(bounded.coefficients, [1, 2.5, 0.6], rtol=1e-3)


def test_a_wave_is_written_in_the_usual_way():
    x, alias = X + 0.1, 2 * np.pi / 0.25
    y = -2 * np.sin(-(3 + alias) * x + 9) + 1
    phase = (0.1 * alias - 9 + np.pi) % (2 * np.pi) - np.pi
    assert_allclose(regjax.fit(x, y, model="sine").coefficients, [2, 3, phase, 1], rtol=1e-8)


def test_an_own_loss_guides_the_search():
    """The predictions are logarithms of y, so least squares would lead elsewhere."""
    truth = [-6, 4, 1.5]

    def poisson(prediction, y):
        return jnp.exp(prediction) - y * prediction

    fit = regjax.fit(X, np.exp(peak(truth, X, np)), model=peak, init=[None] * 3, loss=poisson)
    assert_allclose(fit.coefficients, truth, rtol=1e-5)


def test_a_model_that_is_nowhere_finite_is_refused():
    with pytest.raises(InputError, match="No starting values"):
        regjax.fit(X, X, model=lambda p, x: p[0] * jnp.log(-1 - x), init=[None])


def test_an_alias_is_folded_however_many_turns_away():
    """Five turns between rows nearly come round at the golden section, and so look smooth there."""
    x, turns = np.arange(40.0), np.array([1, 2, 5, 8, 13, 34])
    aliases = np.column_stack([np.full(6, 2.0), 2 + 2 * np.pi * turns, np.ones(6), np.zeros(6)])
    sample = Sample(np.tile(x, (6, 1, 1)), np.zeros((6, 40)), None, {})
    program = Program(
        lambda p, x: p[0] * jnp.sin(p[1] * x[0] + p[2]) + p[3], mse, Shape.QUADRATIC, (0, 3)
    )
    with jax.enable_x64(True), np.errstate(all="ignore"):
        found = conventional(
            Landscape(program, sample, None, Turns(32, 4, True)), aliases, np.zeros(4, bool)
        )
    assert_allclose(found, np.tile([2, 2, 1, 0], (6, 1)), atol=1e-9)
