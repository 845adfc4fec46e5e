"""A grid of runs: trained here or by a launcher's workers, resumed, and gathered in one table."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from regjax.config.grid import NOTHING_DERIVED, Axis, Derived
from regjax.config.groups import plain
from regjax.config.settings import as_options
from regjax.errors import InputError
from regjax.records import RunFacts, RunResult, SweepRecord
from regjax.report.commands import versions
from regjax.results import Sweep
from regjax.results.parts import Parts, open_parts, resumable
from regjax.results.table import results_table
from regjax.studies.choice import Label, choose_best, describe
from regjax.studies.fit import make_fit, make_plan, refuse_undetermined, train
from regjax.studies.plan import Cache, Plan
from regjax.studies.request import Request
from regjax.studies.runs import expand

Launch = Callable[[Path, list[int]], None]  # has workers call `work` on these batches

_FEW_RUNS = 24  # up to this many, every loss curve is kept and drawn


def sweep(
    request: Request,
    axes: list[Axis],
    launch: Launch | None = None,
    derived: Derived = NOTHING_DERIVED,
) -> Sweep:
    for axis in axes:
        if axis.key in request.outputs():
            raise InputError(f"{axis.name} applies to the whole sweep, so it takes one value.")
    runs, labels = expand(request.run_options, axes, derived)
    if not request.saves:
        plan = make_plan(runs, request)
        return _conclude(train(plan, _has_few_runs(plan)), labels, axes, plan, request)

    identity = {
        "version": versions()["regjax"],
        "options": plain(request.run_options),
        "axes": plain(axes),
        "derived": plain(derived),
    }
    resumable(request.output("out"), identity)  # refuses another sweep's folder before any reading
    plan = make_plan(runs, request)
    identity["checksum"] = plan.checksum()
    identity["batches"] = [batch.positions for batch in plan.batches]
    with open_parts(request.output("out"), identity) as parts:
        plan.regroup(parts.plan()["batches"])
        try:
            results = _resume(plan, parts, launch)
        except KeyboardInterrupt:
            hint = f"To go on, run the same command with out={parts.folder}"
            raise KeyboardInterrupt(hint) from None
        if not any(result.trained for result in results):
            parts.discard()
        result = _conclude(results, labels, axes, plan, request)
        result.write(parts.folder, request.output("plots"))
    return result


def _has_few_runs(plan: Plan) -> bool:
    return len(plan.runs) <= _FEW_RUNS


def _resume(plan: Plan, parts: Parts, launch: Launch | None) -> list[RunResult]:
    """Every run's result: from its saved batch, or from training that batch now."""
    saved = [parts.load(number) for number in range(len(plan.batches))]
    results = [result for batch in saved for result in batch or ()]
    missing = [number for number, batch in enumerate(saved) if batch is None]
    if missing and launch:
        launch(parts.folder, missing)
        returned = [parts.load(number) for number in missing]
        if None in returned:
            raise InputError(
                f"{returned.count(None)} batches did not come back. "
                f"Run the same command with out={parts.folder} to retry them."
            )
        results += [result for batch in returned for result in batch or ()]
    elif missing:
        results += train(plan, _has_few_runs(plan), missing, parts.save)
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


def _conclude(
    results: list[RunResult],
    labels: Sequence[Label],
    axes: list[Axis],
    plan: Plan,
    request: Request,
) -> Sweep:
    refuse_undetermined(results)
    leaders, notes = choose_best(results, plan.runs, labels, axes)
    best = results[leaders[0]]
    facts = _facts(results, best, plan)
    swept = {axis.key or axis.name: plain(axis.values) for axis in axes}
    record = SweepRecord(
        swept=tuple(axis.name for axis in axes),
        leaders=leaders,
        notes=tuple(notes),
        table=results_table(results, labels),
        facts=facts,
        settings={**as_options(plan.runs[best.run]), **request.outputs(), **swept},
        command=request.command,
        versions=versions(),
    )
    histories = {}
    if _has_few_runs(plan):
        for result, label, fact in zip(results, labels, facts):
            if fact.rival and result.trained and result.trained.history:
                histories[describe(label) or "the run"] = result.trained.history
    concluded = Sweep(record, make_fit(best, plan, request), histories)
    request.show(concluded)
    return concluded


@lru_cache(maxsize=1)
def _saved_plan(folder: Path) -> Plan:
    parts = Parts(folder)
    saved = parts.plan()
    axes = [Axis(*axis) for axis in saved["axes"]]
    runs, _ = expand(saved["options"], axes, Derived(*saved["derived"]))
    plan = Plan(runs, Cache())
    parts.refuse_changed({"version": versions()["regjax"], "checksum": plan.checksum()})
    plan.regroup(saved["batches"])
    return plan


def work(folder: Path, number: int) -> None:
    """A launcher's job: train one batch of the plan in `folder`, and save it there."""
    plan = _saved_plan(folder)
    train(plan, _has_few_runs(plan), [number], Parts(folder).save)
