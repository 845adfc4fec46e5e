"""Parses dates and times, as people write them, into microseconds."""

import datetime as dt
import re
import warnings
from typing import NamedTuple

import numpy as np

from regjax.data.spelling import label_of
from regjax.data.table import Fail
from regjax.data.zones import KNOWN_ZONE, without_zones
from regjax.numerics.arrays import Floats

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"(?:[T ,]+\d\d?:\d\d.*)?"
# A date whose month is a word, up to the year.
_IN_WORDS = rf"(?:\d\d?[ -])?{_MONTH}[ -](?:\d\d?,? )?"
DATE = re.compile(
    rf"(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d{{4}}-[01]\d|{_IN_WORDS}(?:\d\d)?\d\d){_CLOCK}",
    re.IGNORECASE,
)
_CLOCK_TIME = re.compile(
    r"(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?",
    re.IGNORECASE,
)
TIME = re.compile(rf"{_CLOCK_TIME.pattern}(?: ?(?:{KNOWN_ZONE}))?", re.IGNORECASE)
# A date with no separators: YYYYMM, and then perhaps DD, hhmm and ss.
_COMPACT = re.compile(r"((?:18|19|20|21)\d\d)(\d\d)(?:(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?)?")
# A date that ends in a year of one or two digits.
_SHORT_YEAR = re.compile(
    rf"(?P<day>\d\d?[-/.]\d\d?[-/.]|{_IN_WORDS})(?P<year>\d\d?)(?P<clock>{_CLOCK})", re.IGNORECASE
)
# The first two numbers of a date that does not start with a four-digit year.
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2")

_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
_FEWEST_MONTHS = 4  # distinct numbers such as 202201 that it takes to read them as months

_LATEST_YEAR = 2049  # two-digit years end here at the latest, whatever today's date is
# The century turns in the widest gap between two-digit years. That gap leaves no doubt if it is
# half a century, or several times the next widest.
_SURE_GAP = 50
_SURE_GAP_RATIO = 3


class Dates(NamedTuple):
    """A column of parsed dates."""

    values: Floats  # in microseconds since the origin
    origin: int  # in microseconds since 1970, in UTC
    years: str | None  # a phrase on how two-digit years were read, if there were any


class _DayAndMonth(NamedTuple):
    """The first two numbers of a date such as 01/02/2024. Either of them may be the day."""

    first: int
    second: int
    dotted: bool  # a date with dots has its day first


def microseconds(moments: object) -> tuple[Floats, int]:
    """Converts pandas dates or durations to microseconds since an origin, and returns that too.

    For dates the origin is the earliest of them, since a float64 that counted from 1970 could not
    hold nanoseconds. For durations it is 0.
    """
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
    is_missing = index.isna()
    if index.unit == "ns":
        whole, nanoseconds = np.divmod(index.asi8, 1000)
    else:
        whole, nanoseconds = index.as_unit("us").asi8, 0
    has_dates = index.dtype.kind == "M" and not is_missing.all()
    origin = int(whole[~is_missing].min()) if has_dates else 0
    since = np.where(is_missing, origin, whole) - origin
    return np.where(is_missing, np.nan, since + nanoseconds / 1000), origin


def _compact_to_iso(digits: str) -> str | None:
    """Rewrites a date such as 20220103 or 202201 in ISO 8601, or returns None if it is no date."""
    match = _COMPACT.fullmatch(digits)
    if not match:
        return None
    year, month, day, hour, minute, second = match.groups()
    text = f"{year}-{month}-{day or '01'}T{hour or '00'}:{minute or '00'}:{second or '00'}"
    try:
        return dt.datetime.fromisoformat(text).isoformat()
    except ValueError:
        return None


def are_compact_dates(values: Floats) -> bool:
    """Whether every number is a date written without separators, such as 20220103.

    Six digits are as often a price or a count. So numbers such as 202201 are months only if,
    counted in months, their smallest step is under a year and also occurs across a new year.
    """
    if not len(values) or not (np.isnan(values[0]) or _compact_to_iso(label_of(float(values[0])))):
        return False
    distinct = np.unique(values[~np.isnan(values)])
    written = [label_of(value) for value in distinct[[0, -1]].tolist()] if len(distinct) else []
    if len(distinct) < 2 or len(written[0]) != len(written[1]):
        return False
    if len(written[0]) == len("YYYYMM"):
        years, months = np.divmod(distinct, 100)
        steps = np.diff(12 * years + months)
        steps_into_a_year = steps[np.diff(years) > 0]
        is_a_series = np.any(steps_into_a_year == steps.min()) and steps.min() < 12
        if len(distinct) < _FEWEST_MONTHS or not is_a_series:
            return False
    return all(_compact_to_iso(label_of(value)) for value in distinct.tolist())


