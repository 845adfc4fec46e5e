"""Interprets a column's cells as numbers, dates, times or labels."""

import datetime as dt
import re
import unicodedata
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from regjax.config.settings import Source
from regjax.data.dates import DATE, TIME, microseconds, read_dates, read_time
from regjax.data.numbers import is_number, read_numbers
from regjax.data.numerals import UNIT, measure, numeral, plain_numbers
from regjax.data.table import Column, fold
from regjax.errors import InputError

# Missing in any column.
BLANKS = ["", "?", "NaN", "nan", "N/A", "n/a", "null", "NULL"]
BLANKS += ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# Missing among numbers, though they could be labels. So is a run of asterisks, as Fortran prints an overflow.
_NO_NUMBER = {*map(str.casefold, BLANKS), "na", "none", "<na>", "-", "--", "–", "—", "."}


class Values(NamedTuple):
    """Float64 with NaN for missing. Dates and times are microseconds; labels are indices into `levels`."""

    kind: str  # number, date, time or label
    values: np.ndarray
    levels: tuple[str, ...] = ()
    unit: str = ""  # that the numbers were written in
    notes: tuple[str, ...] = ()  # what was assumed in reading them


def is_missing(cell: object, markers: tuple[str, ...] | None = None) -> bool:
    return isinstance(cell, str) and (
        cell.casefold() in _NO_NUMBER or not cell.strip("*") or cell in (markers or ())
    )


def _kind_of(cell: object) -> str:
    if isinstance(cell, str):
        if numeral(cell):
            return "number"
        return "date" if DATE.fullmatch(cell) else "time" if TIME.fullmatch(cell) else "label"
    if isinstance(cell, dt.date | np.datetime64) or type(cell).__name__ == "Period":
        return "date"
    return (
        "time"
        if isinstance(cell, dt.time | dt.timedelta)
        else "number"
        if is_number(cell)
        else "label"
    )


def is_value(cell: str) -> bool:
    return _kind_of(cell) != "label"


def _distinct(cells: Any) -> tuple[np.ndarray, list[Any]]:
    import pandas as pd

    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, NotImplementedError):  # cells that hold lists
        codes, distinct = pd.factorize(np.array([str(cell) for cell in cells], object))
    return codes, [
        cell.strip(" \t\r\n\0\xa0\ufeff") if isinstance(cell, str) else cell
        for cell in distinct.tolist()
    ]


def _native_kind(cells: Any) -> str | None:
    if cells.dtype.name.startswith("period"):
        return "date"
    return {"M": "date", "m": "time", **dict.fromkeys("biuf", "number")}.get(cells.dtype.kind)


def _are_measures(cells: list[object]) -> bool:
    """Whether these are numbers with units, as 12 kg is, and not labels such as 1st, 2nd or 3A, 3B."""
    found = [measure(cell) for cell in cells if isinstance(cell, str) and not numeral(cell)]
    if len(cells) < 2 or not found or None in found:
        return False
    units = Counter(each.symbol for each in found if each)
    shared = 2 * max(units.values()) > len(found) == len(cells) and len(units) <= 2
    return all(re.fullmatch(UNIT, unit) for unit in units) or (
        shared and (len(units) == 1 or " " in str(cells[0]))
    )


def kind(column: Column, source: Source) -> str:
    """What most of the column's first cells are."""
    if known := _native_kind(column.cells):
        return known
    cells = [
        cell
        for cell in _distinct(column.cells[:5000])[1][:500]
        if not is_missing(cell, source.missing)
    ]
    counts = Counter(map(_kind_of, cells))
    if counts["label"] and _are_measures(cells):
        return "number"
    return max(("number", "date", "time", "label"), key=lambda name: counts[name])


def is_numeric(column: Column, source: Source) -> bool:
    """Whether the column holds numbers, and is not just empty."""
    if kind(column, source) != "number":
        return False
    if _native_kind(column.cells):
        return not np.isnan(_floats(column.cells)).all()
    parts = (column.cells[:100], column.cells)
    return any(
        not is_missing(cell, source.missing) for part in parts for cell in _distinct(part)[1]
    )


