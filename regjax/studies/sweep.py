"""A grid of runs: planned, trained here or by a launcher's workers, resumed, and gathered into one table."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

from regjax.config.grid import NOTHING_DERIVED, Axis, Derived, expand
from regjax.config.groups import plain
from regjax.config.settings import as_options
from regjax.errors import InputError
from regjax.report.commands import versions
from regjax.results import Sweep
from regjax.results.parts import Parts, open_parts, resumable
from regjax.studies import Request
from regjax.studies.fit import make_fit, make_plan, refuse_undetermined, train
from regjax.study.batch import Row
from regjax.study.choice import choose_best, describe
from regjax.study.plan import Plan

SMALL = 24  # up to this many runs, every loss curve is kept and drawn
_ALWAYS = ("status", "steps_taken", "final_loss", "exact_loss", "gap", "coefficients")
_LEAVE_ONE_OUT = ("loo_loss", "loo_se")
_WHERE_THEY_APPLY = (*_LEAVE_ONE_OUT, "cv_loss", "cv_se", "test_loss", "first_hit", "settled_step")
Launch = Callable[[Path, list[int]], None]  # has workers call `work` on these batches


def _own_scores(row: Row) -> Row:
    """Leaving one out scores the exact fit, so it is a run's own score only if it converged."""
    scores = {key: row[key] for key in _LEAVE_ONE_OUT if key in row}
    own = row if row["status"] == "converged" else row | dict.fromkeys(scores)
    return own | {f"exact_{key}": value for key, value in scores.items()}


def results_table(rows: list[Row], labels: list[dict[str, Any]]) -> list[dict[str, Any]]:
    present = set().union(*rows)
    columns = [*_ALWAYS, *(key for key in _WHERE_THEY_APPLY if key in present)]
    if any("loo_loss" in row and row["status"] != "converged" for row in rows):
        columns += [f"exact_{key}" for key in _LEAVE_ONE_OUT]
        rows = [_own_scores(row) for row in rows]
    columns.append("cause")
    if any(row["failed_checks"] for row in rows):
        columns.append("failed_checks")
    return [
        label | {key: plain(row.get(key)) for key in columns} for row, label in zip(rows, labels)
    ]


def _result(
    rows: list[Row], labels: list[dict[str, Any]], axes: list[Axis], plan: Plan, request: Request
) -> Sweep:
    leaders, notes = choose_best(rows, plan.runs, labels, axes)
    best, run = rows[leaders[0]], plan.runs[leaders[0]]
    # What the figures group by, and whether a run shares the best one's loss and rows.
    facts = [
        {
            "lr": each.lr,
            "optimizer": each.optimizer.name,
            "degree": each.model.get("degree", 1 if each.model.name == "linear" else None),
            "rival": each.loss == run.loss and row["scored"] in (best["scored"], 0),
        }
        for each, row in zip(plan.runs, rows)
    ]
    record = {
        "swept": [axis.name for axis in axes],
        "leaders": leaders,
        "notes": notes,
        "command": request.command,
        "versions": versions(),
        "settings": as_options(run)
        | dict(request.outputs())
        | {axis.key or axis.name: plain(axis.values) for axis in axes},
        "table": results_table(rows, labels),
        "facts": facts,
    }
    drawn = [
        (label, row)
        for label, row, fact in zip(labels, rows, facts)
        if fact["rival"] and "history" in row
    ]
    histories = (
        {describe(label) or "the run": row["history"] for label, row in drawn}
        if len(rows) <= SMALL
        else {}
    )
    return Sweep(record, make_fit(best, run, plan, request), histories)


def _gather(plan: Plan, parts: Parts | None, launch: Launch | None) -> list[Row]:
    numbers, small = range(len(plan.batches)), len(plan.runs) <= SMALL
    if not parts:
        return train(plan, numbers, small)
    saved = {number: parts.load(number) for number in numbers}
    missing, rows = [number for number, found in saved.items() if found is None], []
    if launch and missing:
        launch(parts.folder, missing)
        saved |= {number: parts.load(number) for number in missing}
        if lost := [number for number, found in saved.items() if found is None]:
            raise InputError(
                f"{len(lost)} batches did not come back. Run the same command with out={parts.folder} to retry them."
            )
    elif missing:
        rows = train(plan, missing, small, parts.save)
    return sorted(
        rows + [row for found in saved.values() for row in found or ()], key=lambda row: row["run"]
    )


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
    out, saving = request.output("out"), request.save or request.output("out")
    identity = (
        {
            "version": versions()["regjax"],
            "options": plain(request.run_options),
            "axes": plain(axes),
        }
        if saving
        else {}
    )
    if saving:
        identity["derived"] = plain(derived)
        resumable(out, identity)
    plan = make_plan(runs, request)
    if saving:
        identity |= {
            "checksum": plan.checksum(),
            "batches": [indices for _, indices in plan.batches],
        }
    with open_parts(out, identity) if saving else nullcontext() as parts:
        if parts:
            plan.regroup(parts.plan()["batches"])
        try:
            rows = _gather(plan, parts, launch)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                *[f"To go on, run the same command with out={parts.folder}"] if parts else []
            ) from None
        if parts and all(row["status"] == "undetermined" for row in rows):
            parts.discard()
        refuse_undetermined(rows)
        result = _result(rows, labels, axes, plan, request)
        request.show(result)
        if parts:
            result.write(parts.folder, request.output("plots"))
    return result


@lru_cache(maxsize=1)
def _saved_plan(folder: Path) -> Plan:
    saved = Parts(folder).plan()
    axes = [Axis(*axis) for axis in saved["axes"]]
    plan = Plan(expand(saved["options"], axes, Derived(*saved["derived"]))[0], None)
    Parts(folder).refuse_changed({"version": versions()["regjax"], "checksum": plan.checksum()})
    plan.regroup(saved["batches"])
    return plan


def work(folder: Path, number: int) -> None:
    """A launcher's job: train one batch of the plan in `folder`, and save it there."""
    plan = _saved_plan(folder)
    train(plan, [number], len(plan.runs) <= SMALL, Parts(folder).save)
