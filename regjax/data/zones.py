"""Takes the time zones off dates and times, so that no library has to guess at them."""

import re

import numpy as np

from regjax.data.table import Fail
from regjax.numerics.arrays import Floats

# Hours ahead of UTC: the names that e-mail's standard defines (RFC 5322), and Central Europe's.
_HOURS_AHEAD = {
    **dict.fromkeys(["Z", "UT", "UTC", "GMT"], 0),
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"CET": 1, "CEST": 2},
}
_OFFSET = r"(?:GMT|UTC)? ?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?"
# Without a date, 9:00-10:00 is a period and not a time with an offset.
KNOWN_ZONE = "|".join([r"(?:GMT|UTC) ?[-+]\d\d?:?(?:\d\d)?", *_HOURS_AHEAD])
_ZONED = re.compile(
    r"(?P<local>.*?\d:\d\d(?::\d\d(?:[.,]\d+)?)?+(?: ?[ap](?:\.?m)?\b\.?)?+) ?"
    rf"(?:{_OFFSET}(?: \(?[a-z]+(?: [a-z]+)*\)?)?|(?P<name>[a-z][a-z_/]*))",
    re.IGNORECASE,
)
_MICROSECONDS_A_MINUTE = 60e6


def _minutes_ahead(index: int, zoned: re.Match[str], fail: Fail) -> int:
    """Returns how many minutes a matched zone is ahead of UTC, and refuses an unknown name."""
    if zoned["sign"]:
        minutes = 60 * int(zoned["hours"]) + int(zoned["minutes"] or 0)
        return minutes if zoned["sign"] == "+" else -minutes
    if zoned["name"].upper() not in _HOURS_AHEAD:
        raise fail(
            index,
            f"is in the zone '{zoned['name']}', whose offset is not known. "
            "Write the zone as an offset such as +02:00, or leave it out of every cell.",
        )
    return 60 * _HOURS_AHEAD[zoned["name"].upper()]


def without_zones(texts: dict[int, str], fail: Fail) -> tuple[dict[int, str], Floats]:
    """Returns the texts without their zones, and how many microseconds each is ahead of UTC.

    Either every cell has a zone or none has, since a time without one could be in any.
    """
    zoned = {
        index: match
        for index, text in texts.items()
        if ":" in text and (match := _ZONED.fullmatch(text))
    }
    if not zoned:
        return texts, np.zeros(len(texts))
    minutes = [_minutes_ahead(index, match, fail) for index, match in zoned.items()]
    if len(zoned) < len(texts):
        raise fail(
            next(index for index in texts if index not in zoned),
            "has no time zone, but other cells have one. Give a zone to all of them, or to none.",
        )
    local = {index: match["local"] for index, match in zoned.items()}
    return local, np.array(minutes) * _MICROSECONDS_A_MINUTE
