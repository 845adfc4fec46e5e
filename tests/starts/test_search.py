"""Fits with no starting values, against the parameters that made the data."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import regjax
from regjax.core.geometry import Sample
from regjax.core.lanes import Tiles
from regjax.core.losses import mse
from regjax.core.reweighting import LossShape
from regjax.errors import InputError
from regjax.starts.convention import conventional
from regjax.starts.descent import SearchProgram, SearchSpace
from regjax.starts.units import units_of
from tests.helpers import curves
from tests.helpers.paths import INPUTS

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
    program = SearchProgram(
        lambda p, x: p[0] * jnp.sin(p[1] * x[0] + p[2]) + p[3], mse, LossShape.QUADRATIC, (0, 3)
    )
    with jax.enable_x64(True), np.errstate(all="ignore"):
        units = units_of(program.model, 4, sample.x[0])
        landscape = SearchSpace(program, sample, None, units, Tiles(32, 4, True))
        found = conventional(landscape, aliases[:, None], np.zeros(4, bool))
    assert_allclose(found.points, np.tile([2, 2, 1, 0], (6, 1)), atol=1e-9)


ABSORPTION = "conc=4*ka/(V*(ka-ke))*(exp(-ke*t)-exp(-ka*t))"


def absorption(t, ka, volume, ke):
    return 4 * ka / (volume * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t))


def test_groups_and_single_fits_take_the_same_twin_and_name_the_other():
    table = pd.read_csv(INPUTS / "absorption.csv")
    groups = regjax.fit_groups(data=table, by="subject", formula=ABSORPTION)
    for subject, rows in table.groupby("subject"):
        expected = curve_fit(absorption, rows.t, rows.conc, [1.5, 0.5, 0.1], ftol=1e-14)[0]
        alone = regjax.fit(data=rows[["t", "conc"]], formula=ABSORPTION)
        assert_allclose(alone.coefficients, expected, rtol=1e-5)
        assert_allclose(groups[str(subject)].coefficients, expected, rtol=1e-5)
        ka, volume, ke = expected
        twin = f"ka={ke:.3g}, V={volume * ke / ka:.3g}, ke={ka:.3g}"
        assert twin in " ".join(str(alone).split())
    assert "the same curve in 6 of the 6 groups" in " ".join(str(groups).split())


def test_bounds_choose_the_twin():
    rows = pd.read_csv(INPUTS / "absorption.csv").query("subject == 1")[["t", "conc"]]
    fit = regjax.fit(data=rows, formula=ABSORPTION, bounds={"ka": [0, 0.2]})
    assert_allclose(fit.coefficients, [0.07751, 0.06110, 0.67171], rtol=1e-3)
    assert "twin" not in str(fit)


def test_weighted_decays_come_fast_first_and_a_reordering_is_no_twin():
    fit = regjax.fit(
        data=pd.read_csv(INPUTS / "three_decays.csv"),
        formula="y = a*exp(-k*t) + b*exp(-l*t) + c*exp(-m*t)",
        sigma="sqrt(y)",
    )
    assert_allclose(fit.coefficients[1::2], [0.3, 0.08, 0.015], rtol=0.01)
    assert "twin" not in str(fit)


def test_a_constant_in_the_formula_hides_no_parameter_in_any_units():
    table, boltzmann = pd.read_csv(INPUTS / "boltzmann.csv"), "A*exp(-E/(1.380649e-23*x))"
    scales = [(1, 1), (1e-20, 1e15), (1e22, 1e-24)]
    xs, ys = zip(*[(of_x * table["T"].values, of_y * table.rate.values) for of_x, of_y in scales])
    expected = [[5.03376e6 * of_y, 8.00426e-20 * of_x] for of_x, of_y in scales]
    alone = [regjax.fit(x, y, formula=boltzmann).coefficients for x, y in zip(xs, ys)]
    assert_allclose(alone, expected, rtol=1e-5)
    by = np.repeat(list("abc"), len(table))
    groups = regjax.fit_groups(np.hstack(xs), np.hstack(ys), by=by, formula=boltzmann)
    assert_allclose([groups[name].coefficients for name in "abc"], expected, rtol=1e-5)


def test_units_are_read_from_an_own_function_and_a_guard_against_zero_gives_none():
    def step(p, x):
        height, place, width = p
        return height * jax.nn.sigmoid((x[0] - place * 10.0**9) / (1e-20 * width + 1e-12))

    with jax.enable_x64(True):
        units = units_of(step, 3, X[None])
    assert_allclose(units.factors, [1, 1e-9, 1e20], rtol=1e-5)
    assert_allclose(units.powers, [[0, 1], [1, 0], [1, 0]], atol=1e-6)


@pytest.mark.parametrize("name", ["exponential", "hill", "gaussian", "sine"])
def test_named_curves_are_found_with_x_y_and_constants_rescaled(name):
    formula = curves.with_constants(name, np.random.default_rng(0))
    for seed in range(4):
        fit, loss_ratio = curves.trial_in_units(name, {"formula": formula}, seed)
        assert fit.status == "converged"
        assert loss_ratio <= 1 + curves.SAME_LOSS


def logistic(x, limit, rate, middle):
    return limit / (1 + np.exp(-rate * (x - middle)))


def test_a_smooth_rise_is_found_in_many_zeros_and_ones():
    rng, rates = np.random.default_rng(0), [0.5, 1, 2, 4, 10, 30]
    xs = rng.uniform(0, 10, (len(rates), 10_000))
    ys = 1.0 * (rng.random(xs.shape) < logistic(xs, 1, np.array(rates)[:, None], 5))
    by = np.repeat(list("abcdef"), 10_000)
    groups = regjax.fit_groups(xs.ravel(), ys.ravel(), by=by, model="logistic")
    for name, x, y, rate in zip("abcdef", xs, ys, rates):
        expected = curve_fit(logistic, x, y, [1, rate, 5], ftol=1e-14)[0]
        assert_allclose(regjax.fit(x, y, model="logistic").coefficients, expected, rtol=1e-4)
        assert_allclose(groups[name].coefficients, expected, rtol=1e-4)


def test_a_peak_on_a_few_of_many_rows_is_found_from_one_start_in_any_order():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 10_000).round(3)
    y = peak([1, 6.2, 0.005], x, np) + 0.05 * rng.standard_normal(len(x))
    orders = [rng.permutation(len(x)), np.argsort(y)]
    fits = [regjax.fit(x[order], y[order], model=peak, init=[None] * 3) for order in orders]
    assert_allclose(fits[0].coefficients, [1, 6.2, 0.005], rtol=0.1)
    one, other = ([line for line in str(fit).splitlines() if "searched" in line] for fit in fits)
    assert one == other


def test_a_model_that_reads_earlier_rows_is_searched_in_their_order():
    def leak(p, x, xp=jnp):
        return p[0] * xp.exp(-p[1] * xp.cumsum(x))

    x = np.random.default_rng(0).uniform(0, 1, 600)
    fit = regjax.fit(x, leak([2, 0.01], x, np), model=leak, init=[None] * 2)
    assert "p[0]=2, p[1]=0.01." in str(fit)
