"""Interprets a column's cells as numbers, dates, times or labels."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from regjax.arrays import PerRow
from regjax.config.settings import Source
from regjax.data.dates import microseconds, read_dates, read_time
from regjax.data.kinds import MISSING_ANYWHERE, Kind, distinct, is_missing, kind_of, native_kind
from regjax.data.numbers import read_numbers
from regjax.data.numerals import numeral, plain_numbers
from regjax.data.table import Cells, Column, fold
from regjax.errors import InputError

_WHOLE_NUMBER = re.compile(r"(?P<sign>-?)0*(?P<digits>\d+)(?:[.,]0{0,2})?")
_FIRST_ROWS = 100  # a column nearly always has a value among these, which spares reading the rest


class Values(NamedTuple):
    """A column as float64, with NaN for missing.

    Dates and times are in microseconds, and labels are indices into `levels`.
    """

    kind: Kind
    values: PerRow
    levels: tuple[str, ...] = ()
    unit: str = ""  # that the numbers were written in
    notes: tuple[str, ...] = ()  # what was assumed in reading them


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


def label_of(cell: object) -> str:
    """A cell as a label or a key: 01001, 1001 and 1001.0 are the same, but 3.1 and 3.10 are not."""
    if isinstance(cell, str) and cell.isascii() and cell.isidentifier():  # most are, and stay so
        return cell
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).split())
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole["sign"] + whole["digits"] if whole else text


def missing_labels(source: Source) -> set[str]:
    return {*MISSING_ANYWHERE, *map(label_of, source.missing or ())}


def _read_labels(column: Column, source: Source) -> Values:
    """The levels are in sorted order, or in a pandas Categorical's own."""
    cells, codes = distinct(column.cells)
    labels = [label_of(cell) for cell in cells]
    present = set(labels) - missing_labels(source)
    categories = map(label_of, getattr(column.cells.dtype, "categories", ()))
    in_order = dict.fromkeys([*categories, *sorted(labels)])
    levels = tuple(label for label in in_order if label in present)
    positions = {level: index for index, level in enumerate(levels)}
    by_code = [positions.get(label, np.nan) for label in labels]
    by_code.append(np.nan)  # for the code -1
    return Values(Kind.LABEL, np.array(by_code)[codes], levels)


def _given_mark(column: Column, source: Source) -> str | None:
    """The decimal mark that data.decimal gives for this column, or for all."""
    marks = {}
    for setting in source.decimal:
        name, _, mark = setting.rpartition(":")
        marks[fold(name)] = mark
    return marks.get(fold(column.name), marks.get(""))


def _read_plain_numbers(column: Column, source: Source) -> PerRow | None:
    mark = _given_mark(column, source) or column.origin.decimal
    if not mark and column.origin.semicolons:
        return None  # the mark is in doubt
    return plain_numbers(column.cells, mark or ".", MISSING_ANYWHERE)


def _read_each_cell(column: Column, source: Source, kind: Kind, first_year: int | None) -> Values:
    cells, codes = distinct(column.cells)

    def fail(index: int, problem: str) -> InputError:
        first_row = int(np.argmax(codes == index))
        return column.error(first_row, cells[index], problem)

    present = {
        index: cell for index, cell in enumerate(cells) if not is_missing(cell, source.missing)
    }
    by_code = np.full(len(cells) + 1, np.nan)  # the last is for the code -1
    unit = ""
    note = None
    if kind is Kind.NUMBER:
        mark = _given_mark(column, source)
        numbers = read_numbers(present, column.name, column.origin, mark, fail)
        by_code[list(present)] = numbers.values
        unit = numbers.unit
        note = numbers.note
    elif kind is Kind.TIME:
        by_code[list(present)] = [read_time(index, cell, fail) for index, cell in present.items()]
    elif present:
        dates = read_dates(present, source.dayfirst, first_year, fail)
        by_code[list(present)] = dates.values
        if dates.years:
            note = f"Read {column.name}'s {dates.years}."
    return Values(kind, by_code[codes], unit=unit, notes=(note,) if note else ())


def _read(column: Column, source: Source, kind: Kind, first_year: int | None) -> Values:
    """By the quickest way that suits the cells."""
    if kind is native_kind(column.cells):
        convert = _floats if kind is Kind.NUMBER else microseconds
        return Values(kind, convert(column.cells))
    if kind is Kind.NUMBER:
        plain = _read_plain_numbers(column, source)
        if plain is not None:
            return Values(kind, plain)
    return _read_each_cell(column, source, kind, first_year)


def _without_markers(values: PerRow, source: Source) -> PerRow:
    """With NaN for the numbers that data.missing names."""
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
    """All of a column's cells, before any join.

    `as_kind` is a `Kind`, in place of the one that the cells show. With `hundredths`, 3% is 0.03
    and not 3. Two-digit years start at `first_year`.
    """
    if column.cells.dtype.kind == "c":
        raise column.error(0, np.asarray(column.cells)[0], "is complex. regjax fits real numbers.")
    kind = Kind(as_kind) if as_kind else kind_of(column.cells, source.missing)
    if kind is Kind.LABEL:
        return _read_labels(column, source)

    found = _read(column, source, kind, first_year)
    values = _without_markers(found.values, source)
    _refuse_infinite(column, values)
    notes = list(found.notes)
    if found.unit == "%" and hundredths:
        values = values / 100
        notes.append(f"{column.name} is in percent, so 3% counts as 0.03.")
    elif found.unit:
        notes.append(f"{column.name} is in {found.unit}.")
    return found._replace(values=values, notes=tuple(notes))
