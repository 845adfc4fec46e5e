"""A sweep, a comparison and a suite to JSON and back."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any

from regjax.config.groups import plain
from regjax.records.fit import (
    ConvergenceRate,
    RankingEntry,
    RankingRecord,
    RunFacts,
    RunRow,
    RunTable,
    SuiteLine,
    SuiteProblem,
    SuiteRecord,
    SweepRecord,
)
from regjax.results.formats.json_file import Json, number_from_json
from regjax.status import Check, Status


def _column_to_json(name: str, values: Sequence[Any]) -> Sequence[object]:
    if RunRow.__annotations__[name] is float:
        return [float(value) if -inf < value < inf else None for value in values]
    if name in ("status", "cause"):
        return [None if value is None else str(value) for value in values]
    if name == "failed_checks":
        return [[str(check) for check in checks] for checks in values]
    return [plain(value) for value in values]


def _table_to_json(table: RunTable) -> list[Json]:
    """A column at a time, so that its type is looked at once and not in each of many rows."""
    by_field = dict(zip(RunRow._fields, zip(*table.rows)))
    columns = [_column_to_json(name, by_field[name]) for name in table.columns]
    rows = [dict(label) for label in by_field["label"]]
    for row, cells in zip(rows, zip(*columns)):
        row.update(zip(table.columns, cells))
    return rows


def _table_from_json(saved: list[Json]) -> RunTable:
    columns = tuple(key for key in saved[0] if key in RunRow._fields and key != "label")
    swept = [key for key in saved[0] if key not in columns]

    def row(each: Json) -> RunRow:
        cells = {name: each[name] for name in columns if each[name] is not None}
        cells["status"] = Status(each["status"])
        cells["failed_checks"] = tuple(map(Check, cells.get("failed_checks", ())))
        return RunRow({key: each[key] for key in swept}, **cells)

    return RunTable(columns, [row(each) for each in saved])


def sweep_to_json(record: SweepRecord) -> Json:
    return {
        "swept": list(record.swept),
        "keys": list(record.swept.values()),
        "leaders": plain(record.leaders),
        "notes": list(record.notes),
        "command": record.command,
        "versions": dict(record.versions),
        "settings": plain(record.settings),
        "table": _table_to_json(record.table),
        "facts": [facts._asdict() for facts in record.facts],
    }


def sweep_from_json(saved: Json) -> SweepRecord:
    return SweepRecord(
        swept=dict(zip(saved["swept"], saved["keys"], strict=True)),
        leaders=saved["leaders"],
        notes=tuple(saved["notes"]),
        table=_table_from_json(saved["table"]),
        facts=[RunFacts(**facts) for facts in saved["facts"]],
        settings=saved["settings"],
        command=saved["command"],
        versions=saved["versions"],
    )


_SINCE_FORMAT_2 = (
    "evaluations_min",
    "evaluations_max",
    "spread",
    "miss",
    "leaves_again",
    "tied_with",
    "same_as",
)


def entry_to_json(entry: RankingEntry) -> Json:
    own = {name: value for name, value in vars(entry).items() if name not in ("tuned", "command")}
    return plain({**own, **entry.tuned, "command": entry.command})


def _entry_from_json(saved: Json, tuned: Sequence[str]) -> RankingEntry:
    own = {name: value for name, value in saved.items() if name not in tuned}
    own["tied_with"] = tuple(own.get("tied_with", ()))
    own["final_gap"] = number_from_json(own["final_gap"])
    return RankingEntry(**own, tuned={key: saved[key] for key in tuned})


def _theory_from_json(saved: Json | None) -> dict[str, ConvergenceRate] | None:
    if saved is None:
        return None
    return {method: ConvergenceRate(**rate) for method, rate in saved.items()}


def ranking_to_json(record: RankingRecord) -> Json:
    table = [entry_to_json(entry) for entry in record.entries]
    if record.is_held_to_the_end:
        table = [{key: row[key] for key in row if key not in _SINCE_FORMAT_2} for row in table]
    return {
        "target": record.target,
        "steps": record.steps,
        "seeds": record.seeds,
        "tuned": list(record.tuned),
        "theory": plain(record.theory),
        "command": record.command,
        "versions": dict(record.versions),
        "settings": plain(record.settings),
        "table": table,
        "runs": _table_to_json(record.runs),
        "is_held_to_the_end": record.is_held_to_the_end,
    }


def ranking_from_json(saved: Json) -> RankingRecord:
    return RankingRecord(
        target=saved["target"],
        steps=saved["steps"],
        seeds=saved["seeds"],
        tuned=tuple(saved["tuned"]),
        theory=_theory_from_json(saved["theory"]),
        is_held_to_the_end=saved["is_held_to_the_end"],
        entries=tuple(_entry_from_json(entry, saved["tuned"]) for entry in saved["table"]),
        runs=_table_from_json(saved["runs"]),
        settings=saved["settings"],
        command=saved["command"],
        versions=saved["versions"],
    )


# A suite


def problem_to_json(problem: SuiteProblem) -> Json:
    tuned = list(problem.entries[0].tuned) if problem.entries else []
    entries = [entry_to_json(entry) for entry in problem.entries]
    return plain(replace(problem, entries=())) | {"entries": entries, "tuned": tuned}


def problem_from_json(saved: Json) -> SuiteProblem:
    return SuiteProblem(
        label=saved["label"],
        entries=tuple(_entry_from_json(entry, saved["tuned"]) for entry in saved["entries"]),
        target=saved["target"],
        steps=saved["steps"],
        condition=saved["condition"],
        theory=_theory_from_json(saved["theory"]),
        failed_checks=tuple(map(Check, saved["failed_checks"])),
        notes=tuple(saved["notes"]),
        refusal=saved["refusal"],
    )


def suite_to_json(record: SuiteRecord) -> Json:
    problems = [problem_to_json(problem) for problem in record.problems]
    return plain(replace(record, problems=())) | {"problems": problems}


def suite_from_json(saved: Json) -> SuiteRecord:
    return SuiteRecord(
        swept=tuple(saved["swept"]),
        seeds=saved["seeds"],
        lines=tuple(SuiteLine(**line) for line in saved["lines"]),
        problems=tuple(map(problem_from_json, saved["problems"])),
        settings=saved["settings"],
        command=saved["command"],
        versions=saved["versions"],
    )
