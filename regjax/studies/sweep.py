"""A grid of runs: trained here or by a launcher's workers, resumed, and gathered in one table."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from regjax.config.grid import NOTHING_DERIVED, Axis, Derived, with_inner
from regjax.config.settings import as_options
from regjax.records.fit import History, Options, RunFacts, RunResult, SweepRecord
from regjax.report.commands import versions
from regjax.report.tuning import read_table
from regjax.results import Fit, Sweep
from regjax.results.parts import SavedParts, open_parts
from regjax.results.table import results_table
from regjax.running.history import Detail
from regjax.running.plan import Cache, Plan
from regjax.running.repeat import grid_settings
from regjax.running.request import Request
from regjax.running.resume import Launch, gather, identify, refuse_swept_outputs, saved_grid
from regjax.running.runs import expand
from regjax.studies.fit import make_fit, make_plan, refuse_undetermined, train
from regjax.tuning.best_run import choose_best


def sweep(
    request: Request,
    axes: list[Axis],
    launch: Launch | None = None,
    derived: Derived = NOTHING_DERIVED,
) -> Sweep:
    refuse_swept_outputs(request, axes)
    runs, labels = expand(request.run_options, axes, derived)
    if not request.saves:
        plan = make_plan(runs, request)
        return _conclude(train(plan), labels, axes, plan, request, derived)

    identity = identify(request, axes, derived, "train")
    plan = make_plan(runs, request)
    identity["checksum"] = plan.checksum()
    identity["batches"] = [batch.positions for batch in plan.batches]
    with open_parts(request.output("out"), identity) as parts:
        plan.regroup(parts.plan()["batches"])
        results = _resume(plan, parts, launch)
        if not any(result.trained for result in results):
            parts.discard()
        result = _conclude(results, labels, axes, plan, request, derived)
        result.write(parts.folder, request.output("plots"))
    return result


def _resume(plan: Plan, parts: SavedParts, launch: Launch | None) -> list[RunResult]:
    """Every run's result: from its saved batch, or from training that batch now."""

    def make(numbers: list[int]) -> dict[int, list[RunResult]]:
        made = {}

        def keep(number: int, results: list[RunResult]) -> None:
            parts.save(number, results)
            made[number] = results

        train(plan, numbers, keep)
        return made

    batches = gather(parts, len(plan.batches), parts.load, make, launch)
    results = (result for batch in batches for result in batch)
    return sorted(results, key=lambda result: result.run)


def _facts(results: Sequence[RunResult], best: RunResult, plan: Plan) -> list[RunFacts]:
    facts, best_loss = [], plan.runs[best.run].loss
    for run, result in zip(plan.runs, results):
        has_same_rows = not result.trained or result.rows_checksum == best.rows_checksum
        family = plan.cache.parts.family(run.model)
        degree = family.degree if family.intercept else None  # a line through 0 is off that ladder
        is_rival = run.loss == best_loss and has_same_rows
        facts.append(RunFacts(run.lr, run.optimizer.name, degree, is_rival))
    return facts


def _best_fit(best: RunResult, plan: Plan, request: Request) -> Fit:
    """A median over seeds need not be the best of its batch, and only that keeps its record."""
    if best.trained and best.trained.record:
        return make_fit(best, plan, request)
    alone = Plan([plan.runs[best.run]], plan.cache)
    return make_fit(train(alone)[0], alone, request)


def _histories(results: Sequence[RunResult], detail: Detail) -> dict[int, History]:
    if detail is Detail.NONE:
        return {}
    found = {each.run: each.trained.history for each in results if each.trained}
    is_whole = detail is Detail.FULL
    return {run: each if is_whole else each.thinned() for run, each in found.items() if each}


def _conclude(
    results: list[RunResult],
    labels: Sequence[Options],
    axes: list[Axis],
    plan: Plan,
    request: Request,
    derived: Derived,
) -> Sweep:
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
    concluded = Sweep(record, _best_fit(best, plan, request), histories, tuning)
    request.show(concluded)
    return concluded


@lru_cache(maxsize=1)
def _saved_plan(folder: Path) -> Plan:
    parts = SavedParts(folder)
    saved = parts.plan()
    runs, _ = expand(*saved_grid(saved))
    plan = Plan(runs, Cache())
    parts.refuse_changed({"version": versions()["regjax"], "checksum": plan.checksum()})
    plan.regroup(saved["batches"])
    return plan


def work(folder: Path, number: int) -> None:
    """A launcher's job: train one batch of the plan in `folder`, and save it there."""
    plan = _saved_plan(folder)
    train(plan, [number], SavedParts(folder).save)
