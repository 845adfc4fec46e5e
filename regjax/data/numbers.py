"""Reads a column of numbers: its decimal mark and its unit are settled for all its cells together."""

import re
from collections import Counter
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np

from regjax.data.dates import Fail
from regjax.data.numerals import CURRENCY, Numeral, marks_shown, measure, numeral
from regjax.data.table import Column

_OPEN_COMMA = re.compile(
    r"(?![-(]?[$£¥₹]).*,.*"
)  # a leading dollar or pound sign shows that a comma groups


class Numbers(NamedTuple):
    values: list[float]  # as written, so 3 for 3%
    unit: str  # "%", another unit, or nothing; a currency sign is none
    note: str | None


def is_number(cell: object) -> bool:
    return isinstance(cell, Real | Decimal | np.bool_)


def _numerals(cells: dict[int, object], column: Column, fail: Fail) -> dict[int, Numeral]:
    read = {}
    for index, cell in cells.items():
        found = (
            Numeral(float(cell), float(cell))
            if is_number(cell)
            else numeral(str(cell)) or measure(str(cell))
        )  # type: ignore[arg-type]
        if not found:
            cure = "name it in data.missing if it marks a missing value"
            cure += ", or pick the rows with data.lines" if column.origin.laid_out else ""
            raise fail(
                index,
                f"is not a number. Correct it, {'' if column.origin.laid_out else 'or '}{cure}.",
            )
        read[index] = found
    return read


def _unit(read: dict[int, Numeral], fail: Fail) -> str:
    """Accounts give a currency sign to some cells alone. Any other unit must be on all."""
    symbols = Counter(found.symbol for found in read.values())
    written = [symbol for symbol in symbols if symbol]
    if len(written) == 1 and CURRENCY.fullmatch(written[0]):
        return ""
    if len(symbols) > 1:
        odd = next(
            index for index, found in read.items() if found.symbol == symbols.most_common()[-1][0]
        )
        raise fail(
            odd,
            "is not in the same unit as the other cells. Give them all one unit, or none; "
            "or, if they are labels, name the column in data.categorical.",
        )
    return written[0] if written else ""


def read_numbers(
    cells: dict[int, object], column: Column, given_mark: str | None, fail: Fail
) -> Numbers:
    read = _numerals(cells, column, fail)
    unit, shown = _unit(read, fail), Counter(marks_shown(read.values()))
    open_cells = [
        index
        for index, (point, comma, _) in read.items()
        if None not in (point, comma) and point != comma
    ]
    own_mark = shown.most_common(1)[0][0] if shown else None
    # A mark that was given settles doubt. It does not overrule a column that leaves none.
    mark = (
        own_mark
        if len(shown) == 1 and not open_cells
        else given_mark or own_mark or column.origin.decimal
    )
    note = None
    for index in open_cells if not mark else ():
        if column.origin.semicolons or _OPEN_COMMA.fullmatch(str(cells[index])):
            point, comma, _ = read[index]
            raise fail(
                index,
                f"could be {point:g} or {comma:g}. Set the decimal mark: data.decimal=. or data.decimal=,",
            )
    values = [comma if mark == "," else point for point, comma, _ in read.values()]
    for index, value in zip(read, values):
        if value is None:
            raise fail(
                index,
                f"is not a number where the decimal mark is '{mark}'. Correct it, or set data.decimal.",
            )
    if (
        mark
        and not (given_mark or own_mark)
        and (grouped := [i for i in open_cells if mark not in str(cells[i])])
    ):
        other, value = "," if mark == "." else ".", values[list(read).index(grouped[0])]
        note = (
            f"Read '{cells[grouped[0]]}' in {column.name} as {value:g}, since other columns have '{mark}' as their "
            f"decimal mark. To read it as a decimal, set data.decimal={column.name}:{other}"
        )
    return Numbers([value for value in values if value is not None], unit, note)
