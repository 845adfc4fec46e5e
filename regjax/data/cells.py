"""Interprets a column's cells as numbers, dates, times or labels."""

import datetime as dt
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from regjax.data.numerals import Numeral, marks_shown, numeral
from regjax.data.table import Column
from regjax.errors import InputError
from regjax.settings import Source

BLANKS = ["", "?", "NaN", "nan", "N/A", "n/a", "#N/A", "null", "NULL"]  # missing in any column
NO_NUMBER = {*map(str.casefold, BLANKS), "na", "none", "<na>", "-", "--", "–", "—", "."}  # these could be labels
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d{{4}}-[01]\d|(?:\d\d?[ -])?{_MONTH}[ -](?:\d\d?,? )?(?:\d\d)?\d\d)"
    r"(?:[T ,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
TIME = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?", re.IGNORECASE)
_OPEN_COMMA = re.compile(r"(?![-(]?[$£¥₹]).*,.*")  # a leading dollar or pound sign shows that a comma groups
_MEASURE = re.compile(r"[-+]?\d[\d.,]*\s*(\D+\d?)")  # a number with a unit

Fail = Callable[[int, str], InputError]


class Values(NamedTuple):
    """Float64 with NaN for missing. Dates and times are microseconds; labels are indices into `levels`."""

    kind: str  # number, date, time or label
    values: np.ndarray
    levels: tuple[str, ...] = ()


def _is_number(cell: Any) -> bool:
    return isinstance(cell, Real | Decimal | np.bool_)


def _kind_of(cell: Any) -> str:
    if isinstance(cell, str):
        return (
            "number"
            if numeral(cell)
            else "date"
            if DATE.fullmatch(cell)
            else "time"
            if TIME.fullmatch(cell)
            else "label"
        )
    if isinstance(cell, dt.date | np.datetime64):
        return "date"
    return "time" if isinstance(cell, dt.time | dt.timedelta) else "number" if _is_number(cell) else "label"


def _is_missing(cell: Any, source: Source) -> bool:
    return isinstance(cell, str) and (cell.casefold() in NO_NUMBER or cell in source.missing)


def _distinct(cells: Any) -> tuple[np.ndarray, list[Any]]:
    import pandas as pd

    codes, distinct = pd.factorize(cells)
    return codes, [cell.strip(" \t\r\n\0\xa0\ufeff") if isinstance(cell, str) else cell for cell in distinct.tolist()]


def kind(column: Column, source: Source) -> str:
    """What most of the column's first cells are."""
    known = {"M": "date", "m": "time", **dict.fromkeys("biuf", "number")}.get(column.cells.dtype.kind)
    if known:
        return known
    cells = [cell for cell in _distinct(column.cells[:5000])[1][:500] if not _is_missing(cell, source)]
    counts = Counter(map(_kind_of, cells))
    units = Counter(m[1] for cell in cells if isinstance(cell, str) and (m := _MEASURE.fullmatch(cell)))
    if len(cells) > 1 and max(units.values(), default=0) == len(cells):
        return "number"  # "12 kg" throughout: a number in need of cleaning, not a label
    return max(("number", "date", "time", "label"), key=lambda name: counts[name])


def is_numeric(column: Column, source: Source) -> bool:
    """Whether the column holds numbers, and is not just empty."""
    if kind(column, source) != "number":
        return False
    if column.cells.dtype.kind in "biuf":
        return not np.isnan(_floats(column.cells)).all()
    return not all(_is_missing(cell, source) for cell in _distinct(column.cells)[1])


def _floats(cells: Any) -> np.ndarray:
    return cells.astype(float, copy=False) if isinstance(cells, np.ndarray) else cells.to_numpy(float, na_value=np.nan)


def _numbers(cells: dict[int, Any], column: Column, source: Source, fail: Fail) -> list[float]:
    read: dict[int, Numeral] = {}
    for index, cell in cells.items():
        found = Numeral(float(cell), float(cell)) if _is_number(cell) else numeral(str(cell))
        if not found:
            raise fail(index, "is not a number. Correct it, or name it in data.missing if it marks a missing value.")
        read[index] = found
    symbols = Counter(found.symbol for found in read.values())
    if len(symbols) > 2 or (len(symbols) == 2 and ("" not in symbols or "%" in symbols)):
        odd = next(index for index, found in read.items() if found.symbol == symbols.most_common()[-1][0])
        raise fail(odd, "is not in the same unit as the other cells. Give them all one sign, or none.")
    shown = Counter(marks_shown(read.values())).most_common(1)
    mark = source.decimal or (shown[0][0] if shown else column.origin.decimal)
    values = []
    for index, (point, comma, _) in read.items():
        if not mark and point != comma and (column.origin.semicolons or _OPEN_COMMA.fullmatch(cells[index])):
            raise fail(
                index, f"could be {point:g} or {comma:g}. Set the decimal mark: data.decimal=. or data.decimal=,"
            )
        value = comma if mark == "," else point
        if value is None:
            raise fail(index, f"is not a number where the decimal mark is '{mark}'. Correct it, or set data.decimal.")
        values.append(value)
    return values