def _floats(cells: Any) -> np.ndarray:
    return (
        cells.astype(float, copy=False)
        if isinstance(cells, np.ndarray)
        else cells.to_numpy(float, na_value=np.nan)
    )


def label(cell: object) -> str:
    """A cell as a label or a join key: 01001, 1001 and 1001.0 are the same, but 3.1 and 3.10 are not."""
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).split())
    whole = re.fullmatch(r"(-?)0*(\d+)(?:[.,]0{0,2})?", text)
    return whole[1] + whole[2] if whole else text


def _labels(column: Column, source: Source) -> Values:
    """The levels are in sorted order, or in a pandas Categorical's own."""
    codes, distinct = _distinct(column.cells)
    names = [label(cell) for cell in distinct]
    order = dict.fromkeys(
        [*map(label, getattr(column.cells.dtype, "categories", ())), *sorted(names)]
    )
    absent = {*BLANKS, *map(label, source.missing or ())} | (set(order) - set(names))
    levels = {
        name: index for index, name in enumerate(name for name in order if name not in absent)
    }
    return Values(
        "label",
        np.array([*(levels.get(name, np.nan) for name in names), np.nan])[codes],
        (*levels,),
    )


def _given_mark(column: Column, source: Source) -> str | None:
    marks = {
        fold(name): mark for name, _, mark in (each.rpartition(":") for each in source.decimal)
    }
    return marks.get(fold(column.name), marks.get(""))


def _from_cells(column: Column, source: Source, wanted: str, first_year: int | None) -> Values:
    """Each distinct cell is read once."""
    mark = (
        _given_mark(column, source)
        or column.origin.decimal
        or (None if column.origin.semicolons else ".")
    )
    if (
        wanted == "number"
        and mark
        and (plain := plain_numbers(column.cells, mark, BLANKS)) is not None
    ):
        return Values(wanted, plain)
    codes, distinct = _distinct(column.cells)

    def fail(index: int, problem: str) -> InputError:
        return column.error(int(np.argmax(codes == index)), distinct[index], problem)

    cells = {
        index: cell for index, cell in enumerate(distinct) if not is_missing(cell, source.missing)
    }
    values, unit, note = np.full(len(distinct) + 1, np.nan), "", None
    if wanted == "number":
        values[list(cells)], unit, note = read_numbers(
            cells, column, _given_mark(column, source), fail
        )
    elif wanted == "date" and cells:
        values[list(cells)], reading = read_dates(cells, source.dayfirst, first_year, fail)
        note = reading and f"Read {column.name}'s {reading}."
    else:
        values[list(cells)] = [read_time(index, cell, fail) for index, cell in cells.items()]
    return Values(wanted, values[codes], unit=unit, notes=(note,) if note else ())


def parse(
    column: Column,
    source: Source,
    as_kind: str | None = None,
    hundredths: bool = True,
    first_year: int | None = None,
) -> Values:
    """All of a column's cells, before any join. With `hundredths`, 3% is 0.03 and not 3."""
    if column.cells.dtype.kind == "c":
        raise column.error(0, np.asarray(column.cells)[0], "is complex. regjax fits real numbers.")
    wanted = as_kind or kind(column, source)
    if wanted == "label":
        return _labels(column, source)
    if wanted == _native_kind(column.cells):
        found = Values(
            wanted, _floats(column.cells) if wanted == "number" else microseconds(column.cells)
        )
    else:
        found = _from_cells(column, source, wanted, first_year)
    values, notes = found.values, found.notes
    if markers := [
        n.comma if n.point is None else n.point for n in map(numeral, source.missing or ()) if n
    ]:
        values = np.where(np.isin(values, np.array(markers)), np.nan, values)
    if (infinite := np.isinf(values)).any():
        index = int(infinite.argmax())
        raise column.error(
            index, values[index], "is infinite. Correct it, or leave the cell empty."
        )
    if found.unit == "%" and hundredths:
        values, notes = (
            values / 100,
            (*notes, f"{column.name} is in percent, so 3% counts as 0.03."),
        )
    elif found.unit:
        notes = (*notes, f"{column.name} is in {found.unit}.")
    return found._replace(values=values, notes=notes)
