"""Plans and runs the batches of a fit of groups, and makes the `Groups` result from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from regjax.config.groups import plain
from regjax.config.options import checked
from regjax.config.settings import Settings, as_options
from regjax.data.load import load_table
from regjax.exact.losses import exact_form
from regjax.models.curve import Curve
from regjax.models.newton import NewtonBasis
from regjax.models.user import FlatModel
from regjax.numerics.stacks import gathered
from regjax.prepare.groups import blank_bases
from regjax.prepare.units import predicts_y
from regjax.problem import Problem
from regjax.records.fit import FittedModel, RowCounts
from regjax.records.groups import GroupFits, GroupsRecord, unfitted
from regjax.report.progress import progress
from regjax.results import Groups
from regjax.results.points import encode, match_columns
from regjax.running.group_data import several_ys
from regjax.running.group_plan import GroupPlan, group_settings, plan_groups
from regjax.running.models import namesake_notes
from regjax.running.request import Request
from regjax.running.searched import group_twin_notes
from regjax.running.threads import Done, on_all_cores
from regjax.running.versions import versions
from regjax.status import Cause


def asks_for_groups(options: Mapping[str, Any]) -> bool:
    """Say whether the options give `by` or several ys.

    `data.y=all` means every column, unless the table has a column of that name.
    """
    ys = several_ys(options)
    if checked("by", options.get("by")) or isinstance(ys, tuple):
        return True
    return ys == "all" and "all" not in load_table(group_settings(options).data).names


def make_group_plan(request: Request) -> GroupPlan:
    """Plan the groups' batches, and refuse bad points to predict at before any work."""
    plan = plan_groups(request.run_options, request.table, request.output("errors"))
    if points := request.output("at"):  # so that bad ones are refused before any work
        inputs = plan.grouped.data.inputs
        encode(inputs, match_columns(inputs, points), plan.recipe.run.data)
    return plan


def fit_batches(
    plan: GroupPlan, numbers: Sequence[int], keep: Callable[[int, GroupFits], None] | None = None
) -> dict[int, GroupFits]:
    """Fit the batches with these numbers on all cores. `keep` gets each as it finishes."""
    made: dict[int, GroupFits] = {}

    def job(number: int, done: Done) -> None:
        made[number] = plan.fit(number, done)
        if keep:
            keep(number, made[number])

    with progress(
        {number: len(plan.batches[number].groups) for number in numbers}, "group"
    ) as tick:
        on_all_cores(numbers, job, tick)
    return {number: made[number] for number in numbers}


def _all_fits(batches: list[GroupFits], plan: GroupPlan) -> GroupFits:
    """Join the batches in the groups' order, with an entry for each group too small to fit."""
    problem, counts = plan.recipe.problem, plan.grouped.counts
    size, positions = len(problem.model.names), [batch.groups for batch in plan.batches]
    too_small = np.flatnonzero(counts < size)
    if len(too_small):
        fits = unfitted(counts[too_small], size, problem.data.x.shape[1], Cause.FEW_ROWS)
        fits = fits.with_bases(blank_bases(problem, len(too_small)))
        batches, positions = [*batches, fits], [*positions, too_small]
    fits, everyone = gathered(batches, positions), np.ones(len(counts))
    # The groups share their functions, so a check of the gradient speaks for them all.
    return fits._replace(
        origins=plan.grouped.origins,
        gradient_error=everyone * np.fmax.reduce(fits.gradient_error),
        gradient_passed=everyone.astype(bool) & fits.gradient_passed.all(),
    )


def _shared_model(problem: Problem) -> FittedModel:
    """Make the part of a fitted model that all groups share, which has no coefficients."""
    data, model, nothing = problem.data, problem.model, np.zeros(0)
    if isinstance(model.predict, FlatModel):
        curve = Curve(nothing, nothing, shapes=model.shapes, function=model.predict.function)
    else:
        assert model.terms
        source = problem.fitted_basis and replace(problem.fitted_basis, learned=nothing)
        curve = Curve(nothing, nothing, basis=NewtonBasis(model.terms, nothing, nothing, source))
    curve = curve.within(model.bounds)
    return FittedModel(data.inputs, data.target, nothing, nothing, curve, data.weighting)


def saved_settings(run: Settings, request: Request) -> dict[str, Any]:
    """Return the options that repeat this fit of groups, for its config.yaml."""
    settings = as_options(run) | {"by": plain(checked("by", request.options.get("by"))) or None}
    settings["data.y"] = plain(several_ys(request.options)) or settings["data.y"]
    return settings | request.outputs()


def make_groups(batches: list[GroupFits], plan: GroupPlan, request: Request) -> Groups:
    """Make the result from the fits of all the plan's batches."""
    run, problem, method, _ = plan.recipe
    data, count = problem.data, problem.count
    fits = _all_fits(batches, plan)
    in_y_units = not plan.batches or predicts_y(problem.loss, data.y, int(fits.rows.max()))
    if not in_y_units:
        unknown = np.full(len(fits.rows), np.nan)
        fits = fits._replace(mse=unknown, mae=unknown, r2=unknown)
    record = GroupsRecord(
        names=plan.grouped.names,
        terms=problem.model.names,
        fits=fits,
        model=_shared_model(problem),
        is_local=not problem.is_convex,
        is_least_squares=problem.loss.is_quadratic,
        is_rowwise=all(traced.is_rowwise for traced in plan.traced.values()),
        rows=RowCounts(**data.counts, used=count, train=count, test=0, outliers=0),
        schedule=method.schedule.name,
        notes=(*dict.fromkeys(data.notes), *namesake_notes(run, problem.model, data)),
        join=data.join,
        settings=saved_settings(run, request),
        command=request.command,
        versions=versions(),
        predicts_y=in_y_units,
        is_checked_by_differences=problem.is_convex and not problem.is_analytic,
    )
    twin_notes = group_twin_notes(problem.model, record.names, record.fits)
    record = replace(record, notes=(*record.notes, *twin_notes))
    return Groups(record, plan.grouped, exact_form(problem.loss))
