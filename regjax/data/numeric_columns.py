"""Reads the numeric columns of a table for `describe`, which keeps rows with missing values."""

from typing import NamedTuple

import numpy as np

from regjax.config.options import MAX_TERMS
from regjax.config.settings import Source
from regjax.data.cells import Values, is_numeric, parse
from regjax.data.dataset import join_report
from regjax.data.join_report import JoinReport
from regjax.data.selection import marked
from regjax.data.sentinels import sentinel_row
from regjax.data.statistics import Columns
from regjax.data.table import Column, Table
from regjax.errors import InputError, listed


class NumericColumns(NamedTuple):
    names: list[str]  # y is the last
    values: Columns  # NaN where a value is missing
    notes: list[str]
    join: JoinReport | None


def read_numeric_columns(table: Table, reading: Source) -> NumericColumns:
    """Parse the columns that the options choose, and take any logarithms that they ask for."""
    y = None if reading.y is None else table.find(reading.y)
    columns = _choose_columns(table, reading, y)
    parsed = [parse(column, reading, "number") for column in columns]
    logged = marked(reading.log, "data.log", table, columns, y)

    values = np.array([column.in_table(found.values) for column, found in zip(columns, parsed)])
    names = [column.name for column in columns]
    notes = list(table.notes)
    for index, (column, found) in enumerate(zip(columns, parsed)):
        notes += [*found.notes, *_sentinel_notes(column, found)]
        if column in logged:
            notes += _not_positive_notes(column, int(np.sum(values[index] <= 0)))
            values[index] = np.log(np.where(values[index] > 0, values[index], np.nan))
            names[index] = f"log({column.name})"
    left_out = [column.name for column in table.columns if column not in columns]
    if left_out and _takes_every_column(reading):
        notes.append(f"Not numeric: {listed(left_out)}.")
    return NumericColumns(names, values, notes, join_report(table, columns, parsed))


def _takes_every_column(reading: Source) -> bool:
    return reading.x in ((), ("all",))


def _choose_columns(table: Table, reading: Source, y: Column | None) -> list[Column]:
    """Return the columns to describe, with y last."""
    if _takes_every_column(reading):
        xs = [column for column in table.columns if is_numeric(column, reading)]
    else:
        xs = [table.find(name) for name in reading.x]
    columns = [column for column in xs if column is not y]
    if y is not None:
        columns.append(y)
    if not 0 < len(columns) <= MAX_TERMS or not table.rows:
        raise InputError(
            f"There are {table.rows:,} rows and {len(columns):,} numeric columns, and describe "
            f"takes from 1 to {MAX_TERMS:,}. "
            f"The columns are {listed(column.name for column in table.columns)}."
        )
    return columns


def _sentinel_notes(column: Column, found: Values) -> list[str]:
    """Warn of a value such as -999 that looks like a code for a missing one."""
    row = sentinel_row(column, found)
    if row is None:
        return []
    code = f"{found.values[row]:.12g}"
    return [
        f"{code} in {column.name} looks like a code for a missing value: "
        f"set 'data.missing=[{code}]'."
    ]


def _not_positive_notes(column: Column, count: int) -> list[str]:
    if not count:
        return []
    return [f"{count:,} values of {column.name} are not positive, and count as missing."]
