"""Judges the runs of a problem that is not analytic, against the best local optimum found.

The reference searches twice: from the start before training, and from where a run ended. The better
of the two optima judges the run.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regjax.core.geometry import Sample, loss_of
from regjax.core.rows import Anchor
from regjax.data.dataset import Dataset
from regjax.exact.bounds import Box, Runaway
from regjax.exact.local.minimum import Minimum, as_optimum, escape_from, local_minimum
from regjax.exact.local.runaway import Escape
from regjax.exact.local.separation import separation_from
from regjax.exact.local.single import Derivatives, Objective, Point
from regjax.exact.local.sizes import y_sizes
from regjax.exact.losses import exact_form
from regjax.exact.optimum import Optimum
from regjax.models.curve import Curve
from regjax.numerics.arrays import LaneParams, Params, PerLane, PerRow
from regjax.numerics.tolerances import BLOWN_UP, EPS
from regjax.prepare.prepared import Prepared
from regjax.prepare.surface import LossSurface
from regjax.records.fit import LocalOptimum
from regjax.training.method import Criterion
from regjax.training.trace import Probe
from regjax.verdict.convex import arrival
from regjax.verdict.gradient import GradientCheck, against_differences
from regjax.verdict.judge import AGREEMENT, PROBED, Measurement, ScoreScale
from regjax.verdict.local_gap import (
    CANCELLING,
    CANCELLING_GAP,
    TIED,
    TIED_GAP,
    allowed_excess,
    kinked_threshold,
    smooth_rise,
    smooth_threshold,
)

# From within this many spreads of a confirmed optimum, a solver would find no other.
_SAME_POINT = 1e-9
# Starts tie for the best if their losses differ by less than this share.
_SAME_START_LOSS = 1e-11
# Starts whose gaps differ by less than this have found the same optimum.
_SAME_SQUARED_OPTIMUM = 1e-9  # under a squared loss
_SAME_OPTIMUM = 2e-6  # under any other
# Under a smooth loss, a run stops within this many spreads of the optimum.
_SMOOTH_ARRIVAL = 1e-13
# The most optima that a result lists.
_MOST_OPTIMA = 10
# A coefficient that grows by less than this share of the fastest one is not named as running away.
_NO_GROWTH = 1e-9


def make_objective(prepared: Prepared, surface: LossSurface) -> Objective:
    """Describe the fit to the local reference."""
    problem, bounds = prepared.problem, prepared.problem.model.bounds
    y, count, loss = problem.data.y, problem.count, exact_form(problem.loss)
    weights = np.ones(count) if problem.weights is None else problem.weights

    def evaluate(params: Params) -> tuple[PerRow, float]:
        padded, value = surface.fast.evaluate(params)
        return padded[:count], value

    return Objective(
        y=y,
        weights=weights,
        evaluate=evaluate,
        jacobian=surface.jacobian,
        loss_of=surface.loss_of,
        derivatives=lambda params: Derivatives(*surface.derivatives(params)),
        loss=loss,
        y_sizes=loss
        and y_sizes(loss, y[None], weights[None] / count, np.full((1, count), 1 / count)),
        box=Box(*bounds) if bounds else Box.open(len(surface.init)),
        is_linear=surface.is_linear,
    )


@dataclass(frozen=True)
class LocalJudge:
    """The `Judge` of a nonlinear model, or of a loss without a `Slope`."""

    prepared: Prepared
    surface: LossSurface
    objective: Objective
    first: Minimum  # what the reference found from the start
    tol: float | None

    def _threshold(self, best: Point) -> float:
        """Return the gap from this optimum that counts as converged."""
        loss = self.prepared.problem.loss
        if self.tol:
            return self.tol
        if loss.is_kinked:
            return float(kinked_threshold(best.loss, best.unit))
        rounding = best.quadratic_rise(4 * best.rounding)
        return float(smooth_threshold(loss.is_quadratic, rounding, best.unit))

    def _escape(self, params: Params) -> Escape | None:
        return escape_from(self.objective, self.objective.box.clip(params))

    @cached_property
    def criterion(self) -> Criterion:
        """Scores are gaps from the first optimum, and a lane stops if it arrives there.

        There is no goal for the score, since a lane may pass it on the way to a better optimum.
        """
        rows, best = self.prepared.rows, self.first.point
        scoring = rows._replace(scale=rows.y.size / self.surface.count / best.unit)
        criterion = Criterion(scoring, best.loss / best.unit, self._threshold(best))
        if not self.surface.is_linear:
            criterion = replace(criterion, runs_away=lambda at: self._escape(at) is not None)
        if not self.first.is_confirmed or not np.isfinite(best.jacobian).all():
            return criterion
        metric = np.linalg.qr(best.jacobian, mode="r") / np.sqrt(self.surface.count) / best.spread
        loss, near_enough = self.objective.loss, _SMOOTH_ARRIVAL
        if loss and not loss.is_quadratic:
            near_enough = arrival(loss, criterion.threshold * best.unit, best.spread)
        return replace(criterion, optimum=Anchor(best.params, metric), arrival=near_enough)

    @property
    def scale(self) -> ScoreScale:
        best = self.first.point
        rounding = CANCELLING_GAP + CANCELLING * best.loss_rounding / best.unit
        return ScoreScale(best.loss, best.unit, rounding)

    @property
    def exact_coefficients(self) -> Params:
        return self.prepared.coefficients(self.first.point.params)

    def _steps(self, params: Params) -> Params:
        """Return a move for each parameter that shifts the fit a little, if it has any effect."""
        effects = np.sqrt(np.mean(self.surface.jacobian(params) ** 2, axis=0))
        has_no_size = (params == 0) | self.surface.is_linear
        most = np.where(has_no_size, np.where(effects > 0, np.inf, 1.0), np.abs(params))
        return PROBED * np.fmin(self.first.point.spread / effects, most)

    def probe_point(self) -> Params:
        """Return a point beside the optimum, within the bounds.

        At the optimum itself the gradient is 0, and at the start a parameter may have no effect.
        """
        centre = self.first.point.params if self.first.is_confirmed else self.surface.init
        low, high = self.objective.box
        above, below = high - centre, centre - low
        steps = np.fmin(self._steps(centre), np.maximum(above, below) / 2)
        steps *= np.random.default_rng(0).uniform(0.5, 1, len(centre))
        moved = centre + np.where(2 * steps <= above, steps, -steps)
        return moved if np.isfinite(self.surface.value(moved)) else self.surface.init

    def check_gradient(self, probe: Probe) -> GradientCheck:
        """Compare the loop's gradient with finite differences on the same rows."""
        surface, rows, params = self.surface, probe.rows, probe.params
        weights = None if rows.weights is None else rows.weights[0]
        sample = Sample(rows.x[0], rows.y[0], weights, self.prepared.loss_settings)
        on_rows = surface.fast._replace(sample=sample)

        def value(at: Params) -> float:
            return on_rows.evaluate(at)[1]

        _, _, slopes, _ = surface.derivatives(params)
        rounding = EPS * (abs(value(params)) + np.mean(np.abs(slopes * surface.predict(params))))
        # The loop's loss is a scaled mean of weight × loss, where `value` divides by the weights.
        scale = rows.scale * (1.0 if weights is None else weights.mean())
        low, high = self.objective.box
        steps = np.fmin(self._steps(params), np.minimum(high - params, params - low) / 2)
        return against_differences(probe.gradient / scale, params, value, steps, rounding)

    def best_start(self, params: LaneParams, scores: PerLane) -> int:
        """Pick the start with the least loss, and among ties the one that ended nearest to `init`.

        Ties are common: a wave, for one, has aliases that fit equally well.
        """
        init, scores = self.surface.init, np.nan_to_num(scores, nan=np.inf)
        tie = _SAME_START_LOSS * abs(scores.min() + self.criterion.baseline) + TIED_GAP
        tied = np.flatnonzero(scores <= scores.min() + tie)
        distances = np.abs(params[tied] - init) / np.where(init == 0, 1, np.abs(init))
        return int(tied[np.nan_to_num(distances.sum(axis=1), nan=np.inf).argmin()])

    def optima(self, params: LaneParams, scores: PerLane) -> tuple[LocalOptimum, ...]:
        """Return the best optimum that the starts found, and those that most of them found.

        Equal losses count as one optimum.
        """
        order = np.argsort(scores)[: np.isfinite(scores).sum()]
        if not len(order):
            return ()
        same = _SAME_SQUARED_OPTIMUM if self.prepared.problem.loss.is_quadratic else _SAME_OPTIMUM
        is_apart = np.diff(scores[order]) > same * (1 + np.abs(scores[order][1:]))
        best, *others = np.split(order, np.flatnonzero(is_apart) + 1)
        found, scale = [], self.scale
        for lanes in [best, *sorted(others, key=len, reverse=True)][:_MOST_OPTIMA]:
            ended = params[lanes[self.best_start(params[lanes], scores[lanes])]]
            minimum = local_minimum(self.objective, ended, search=False)
            point = minimum.point
            has_stayed = abs((point.loss - scale.least_loss) / scale.unit - scores[lanes[0]])
            if minimum.is_confirmed and has_stayed <= _SAME_OPTIMUM:
                coefficients = self.prepared.coefficients(point.params)
                found.append(LocalOptimum(point.loss, len(lanes), coefficients))
        return tuple(sorted(found, key=lambda optimum: optimum.loss))

    def _is_at_first(self, params: Params) -> bool:
        """Say whether these parameters are those of the first optimum.

        Comparing the fits would not do. Other parameters can give the same fit, as when two peaks
        swap places.
        """
        first = self.first.point
        with np.errstate(all="ignore"):
            shifts = np.abs(first.jacobian) @ np.abs(params - first.params)
        return self.first.is_confirmed and bool(shifts.max() <= _SAME_POINT * first.spread)

    def _best_minimum(self, params: Params, score: float) -> Minimum:
        """Return the better of the optima found from the start and from this point."""
        first = self.first.point
        start_score = (self.surface.value(self.surface.init) - first.loss) / first.unit
        if not score < BLOWN_UP * max(1.0, start_score) or self._is_at_first(params):
            return self.first
        nearby = local_minimum(self.objective, params)
        if self.first.separation and nearby.point.loss > first.loss - TIED * first.unit:
            return self.first  # a point that seems level is only further along such a ray
        is_as_confirmed = nearby.is_confirmed >= self.first.is_confirmed
        allowance = allowed_excess(first.loss, first.unit, first.loss_rounding, is_as_confirmed)
        return nearby if nearby.point.loss <= first.loss + allowance else self.first

    def _gap(self, prediction: PerRow, loss: float, minimum: Minimum) -> float:
        """Return the gap of a fit with these predictions and this loss.

        Subtracting two close losses would cancel their digits. So a kinked loss is compared row by
        row, and a smooth one by its quadratic form where the fit is near the optimum.
        """
        best, objective = minimum.point, self.objective
        shift = prediction - best.fitted
        if objective.loss and not objective.loss.is_quadratic:
            rise = objective.loss.change(objective.y - best.fitted, shift, objective.weights)
            return max(rise, 0.0) / best.unit
        rise, quadratic = loss - best.loss, best.quadratic_rise(shift)
        found = smooth_rise(rise, quadratic, best.unit, best.loss_rounding, minimum.is_confirmed)
        return float(found) / best.unit

    def _separating(self, direction: Params) -> Runaway:
        """Name the user's coefficients that grow in this direction, by more than its rounding."""
        size, names = len(direction), np.array(self.prepared.problem.model.names)
        origin = self.prepared.coefficients(np.zeros(size))
        per_parameter = self.prepared.coefficients(np.eye(size)) - origin
        growth = direction @ per_parameter
        least = _NO_GROWTH * np.abs(direction).max() * np.abs(per_parameter).sum(axis=0)
        rising, falling = names[growth > least].tolist(), names[growth < -least].tolist()
        return Runaway(tuple(rising), tuple(falling), None, separates_rows=True)

    def _measure(self, params: Params, score: float) -> Measurement:
        """Compare one run with its best optimum.

        This uses the functions as they were written, so that padding and guards are checked too.
        """
        prediction, loss = self.surface.written.evaluate(params)
        minimum, scale = self._best_minimum(params, score), self.scale
        gap, best = self._gap(prediction, loss, minimum), minimum.point
        slack = AGREEMENT * (scale.unit + abs(loss) + abs(scale.least_loss))
        slack += 100 * np.nan_to_num(best.loss_rounding)
        agrees = abs(scale.least_loss + score * scale.unit - loss) <= slack or not gap < BLOWN_UP
        names, coefficients = (
            self.prepared.problem.model.names,
            self.prepared.coefficients(best.params),
        )
        if self.surface.is_linear:  # its parameters are not the user's, and take no bounds
            minimum = minimum._replace(escape=None)
        elif minimum.escape and gap < BLOWN_UP:  # a valley may be open at both ends: name the run's
            minimum = minimum._replace(escape=self._escape(params) or minimum.escape)
        optimum = as_optimum(self.objective, minimum, names, coefficients)
        if self.prepared.problem.is_convex and optimum.is_confirmed:
            optimum = replace(optimum, is_global=True)
        if minimum.separation:  # many directions may separate the rows: name the run's
            separation = separation_from(self.objective, params) or minimum.separation
            optimum = replace(optimum, runaway=self._separating(separation.direction))
        apart = float(np.sqrt(np.mean((prediction - best.fitted) ** 2)) / best.spread)
        threshold = float(self._threshold(best))
        return Measurement(float(gap), loss, threshold, optimum, bool(agrees), apart)

    def measure(self, params: LaneParams, scores: PerLane) -> list[Measurement]:
        return [self._measure(point, score) for point, score in zip(params, scores)]

    def loss_on(self, prediction: PerRow, data: Dataset) -> float:
        if self.objective.loss:
            return self.objective.loss.mean(data.y - prediction, data.weights)
        sample = Sample(data.x.T, data.y, data.weights, {})
        return float(loss_of(self.surface.written.loss, prediction, sample))

    def curve(self, params: Params, optimum: Optimum) -> Curve:
        assert optimum.params is not None
        exact = self.prepared.curve(optimum.params)
        return replace(self.prepared.curve(params), exact=exact.weights, root=optimum.root)


def local_judge(prepared: Prepared, tol: float | None) -> LocalJudge:
    """Find an optimum from the start, and make the judge that measures from it."""
    surface = prepared.surface
    assert surface
    objective = make_objective(prepared, surface)
    return LocalJudge(prepared, surface, objective, local_minimum(objective, surface.init), tol)
