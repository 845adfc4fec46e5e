"""Gives each group of a trained stack its verdict."""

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
from regjax.prepare.groups import PreparedGroups
from regjax.records.groups import Words
from regjax.status import Cause, Status
from regjax.training.groups import Ended
from regjax.training.method import Method
from regjax.training.trace import Probe, Stop
from regjax.verdict.causes import ROUNDING_GAP
from regjax.verdict.convex import EPS
from regjax.verdict.gradient import GradientCheck, against_calculus, against_differences
from regjax.verdict.judge import AGREEMENT, PROBED
from regjax.verdict.local_gap import kinked_threshold, smooth_rise, smooth_threshold
from regjax.verdict.outcome import DIVERGED, DIVERGING

_FIRST_DIFFERENCE = 1e-3  # of the probe's own move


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
    if loss and not loss.is_quadratic:
        return kinked_threshold(optima.loss, optima.unit)
    return smooth_threshold(loss is not None, optima.rounding, optima.unit)


def _gaps(objectives: Objectives, solved: Solved) -> PerGroup:
    loss, (optima, fitted, losses) = objectives.loss, solved
    shift = fitted - optima.fitted
    if loss and not loss.is_quadratic:
        rise = np.vecdot(objectives.shares, loss.rises(objectives.y - optima.fitted, shift))
        return np.maximum(rise, 0.0) / optima.unit
    rise, distance = losses - optima.loss, np.vecdot(optima.curvatures, shift**2) / 2
    rise = smooth_rise(rise, distance, optima.unit, optima.loss_rounding, optima.is_confirmed)
    return rise / optima.unit


def _first_that_holds(
    conditions: dict[Status, Flags] | dict[Cause, Flags], otherwise: str
) -> Words:
    words = np.array([*map(str, conditions), str(otherwise)])
    return words[np.select(list(conditions.values()), range(len(conditions)), len(conditions))]


def judge_groups(
    prepared: PreparedGroups,
    objectives: Objectives,
    method: Method,
    starts: GroupParams,
    ended: Ended,
) -> Judged:
    """The reference begins where each run ended; or where it began, if it diverged."""
    everyone, start = np.arange(len(starts)), np.maximum(np.abs(ended.start_score), 1.0)
    has_diverged = (ended.stop == Stop.BLOWN_UP) | ~(ended.score < DIVERGED * start)
    has_diverged |= (ended.score > DIVERGING * start) & (ended.stop != Stop.LEVEL)
    trusted = np.where(has_diverged[:, None], starts, ended.params)
    solved = polish(objectives, everyone, prepared.weights(everyone, trusted))
    if has_diverged.any():
        fitted, losses = objectives.evaluate(everyone, prepared.weights(everyone, ended.params))
        solved = solved._replace(start_fitted=fitted, start_loss=losses)
    optima, fitted, losses = solved

    gaps, thresholds = _gaps(objectives, solved), _thresholds(objectives.loss, optima)
    has_converged = (gaps <= thresholds) & optima.is_confirmed
    is_weak = optima.is_weak.any(axis=1)
    is_improving = (ended.stop == Stop.OUT_OF_STEPS) & (2 * ended.last_gain >= ended.steps)
    status = _first_that_holds(
        {
            Status.CONVERGED: has_converged,
            Status.DIVERGED: has_diverged,
            Status.UNFINISHED: is_improving & ~is_weak,
        },
        Status.STALLED,
    )
    runs_away = (ended.stop == Stop.RUNAWAY) & ended.drifts.any(axis=1) & ~optima.is_confirmed
    causes = {
        Cause.RUNAWAY: runs_away,
        Cause.WEAK: is_weak & ~has_diverged,
        Cause.TOO_FEW: status == Status.UNFINISHED,
        Cause.UNCONFIRMED: ~optima.is_confirmed & ~has_diverged,
        Cause.ROUNDING: gaps < ROUNDING_GAP,
        Cause.LOCAL: ~has_diverged & method.optimizer.searches,
    }
    cause = np.where(has_converged, "", _first_that_holds(causes, Cause.TOO_LARGE))

    slack = AGREEMENT * (optima.unit + np.abs(losses)) + 100 * np.nan_to_num(optima.loss_rounding)
    is_consistent = has_diverged | ~(np.abs(ended.score / prepared.scale - losses) > slack)
    apart = np.sqrt(np.vecdot(objectives.shares, (fitted - optima.fitted) ** 2)) / optima.spread
    involved = np.where(runs_away[:, None], ended.drifts, optima.is_weak & ~has_diverged[:, None])
    return Judged(
        status, cause, involved, losses, fitted, gaps, thresholds, apart, is_consistent, optima
    )


def check_gradient(
    prepared: PreparedGroups,
    objectives: Objectives,
    judged: Judged,
    params: GroupParams,
    probe: Callable[[int, Params], Probe],
) -> GradientCheck:
    """The groups share their functions, so one stands for all, at a point beside its own."""
    is_usable = np.isfinite(judged.gap)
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
