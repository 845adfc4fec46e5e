"""Dates and times as people write them, in microseconds."""

import datetime as dt
import re
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regjax.arrays import Floats
from regjax.errors import InputError

Fail = Callable[[int, str], InputError]  # from a cell's index and what is wrong with it

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"(?:[T ,]+\d\d?:\d\d.*)?"
_OFFSET = r"(?:GMT|UTC) ?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?"
_IN_WORDS = rf"(?:\d\d?[ -])?{_MONTH}[ -](?:\d\d?,? )?"  # all but the year
DATE = re.compile(
    rf"(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d{{4}}-[01]\d|{_IN_WORDS}(?:\d\d)?\d\d){_CLOCK}",
    re.IGNORECASE,
)
TIME = re.compile(
    r"(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    rf"(?: ?{_OFFSET}| ?GMT| ?UTC)?",
    re.IGNORECASE,
)
_SHORT_YEAR = re.compile(
    rf"(?P<day>\d\d?[-/.]\d\d?[-/.]|{_IN_WORDS})(?P<year>\d\d?)(?P<clock>{_CLOCK})", re.IGNORECASE
)
_SHORT_FRONT = re.compile(r"(\d\d?)([-/.])(\d\d?)\2")

_LATEST_YEAR = 2049  # two-digit years end here at the latest, whatever today's date is
# The century turns in the widest gap between two-digit years. That gap leaves no doubt if it is
# half a century, or several times the next widest.
_SURE_GAP = 50
_SURE_GAP_RATIO = 3


class Dates(NamedTuple):
    values: Floats
    years: str | None  # how the years were read, if that was a choice


class _Front(NamedTuple):
    """The start of a date such as 01/02/2024. Only such a date can be read in two ways."""

    first: int
    second: int
    dotted: bool  # a date with dots has its day first


def microseconds(moments: object) -> Floats:
    """Dates since 1970 in UTC, or durations, from anything that pandas takes for them."""
    import pandas as pd

    index = pd.Index(moments)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif isinstance(index.dtype, pd.ArrowDtype):
        if index.dtype.kind == "m":
            index = pd.to_timedelta(index.tolist())
        else:
            index = pd.to_datetime(index.tolist(), utc=True)
    if getattr(index, "tz", None):
        index = index.tz_convert(None)
    return np.where(index.isna(), np.nan, index.as_unit("us").asi8)


def _first_year(short_years: dict[int, int], fail: Fail) -> int:
    """The years are taken as close together as they can be."""
    years = np.unique(list(short_years.values()))
    gaps = np.diff(years, append=years[0] + 100)
    widest = int(gaps.max())
    if widest < _SURE_GAP and widest < _SURE_GAP_RATIO * np.sort(gaps)[-2]:
        raise fail(
            next(iter(short_years)),
            "could be in either century, like the other dates. Write the years with four digits.",
        )
    before_the_gap = int(years[gaps.argmax()])
    last = _LATEST_YEAR - (_LATEST_YEAR - before_the_gap) % 100
    return last - (100 - widest)


def _with_full_years(
    texts: dict[int, str], first_year: int | None, fail: Fail
) -> tuple[dict[int, str], str | None]:
    matches = {index: _SHORT_YEAR.fullmatch(text) for index, text in texts.items()}
    short = {index: match for index, match in matches.items() if match}
    if not short:
        return texts, None
    short_years = {index: int(match["year"]) for index, match in short.items()}
    first = first_year or _first_year(short_years, fail)
    years = {index: first + (year - first) % 100 for index, year in short_years.items()}
    full = {index: f"{each['day']}{years[index]}{each['clock']}" for index, each in short.items()}
    return texts | full, f"two-digit years as {min(years.values())} to {max(years.values())}"


def _fronts(texts: dict[int, str]) -> dict[int, _Front]:
    fronts = {}
    for index, text in texts.items():
        match = _SHORT_FRONT.match(text)
        if match:
            fronts[index] = _Front(int(match[1]), int(match[3]), dotted=match[2] == ".")
    return fronts


def _order_shown(fronts: dict[int, _Front]) -> bool | None:
    """Whether the day comes first, if any date shows it."""
    if any(front.first > 12 or front.dotted for front in fronts.values()):
        return True
    if any(front.second > 12 for front in fronts.values()):
        return False
    return None


def _day_comes_first(fronts: dict[int, _Front], given: bool | None, fail: Fail) -> bool:
    dayfirst = _order_shown(fronts) if given is None else given
    for index, front in fronts.items():
        if dayfirst is None and front.first != front.second:
            raise fail(
                index,
                "could start with the day or the month. "
                "Set data.dayfirst=true or data.dayfirst=false.",
            )
        month = front.second if dayfirst else front.first
        if month > 12:
            first = "day" if dayfirst else "month"
            raise fail(index, f"does not start with the {first}. Correct it, or set data.dayfirst.")
    return bool(dayfirst)


def _iso_offset(match: re.Match[str]) -> str:
    """People write GMT+2 for two hours ahead, which dateutil takes for two hours behind."""
    return f"{match['sign']}{int(match['hours']):02}:{match['minutes'] or '00'}"


def _date_texts(cells: dict[int, object], fail: Fail) -> dict[int, str]:
    import pandas as pd

    texts = {}
    for index, cell in cells.items():
        text = str(cell.start_time if isinstance(cell, pd.Period) else cell)
        if not DATE.fullmatch(text):
            raise fail(
                index,
                "is not a date. Correct it, "
                "or name it in data.missing if it marks a missing value.",
            )
        if "GMT" in text or "UTC" in text:
            text = re.sub(_OFFSET, _iso_offset, text)
        texts[index] = text
    return texts


def read_dates(
    cells: dict[int, object], dayfirst: bool | None, first_year: int | None, fail: Fail
) -> Dates:
    """Two-digit years start at `first_year`, if that is given."""
    import pandas as pd

    texts, years = _with_full_years(_date_texts(cells, fail), first_year, fail)
    fronts = _fronts(texts)
    dayfirst = _day_comes_first(fronts, dayfirst, fail)
    indices = list(texts)
    written = list(texts.values())

    # One format reads most columns at once. What it misses is read cell by cell.
    form = None
    if fronts:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            form = pd.tseries.api.guess_datetime_format(written[0], dayfirst=dayfirst)
    dates = pd.to_datetime(written, format=form or "ISO8601", utc=True, errors="coerce")
    values = microseconds(dates)
    for position in np.flatnonzero(np.isnan(values)):
        index = indices[position]
        starts_with_day = dayfirst and index in fronts
        try:
            date = pd.to_datetime(texts[index], format="mixed", dayfirst=starts_with_day)
            values[position] = microseconds([date])[0]
        except ValueError:
            raise fail(index, "is not a date.") from None
    return Dates(values, years)


def read_time(index: int, cell: object, fail: Fail) -> float:
    """Since midnight, in UTC if the cell has a zone."""
    if isinstance(cell, dt.timedelta):
        return cell.total_seconds() * 1e6
    match = TIME.fullmatch(str(cell))
    if not match:
        raise fail(index, "is not a time such as 14:30 or 14:30:05.")
    hour = int(match["hour"])
    if match["half"]:
        hour %= 12
        if match["half"].lower() == "pm":
            hour += 12
    minutes = 60 * hour + int(match["minute"])
    if match["sign"]:
        offset = 60 * int(match["hours"]) + int(match["minutes"] or 0)
        minutes += -offset if match["sign"] == "+" else offset
    return (60 * minutes + float(match["second"] or 0)) * 1e6
