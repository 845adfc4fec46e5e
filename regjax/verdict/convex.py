"""Judges the runs of an analytic problem against its exact optimum.

Such a problem is a linear model under a loss with a `Slope`, so it is convex and is solved before
training. Under a squared loss a gap comes from the difference of the two fits. Under a kinked loss
it comes from a pass over the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regjax.core.rows import Anchor
from regjax.data.dataset import Dataset
from regjax.exact.losses import ExactLoss, analytic_form
from regjax.exact.optimum import Optimum
from regjax.models.curve import Curve
from regjax.numerics.arrays import Flags, LaneParams, Params, PerLane, PerRow
from regjax.numerics.blocks import slices
from regjax.numerics.spread import sample_of, typical_size
from regjax.numerics.tolerances import EPS, SQUARED_GOAL, SUM_ROUNDING
from regjax.prepare import compress, pad
from regjax.prepare.factor import Factor, Projection
from regjax.prepare.prepared import Factored, Prepared
from regjax.prepare.whiten import Coordinates
from regjax.records.fit import LocalOptimum
from regjax.training.method import Criterion
from regjax.training.trace import Probe
from regjax.verdict import penalized
from regjax.verdict.gradient import GradientCheck, against_calculus
from regjax.verdict.judge import BEYOND_CHECKING, Measurement, ScoreScale

# A squared loss has converged at this gap, with its fitted values within 1e-8 of the exact ones.
SQUARED_GAP = 1e-16
# A kinked loss has converged at this gap,
KINKED_GAP = 1e-6
# if its loss is also within this share of the least loss.
KINKED_SHARE = 1e-3
# It trains on until its fitted values are this close, since so small a gap is lost in rounding,
_ARRIVAL = 1e-10
# and until its gap is surely within this share of its threshold, however small the noise is.
_WELL_INSIDE = 0.01
# Where many fits tie, it trains until its loss is within this share of the least.
_TIED_GAP = 16 * EPS
# A run stops at this share of a numeric tol, so that rounding leaves it under the tol.
_JUST_INSIDE = 1 - 1e-6
# A fit is perfect if its residuals are this small beside y.
_PERFECT = 1e-12
# Beyond this many typical distances, an outlier's loss would drown that of the other rows.
_FAR = 1e6

# The features span the exact fit if they leave at most this share of its mean square.
_SPANNED = 1e-14
# The loop's score must agree this closely with the gap that NumPy computes.
_AGREEMENT = 1e-9
# This sets the size of a block of rows, so that a pass over many lanes stays in the cache.
_LANES_PER_PASS = 16


class ExactFit(NamedTuple):
    """The exact optimum, expressed in the features that train."""

    optimum: Optimum
    values: PerRow  # the fitted values, less the factor's centre
    projection: Projection
    is_spanned: bool  # whether the features can express it on every original row
    of_y: Projection | None = None  # under a squared loss: the least-squares fit, with any ridge


def express(factored: Factored, optimum: Optimum) -> ExactFit:
    """Project the optimum's fitted values onto the features that train.

    The reference has its own design matrix, so this also tests that the two span the same fits.
    """
    factor, problem = factored.factor, factored.factor.problem
    values = optimum.fitted + (optimum.level - factor.centre)
    on_ridge_rows = None
    if optimum.standardized is not None:
        on_ridge_rows = np.sqrt(problem.penalty.ridge) * optimum.standardized
    # Under a squared loss y's own weights are a close guess. Otherwise a first pass finds one.
    guess = factored.y or factor.project(values, np.zeros(len(factor.r)))
    projection = factor.project(values, guess.weights, on_ridge_rows)
    size = np.mean(values**2)
    if problem.loss.is_quadratic:
        size += optimum.unit / problem.loss.multiple
    is_spanned = bool(projection.remainder <= _SPANNED * size)
    return ExactFit(optimum, values, projection, is_spanned, factored.y)


# A function that takes each lane's weights in the factor's basis, its score, and the rounding of
# its predictions. It returns each lane's gap, and whether the score agrees with that.
Gaps = Callable[[LaneParams, PerLane, PerLane], tuple[PerLane, Flags]]


@dataclass(frozen=True)
class ConvexJudge:
    """The `Judge` of an analytic problem."""

    prepared: Prepared
    coordinates: Coordinates
    exact: ExactFit
    loss: ExactLoss
    criterion: Criterion
    gaps: Gaps
    spread: float  # a difference of two fits is given as a share of this

    @property
    def scale(self) -> ScoreScale:
        return ScoreScale(self.exact.optimum.loss, self.exact.optimum.unit)

    @property
    def exact_coefficients(self) -> Params:
        return self.exact.optimum.coefficients

    def probe_point(self) -> Params:
        """Draw a point at which each term is about as large as y.

        The residuals then fall on both sides of a kink.
        """
        rows = self.prepared.rows
        sizes = np.abs(rows.x[0]).max(axis=1)
        draws = np.random.default_rng(0).uniform(-1, 1, len(sizes))
        return draws * (typical_size(rows.y[0]) or 1.0) / np.where(sizes > 0, sizes, np.inf)

    def check_gradient(self, probe: Probe) -> GradientCheck:
        if self.prepared.penalty:
            return penalized.check_gradient(probe, self.loss, self.prepared.penalty)
        return against_calculus(probe, self.loss)

    def best_start(self, params: LaneParams, scores: PerLane) -> int:
        return 0

    def optima(self, params: LaneParams, scores: PerLane) -> tuple[LocalOptimum, ...]:
        return ()

    def measure(self, params: LaneParams, scores: PerLane) -> list[Measurement]:
        """Recompute each run's gap in NumPy, and check the loop's score against it."""
        coordinates, optimum = self.coordinates, self.exact.optimum
        factor, params = coordinates.factor, self.prepared.unpadded(params)
        term_sizes = np.linalg.norm(coordinates.metric, axis=0)
        summed = np.abs(params) @ term_sizes + abs(factor.centre - coordinates.offset)
        weights = coordinates.weights(params)
        gaps, agrees = self.gaps(weights, scores, SUM_ROUNDING * summed)
        shifts = (weights - self.exact.projection.weights) @ factor.r.T
        apart = np.linalg.norm(shifts, axis=1) / self.spread
        is_sound = optimum.is_confirmed and self.exact.is_spanned
        consistent = is_sound & (agrees | ~(gaps < BEYOND_CHECKING))
        threshold = self.criterion.threshold
        return [
            Measurement(gap, optimum.loss + gap * optimum.unit, threshold, optimum, *others)
            for gap, *others in zip(gaps.tolist(), consistent.tolist(), apart.tolist())
        ]

    def loss_on(self, prediction: PerRow, data: Dataset) -> float:
        return self.loss.mean(data.y - prediction, data.weights)

    def curve(self, params: Params, optimum: Optimum) -> Curve:
        factor = self.coordinates.factor
        root = factor.inverse / np.sqrt(factor.problem.count) if optimum.influence else None
        return replace(self.prepared.curve(params), exact=self.exact.projection.weights, root=root)


def _squared_gaps(
    factor: Factor, exact: ExactFit, weights: LaneParams, scores: PerLane, rounding: PerLane
) -> tuple[PerLane, Flags]:
    """Compute `Gaps` from the difference of the two fits, so that nothing cancels."""
    unit, multiple = exact.optimum.unit, factor.problem.loss.multiple
    apart = (weights - exact.projection.weights) @ factor.r.T
    gaps = multiple * (np.sum(apart**2, axis=1) + exact.projection.remainder) / unit
    slack = _AGREEMENT * (1 + np.sqrt(gaps)) + rounding / np.sqrt(unit)
    return gaps, np.abs(np.sqrt(np.abs(scores)) - np.sqrt(gaps)) <= slack


class _NearRows(NamedTuple):
    """The centred y with wild outliers moved closer, and the least loss on it.

    An outlier stays on its side of the fit, so gaps are unchanged, but it no longer drowns the
    other rows in rounding.
    """

    y: PerRow
    least_loss: float


def _near_rows(factor: Factor, exact: ExactFit, loss: ExactLoss) -> _NearRows:
    y, residuals = factor.problem.data.y - factor.centre, exact.optimum.residuals
    typical = max(typical_size(y), typical_size(residuals)) or abs(factor.centre) or 1.0
    far = _FAR * typical + 2 * loss.curved_reach
    near = np.clip(residuals, -far, far)
    y = np.where(near == residuals, y, exact.values + near)
    return _NearRows(y, loss.mean(near, factor.problem.weights))


def _kinked_gaps(
    factor: Factor,
    loss: ExactLoss,
    near: _NearRows,
    unit: float,
    weights: LaneParams,
    scores: PerLane,
    rounding: PerLane,
) -> tuple[PerLane, Flags]:
    """Compute `Gaps` under a kinked loss, by one pass over the rows for all the lanes."""
    problem, totals = factor.problem, np.zeros(len(weights))
    for rows in slices(problem.count, _LANES_PER_PASS * len(weights)):
        losses = loss.each(near.y[rows] - weights @ factor.basis.features(problem.data.x[rows]))
        totals += losses.sum(axis=1) if problem.weights is None else losses @ problem.weights[rows]
    gaps = (totals / problem.count - near.least_loss) / unit
    # Huber's slope is at most the residual, which is at most the size that the rounding is of.
    steepest = np.minimum(loss.high - loss.low, 10 * rounding / SUM_ROUNDING) if loss.bend else 1.0
    of_losses = (SUM_ROUNDING * near.least_loss + rounding * steepest) / unit
    slack = _AGREEMENT * (1 + np.abs(gaps)) + of_losses
    return np.maximum(gaps, 0), (np.abs(scores - gaps) <= slack) & (gaps >= -slack)


def _kinked_threshold(factor: Factor, optimum: Optimum, loss: ExactLoss, near: _NearRows) -> float:
    """Return the gap at which a run has converged, which is never finer than rounding allows."""
    size = float(np.abs(near.y).mean())
    of_flat_fit = loss.mean(np.array([-size, size])) or optimum.unit
    rounding = float(16 * EPS * of_flat_fit)
    if np.abs(optimum.residuals).mean() <= _PERFECT * size + 4 * EPS * abs(factor.centre):
        rounding = max(_PERFECT * of_flat_fit, near.least_loss)
    allowed = min(KINKED_GAP * optimum.unit, max(KINKED_SHARE * optimum.loss, rounding))
    # Without an intercept the least loss can dwarf the unit, and no run beats its rounding.
    return float(max(allowed, 16 * EPS * near.least_loss) / optimum.unit)


def arrival(loss: ExactLoss, allowed: float, spread: float) -> float:
    """Return the distance from the optimum, in spreads, at which a run may stop.

    `allowed` is how far above the least loss a converged run may be.
    """
    steepest = float(np.abs(loss.slope(np.array([-spread, spread]))).max())
    return min(_ARRIVAL, _WELL_INSIDE * allowed / (steepest * spread))


def _kinked_spread(factor: Factor, exact: ExactFit, loss: ExactLoss) -> float:
    """Return the spread of the exact fit or, if that is nearly flat, the typical spread of y."""
    of_fit = float(np.linalg.norm(factor.r @ exact.projection.weights))
    return max(of_fit, loss.spread(sample_of(factor.problem.data.y)))


def _kinked_criterion(
    prepared: Prepared, coordinates: Coordinates, exact: ExactFit, near: _NearRows, spread: float
) -> Criterion:
    """Return a criterion that scores a run by its gap, and stops it near the optimum.

    Where many fits tie, or the fit is perfect, a low enough gap stops it too.
    """
    factor, optimum, width = coordinates.factor, exact.optimum, prepared.rows.y.shape[1]
    y = pad.in_blocks(near.y + (factor.centre - coordinates.offset), width)
    y = prepared.rows.y if np.array_equal(y, prepared.rows.y) else y  # so that it is held once
    rows = prepared.rows._replace(y=y, scale=width / factor.problem.count / optimum.unit)
    baseline = near.least_loss / optimum.unit
    loss = analytic_form(factor.problem.loss)
    threshold = _kinked_threshold(factor, optimum, loss, near)
    centre = coordinates.of_weights(exact.projection.weights)
    place = Anchor(np.pad(centre, (0, prepared.size - len(centre))), prepared.metric / spread)
    goal = -np.inf if optimum.is_unique else min(_TIED_GAP * max(baseline, 1.0), threshold)
    if baseline <= threshold:  # the fit is perfect, and its threshold is rounding
        goal = threshold / 2
    near_enough = arrival(loss, threshold * optimum.unit, spread)
    return Criterion(rows, baseline, threshold, goal, place, near_enough)


def convex_judge(prepared: Prepared, exact: ExactFit, tol: float | None) -> ConvexJudge:
    """Make the judge that suits the loss and the penalty. A numeric `tol` is its threshold."""
    coordinates, problem, unit = prepared.coordinates, prepared.problem, exact.optimum.unit
    assert coordinates
    factor, loss = coordinates.factor, analytic_form(problem.loss)
    gaps: Gaps
    if not problem.penalty.is_quadratic:
        assert exact.of_y
        spread = float(np.sqrt(unit / problem.loss.multiple))
        criterion = penalized.criterion(prepared, exact.of_y, exact.projection, exact.optimum)
        gaps = partial(penalized.gaps, factor, exact.of_y, exact.projection, exact.optimum)
    elif loss.is_quadratic:  # the compressed rows of [X, exact fit] have the gap as their loss
        rows = compress.compress(coordinates, exact.projection, prepared.size, 1 / unit)
        criterion = Criterion(rows, 0.0, SQUARED_GAP, SQUARED_GOAL)
        gaps = partial(_squared_gaps, factor, exact)
        spread = float(np.sqrt(unit / prepared.problem.loss.multiple))
    else:
        near = _near_rows(factor, exact, loss)
        spread = _kinked_spread(factor, exact, loss)
        criterion = _kinked_criterion(prepared, coordinates, exact, near, spread)
        gaps = partial(_kinked_gaps, factor, loss, near, unit)
    if tol:
        criterion = replace(criterion, threshold=tol, goal=_JUST_INSIDE * tol, arrival=0.0)
    return ConvexJudge(prepared, coordinates, exact, loss, criterion, gaps, spread)
