"""Decides what a cell or a column holds: numbers, dates, times or labels."""

import datetime as dt
import re
from collections import Counter
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from regjax.data.dates import DATE, TIME
from regjax.data.numbers import is_number
from regjax.data.numerals import UNIT, measure, numeral
from regjax.data.table import Cells
from regjax.numerics.arrays import Indices

# These mean a missing value in any column, even one of labels.
MISSING_ANYWHERE = [
    *("", "?", "NaN", "nan", "N/A", "n/a"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
]
NULLS = ("null", "NULL")
# The commonest markers among numbers, which the readers of whole columns look for.
MISSING_IN_BULK = [*MISSING_ANYWHERE, *NULLS, "NA"]
# These mean a missing value among numbers, dates or times, but may be real labels.
_COULD_BE_LABELS = ("na", "none", "null", "<na>", "-", "--", "–", "—", ".", "..", "...", "…", ":")
_MISSING_AMONG_NUMBERS = {*map(str.casefold, MISSING_ANYWHERE), *_COULD_BE_LABELS}
_PADDING = " \t\r\n\0\xa0\ufeff"  # stripped from the ends of a cell

# A column's kind is judged from its top, so that a long one costs no more than a short one.
_ROWS_JUDGED = 5000
_DISTINCT_CELLS_JUDGED = 500


class Kind(StrEnum):
    """What a column holds. If its cells are tied between two kinds, the earlier here wins."""

    NUMBER = "number"
    DATE = "date"
    TIME = "time"
    LABEL = "label"


class Distinct(NamedTuple):
    """A column's distinct cells, so that each is parsed only once."""

    cells: list[object]
    codes: Indices  # each row's index into `cells`, or -1 where it has none


def distinct(cells: Cells) -> Distinct:
    """Factorizes a column into its distinct cells, and strips the padding from those of text."""
    import pandas as pd

    try:
        codes, found = pd.factorize(cells)
    except (TypeError, NotImplementedError):  # cells that hold lists
        codes, found = pd.factorize(np.array([str(cell) for cell in cells], object))
    stripped = [cell.strip(_PADDING) if isinstance(cell, str) else cell for cell in found.tolist()]
    return Distinct(stripped, codes)


def is_missing(cell: object, markers: tuple[str, ...] | None = None) -> bool:
    """Whether the cell stands for a missing number, date or time."""
    if not isinstance(cell, str):
        return False
    is_overflow = not cell.strip("*")  # as Fortran prints one
    return is_overflow or cell.casefold() in _MISSING_AMONG_NUMBERS or cell in (markers or ())


def _kind_of_text(text: str) -> Kind:
    if numeral(text):
        return Kind.NUMBER
    if DATE.fullmatch(text):
        return Kind.DATE
    if TIME.fullmatch(text):
        return Kind.TIME
    return Kind.LABEL


def _kind_of_cell(cell: object) -> Kind:
    if isinstance(cell, str):
        return _kind_of_text(cell)
    if isinstance(cell, dt.date | np.datetime64) or type(cell).__name__ == "Period":
        return Kind.DATE
    if isinstance(cell, dt.time | dt.timedelta):
        return Kind.TIME
    return Kind.NUMBER if is_number(cell) else Kind.LABEL


def is_value(text: str) -> bool:
    """Whether this is a number, a date or a time."""
    return _kind_of_text(text) is not Kind.LABEL


def native_kind(cells: Cells) -> Kind | None:
    """Returns the kind that the cells' dtype shows, or None for text and objects."""
    if cells.dtype.kind in "biuf":
        return Kind.NUMBER
    if cells.dtype.kind == "M" or cells.dtype.name.startswith("period"):
        return Kind.DATE
    return Kind.TIME if cells.dtype.kind == "m" else None


def _are_measures(cells: list[object]) -> bool:
    """Whether these are numbers with units, such as 12 kg, and not labels such as 1st or 3A."""
    measures = [measure(cell) for cell in cells if isinstance(cell, str) and not numeral(cell)]
    if len(cells) < 2 or not measures or None in measures:
        return False
    units = Counter(each.symbol for each in measures if each)
    if all(re.fullmatch(UNIT, unit) for unit in units):
        return True
    # An unknown unit must be on every cell. A rarer second unit may be a typing error, but only
    # where a space stands between number and unit.
    if len(measures) < len(cells):
        return False
    one_prevails = len(units) == 2 and 2 * max(units.values()) > len(cells)
    return len(units) == 1 or (one_prevails and " " in str(cells[0]))


def kind_of(cells: Cells, markers: tuple[str, ...] | None) -> Kind:
    """Returns the commonest kind among a column's first distinct cells."""
    native = native_kind(cells)
    if native:
        return native
    sample = distinct(cells[:_ROWS_JUDGED]).cells[:_DISTINCT_CELLS_JUDGED]
    present = [cell for cell in sample if not is_missing(cell, markers)]
    counts = Counter(map(_kind_of_cell, present))
    if counts[Kind.LABEL] and _are_measures(present):
        return Kind.NUMBER
    return max(Kind, key=counts.__getitem__)
