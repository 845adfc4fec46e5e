"""Dates and times as people write them, in microseconds."""

import datetime as dt
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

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
    rf"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?(?: ?{_OFFSET}| ?GMT| ?UTC)?",
    re.IGNORECASE,
)
_SHORT_YEAR = re.compile(rf"(\d\d?[-/.]\d\d?[-/.]|{_IN_WORDS})(\d\d?)({_CLOCK})", re.IGNORECASE)
_LATEST_YEAR = 2049  # two-digit years end here at the latest, whatever today's date is


def microseconds(moments: Any) -> np.ndarray:
    import pandas as pd

    index = pd.Index(moments)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif isinstance(index.dtype, pd.ArrowDtype):
        index = (
            pd.to_timedelta(index.tolist())
            if index.dtype.kind == "m"
            else pd.to_datetime(index.tolist(), utc=True)
        )
    index = index.tz_convert(None) if getattr(index, "tz", None) else index
    return np.where(index.isna(), np.nan, index.as_unit("us").asi8)


def _first_year(short_years: list[int], first_cell: int, fail: Fail) -> int:
    """The years are taken as close together as they can be: the century turns where they leave the widest gap."""
    years = np.unique(short_years)
    gaps = np.diff(years, append=years[0] + 100)
    if gaps.max() < 50 and gaps.max() < 3 * np.sort(gaps)[-2]:
        raise fail(
            first_cell,
            "could be in either century, like the other dates. Write the years with four digits.",
        )
    last = _LATEST_YEAR - (_LATEST_YEAR - int(years[gaps.argmax()])) % 100
    return last - (100 - int(gaps.max()))


def _with_full_years(
    texts: dict[int, str], first_year: int | None, fail: Fail
) -> tuple[dict[int, str], str | None]:
    short = {
        index: match for index, text in texts.items() if (match := _SHORT_YEAR.fullmatch(text))
    }
    if not short:
        return texts, None
    first = first_year or _first_year(
        [int(match[2]) for match in short.values()], next(iter(short)), fail
    )
    years = {index: first + (int(match[2]) - first) % 100 for index, match in short.items()}
    full = {index: f"{match[1]}{years[index]}{match[3]}" for index, match in short.items()}
    return texts | full, f"two-digit years as {min(years.values())} to {max(years.values())}"


def _day_comes_first(fronts: dict[int, re.Match[str]], given: bool | None, fail: Fail) -> bool:
    """`fronts` are the dates that start with a short number, which alone can be read both ways."""
    parts = {index: (int(match[1]), int(match[3]), match[2]) for index, match in fronts.items()}
    dayfirst = given
    if given is None and any(a > 12 or b > 12 or mark == "." for a, b, mark in parts.values()):
        dayfirst = any(a > 12 or mark == "." for a, _, mark in parts.values())
    for index, (a, b, _) in parts.items():
        if dayfirst is None and a != b:
            raise fail(
                index,
                "could start with the day or the month. Set data.dayfirst=true or data.dayfirst=false.",
            )
        if (b if dayfirst else a) > 12:
            first = "day" if dayfirst else "month"
            raise fail(index, f"does not start with the {first}. Correct it, or set data.dayfirst.")
    return bool(dayfirst)


def _iso_offset(match: re.Match[str]) -> str:
    """People write GMT+2 for two hours ahead, which dateutil takes for two hours behind."""
    return f"{match['sign']}{int(match['hours']):02}:{match['minutes'] or '00'}"


def read_dates(
    cells: dict[int, object], dayfirst: bool | None, first_year: int | None, fail: Fail
) -> tuple[np.ndarray, str | None]:
    """The dates, and how their years were read if that was a choice. Short years start at `first_year`."""
    import pandas as pd

    texts = {
        index: str(cell.start_time if isinstance(cell, pd.Period) else cell)
        for index, cell in cells.items()
    }
    for index, text in texts.items():
        if not DATE.fullmatch(text):
            raise fail(
                index,
                "is not a date. Correct it, or name it in data.missing if it marks a missing value.",
            )
        if "GMT" in text or "UTC" in text:
            texts[index] = re.sub(_OFFSET, _iso_offset, text)
    texts, reading = _with_full_years(texts, first_year, fail)
    fronts = {
        index: match
        for index, text in texts.items()
        if (match := re.match(r"(\d\d?)([-/.])(\d\d?)\2", text))
    }
    dayfirst, indices, written = (
        _day_comes_first(fronts, dayfirst, fail),
        list(texts),
        list(texts.values()),
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        form = (
            pd.tseries.api.guess_datetime_format(written[0], dayfirst=dayfirst) if fronts else None
        )
    values = microseconds(
        pd.to_datetime(written, format=form or "ISO8601", dayfirst=False, utc=True, errors="coerce")
    )
    for position in np.flatnonzero(np.isnan(values)):
        try:
            first = dayfirst and indices[position] in fronts
            values[position] = microseconds(
                [pd.to_datetime(written[position], format="mixed", dayfirst=first)]
            )[0]
        except ValueError:
            raise fail(indices[position], "is not a date.") from None
    return values, reading


def read_time(index: int, cell: object, fail: Fail) -> float:
    """Since midnight, in UTC if the cell has a zone."""
    if isinstance(cell, dt.timedelta):
        return cell.total_seconds() * 1e6
    if not (match := TIME.fullmatch(str(cell))):
        raise fail(index, "is not a time such as 14:30 or 14:30:05.")
    hours = int(match[1]) % 12 + 12 * (match[4].lower() == "pm") if match[4] else int(match[1])
    minutes = 60 * hours + int(match[2])
    if match["sign"]:
        minutes -= int(match["sign"] + "1") * (
            60 * int(match["hours"]) + int(match["minutes"] or 0)
        )
    return (60 * minutes + float(match[3] or 0)) * 1e6
