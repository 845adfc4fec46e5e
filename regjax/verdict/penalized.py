"""Measures runs of a linear model under a squared loss and a penalty that is more than a ridge.

The objective is no longer a quadratic, so a gap is a difference of two values, and rounding blurs
its last digits. A run therefore trains until its fitted values reach the optimum's.
"""

from collections.abc import Callable

import numpy as np
from jax import Array

from regjax.core.rows import Anchor
from regjax.exact.losses import ExactLoss
from regjax.exact.optimum import Optimum
from regjax.numerics.arrays import Flags, LaneParams, Params, PerLane
from regjax.prepare.compress import compress
from regjax.prepare.factor import Factor, Projection
from regjax.prepare.prepared import Prepared
from regjax.training.method import Criterion
from regjax.training.trace import Probe
from regjax.verdict.gradient import GradientCheck, against_differences
from regjax.verdict.judge import AGREEMENT, PROBED

_CONVERGED_GAP = 1e-12  # fitted values within 1e-6 of their spread
_ARRIVAL = 1e-10  # the distance from the optimum at which a run stops, as a share of the spread


def criterion(
    prepared: Prepared, least_squares: Projection, best: Projection, optimum: Optimum
) -> Criterion:
    """Return a criterion that scores a run by its objective less the optimum's.

    `best` is the optimum's fit, and `least_squares` the fit without this penalty.
    """
    coordinates = prepared.coordinates
    assert coordinates
    rows = compress(coordinates, least_squares, prepared.size, 1 / optimum.unit)
    centre = coordinates.of_weights(best.weights)
    spread = np.sqrt(optimum.unit / prepared.problem.loss.multiple)
    place = Anchor(np.pad(centre, (0, prepared.size - len(centre))), prepared.metric / spread)
    baseline = optimum.loss / optimum.unit
    return Criterion(rows, baseline, _CONVERGED_GAP, optimum=place, arrival=_ARRIVAL)


def gaps(
    factor: Factor,
    least_squares: Projection,
    best: Projection,
    optimum: Optimum,
    weights: LaneParams,
    scores: PerLane,
    rounding: PerLane,
) -> tuple[PerLane, Flags]:
    """Return each run's gap, and whether that is not below 0 and agrees with the loop's score."""
    problem = factor.problem

    def penalty_at(own: Params) -> float:
        assert factor.deviations is not None
        return problem.penalty.beyond_ridge(problem.penalized(factor.deviations * own))

    from_best = (weights - best.weights) @ factor.r.T
    shrunk_by = factor.r @ (best.weights - least_squares.weights)
    of_squares = np.sum(from_best * (from_best + 2 * shrunk_by), axis=1)
    of_penalty = np.array([penalty_at(own) for own in weights]) - penalty_at(best.weights)
    found = problem.loss.multiple * (of_squares + of_penalty) / optimum.unit
    slack = AGREEMENT * (1 + np.abs(found)) + rounding / np.sqrt(optimum.unit)
    return np.maximum(found, 0.0), (np.abs(scores - found) <= slack) & (found >= -slack)


def check_gradient(
    probe: Probe, loss: ExactLoss, penalty: Callable[[Array], Array]
) -> GradientCheck:
    """Compare the loop's gradient with finite differences, since none was derived by hand."""
    rows = probe.rows
    (x,), (y,) = rows.x, rows.y
    weights = 1.0 if rows.weights is None else rows.weights[0]

    def value(params: Params) -> float:
        assert rows.penalty
        of_rows = rows.scale * np.mean(weights * loss.each(y - params @ x))
        return float(of_rows + rows.penalty.value(penalty, params))

    steps = PROBED * np.where(probe.params == 0, 1.0, np.abs(probe.params))
    rounding = float(np.spacing(abs(value(probe.params))))
    return against_differences(probe.gradient, probe.params, value, steps, rounding)
