"""A table of named columns whose cells are not yet interpreted."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from regjax.data.join_report import Match
from regjax.errors import InputError, listed, unknown


def _row(index: int) -> str:
    return f"row {index + 1}"


@dataclass(frozen=True)
class Origin:
    """The file, sheet or array that a column came from."""

    label: str = ""
    locate: Callable[[int], str] = _row  # a cell's index -> "line 7"
    decimal: str | None = None  # the decimal mark that the file shows, if it does
    semicolons: bool = False  # where fields end in semicolons, 1.234 may be over a thousand
    laid_out: bool = False  # whether the table was found among a file's lines
    is_file: bool = False


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: Any  # a NumPy array or a pandas Series
    origin: Origin = Origin()
    joined: np.ndarray | None = None  # after a join, the cells that the table's rows hold

    def error(self, index: int, value: object, problem: str) -> InputError:
        place = ", ".join(
            filter(None, [self.origin.label, self.origin.locate(index), f"column '{self.name}'"])
        )
        return InputError(
            f"{place[0].upper() + place[1:] if not self.origin.label else place}: '{value}' {problem}"
        )

    def in_table(self, values: Any) -> Any:
        return values if self.joined is None else values.take(self.joined)


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without the differences that people do not mean: case, spacing and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().removeprefix("# ").split())


def pick(names: list[str], wanted: str | int, what: str) -> int:
    """The index of a name or a 0-based position."""
    if isinstance(wanted, int) and -len(names) <= wanted < 0:
        return wanted % len(names)
    text = str(wanted)
    found = [i for i, name in enumerate(names) if name == text]
    found = found or [i for i, name in enumerate(names) if fold(name) == fold(text)]
    if isinstance(wanted, int) and 0 <= wanted < len(names):
        if found and found != [wanted]:
            raise InputError(
                f"{wanted} is both the position of the {what} '{names[wanted]}' and the name of another. "
                f"Write \"'{wanted}'\" for the name, or name the first."
            )
        return wanted
    if len(found) > 1:
        raise InputError(
            f"'{wanted}' names the {what}s at positions {listed(found)}. Give a position instead."
        )
    if not found:
        raise unknown(
            what, wanted, names, f"The {what}s, from position 0, are {listed(names, 20)}."
        )
    return found[0]


@dataclass
class Table:
    columns: list[Column]
    rows: int
    notes: list[str] = field(default_factory=list)  # what was skipped or assumed in reading
    matches: list[Match] = field(
        default_factory=list
    )  # for each joined table: its rows, and those matched

    def find(self, wanted: str | int) -> Column:
        """A column by position or name. After a join, a name that two tables share is `table.name`."""
        names = [column.name for column in self.columns]
        if self.matches and fold(str(wanted)) not in map(fold, names):
            shared = [
                c.name for c in self.columns if fold(c.name) == fold(f"{c.origin.label}.{wanted}")
            ]
            if shared:
                raise InputError(
                    f"'{wanted}' is in more than one table. Choose from {listed(map(repr, shared))}."
                )
            for column in self.columns:
                if fold(f"{column.origin.label}.{column.name}") == fold(str(wanted)):
                    return column
        try:
            return self.columns[pick(names, wanted, "column")]
        except InputError as error:  # how the file was read may be why
            laid_out = any(column.origin.laid_out for column in self.columns)
            cure = (
                ["If these are wrong, set data.header, data.separator or data.lines."]
                if laid_out
                else []
            )
            raise InputError(" ".join([str(error), *self.notes, *cure])) from None