def _first_year(short_years: dict[int, int], fail: Fail) -> int:
    """Returns the year that the earliest of some two-digit years stands for.

    The centuries are chosen so that the years lie as close together as they can.
    """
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
    """Expands two-digit years to four. Returns the texts, and a phrase on what was assumed."""
    matches = {index: _SHORT_YEAR.fullmatch(text) for index, text in texts.items()}
    short = {index: match for index, match in matches.items() if match}
    if not short:
        return texts, None
    short_years = {index: int(match["year"]) for index, match in short.items()}
    first = first_year or _first_year(short_years, fail)
    years = {index: first + (year - first) % 100 for index, year in short_years.items()}
    full = {index: f"{each['day']}{years[index]}{each['clock']}" for index, each in short.items()}
    return texts | full, f"two-digit years as {min(years.values())} to {max(years.values())}"


def _days_and_months(texts: dict[int, str]) -> dict[int, _DayAndMonth]:
    pairs = {}
    for index, text in texts.items():
        match = _DAY_AND_MONTH.match(text)
        if match:
            pairs[index] = _DayAndMonth(int(match[1]), int(match[3]), dotted=match[2] == ".")
    return pairs


def _order_shown(pairs: dict[int, _DayAndMonth]) -> bool | None:
    """Whether the day comes first, or None if no date shows the order."""
    if any(pair.first > 12 or pair.dotted for pair in pairs.values()):
        return True
    if any(pair.second > 12 for pair in pairs.values()):
        return False
    return None


def _day_comes_first(pairs: dict[int, _DayAndMonth], given: bool | None, fail: Fail) -> bool:
    """Settles the order of day and month, and refuses dates that leave it open or contradict it."""
    dayfirst = _order_shown(pairs) if given is None else given
    for index, pair in pairs.items():
        if dayfirst is None and pair.first != pair.second:
            raise fail(
                index,
                "could start with the day or the month. "
                "Set data.dayfirst=true or data.dayfirst=false.",
            )
        month = pair.second if dayfirst else pair.first
        if month > 12:
            first = "day" if dayfirst else "month"
            raise fail(index, f"does not start with the {first}. Correct it, or set data.dayfirst.")
    return bool(dayfirst)


def _date_texts(cells: dict[int, object], fail: Fail) -> dict[int, str]:
    """Returns each cell as text, and refuses any that does not look like a date."""
    import pandas as pd

    texts = {}
    for index, cell in cells.items():
        text = label_of(cell.start_time if isinstance(cell, pd.Period) else cell)
        text = _compact_to_iso(text) or text
        if not DATE.fullmatch(text):
            raise fail(
                index,
                "is not a date. Correct it, "
                "or name it in data.missing if it marks a missing value.",
            )
        texts[index] = text
    return texts


def _parse_one(text: str, dayfirst: bool) -> int:
    """Parses a date with no zone into microseconds since 1970, or raises ValueError."""
    from dateutil import parser

    moment = parser.parse(text, default=_EPOCH, dayfirst=dayfirst)
    return (moment.replace(tzinfo=None) - _EPOCH) // _MICROSECOND


def read_dates(
    cells: dict[int, object], dayfirst: bool | None, first_year: int | None, fail: Fail
) -> Dates:
    """Parses cells as dates in UTC. The cells are keyed by the index that `fail` takes.

    Two-digit years are put in the century that starts at `first_year`, if that is given.
    """
    import pandas as pd

    texts, offsets = without_zones(_date_texts(cells, fail), fail)
    texts, years = _with_full_years(texts, first_year, fail)
    pairs = _days_and_months(texts)
    dayfirst = _day_comes_first(pairs, dayfirst, fail)
    indices = list(texts)
    written = list(texts.values())

    # One format reads most columns at once. What it misses is read cell by cell.
    form = None
    if pairs:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            form = pd.tseries.api.guess_datetime_format(written[0], dayfirst=dayfirst)
    dates = pd.to_datetime(written, format=form or "ISO8601", utc=True, errors="coerce")
    values, origin = microseconds(dates)
    for position in np.flatnonzero(np.isnan(values)):
        index = indices[position]
        try:
            values[position] = _parse_one(texts[index], dayfirst and index in pairs) - origin
        except (ValueError, OverflowError):
            raise fail(index, "is not a date.") from None
    return Dates(values - offsets, origin, years)


def _since_midnight(index: int, text: str, fail: Fail) -> float:
    """Parses a time such as 2:30 pm into microseconds since midnight."""
    match = _CLOCK_TIME.fullmatch(text)
    if not match:
        raise fail(index, "is not a time such as 14:30 or 14:30:05.")
    hour = int(match["hour"])
    if match["half"]:
        hour %= 12
        if match["half"].lower() == "pm":
            hour += 12
    minutes = 60 * hour + int(match["minute"])
    return (60 * minutes + float(match["second"] or 0)) * 1e6


def read_times(cells: dict[int, object], fail: Fail) -> list[float]:
    """Parses durations or times of day into microseconds. Times with a zone are given in UTC."""
    durations = {
        index: cell / _MICROSECOND
        for index, cell in cells.items()
        if isinstance(cell, dt.timedelta)
    }
    written = {index: str(cell) for index, cell in cells.items() if index not in durations}
    texts, offsets = without_zones(written, fail)
    times = {
        index: _since_midnight(index, text, fail) - offset
        for (index, text), offset in zip(texts.items(), offsets)
    }
    return [durations[index] if index in durations else times[index] for index in cells]
