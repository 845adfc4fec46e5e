"""The layouts of sweep.json, compare.json and suite.json.

A field of a study's record that is not named here is saved under its own name.
"""

from collections.abc import Sequence
from dataclasses import replace

from regjax.config.groups import plain
from regjax.records.studies import (
    RankingEntry,
    RankingRecord,
    SuiteProblem,
    SuiteRecord,
    SweepRecord,
)
from regjax.results.formats.conversion import Layout, from_json, to_json
from regjax.results.formats.json_file import Json
from regjax.results.formats.run_table import facts_from_json, table_from_json, table_to_json

_RANKING = Layout(moved={"table": "entries"}, optional={"unmeasured": ()})
_ENTRY = Layout(skipped=("tuned", "command"))


def sweep_to_json(record: SweepRecord) -> Json:
    return to_json(
        record,
        swept=list(record.swept),
        keys=list(record.swept.values()),
        table=table_to_json(record.table),
        facts=[facts._asdict() for facts in record.facts],
    )


def sweep_from_json(saved: Json) -> SweepRecord:
    swept = dict(zip(saved["swept"], saved["keys"], strict=True))
    table = table_from_json(saved["table"])
    record = from_json(saved, SweepRecord, swept=swept, table=table, facts=[])
    return replace(record, facts=facts_from_json(saved["facts"]))  # which need no second check


def entry_to_json(entry: RankingEntry) -> Json:
    """Return an optimizer's row of a ranking, with a column for each tuned setting."""
    return to_json(entry, _ENTRY) | plain(entry.tuned) | {"command": entry.command}


def _entries_fields(rows: list[Json], tuned: Sequence[str]) -> list[Json]:
    """Arrange each row of a ranking as the fields of a `RankingEntry`."""
    return [row | {"tuned": {key: row[key] for key in tuned}} for row in rows]


def ranking_to_json(record: RankingRecord) -> Json:
    rows = map(entry_to_json, record.entries)
    table = [{key: row[key] for key in row if key not in record.unmeasured} for row in rows]
    return to_json(record, _RANKING, table=table, runs=table_to_json(record.runs))


def ranking_from_json(saved: Json) -> RankingRecord:
    entries = _entries_fields(saved["table"], saved["tuned"])
    return from_json(saved, RankingRecord, entries=entries, runs=table_from_json(saved["runs"]))


def problem_to_json(problem: SuiteProblem) -> Json:
    entries = [entry_to_json(entry) for entry in problem.entries]
    tuned = list(problem.entries[0].tuned) if problem.entries else []
    return to_json(problem, entries=entries, tuned=tuned)


def problem_from_json(saved: Json) -> SuiteProblem:
    return from_json(saved, SuiteProblem, entries=_entries_fields(saved["entries"], saved["tuned"]))


def suite_to_json(record: SuiteRecord) -> Json:
    return to_json(record, problems=[problem_to_json(problem) for problem in record.problems])


def suite_from_json(saved: Json) -> SuiteRecord:
    problems = [problem_from_json(problem) for problem in saved["problems"]]
    return from_json(saved, SuiteRecord, problems=problems)
