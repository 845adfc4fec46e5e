"""Gathers the evidence on each group of a trained stack, and turns it into verdicts.

The status and the cause come from the table in `causes.py`, as those of a single fit do.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from regjax.core import stacked
from regjax.core.lanes import in_lanes, in_tiles
from regjax.exact.bounds import Box
from regjax.exact.local.polish import Optima, Solved, polish
from regjax.exact.local.sizes import even_shares, y_sizes
from regjax.exact.local.stack import Expansion, Objectives, part
from regjax.exact.losses import ExactLoss, exact_form
from regjax.numerics.arrays import Flags, GroupParams, GroupRows, Indices, Params, PerGroup
from regjax.numerics.stacks import gathered, take
from regjax.numerics.tolerances import EPS, NO_FALL
from regjax.prepare.groups import PreparedGroups
from regjax.records.groups import Words
from regjax.status import Cause, Status
from regjax.training.groups import TrainedGroups, whitened_curvature
from regjax.training.method import Method
from regjax.training.trace import Probe, Stop, Trace
from regjax.verdict.causes import DIVERGED, Evidence, Stepper, diagnose, progress_of
from regjax.verdict.gradient import GradientCheck, against_calculus, against_differences
from regjax.verdict.judge import AGREEMENT, PROBED
from regjax.verdict.local_gap import allowed_excess, kinked_threshold, smooth_rise, smooth_threshold
from regjax.verdict.outcome import Reported, reports_best, steps_at

# The longest finite difference, as a share of the probe's distance from the group's own point.
_FIRST_DIFFERENCE = 1e-3
# A last loss within this share of the best is as good, and its parameters have more digits.
_AS_GOOD = 10 * NO_FALL


def make_objectives(prepared: PreparedGroups) -> Objectives:
    """Describe the groups to the reference.

    It works in the parameters of the curves, so that a linear model's whitening is checked too.
    """
    problem, functions, shares = prepared.problem, prepared.functions, prepared.stack.shares
    loss = exact_form(problem.loss)
    sample, y = prepared.sample, np.asarray(prepared.sample.y)
    if prepared.whitened:
        sample = sample._replace(x=prepared.whitened.features)

    def by_jax(program: Callable[..., object], groups: Indices, params: GroupParams) -> Any:
        def call(some: tuple[Indices, GroupParams]) -> Any:
            *rows, settings = sample.of(some[0])
            return in_tiles(program, functions, prepared.tiles, (some[1], *rows), settings)

        most = prepared.tiles.width * prepared.tiles.most
        return in_lanes(call, (groups, params), most, fills_up=False)

    def evaluate(groups: Indices, params: GroupParams) -> tuple[GroupRows, PerGroup]:
        if not (loss and prepared.whitened):
            return by_jax(stacked.evaluate, groups, params)
        fitted = np.vecmat(params, sample.x[groups])
        return fitted, np.vecdot(shares[groups], loss.each(y[groups] - fitted))

    def expand(groups: Indices, params: GroupParams) -> Expansion:
        if loss and prepared.whitened:
            features = part(sample.x, groups)
            return Expansion(np.vecmat(params, features), features)
        return Expansion(*by_jax(stacked.expand, groups, params))

    def flat_loss(groups: Indices, levels: PerGroup) -> PerGroup:
        return np.asarray(by_jax(stacked.flat_loss, groups, levels))

    bounds = problem.model.bounds
    even = shares if problem.data.weights is None else even_shares(shares)
    return Objectives(
        y=y,
        shares=shares,
        even_shares=even,
        evaluate=evaluate,
        expand=expand,
        flat_loss=flat_loss,
        loss=loss,
        y_sizes=loss and y_sizes(loss, prepared.stack.y, shares, even),
        box=Box(*bounds) if bounds else Box.open(len(problem.model.names)),
        is_linear=bool(prepared.whitened),
    )


class Judged(NamedTuple):
    """The verdict on each group. `GroupFits` explains the fields."""

    params: GroupParams  # of the reported step, in training's coordinates
    status: Words
    cause: Words
    involved: Flags
    loss: PerGroup
    fitted: GroupRows
    gap: PerGroup
    threshold: PerGroup
    apart: PerGroup
    is_consistent: Flags
    optima: Optima


def _thresholds(loss: ExactLoss | None, optima: Optima) -> PerGroup:
    """Return the gap at which each group has converged."""
    if loss and not loss.is_quadratic:
        return kinked_threshold(optima.loss, optima.unit)
    return smooth_threshold(loss is not None, optima.rounding, optima.unit)


def _gaps(objectives: Objectives, solved: Solved) -> PerGroup:
    """Return the gap from each group's optimum to the point at which the reference began."""
    loss, (optima, fitted, losses) = objectives.loss, solved
    shift = fitted - optima.fitted
    if loss and not loss.is_quadratic:
        rise = np.vecdot(objectives.shares, loss.rises(objectives.y - optima.fitted, shift))
        return np.maximum(rise, 0.0) / optima.unit
    rise, distance = losses - optima.loss, np.vecdot(optima.curvatures, shift**2) / 2
    rise = smooth_rise(rise, distance, optima.unit, optima.loss_rounding, optima.is_confirmed)
    return rise / optima.unit


