"""Numbers as people write them: 1,234.5 and 1.234,5, with currency signs, percent signs and brackets."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_SYMBOL = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|kr\.?|zł|Kč)"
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


class Numeral(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. None where it cannot be."""

    point: float | None
    comma: float | None
    symbol: str = ""


def numeral(text: str) -> Numeral | None:
    match = _NUMERAL.fullmatch(text) if len(text) < 400 else None
    if not match:
        return Numeral(float("inf"), float("inf")) if _INFINITE.fullmatch(text) else None
    negative = match["open"] or match["minus"] or (match["sign"] or match["inner"] or "+") != "+"
    exponent = "e" + (match["exponent"] or "e0")[1:]
    values: list[float | None] = []
    for form in _FORMS.values():
        parts = form.fullmatch(match["digits"])
        digits = parts and f"{'-' if negative else ''}{''.join(filter(str.isdecimal, parts[1]))}.{parts[2] or 0}"
        values.append(float(digits + exponent) if digits else None)
    return None if values == [None, None] else Numeral(values[0], values[1], match["before"] or match["after"] or "")


def marks_shown(numerals: Iterable[Numeral | None]) -> list[str]:
    """The decimal mark of each numeral that can be read in just one way."""
    return ["." if n.comma is None else "," for n in numerals if n and None in n]
