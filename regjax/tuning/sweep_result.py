"""Makes the `Sweep` result from a grid's finished runs."""

from collections.abc import Sequence

from regjax.config.grid import Axis, Derived, with_inner
from regjax.config.settings import as_options
from regjax.records.fit import History, Options
from regjax.records.runs import RunResult
from regjax.records.studies import RunFacts, SweepRecord
from regjax.records.tuning import read_table
from regjax.results import Fit, Sweep
from regjax.results.table import results_table
from regjax.running.execute import refuse_undetermined, train
from regjax.running.fit_result import make_fit
from regjax.running.history import Detail
from regjax.running.plan import Plan
from regjax.running.repeat import grid_settings
from regjax.running.request import Request
from regjax.running.versions import versions
from regjax.tuning.best_run import choose_best


def _facts(results: Sequence[RunResult], best: RunResult, plan: Plan) -> list[RunFacts]:
    """Collect what the figures group each run by, whether or not it was swept."""
    facts, best_loss = [], plan.runs[best.run].loss
    for run, result in zip(plan.runs, results):
        has_same_rows = not result.trained or result.rows_checksum == best.rows_checksum
        family = plan.cache.parts.family(run.model)
        degree = family.degree if family.intercept else None  # a line through 0 has no degree
        is_rival = run.loss == best_loss and has_same_rows
        facts.append(RunFacts(run.lr, run.optimizer.name, degree, is_rival))
    return facts


def _best_fit(best: RunResult, plan: Plan, request: Request) -> Fit:
    """Make the `Fit` of the best run, and train that run again if it kept no record.

    Only the best run of each batch keeps its record, and a median over seeds need not be that run.
    """
    if best.trained and best.trained.record:
        return make_fit(best, plan, request)
    alone = Plan([plan.runs[best.run]], plan.cache)
    return make_fit(train(alone)[0], alone, request)


def _histories(results: Sequence[RunResult], detail: Detail) -> dict[int, History]:
    """Return the histories that the sweep keeps, by the positions of their runs."""
    if detail is Detail.NONE:
        return {}
    found = {each.run: each.trained.history for each in results if each.trained}
    is_whole = detail is Detail.FULL
    return {run: each if is_whole else each.thinned() for run, each in found.items() if each}


def make_sweep(
    results: list[RunResult],
    labels: Sequence[Options],
    axes: list[Axis],
    plan: Plan,
    request: Request,
    derived: Derived,
) -> Sweep:
    """Tabulate the runs and choose the best. `labels` has each run's swept values."""
    refuse_undetermined(results)
    table = results_table(results, labels)
    columns = with_inner(axes)
    keys = {axis.name: axis.key or axis.name for axis in columns}
    tuning = read_table(table.rows, keys, [run.lr for run in plan.runs])
    leaders, notes = choose_best(tuning, results, plan.runs, columns)
    best = results[leaders[0]]
    settings = {**as_options(plan.runs[best.run]), **request.outputs()}
    record = SweepRecord(
        swept=keys,
        leaders=leaders,
        notes=tuple(notes),
        table=table,
        facts=_facts(results, best, plan),
        settings=grid_settings(settings, plan.runs, request, axes, derived),
        command=request.command,
        versions=versions(),
    )
    histories = _histories(results, plan.detail)
    return Sweep(record, _best_fit(best, plan, request), histories, tuning)