def _has_converged(objectives: Objectives, groups: Indices, solved: Solved) -> Flags:
    own = objectives._replace(y=objectives.y[groups], shares=objectives.shares[groups])
    is_near = _gaps(own, solved) <= _thresholds(objectives.loss, solved.optima)
    return is_near & solved.optima.is_confirmed


class GroupReference:
    """Answers questions about some groups, in rising order, at their training parameters.

    Under a kinked loss, solving takes longer than training. So the optimum is kept of each group
    that is found to have converged, and that group is not solved again.
    """

    def __init__(self, prepared: PreparedGroups, objectives: Objectives) -> None:
        self.prepared, self.objectives = prepared, objectives
        self.is_known = np.zeros(len(prepared.scale), bool)  # to have converged
        self._known: list[tuple[Optima, Indices]] = []

    def solve(self, groups: Indices, params: GroupParams) -> Solved:
        return polish(self.objectives, groups, self.prepared.weights(groups, params))

    def has_optimum(self, groups: Indices, params: GroupParams) -> Flags:
        """Say whether an optimum can be confirmed near each point."""
        return self.solve(groups, params).optima.is_confirmed

    def has_converged(self, groups: Indices, params: GroupParams) -> Flags:
        """Say whether each group has converged at its point, which ends its training if so."""
        solved = self.solve(groups, params)
        found = _has_converged(self.objectives, groups, solved)
        if found.any():
            self.is_known[groups[found]] = True
            self._known.append((take(solved.optima, found), groups[found]))
        return found

    def solve_all(self, params: GroupParams, begin_at: GroupParams) -> Solved:
        """Return every group's optimum, together with its fit and its loss at `params`."""
        everyone, rest = np.arange(len(params)), np.flatnonzero(~self.is_known)
        parts = list(self._known)
        if len(rest):
            solved = self.solve(rest, begin_at[rest])
            if not parts and np.array_equal(params, begin_at):
                return solved
            parts.append((solved.optima, rest))
        optima, positions = map(list, zip(*parts))
        weights = self.prepared.weights(everyone, params)
        return Solved(gathered(optima, positions), *self.objectives.evaluate(everyone, weights))


def _reported_steps(reference: GroupReference, method: Method, trace: Trace) -> Reported:
    """Choose the step that is each group's result, by the rule of a single fit."""
    best = trace.best
    has_left = ~(trace.last.score <= best.score + _AS_GOOD * np.abs(best.score))
    if method.optimizer.uses_curvature:  # it never leaves, though rounding may raise its score
        has_left = trace.stop == Stop.BLOWN_UP
    has_left &= np.isfinite(best.score)
    has_reached = reference.is_known.copy()
    in_doubt = np.flatnonzero(has_left & ~reports_best(trace, method, has_reached, has_left))
    if len(in_doubt):
        has_reached[in_doubt] = reference.has_converged(in_doubt, best.params[in_doubt])
    return steps_at(trace, has_left & reports_best(trace, method, has_reached, has_left))


def _with_optima_from_starts(
    reference: GroupReference, starts: GroupParams, nearby: Optima, groups: Indices
) -> Optima:
    """For these groups, take the optimum that is found from the start, where that is better."""
    if not len(groups):
        return nearby
    first = reference.solve(groups, starts[groups]).optima
    is_as_confirmed = nearby.is_confirmed[groups] >= first.is_confirmed
    excess = allowed_excess(first.loss, first.unit, first.loss_rounding, is_as_confirmed)
    is_better = ~(nearby.loss[groups] <= first.loss + excess)
    kept = np.setdiff1d(np.arange(len(starts)), groups[is_better])
    return gathered([take(nearby, kept), take(first, is_better)], [kept, groups[is_better]])


