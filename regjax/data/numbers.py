"""Reads a column of numbers. Its decimal mark and its unit are settled for all cells together."""

import re
from collections import Counter
from decimal import Decimal
from numbers import Real
from typing import NamedTuple, SupportsFloat, TypeGuard

import numpy as np

from regjax.data.numerals import CURRENCY, FOOTNOTE_MARKS, Numeral, marks_shown, measure, numeral
from regjax.data.table import Fail, Origin

# A comma that may be a decimal mark. After a leading $, £, ¥ or ₹ it separates thousands.
_DOUBTFUL_COMMA = re.compile(r"(?![-(]?[$£¥₹]).*,.*")


class Numbers(NamedTuple):
    values: list[float]  # as written, so 3 for 3%
    unit: str  # "%" or another unit; empty if there is none, or only a currency sign
    notes: list[str]


def is_number(cell: object) -> TypeGuard[SupportsFloat]:
    return isinstance(cell, Real | Decimal | np.bool_)


def _not_a_number(origin: Origin) -> str:
    """Words the end of the error for a cell that is not a number."""
    as_missing = "name it in data.missing if it marks a missing value"
    if origin.laid_out:
        return f"is not a number. Correct it, {as_missing}, or pick the rows with data.lines."
    return f"is not a number. Correct it, or {as_missing}."


def _numerals(cells: dict[int, object], origin: Origin, fail: Fail) -> dict[int, Numeral]:
    numerals = {}
    for index, cell in cells.items():
        if is_number(cell):
            numerals[index] = Numeral(float(cell), float(cell))
            continue
        found = numeral(str(cell)) or measure(str(cell))
        if not found:
            raise fail(index, _not_a_number(origin))
        numerals[index] = found
    return numerals


def _unit(numerals: dict[int, Numeral], fail: Fail) -> str:
    """Returns the unit that the cells share, and refuses a mix of units.

    A currency sign counts as no unit, since accounts put it on only some of their cells.
    """
    symbols = Counter(each.symbol for each in numerals.values())
    written = [symbol for symbol in symbols if symbol]
    if len(written) == 1 and CURRENCY.fullmatch(written[0]):
        return ""
    if len(symbols) > 1:
        rarest, _ = symbols.most_common()[-1]
        raise fail(
            next(index for index, each in numerals.items() if each.symbol == rarest),
            "is not in the same unit as the other cells. Give them all one unit, or none; "
            "or, if they are labels, name the column in data.categorical.",
        )
    return written[0] if written else ""


def _values(numerals: dict[int, Numeral], mark: str | None, fail: Fail) -> dict[int, float]:
    """Returns each numeral's value under this decimal mark, which is a point if it is None."""
    values = {}
    for index, each in numerals.items():
        value = each.comma if mark == "," else each.point
        if value is None:
            raise fail(
                index,
                f"is not a number where the decimal mark is '{mark}'. "
                "Correct it, or set data.decimal.",
            )
        values[index] = value
    return values


def _borrowed_mark_note(cell: object, value: float, name: str, mark: str) -> str:
    """Words the note for a cell whose decimal mark was taken from the file's other columns."""
    other = "," if mark == "." else "."
    return (
        f"Read '{cell}' in {name} as {value:g}, since other columns have '{mark}' as their "
        f"decimal mark. To read it as a decimal, set data.decimal={name}:{other}"
    )


def _footnote_notes(cells: dict[int, object], name: str) -> list[str]:
    for cell in cells.values():
        if isinstance(cell, str) and cell[-1] in FOOTNOTE_MARKS:
            return [f"Kept the values of {name} that have a footnote mark, such as '{cell}'."]
    return []


def read_numbers(
    cells: dict[int, object], name: str, origin: Origin, given_mark: str | None, fail: Fail
) -> Numbers:
    """Parses cells as numbers. The cells are keyed by the index that `fail` takes.

    The decimal mark is the one given, or else the one that the column shows, or else its file's.
    """
    numerals = _numerals(cells, origin, fail)
    unit = _unit(numerals, fail)
    ambiguous = [index for index, each in numerals.items() if each.is_ambiguous]
    shown = Counter(marks_shown(numerals.values()))
    own_mark = max(shown, key=shown.__getitem__, default=None)

    mark = given_mark or own_mark or origin.decimal
    if len(shown) == 1 and not ambiguous:
        mark = own_mark  # a given mark does not overrule a column that can be read only one way
    if not mark:
        for index in ambiguous:
            if origin.semicolons or _DOUBTFUL_COMMA.fullmatch(str(cells[index])):
                raise fail(
                    index,
                    f"could be {numerals[index].point:g} or {numerals[index].comma:g}. "
                    "Set the decimal mark: data.decimal=. or data.decimal=,",
                )
    values = _values(numerals, mark, fail)

    notes = _footnote_notes(cells, name)
    if mark and not given_mark and not own_mark:
        grouped = next((index for index in ambiguous if mark not in str(cells[index])), None)
        if grouped is not None:
            notes.append(_borrowed_mark_note(cells[grouped], values[grouped], name, mark))
    return Numbers(list(values.values()), unit, notes)
