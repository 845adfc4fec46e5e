"""Numbers as people write them: 1,234.5 and 1.234,5, with currency signs, percent signs and brackets."""

import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

_SYMBOL = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|kr\.?|zł|Kč)"
CURRENCY = re.compile(_SYMBOL)
_BASE_UNIT = (
    r"(?:[kMGcdmµμun]?(?:m|g|s|l|L|V|A|N|W|J|K|M|Pa|Hz|Wh|mol|bar|Ω|eV|B)|°[CF]?|deg ?[CF]?|[%$€£-]"
    r"|USD|EUR|GBP|min|sec|hr?|ft|in|lbs?|oz|mi|mph|rpm|cc|hp|sq ?ft|ppm|ppb|days?|years?)"
)
UNIT = rf"{_BASE_UNIT}(?:\^?[23²³])?(?:/{_BASE_UNIT}(?:\^?[23²³])?)?"  # the common ones
_MEASURE = re.compile(
    rf"(?P<number>[-+−]?[\d.,]*\d(?:[eE][-+]?\d+)?)\s?(?P<unit>{UNIT}|[^\W\d_][^\d\s]{{0,11}})"
)
_NUMERAL = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–])?\s*(?P<before>{_SYMBOL})?\s*(?(sign)|(?P<inner>[-+−–])?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’\s]*[\d.,])?)(?P<exponent>[eE][-+]?\d+|[dD][-+]\d+)?"
    rf"\s*(?P<after>{_SYMBOL}|%)?(?P<minus>-)?(?(open)\))"
)
_FORMS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:[,'’\s]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.'’\s]\d{3})+)(?:,(\d+))?"),
}
_INFINITE = re.compile(r"[-+−]?(?:inf|infinity|∞)", re.IGNORECASE)
_FULL_WIDTH = {
    code + 0xFEE0: code for code in range(0x21, 0x7F)
}  # as East Asian keyboards type ASCII
_FLAGS = {"True": 1.0, "TRUE": 1.0, "true": 1.0, "False": 0.0, "FALSE": 0.0, "false": 0.0}


class Numeral(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. None where it cannot be."""

    point: float | None
    comma: float | None
    symbol: str = ""


def numeral(text: str) -> Numeral | None:
    text = text if text.isascii() else text.translate(_FULL_WIDTH)
    match = _NUMERAL.fullmatch(text) if len(text) < 400 else None
    if not match:
        value = float("inf") if _INFINITE.fullmatch(text) else _FLAGS.get(text)
        return None if value is None else Numeral(value, value)
    negative = match["open"] or match["minus"] or (match["sign"] or match["inner"] or "+") != "+"
    exponent = "e" + (match["exponent"] or "e0")[1:]
    values: list[float | None] = []
    for form in _FORMS.values():
        parts = form.fullmatch(match["digits"])
        digits = (
            parts
            and f"{'-' if negative else ''}{''.join(filter(str.isdecimal, parts[1]))}.{parts[2] or 0}"
        )
        values.append(float(digits + exponent) if digits else None)
    return (
        None
        if values == [None, None]
        else Numeral(values[0], values[1], match["before"] or match["after"] or "")
    )


def measure(text: str) -> Numeral | None:
    """A number with a unit after it, such as 1200 cc."""
    match = _MEASURE.fullmatch(text) if len(text) < 400 else None
    found = match and numeral(match["number"])
    return found._replace(symbol=match["unit"]) if match and found else None


def plain_numbers(cells: Any, mark: str, blanks: Collection[str] = ()) -> np.ndarray | None:
    """The quick way, for cells of digits, this decimal mark and an exponent. None if any holds more."""
    if cells.dtype.kind in "iuf":
        return np.asarray(cells, float)
    import pandas as pd

    cells = pd.Series(cells, dtype=object)
    present = ~(cells.isna() | cells.isin(blanks)).to_numpy()
    values = np.full(len(cells), np.nan)
    try:
        text = "\n".join(cells.to_numpy()[present])
        if text.translate(dict.fromkeys(map(ord, f"0123456789+-eE \n{mark}"))):
            return None
        values[present] = np.array(text.replace(mark, ".").split("\n") if text else [], float)
    except (TypeError, ValueError):
        return None
    return values


def marks_shown(numerals: Iterable[Numeral | None]) -> list[str]:
    """The decimal mark of each numeral that can be read in just one way."""
    return ["." if n.comma is None else "," for n in numerals if n and None in n]
