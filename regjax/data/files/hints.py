"""What the user has said about a table, and how to speak to them of its lines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from regjax.config.settings import Source
from regjax.data.table import fold
from regjax.errors import listed

Span = tuple[int, int]  # the numbers of a first and a last line

_SPANS_SHOWN = 8  # so that a note stays on one line


@dataclass(frozen=True)
class Hints:
    """The settings that help to find a table. Names are folded."""

    wanted: tuple[str, ...] = ()  # the columns that were asked for
    categorical: tuple[str, ...] = ()  # the columns that hold labels
    markers: frozenset[str] = frozenset()  # data.missing
    header: int | None = None  # data.header
    span: Span | None = None  # data.lines
    keeps_empty_rows: bool = False  # whether a line of bare separators is a row
    spaced: bool = False  # whether blanks separate the cells, so that a cell cannot be empty


def _folded(names: Iterable[str | int | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(fold(str(name)) for name in names if name is not None))


def hints_from(source: Source) -> Hints:
    categorical = list(source.categorical)
    if "x" in categorical:  # it may stand for every x column
        categorical += source.x
    return Hints(
        wanted=_folded([*source.x, source.y, *source.key]),
        categorical=_folded(categorical),
        markers=frozenset(source.missing or ()),
        header=source.header,
        keeps_empty_rows=source.keeps_empty_rows,
        span=source.span,
    )


class Place(NamedTuple):
    """How to speak of a file or a sheet."""

    label: str
    unit: str  # "line" or "row"

    def line(self, number: int) -> str:
        return f"{self.unit} {number}"

    def at(self, number: int) -> str:
        return f"{self.label}, {self.line(number)}"

    def spans(self, spans: Sequence[Span]) -> str:
        """Such as "lines 1 to 7, 13"."""
        shown = [str(first) if first == last else f"{first} to {last}" for first, last in spans]
        several = len(spans) > 1 or spans[0][0] < spans[0][1]
        unit = f"{self.unit}s" if several else self.unit
        return f"{unit} {listed(shown, _SPANS_SHOWN)}"
