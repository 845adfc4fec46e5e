"""Seeded trials of how often the bootstrap's 95% intervals cover the true parameters."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from regjax.core.losses.squared import make_mse
from regjax.data.load import pair_table
from regjax.exact.solvers import solve
from regjax.inference.bootstrap import bootstrap_draws, rows_needed, student_widening
from regjax.inference.intervals import percentile_ends
from regjax.prepare.prepared import prepare
from regjax.running.plan import Cache, Plan
from regjax.running.runs import expand
from regjax.verdict.local import local_judge

DRAWS = 200


def log_cosh(prediction, y):
    return jnp.logaddexp(prediction - y, y - prediction)


def saturation(p, x):
    return p[0] * x / (p[1] + x)


class Case(NamedTuple):
    options: dict
    widens: bool = False  # whether the noise grows with x


SATURATION = {"model": saturation, "init": [20.0, 1.0]}
CASES = {
    "mae": Case({"loss": "mae"}),
    "mae-uneven": Case({"loss": "mae"}, widens=True),
    "quantile": Case({"loss": "quantile", "loss.q": 0.8}),
    "huber": Case({"loss": "huber"}),
    "huber-uneven": Case({"loss": "huber"}, widens=True),
    "mse-uneven": Case({}, widens=True),
    "own-loss": Case({"loss": log_cosh}),
    "own-model": Case(SATURATION),
    "own-model-mae": Case(SATURATION | {"loss": "mae"}),
}


def solved(x, y, options, weights=None):
    """The problem and its exact curve, without any training."""
    (run,), _ = expand({"data.x": 0, "data.y": 1, **options})
    problem = Plan([run], Cache(pair_table(x, y))).batches[0].shared.whole
    problem = replace(problem, data=replace(problem.data, weights=weights))
    if problem.is_analytic:
        prepared = prepare(problem)
        return problem, prepared.curve(prepared.start(solve(problem).coefficients))
    start = None
    if problem.model.terms:  # least squares stands in for the end of a run
        start = solve(replace(problem, loss=make_mse())).coefficients
    prepared = prepare(problem, start=start)
    with jax.enable_x64(True):
        params = local_judge(prepared, None).first.point.params
    return problem, prepared.curve(params)


def in_user_units(curve, weights):
    if curve.basis is None:
        return weights
    coefficients = weights @ curve.basis.into(curve.basis.shifted(0.0, 1.0)).T
    coefficients[..., 0] += curve.level
    return coefficients


def coverage(name, sets, rows, more_options=None):
    """For each parameter, the share of data sets whose interval holds it. NaN if none is given."""
    options, widens = CASES[name]
    options = options | (more_options or {})
    truth = np.array(options.get("init", [1.0, 2.0]))
    covered = np.zeros(len(truth))
    for seed in range(sets):
        rng = np.random.default_rng([seed, rows])
        x = rng.uniform(0, 5, rows)
        noise = rng.standard_normal(rows) - stats.norm.ppf(options.get("loss.q", 0.5))
        signal = saturation(truth, x) if "model" in options else truth[0] + truth[1] * x
        problem, curve = solved(x, signal + noise * (0.25 + x / 2 if widens else 1), options)
        if rows < rows_needed(problem):
            return np.full(len(truth), np.nan)
        steps = bootstrap_draws(problem, curve, DRAWS, seed) - curve.exact
        draws = in_user_units(curve, curve.exact + student_widening(problem) * steps)
        lower, upper = percentile_ends(draws, 0.95)
        covered += (lower <= truth) & (truth <= upper)
    return covered / sets