def _microseconds(moments: Any) -> np.ndarray:
    import pandas as pd

    index = pd.Index(moments)
    index = index.tz_convert(None) if getattr(index, "tz", None) else index
    return np.where(index.isna(), np.nan, index.as_unit("us").asi8)


def _dates(cells: dict[int, Any], source: Source, fail: Fail) -> np.ndarray:
    import pandas as pd

    indices, texts = list(cells), [str(cell) for cell in cells.values()]

    def read(form: str, dayfirst: bool = False) -> np.ndarray:
        return _microseconds(pd.to_datetime(texts, format=form, dayfirst=dayfirst, utc=True, errors="coerce"))

    for index, text in zip(indices, texts):
        if not DATE.fullmatch(text):
            raise fail(index, "is not a date. Correct it, or name it in data.missing if it marks a missing value.")
    # Only a date that starts with a short number can be read both ways.
    fronts = {
        i: (int(m[1]), int(m[3]), m[2])
        for i, t in zip(indices, texts)
        if (m := re.match(r"(\d\d?)([-/.])(\d\d?)\2", t))
    }
    dayfirst = source.dayfirst
    if dayfirst is None and any(a > 12 or b > 12 or mark == "." for a, b, mark in fronts.values()):
        dayfirst = any(a > 12 or mark == "." for a, _, mark in fronts.values())
    for index, (a, b, _) in fronts.items():
        if dayfirst is None and a != b:
            raise fail(index, "could start with the day or the month. Set data.dayfirst=true or data.dayfirst=false.")
        if (b if dayfirst else a) > 12:
            raise fail(
                index, f"does not start with the {'day' if dayfirst else 'month'}. Correct it, or set data.dayfirst."
            )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        form = pd.tseries.api.guess_datetime_format(texts[0], dayfirst=bool(dayfirst)) if fronts else "ISO8601"
    values = read(form or "ISO8601")
    for position in np.flatnonzero(np.isnan(values)):
        try:
            first = bool(dayfirst) and indices[position] in fronts
            values[position] = _microseconds([pd.to_datetime(texts[position], format="mixed", dayfirst=first)])[0]
        except ValueError:
            raise fail(indices[position], "is not a date.") from None
    return values


def _time(index: int, cell: Any, fail: Fail) -> float:
    if isinstance(cell, dt.timedelta):
        return cell.total_seconds() * 1e6
    if not (match := TIME.fullmatch(str(cell))):
        raise fail(index, "is not a time such as 14:30 or 14:30:05.")
    hours = int(match[1]) % 12 + 12 * (match[4].lower() == "pm") if match[4] else int(match[1])
    return (hours * 3600 + int(match[2]) * 60 + float(match[3] or 0)) * 1e6


def label(cell: Any) -> str:
    """A cell as a label or a join key: 01001, 1001 and 1001.0 are the same."""
    text = " ".join(unicodedata.normalize("NFC", str(cell)).split())
    whole = re.fullmatch(r"(-?)0*(\d+)(?:[.,]0{0,2})?", text)
    return whole[1] + whole[2] if whole else text


def parse(column: Column, source: Source, as_kind: str | None = None) -> Values:
    """All of a column's cells, before any join."""
    if column.cells.dtype.kind == "c":
        raise column.error(0, np.asarray(column.cells)[0], "is complex. regjax fits real numbers.")
    found = kind(column, source)
    wanted, native = as_kind or found, column.cells.dtype.kind in "biufMm"
    if native and wanted == found:
        values = _floats(column.cells) if found == "number" else _microseconds(column.cells)
    else:
        codes, distinct = _distinct(column.cells)

        def fail(index: int, problem: str) -> InputError:
            return column.error(int(np.argmax(codes == index)), distinct[index], problem)

        if wanted == "label":
            names = [label(cell) for cell in distinct]
            levels = {name: i for i, name in enumerate(sorted({*names} - {*BLANKS, *map(label, source.missing)}))}
            return Values(wanted, np.array([*(levels.get(name, np.nan) for name in names), np.nan])[codes], (*levels,))
        cells = {index: cell for index, cell in enumerate(distinct) if not _is_missing(cell, source)}
        values = np.full(len(distinct) + 1, np.nan)
        if wanted == "number":
            values[list(cells)] = _numbers(cells, column, source, fail)
        elif cells:
            times = (_time(index, cell, fail) for index, cell in cells.items())
            values[list(cells)] = _dates(cells, source, fail) if wanted == "date" else list(times)
        values = values[codes]
    if markers := [n.comma if n.point is None else n.point for n in map(numeral, source.missing) if n]:
        values = np.where(np.isin(values, np.array(markers)), np.nan, values)
    if (infinite := np.isinf(values)).any():
        index = int(infinite.argmax())
        raise column.error(index, values[index], "is infinite. Correct it, or leave the cell empty.")
    return Values(wanted, values)
