"""Parses numbers as people write them: 1,234.5 or 1.234,5, with currencies, percents, brackets."""

import math
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from regjax.data.table import Cells
from regjax.numerics.arrays import PerRow

LONGEST_NUMERAL = 400  # characters; a longer cell is text, and is not worth matching

FOOTNOTE_MARKS = "*†‡"  # after a number, they flag it without changing it

_SYMBOL = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|kr\.?|zł|Kč)"
CURRENCY = re.compile(_SYMBOL)
_BASE_UNIT = (
    r"(?:[kMGcdmµμun]?(?:m|g|s|l|L|V|A|N|W|J|K|M|Pa|Hz|Wh|mol|bar|Ω|eV|B)|°[CF]?|deg ?[CF]?|[%$€£-]"
    r"|USD|EUR|GBP|min|sec|hr?|ft|in|lbs?|oz|mi|mph|rpm|cc|hp|sq ?ft|ppm|ppb|days?|years?)"
)
UNIT = rf"{_BASE_UNIT}(?:\^?[23²³])?(?:/{_BASE_UNIT}(?:\^?[23²³])?)?"  # the common ones
# A number followed by a common unit, or by any short word.
_MEASURE = re.compile(
    rf"(?P<number>[-+−]?[\d.,]*\d(?:[eE][-+]?\d+)?)\s?(?P<unit>{UNIT}|[^\W\d_][^\d\s]{{0,11}})"
)
# A number with its sign, currency or percent sign, and footnote marks. As in accounts, brackets or
# a trailing minus make it negative.
_NUMERAL = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–])?\s*(?P<before>{_SYMBOL})?\s*(?(sign)|(?P<inner>[-+−–])?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’\s]*[\d.,])?)(?P<exponent>[eE][-+]?\d+|[dD][-+]\d+)?"
    rf"\s*(?P<after>{_SYMBOL}|%)?(?P<minus>-)?(?(open)\))[{FOOTNOTE_MARKS}]*"
)
# For each decimal mark, the whole part with its grouping, and the fraction.
_FORMS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:[,'’\s]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.'’\s]\d{3})+)(?:,(\d+))?"),
}
_INFINITE = re.compile(r"[-+−]?(?:inf|infinity|∞)", re.IGNORECASE)
# A table for `str.translate`, from the full-width forms of East Asian keyboards to ASCII.
FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_FLAGS = {"True": 1.0, "TRUE": 1.0, "true": 1.0, "False": 0.0, "FALSE": 0.0, "false": 0.0}


class Numeral(NamedTuple):
    """A cell's value under each decimal mark, or None where that mark cannot apply."""

    point: float | None
    comma: float | None
    symbol: str = ""  # its currency sign, percent sign or unit

    @property
    def is_ambiguous(self) -> bool:
        """Whether its value depends on the decimal mark, as that of 1,234 does."""
        return self.point is not None and self.comma is not None and self.point != self.comma


def _value(match: re.Match[str], mark: str) -> float | None:
    """Returns a matched numeral's value under this decimal mark, or None if it has none."""
    parts = _FORMS[mark].fullmatch(match["digits"])
    if not parts:
        return None
    whole = "".join(filter(str.isdecimal, parts[1]))
    fraction = parts[2] or "0"
    exponent = (match["exponent"] or "e0")[1:]
    size = float(f"{whole}.{fraction}e{exponent}")
    sign = match["sign"] or match["inner"] or "+"
    is_negative = sign != "+" or match["open"] or match["minus"]
    return -size if is_negative else size


def numeral(text: str) -> Numeral | None:
    """Parses text as a number under both decimal marks, or returns None if it is no number.

    True and False count as 1 and 0.
    """
    if len(text) >= LONGEST_NUMERAL:
        return None
    if not text.isascii():
        text = text.translate(FULL_WIDTH)
    match = _NUMERAL.fullmatch(text)
    if not match:
        infinity = -math.inf if text.startswith(("-", "−")) else math.inf
        value = infinity if _INFINITE.fullmatch(text) else _FLAGS.get(text)
        return None if value is None else Numeral(value, value)
    point = _value(match, ".")
    comma = _value(match, ",")
    if point is None and comma is None:
        return None
    return Numeral(point, comma, match["before"] or match["after"] or "")


def measure(text: str) -> Numeral | None:
    """Parses a number with a unit after it, such as 1200 cc, or returns None."""
    match = _MEASURE.fullmatch(text) if len(text) < LONGEST_NUMERAL else None
    if not match:
        return None
    number = numeral(match["number"])
    return number._replace(symbol=match["unit"]) if number else None


def plain_numbers(cells: Cells, mark: str, blanks: Collection[str] = ()) -> PerRow | None:
    """Parses a whole column at once, or returns None unless all its numbers are plain.

    A plain number has only digits, signs, this decimal mark and an exponent. `blanks` become NaN.
    """
    if cells.dtype.kind in "iuf":
        return np.asarray(cells, float)
    import pandas as pd

    series = pd.Series(cells, dtype=object)
    present = ~(series.isna() | series.isin(blanks)).to_numpy()
    values = np.full(len(series), np.nan)
    without_plain_characters = str.maketrans("", "", f"0123456789+-eE \n{mark}")
    try:
        text = "\n".join(series.to_numpy()[present])
        if text.translate(without_plain_characters):
            return None
        written = text.replace(mark, ".").split("\n") if text else []
        values[present] = np.array(written, float)
    except (TypeError, ValueError):
        return None
    return values


def marks_shown(numerals: Iterable[Numeral | None]) -> list[str]:
    """Returns the decimal mark of each numeral that can be read in just one way."""
    marks = []
    for each in filter(None, numerals):
        if each.comma is None:
            marks.append(".")
        elif each.point is None:
            marks.append(",")
    return marks
