"""Holds the settings that help to find a table in a file, and words places in it for messages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from regjax.config.settings import Source
from regjax.data.table import fold
from regjax.errors import listed

Span = tuple[int, int]  # the numbers of a first and a last line

_POSITIONS = 100  # a number below this that is given as a column may be a position, not a name
_SPANS_SHOWN = 8  # the most ranges of lines that a note lists, so that it stays on one line


@dataclass(frozen=True)
class Hints:
    """The settings that help to find a table. Columns are names, after `fold`, or positions."""

    wanted: tuple[str, ...] = ()  # the columns that were asked for
    names_every_column: bool = False  # whether the user has named every x and y
    categorical: tuple[str, ...] = ()  # the columns that hold labels
    markers: frozenset[str] = frozenset()  # data.missing
    header: int | None = None  # data.header
    span: Span | None = None  # data.lines
    keeps_empty_rows: bool = False  # whether a line of bare separators is a row
    blank_separated: bool = False  # whether blanks separate the cells, so that none is empty

    @cached_property
    def wanted_names(self) -> frozenset[str]:
        """The columns asked for, less the numbers that may be positions."""
        return frozenset(name for name in self.wanted if not _is_position(name, _POSITIONS))

    def count_wanted(self, names: Sequence[str]) -> int:
        """Counts how many of the names that were asked for are among these."""
        found = self.wanted_names.intersection(map(fold, names))
        return sum(not _is_position(name, len(names)) for name in found)

    def used_columns(self, names: Sequence[str], width: int) -> list[int]:
        """Returns the positions of the columns that the fit uses, or none if they are not known."""
        return _positions(self.wanted, names, width) if self.names_every_column else []

    def label_columns(self, names: Sequence[str], width: int) -> list[int]:
        """Returns the positions of the columns that the user has said hold labels."""
        return _positions(self.categorical, names, width)


def _is_position(column: str, width: int) -> bool:
    return column.isdecimal() and int(column) < width


def _positions(columns: Sequence[str], names: Sequence[str], width: int) -> list[int]:
    named = {at for at, name in enumerate(names[:width]) if fold(name) in columns}
    return sorted(named | {int(column) for column in columns if _is_position(column, width)})


def _folded(names: Iterable[str | int | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(fold(str(name)) for name in names if name is not None))


def hints_from(source: Source) -> Hints:
    categorical = [*source.categorical, *source.key]
    if "x" in categorical:  # it may stand for every x column
        categorical += source.x
    xs = () if source.x == ("all",) else source.x
    return Hints(
        wanted=_folded([*xs, source.y, *source.key]),
        names_every_column=bool(xs) and (source.y is not None or source.is_for_predicting),
        categorical=_folded(categorical),
        markers=frozenset(source.missing or ()),
        header=source.header,
        keeps_empty_rows=source.is_for_predicting,
        span=source.span,
    )


class FilePlace(NamedTuple):
    """The name of a file or a sheet, and the word for its lines, to use in messages."""

    label: str
    unit: str  # "line" or "row"

    def line(self, number: int) -> str:
        return f"{self.unit} {number}"

    def at(self, number: int) -> str:
        return f"{self.label}, {self.line(number)}"

    def spans(self, spans: Sequence[Span]) -> str:
        """Words ranges of lines, such as "lines 1 to 7, 13"."""
        shown = [str(first) if first == last else f"{first} to {last}" for first, last in spans]
        several = len(spans) > 1 or spans[0][0] < spans[0][1]
        unit = f"{self.unit}s" if several else self.unit
        return f"{unit} {listed(shown, _SPANS_SHOWN)}"
