"""Interprets a column's cells as numbers, dates, times or labels."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regjax.config.settings import Source
from regjax.data.dates import are_compact_dates, microseconds, read_dates, read_times
from regjax.data.kinds import (
    MISSING_ANYWHERE,
    MISSING_IN_BULK,
    Kind,
    distinct,
    is_missing,
    kind_of,
    native_kind,
)
from regjax.data.numbers import read_numbers
from regjax.data.numerals import numeral, plain_numbers
from regjax.data.spelling import label_of, unpadded
from regjax.data.table import Cells, Column, fold
from regjax.errors import InputError
from regjax.numerics.arrays import PerRow

_DATE_NAME = re.compile(r"date|\bday\b|datum|fecha", re.IGNORECASE)
_SERIAL_DATES = (25_569, 73_051)  # the day numbers that a spreadsheet gives to 1970 and 2100
_FIRST_ROWS = 100  # a column nearly always has a value among these, which spares reading the rest


class Values(NamedTuple):
    """A parsed column: one float64 for each cell, with NaN where it is missing.

    Times are in microseconds, dates in microseconds since `origin`, and labels are indices into
    `levels`.
    """

    kind: Kind
    values: PerRow
    levels: tuple[str, ...] = ()
    unit: str = ""  # the unit that the numbers were written with, such as kg or %
    notes: tuple[str, ...] = ()  # what was assumed in reading them
    origin: int = 0  # a microsecond since 1970 near the dates, so that they keep their nanoseconds


def _floats(cells: Cells) -> PerRow:
    if isinstance(cells, np.ndarray):
        return cells.astype(float, copy=False)
    return cells.to_numpy(float, na_value=np.nan)


def is_numeric(column: Column, source: Source) -> bool:
    """Whether the column holds numbers, and is not just empty."""
    if kind_of(column.cells, source.missing) is not Kind.NUMBER:
        return False
    if native_kind(column.cells):
        return not np.isnan(_floats(column.cells)).all()

    def has_a_value(cells: Cells) -> bool:
        return not all(is_missing(cell, source.missing) for cell in distinct(cells).cells)

    return has_a_value(column.cells[:_FIRST_ROWS]) or has_a_value(column.cells)


def missing_labels(labels: Iterable[str], source: Source) -> set[str]:
    """Returns the labels that mean a missing value: the usual ones, and those in data.missing.

    A marker such as -99 also matches its other spellings among `labels`, such as -99.0.
    """
    if not source.missing:
        return set(MISSING_ANYWHERE)
    markers = {unpadded(label_of(marker)) for marker in source.missing}
    return {*MISSING_ANYWHERE, *(label for label in labels if unpadded(label) in markers)}


def _read_labels(column: Column, source: Source) -> Values:
    """Reads a column as labels. The levels are sorted, unless a pandas Categorical orders them."""
    cells, codes = distinct(column.cells)
    labels = [label_of(cell) for cell in cells]
    present = set(labels) - missing_labels(labels, source)
    categories = map(label_of, getattr(column.cells.dtype, "categories", ()))
    in_order = dict.fromkeys([*categories, *sorted(labels)])
    levels = tuple(label for label in in_order if label in present)
    positions = {level: index for index, level in enumerate(levels)}
    by_code = [positions.get(label, np.nan) for label in labels]
    by_code.append(np.nan)  # for the code -1
    return Values(Kind.LABEL, np.array(by_code)[codes], levels)


def _given_mark(column: Column, source: Source) -> str | None:
    """Returns the decimal mark that data.decimal gives for this column, or for all columns."""
    marks = {}
    for setting in source.decimal:
        name, _, mark = setting.rpartition(":")
        marks[fold(name)] = mark
    return marks.get(fold(column.name), marks.get(""))


def _read_plain_numbers(column: Column, source: Source) -> PerRow | None:
    """Reads a column of plain numbers in one pass, or returns None if it holds anything else."""
    mark = _given_mark(column, source) or column.origin.decimal
    if not mark and column.origin.semicolons:
        return None  # the mark is in doubt
    return plain_numbers(column.cells, mark or ".", MISSING_IN_BULK)


def _as_typed(cell: object) -> object:
    """Turns a number among dates or times back into text, so that it can match a marker."""
    return label_of(cell) if isinstance(cell, int | float) else cell


def _read_each_cell(column: Column, source: Source, kind: Kind, first_year: int | None) -> Values:
    """Reads numbers, dates or times by parsing each distinct cell once."""
    cells, codes = distinct(column.cells)

    def fail(index: int, problem: str) -> InputError:
        first_row = int(np.argmax(codes == index))
        return column.error(first_row, cells[index], problem)

    present = {
        index: cell
        for index, cell in enumerate(cells)
        if not is_missing(cell if kind is Kind.NUMBER else _as_typed(cell), source.missing)
    }
    by_code = np.full(len(cells) + 1, np.nan)  # the last is for the code -1
    unit = ""
    notes = []
    origin = 0
    if kind is Kind.NUMBER:
        mark = _given_mark(column, source)
        numbers = read_numbers(present, column.name, column.origin, mark, fail)
        by_code[list(present)] = numbers.values
        unit = numbers.unit
        notes = numbers.notes
    elif kind is Kind.TIME:
        by_code[list(present)] = read_times(present, fail)
    elif present:
        dates = read_dates(present, source.dayfirst, first_year, fail)
        by_code[list(present)] = dates.values
        origin = dates.origin
        if dates.years:
            notes.append(f"Read {column.name}'s {dates.years}.")
    return Values(kind, by_code[codes], unit=unit, notes=tuple(notes), origin=origin)


def _read(column: Column, source: Source, kind: Kind, first_year: int | None) -> Values:
    """Reads numbers, dates or times by the quickest way that suits the cells."""
    if kind is native_kind(column.cells):
        if kind is Kind.NUMBER:
            return Values(kind, _floats(column.cells))
        values, origin = microseconds(column.cells)
        return Values(kind, values, origin=origin)
    if kind is Kind.NUMBER:
        plain = _read_plain_numbers(column, source)
        if plain is not None:
            return Values(kind, plain)
    return _read_each_cell(column, source, kind, first_year)


def _without_markers(values: PerRow, source: Source) -> PerRow:
    """Replaces the numbers that data.missing names with NaN."""
    numerals = filter(None, map(numeral, source.missing or ()))
    markers = [each.comma if each.point is None else each.point for each in numerals]
    if not markers:
        return values
    return np.where(np.isin(values, np.array(markers)), np.nan, values)


def _refuse_infinite(column: Column, values: PerRow) -> None:
    infinite = np.isinf(values)
    if infinite.any():
        row = int(infinite.argmax())
        raise column.error(row, values[row], "is infinite. Correct it, or leave the cell empty.")


def parse(
    column: Column,
    source: Source,
    as_kind: str | None = None,
    hundredths: bool = True,
    first_year: int | None = None,
) -> Values:
    """Converts all of a column's cells to float64, including those that a join leaves out.

    `as_kind` is a `Kind` to read them as, in place of the one that the cells show. With
    `hundredths`, 3% is 0.03 and not 3. Two-digit years are put in the century that starts at
    `first_year`.
    """
    if column.cells.dtype.kind == "c":
        raise column.error(0, np.asarray(column.cells)[0], "is complex. regjax fits real numbers.")
    kind = Kind(as_kind) if as_kind else kind_of(column.cells, source.missing)
    if kind is Kind.LABEL:
        return _read_labels(column, source)

    found = _read(column, source, kind, first_year)
    values = _without_markers(found.values, source) if kind is Kind.NUMBER else found.values
    _refuse_infinite(column, values)
    notes = list(found.notes)
    if found.unit == "%" and hundredths:
        values = values / 100
        notes.append(f"{column.name} is in percent, so 3% counts as 0.03.")
    elif found.unit:
        notes.append(f"{column.name} is in {found.unit}.")
    return found._replace(values=values, notes=tuple(notes))


def _serial_date_notes(name: str, values: PerRow) -> list[str]:
    """Returns a note if a column is named like a date and holds a spreadsheet's day numbers."""
    low, high = _SERIAL_DATES
    if not _DATE_NAME.search(name) or not np.any(values > low):
        return []
    if np.any(values < low) or np.any(values > high):
        return []
    return [
        f"{name} is read as plain numbers. If they are a spreadsheet's dates, they count days "
        "since 1899-12-30."
    ]


def parse_input(column: Column, source: Source) -> Values:
    """Parses an x column as `parse` does, but takes numbers such as 20220103 for dates."""
    found = parse(column, source)
    if found.kind is not Kind.NUMBER or found.unit:
        return found
    if not are_compact_dates(found.values):
        return found._replace(notes=(*found.notes, *_serial_date_notes(column.name, found.values)))
    note = (
        f"Read {column.name} as dates, written like {np.nanmin(found.values):.0f}. "
        "If they are plain numbers, name the column in data.numeric."
    )
    dates = parse(replace(column, cells=found.values), source, Kind.DATE)
    return dates._replace(notes=(*found.notes, note))