def _best_optima(
    reference: GroupReference, starts: GroupParams, trace: Trace, reported: Reported
) -> Solved:
    """Find the optimum that judges each group, and the fit and the loss of its reported step.

    The reference begins where each run ended. As for a single fit it also begins at the start,
    but only for runs that failed, since doing so for all would take longer than training them.
    A run that was stopped for running away already has the reference's answer.
    """
    is_lost = ~(reported.scores < DIVERGED * np.maximum(np.abs(trace.start), 1.0))
    solved = reference.solve_all(
        reported.params, np.where(is_lost[:, None], starts, reported.params)
    )
    is_settled = solved.optima.is_confirmed
    if not reference.prepared.problem.is_convex:
        is_settled = _has_converged(reference.objectives, np.arange(len(starts)), solved)
    in_doubt = np.flatnonzero(~is_settled & ~is_lost & (trace.stop != Stop.RUNAWAY))
    return solved._replace(
        optima=_with_optima_from_starts(reference, starts, solved.optima, in_doubt)
    )


def judge_groups(
    reference: GroupReference,
    method: Method,
    stepper: Callable[[], Stepper],
    starts: GroupParams,
    trained: TrainedGroups,
) -> Judged:
    """Compare each group's result with the reference. `stepper` is called only if one failed."""
    prepared, objectives, trace = reference.prepared, reference.objectives, trained.trace
    reported = _reported_steps(reference, method, trace)
    solved = _best_optima(reference, starts, trace, reported)
    optima, fitted, losses = solved
    least_loss = 0.0 if trained.is_excess else optima.loss

    def as_gaps(scores: PerGroup) -> PerGroup:
        return (scores * trained.unit - least_loss) / optima.unit

    progress = progress_of(trace, reported.scores, as_gaps)
    evidence = Evidence(
        progress=progress,
        gap=_gaps(objectives, solved),
        start_gap=progress.start,
        threshold=_thresholds(objectives.loss, optima),
        has_optimum=optima.is_confirmed,
        is_weak=np.asarray(optima.is_weak.any(axis=1)),
        runs_away=trained.drifts.any(axis=1) & ~optima.is_confirmed,
    )
    curvature = whitened_curvature(prepared)
    extremes = (curvature, curvature) if curvature else None
    status, cause = diagnose(prepared.problem, method, extremes, evidence, lambda _: [stepper()])

    slack = AGREEMENT * (optima.unit + np.abs(losses)) + 100 * np.nan_to_num(optima.loss_rounding)
    disagrees = np.abs(optima.loss + progress.reported * optima.unit - losses) > slack
    involved = trained.drifts & (cause == Cause.RUNAWAY)[:, None]
    involved |= optima.is_weak & (cause == Cause.WEAK)[:, None]
    return Judged(
        params=reported.params,
        status=status,
        cause=cause,
        involved=involved,
        loss=losses,
        fitted=fitted,
        gap=evidence.gap,
        threshold=evidence.threshold,
        apart=np.sqrt(np.vecdot(objectives.shares, (fitted - optima.fitted) ** 2)) / optima.spread,
        is_consistent=(status == Status.DIVERGED) | ~disagrees,
        optima=optima,
    )


def check_gradient(
    prepared: PreparedGroups,
    objectives: Objectives,
    judged: Judged,
    probe: Callable[[int, Params], Probe],
) -> GradientCheck:
    """Check the loop's gradient on one group, at a point beside its result.

    The groups share their functions, so one stands for all.
    """
    params, is_usable = judged.params, np.isfinite(judged.gap)
    group = int(np.argmax(2 * (judged.status == Status.CONVERGED) + is_usable))
    only, rng = np.array([group]), np.random.default_rng(0)
    if objectives.loss and prepared.whitened:
        return against_calculus(
            probe(group, 2 * rng.random((params.shape[1],)) - 1), objectives.loss
        )
    if not is_usable[group]:
        return GradientCheck(np.nan, True)

    def value(at: Params) -> float:
        return float(objectives.evaluate(only, prepared.weights(only, at[None]))[1][0])

    centre, (low, high) = params[group], objectives.box
    sizes = (
        np.ones(len(centre)) if prepared.whitened else np.where(centre == 0, 1.0, np.abs(centre))
    )
    if not prepared.whitened:
        effects = np.sqrt(np.mean(objectives.expand(only, centre[None]).jacobian[0] ** 2, axis=1))
        sizes = np.fmin(
            judged.optima.spread[group] / effects,
            np.where(effects > 0, np.where(centre == 0, np.inf, sizes), sizes),
        )
    moves = np.fmin(PROBED * sizes, np.maximum(high - centre, centre - low) / 2)
    moves *= rng.uniform(0.5, 1, len(centre))
    found = probe(group, centre + np.where(centre + 2 * moves <= high, moves, -moves))
    loss = value(found.params)
    if not np.isfinite(loss):
        return GradientCheck(np.nan, True)
    rounding = EPS * abs(loss) + judged.optima.loss_rounding[group]
    gradient = found.gradient / prepared.scale[group]
    return against_differences(gradient, found.params, value, _FIRST_DIFFERENCE * moves, rounding)
