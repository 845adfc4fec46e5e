"""The bootstrap, which finds the optimum under many random weightings of the rows.

Each row's weight is exponential (Rubin's Bayesian bootstrap). That has the mean and the variance of
a count of repeats but is never 0, so no draw loses a rare category and is left undetermined.
"""

import math
from collections.abc import Callable, Iterator

import jax
import numpy as np

from regjax.exact.kinked.duality import KinkedFit
from regjax.exact.kinked.reweighted import DrawWeights, KinkedSteps, squared_steps
from regjax.exact.losses import analytic_form
from regjax.inference.local_draws import local_solver
from regjax.inference.uncertainty import USUAL_LEVEL, t_multiplier
from regjax.models.curve import Curve
from regjax.numerics.arrays import Floats, LaneParams
from regjax.prepare.factor import factor
from regjax.problem import Problem

Solver = Callable[[DrawWeights], LaneParams]  # gives each draw's distance from the exact weights

_BATCH_VALUES = 2**21  # draws × parameters × rows: 16 MB for each of a solver's few large arrays
_MOST_DRAWS = 125  # in a batch; more leave the cache, and wait longer for the slowest
_STREAM = 0xB007  # keeps the weights apart from data that users draw with the same seed
# The median needs so many rows, and the quantile q that times max(q, 1 - q) / min(q, 1 - q).
_FEWEST_ROWS = 20
_ROWS_PER_TERM = 2  # or this many for each term, if that is more


def rows_needed(problem: Problem) -> int:
    """The fewest rows on which the intervals of a quantile hold; 0 under any other loss.

    No draw passes the outermost rows, so with few rows beyond the quantile the draws miss the
    truth on that side. The limits are measured by experiments/benchmarks/intervals.py.
    """
    if not problem.loss.is_piecewise_linear:
        return 0
    below, above, _ = analytic_form(problem.loss)
    odds = max(-below / above, -above / below)
    return math.ceil(round(odds * max(_FEWEST_ROWS, _ROWS_PER_TERM * len(problem.model.names)), 6))


def draw_weights(problem: Problem, count: int, seed: int) -> Iterator[DrawWeights]:
    """Yield the rows' weights for at least `count` draws, in batches of one size.

    No draw depends on that size.
    """
    values = problem.count * len(problem.model.names)
    batches = math.ceil(count / min(max(_BATCH_VALUES // values, 1), _MOST_DRAWS))
    rng = np.random.default_rng([_STREAM, seed])
    for _ in range(batches):
        weights = rng.standard_exponential((math.ceil(count / batches), problem.count))
        yield weights if problem.weights is None else weights * problem.weights


def _analytic_solver(problem: Problem, curve: Curve) -> Solver:
    """Make the solver for a built-in model and loss, which finds each draw's global optimum."""
    assert curve.basis
    loss, found = analytic_form(problem.loss), factor(problem)
    features = curve.basis.features(problem.data.x)
    y = problem.data.y - curve.level
    r = y - curve.exact @ features
    q, params = found.inverse.T @ features, found.r @ curve.exact
    if loss.is_quadratic:
        ridge = (
            np.zeros_like(found.r) if found.ridge_rows is None else found.ridge_rows @ found.inverse
        )
        curvature = ridge.T @ ridge
        slope = curvature @ params
        return lambda weights: squared_steps(q, r, weights, curvature, slope) @ found.inverse.T
    kinked_steps = KinkedSteps(q, r, loss, KinkedFit(q, y, loss).rounding(params))
    return lambda weights: kinked_steps(weights) @ found.inverse.T


def widening(problem: Problem) -> float:
    """What each draw's distance from the optimum is multiplied by.

    Under a curved loss the draws vary too little in small samples: the residuals are smaller than
    the noise, and so again are each draw's. Like HC3, this makes up for both. Under MAE and
    quantiles the draws jump between rows, which spreads them enough.
    """
    if problem.loss.is_piecewise_linear:
        return 1.0
    return (problem.count + 1) / max(problem.count - len(problem.model.names), 1)


def student_widening(problem: Problem) -> float:
    """A further factor for draws whose percentiles give intervals: Student's t over the normal's.

    Like t, it allows for the noise being measured on the same few rows. Under MAE and quantiles
    the draws need none.
    """
    if problem.loss.is_piecewise_linear:
        return 1.0
    dof = max(problem.count - len(problem.model.names), 1)
    return t_multiplier(dof, USUAL_LEVEL) / t_multiplier(math.inf, USUAL_LEVEL)


def bootstrap_draws(problem: Problem, curve: Curve, count: int, seed: int) -> Floats:
    """Return a row of parameters for each draw, in the form of `Curve.weights`.

    Draws that fail or run away are left out.
    """
    with jax.enable_x64(True):
        solve = (_analytic_solver if problem.is_analytic else local_solver)(problem, curve)
        steps = np.vstack([solve(weights) for weights in draw_weights(problem, count, seed)])
    steps = steps[:count]
    return curve.exact + widening(problem) * steps[np.isfinite(steps).all(axis=1)]
