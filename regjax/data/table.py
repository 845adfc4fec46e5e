"""Defines a table of named columns whose cells are not yet interpreted."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from regjax.data.join_report import Match
from regjax.errors import InputError, listed, unknown
from regjax.numerics.arrays import Floats, Indices

if TYPE_CHECKING:
    import pandas as pd

Cells: TypeAlias = "NDArray[np.generic] | pd.Series"
# Makes the error for a cell, from its index and what is wrong with it.
Fail = Callable[[int, str], InputError]
_PerCell = TypeVar("_PerCell", bound=Cells)

NAMES_SHOWN = 20  # the most column names that a message lists
_CORNER_IN_PANDAS = "Unnamed: 0"  # what read_csv calls a first column that has no name


def _row(index: int) -> str:
    return f"row {index + 1}"


@dataclass(frozen=True)
class Origin:
    """The file, sheet or array that a column came from."""

    label: str = ""
    locate: Callable[[int], str] = _row  # says where the cell at an index is, such as "line 7"
    decimal: str | None = None  # the decimal mark that the file shows, if it does
    semicolons: bool = False  # where fields end in semicolons, 1.234 may be over a thousand
    laid_out: bool = False  # whether the table was found among a file's lines
    is_file: bool = False


@dataclass(frozen=True, eq=False)
class Column:
    """A named column of raw cells, and where they came from."""

    name: str
    cells: Cells
    origin: Origin = Origin()
    joined: Indices | None = None  # after a join, the index of the cell in each of the table's rows
    matrix: Floats | None = None  # a large array, if the cells are a column of it
    is_unnamed_corner: bool = False  # whether a file's header starts with an empty cell above it

    @property
    def holds_row_labels(self) -> bool:
        """Whether this is the first column and has no name, as R and pandas write row labels."""
        return self.is_unnamed_corner or self.name == _CORNER_IN_PANDAS

    def error(self, index: int, value: object, problem: str) -> InputError:
        """Makes an error that says where the cell at this index is, and what is wrong with it."""
        row = self.origin.locate(index)
        place = f"{self.origin.label}, {row}" if self.origin.label else row.capitalize()
        return InputError(f"{place}, column '{self.name}': '{value}' {problem}")

    def in_table(self, values: _PerCell) -> _PerCell:
        """Turns a value for each cell into one for each row. They differ only after a join."""
        if self.joined is None:
            return values
        return cast(_PerCell, values.take(self.joined))


def whole_matrix(columns: Sequence[Column]) -> Floats | None:
    """Returns the large array that consists of just these columns in this order, or None.

    Such an array can be fitted without a copy.
    """
    matrix = columns[0].matrix
    if matrix is None or len(columns) != matrix.shape[1]:
        return None
    for column, own in zip(columns, matrix.T):
        is_own = column.matrix is matrix and np.asarray(column.cells).ctypes.data == own.ctypes.data
        if not is_own or column.joined is not None:
            return None
    return matrix


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Normalizes a name for matching, ignoring case, spacing, Unicode form and a leading "# "."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().removeprefix("# ").split())


def _positions_of(name: str, names: list[str]) -> list[int]:
    exact = [index for index, each in enumerate(names) if each == name]
    return exact or [index for index, each in enumerate(names) if fold(each) == fold(name)]


def pick(names: list[str], wanted: str | int, what: str) -> int:
    """Returns the index that a name or a 0-based position selects among `names`.

    A negative position counts from the end. `what` is "column" or "sheet", for the errors.
    """
    if isinstance(wanted, int) and -len(names) <= wanted < 0:
        return wanted % len(names)
    found = _positions_of(str(wanted), names)
    if isinstance(wanted, int) and 0 <= wanted < len(names):
        if found and found != [wanted]:
            raise InputError(
                f"{wanted} is both the position of the {what} '{names[wanted]}' and the name of "
                f"another. Write \"'{wanted}'\" for the name, or name the first."
            )
        return wanted
    if len(found) > 1:
        raise InputError(
            f"'{wanted}' names the {what}s at positions {listed(found)}. Give a position instead."
        )
    if not found:
        choices = f"The {what}s, from position 0, are {listed(names, NAMES_SHOWN)}."
        raise unknown(what, wanted, names, choices)
    return found[0]


@dataclass
class Table:
    """Columns with a common number of rows, and notes on how they were read."""

    columns: list[Column]
    rows: int
    notes: list[str] = field(default_factory=list)  # what was skipped or assumed in reading
    matches: list[Match] = field(default_factory=list)  # one for each table that was joined
    target: str | None = None  # for built-in data, the column that is y by default
    set_aside: frozenset[Column] = frozenset()  # never taken as an x or y unless they are named
    has_other_lines: bool = False  # whether its file holds lines that are not its rows

    @property
    def unreserved(self) -> list[Column]:
        """The columns that may be taken as an x or y without being named."""
        return [column for column in self.columns if column not in self.set_aside]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def error(self, message: str) -> InputError:
        """Makes an error that ends with the reader's notes, since they may show its cause."""
        return InputError(" ".join([message, *self.notes]))

    def find(self, wanted: str | int) -> Column:
        """Returns a column by position or name. After a join, `table.name` is a name too."""
        names = self.names
        if self.matches and fold(str(wanted)) not in map(fold, names):
            qualified = self._find_in_join(str(wanted))
            if qualified:
                return qualified
        try:
            return self.columns[pick(names, wanted, "column")]
        except InputError as error:
            sentences = [str(error), *self.notes]
            if any(column.origin.laid_out for column in self.columns):
                sentences.append(
                    "If these are wrong, set data.header, data.separator or data.lines."
                )
            raise InputError(" ".join(sentences)) from None

    def _find_in_join(self, wanted: str) -> Column | None:
        """Returns the column that `table.name` means, and refuses a bare name that tables share."""
        shared = [
            column.name
            for column in self.columns
            if fold(column.name) == fold(f"{column.origin.label}.{wanted}")
        ]
        if shared:
            choices = listed(map(repr, shared))
            raise InputError(f"'{wanted}' is in more than one table. Choose from {choices}.")
        for column in self.columns:
            if fold(f"{column.origin.label}.{column.name}") == fold(wanted):
                return column
        return None
