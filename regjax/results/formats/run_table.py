"""A study's table of runs as JSON: an object for each run, with its swept values and its results.

A sweep may have 200,000 runs, so the table is converted a column at a time. Each column's type is
then looked at once, and not in every row.
"""

from collections.abc import Iterable, Sequence
from itertools import repeat
from math import inf
from typing import Any

from regjax.config.groups import plain
from regjax.records.studies import RunFacts, RunRow, RunTable
from regjax.results.formats.conversion import convert
from regjax.results.formats.json_file import Json


def table_to_json(table: RunTable) -> list[Json]:
    by_field = dict(zip(RunRow._fields, zip(*table.rows)))
    columns = [_column_to_json(name, by_field[name]) for name in table.columns]
    rows = [dict(label) for label in by_field["label"]]
    for row, cells in zip(rows, zip(*columns)):
        row.update(zip(table.columns, cells))
    return rows


def _column_to_json(name: str, values: Sequence[Any]) -> Sequence[object]:
    """Return each value as `plain` would, by a faster way where the column's type allows one."""
    if RunRow.__annotations__[name] is float:
        return [float(value) if -inf < value < inf else None for value in values]
    if name in ("status", "cause"):
        return [None if value is None else str(value) for value in values]
    if name == "failed_checks":
        return [[str(check) for check in checks] for checks in values]
    return [plain(value) for value in values]


def table_from_json(saved: list[Json]) -> RunTable:
    """Build the table. Each key that is not a field of a `RunRow` is a swept option."""
    columns = tuple(key for key in saved[0] if key in RunRow._fields and key != "label")
    swept = [key for key in saved[0] if key not in columns]
    labels = [{key: row[key] for key in swept} for row in saved]
    cells = [_column_from_json(saved, RunRow, name) for name in RunRow._fields[1:]]
    return RunTable(columns, list(map(RunRow, labels, *cells)))


def facts_from_json(saved: list[Json]) -> list[RunFacts]:
    cells = [_column_from_json(saved, RunFacts, name) for name in RunFacts._fields]
    return list(map(RunFacts, *cells))


def _column_from_json(saved: list[Json], row_type: Any, name: str) -> Iterable[Any]:
    """Return one field of every row, or that field's default if the rows do not have it."""
    if name not in saved[0]:
        return repeat(row_type._field_defaults[name])
    column_type = list[row_type.__annotations__[name]]
    return convert([row[name] for row in saved], column_type)
