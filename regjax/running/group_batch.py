"""Starts, trains and judges one batch of groups."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from regjax.config.settings import Settings
from regjax.core.optimizers.factory import numeric_settings
from regjax.numerics.arrays import GroupParams
from regjax.numerics.stacks import gathered, take
from regjax.prepare.groups import HasOptimum, PreparedGroups, TracedFunctions, prepare_groups
from regjax.prepare.stack import GroupBatch, Stack
from regjax.problem import Problem
from regjax.records.groups import GroupFits, unfitted
from regjax.running.group_errors import with_group_errors
from regjax.starts.groups import search_groups
from regjax.status import Cause
from regjax.training.groups import probe_group, train_groups
from regjax.training.method import Method
from regjax.training.trace import Trace
from regjax.verdict.causes import Stepper
from regjax.verdict.groups import (
    GroupReference,
    Judged,
    check_gradient,
    judge_groups,
    make_objectives,
)

# A linear model's starting value under this share of its largest one is a rounded 0.
_ROUNDED_ZERO = 1e-9


class Recipe(NamedTuple):
    """The settings, the problem and the method that all the groups share."""

    run: Settings
    problem: Problem  # of all their rows
    method: Method
    errors: str  # the option of that name


def _starts(
    recipe: Recipe, prepared: PreparedGroups, traced: TracedFunctions, has_optimum: HasOptimum
) -> tuple[GroupParams, GroupParams]:
    """Each group's start, and any twin of it that the search found."""
    given = recipe.problem.model.start(recipe.run.init)
    if prepared.whitened or given is None:
        starts = prepared.linear_starts(given, make_objectives(prepared).evaluate)
        # lm moves a parameter by its own size, so a rounded zero would hardly move.
        largest = np.abs(starts).max(axis=1, keepdims=True)
        starts = np.where(np.abs(starts) > _ROUNDED_ZERO * largest, starts, 0.0)
    elif np.isnan(given).any():
        return search_groups(prepared, traced.is_rowwise, recipe.run.seed, has_optimum)
    else:
        starts = np.tile(given, (len(prepared.scale), 1))
    return starts, np.full(starts.shape, np.nan)


def _group_fits(prepared: PreparedGroups, trace: Trace, judged: Judged) -> GroupFits:
    """Collect each group's result, verdict and metrics. Its errors are added later."""
    stack, optima, bases = prepared.stack, judged.optima, prepared.bases
    fits = unfitted(stack.counts, judged.params.shape[1], stack.x.shape[1], Cause.FEW_ROWS)
    y = np.asarray(prepared.sample.y)
    r, about_first = y - judged.fitted, y - y[:, :1]
    mse = np.vecdot(stack.shares, r * r)
    variance = np.vecdot(stack.shares, about_first**2) - np.vecdot(stack.shares, about_first) ** 2
    return fits.with_bases(bases)._replace(
        status=judged.status,
        cause=judged.cause,
        involved=judged.involved,
        steps=trace.last.step,
        loss=judged.loss,
        exact_loss=optima.loss,
        gap=judged.gap,
        threshold=judged.threshold,
        apart=judged.apart,
        is_confirmed=optima.is_confirmed,
        is_consistent=judged.is_consistent,
        mse=mse,
        mae=np.vecdot(stack.shares, np.abs(r)),
        r2=1 - mse / np.where(variance > 0, variance, np.nan),
        weights=prepared.weights(slice(None), judged.params),
        exact=optima.params,
        level=prepared.levels,
        low=stack.x.min(axis=2),
        high=stack.x.max(axis=2),
        sides=optima.sides,
        mean_weight=stack.mean_weight,
    )


def _without_untrained(fits: GroupFits, prepared: PreparedGroups, trace: Trace) -> GroupFits:
    """Mark as `undetermined` the groups for which a single fit would be refused.

    Those have dependent terms, or no finite loss at the start. They keep only their causes.
    """
    involved = prepared.whitened.is_dependent if prepared.whitened else np.zeros_like(fits.involved)
    is_dependent = np.asarray(involved.any(axis=1))
    is_untrained = is_dependent | ~np.isfinite(trace.start)
    if not is_untrained.any():
        return fits
    blank = unfitted(fits.rows, involved.shape[1], fits.low.shape[1], Cause.NO_START)
    blank = blank.with_bases(prepared.bases)._replace(
        cause=np.where(is_dependent, str(Cause.WEAK), blank.cause), involved=involved
    )
    kept, replaced = np.flatnonzero(~is_untrained), np.flatnonzero(is_untrained)
    return gathered([take(fits, kept), take(blank, replaced)], [kept, replaced])


def fit_batch(
    recipe: Recipe,
    batch: GroupBatch,
    stack: Stack,
    traced: TracedFunctions,
    tick: Callable[[float], None],
) -> GroupFits:
    """Fit each group of a stack, and return its verdict and its errors.

    `tick` is told what share of the work is done.
    """
    run, problem, method, _ = recipe
    prepared = prepare_groups(problem, stack, traced, batch.tiles)
    objectives = make_objectives(prepared)
    numbers = {"learning_rate": run.lr, **numeric_settings(run.optimizer)}
    reference = GroupReference(prepared, objectives)

    def stepper() -> Stepper:
        return Stepper(run.lr, method.optimizer.behaviour(run.optimizer))

    starts, twins = _starts(recipe, prepared, traced, reference.has_optimum)
    trained = train_groups(
        prepared, method, numbers, starts, reference.has_optimum, reference.has_converged, tick
    )
    judged = judge_groups(reference, method, stepper, starts, trained)
    fits = _group_fits(prepared, trained.trace, judged)
    fits = with_group_errors(fits, prepared, objectives, judged.optima, recipe.errors)
    fits = _without_untrained(fits._replace(twin=twins), prepared, trained.trace)
    if not batch.is_first:
        return fits
    probe = partial(probe_group, prepared, method, numbers)
    error, passed = check_gradient(prepared, objectives, judged, probe)
    return fits._replace(
        gradient_error=np.full(len(starts), error), gradient_passed=np.full(len(starts), passed)
    )
