"""One run: a sweep of one."""

from collections.abc import Callable, Iterable
from typing import Any

from regjax.config.grid import expand
from regjax.config.groups import import_function
from regjax.config.settings import Settings, changed_options
from regjax.data.split import Splits
from regjax.errors import InputError
from regjax.report.commands import repeat, versions
from regjax.report.progress import progress
from regjax.results import Fit
from regjax.results.prediction import encode, match_columns
from regjax.studies import Request
from regjax.study.batch import Row
from regjax.study.plan import Plan
from regjax.study.rehearsal import rehearsed_advice


def make_plan(runs: list[Settings], request: Request) -> Plan:
    plan = Plan(runs, request.table)
    if at := request.output("at"):
        for run, data in {id(data := plan.dataset(run)): (run, data) for run in runs}.values():
            encode(data.inputs, match_columns(data.inputs, at), run.data)
    return plan


def train(
    plan: Plan,
    numbers: Iterable[int],
    histories: bool,
    keep: Callable[[int, list[Row]], None] | None = None,
) -> list[Row]:
    """The rows of these batches, in the order of the plan's runs."""
    sizes, rows = {number: len(plan.batches[number][1]) for number in numbers}, []

    def kept(number: int, found: list[Row]) -> None:
        rows.extend(found)
        if keep:
            keep(number, found)

    with progress(sizes) as tick:
        plan.train_all(sizes, histories, tick, kept)
    return sorted(rows, key=lambda row: row["run"])


def refuse_undetermined(rows: list[Row]) -> None:
    if all(row["status"] == "undetermined" for row in rows):
        raise InputError(rows[0]["cause"])


def run_command(run: Settings, request: Request, **more: Any) -> str:
    return repeat("train", changed_options(run) | more, request.table is not None)


def make_fit(row: Row, run: Settings, plan: Plan, request: Request) -> Fit:
    outputs = request.outputs()
    extras = {key: outputs[key] for key in ("at", "diagnostics") if outputs[key]}
    record = row["record"] | {
        "command": run_command(run, request, **extras),
        "versions": versions(),
    }
    record["settings"] = record["settings"] | dict(outputs)
    if row["status"] != "converged":
        record["advice"], record["remedy"] = rehearsed_advice(row, run, plan)
    function, data = run.model.get("function"), plan.dataset(run)
    return Fit(
        record, row["history"], function and import_function(function), (data, Splits(data, run)[0])
    )


def fit(request: Request) -> Fit:
    runs, _ = expand(request.run_options, [])
    request.check()
    plan = make_plan(runs, request)
    rows = train(plan, [0], histories=False)
    refuse_undetermined(rows)
    return request.finish(make_fit(rows[0], plan.runs[0], plan, request))
