"""Finds the names of a table's columns, in the lines just above its rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from regjax.data.lines import EMPTY, TEXT, VALUE, Line
from regjax.data.numerals import UNIT
from regjax.data.table import fold

_UNITS = re.compile(rf"\(.*\)|\[.*\]|{UNIT}")
REACH = 50  # how many lines above the rows the names that were asked for may stand


class Hints(NamedTuple):
    """What the user has said of the table, and how its lines were split."""

    wanted: tuple[str, ...] = ()  # the names of the columns that were asked for, folded
    header: int | None = None  # data.header
    span: tuple[int, int] | None = None  # data.lines
    spaced: bool = False  # whether blanks separate the cells, so that a cell cannot be empty


def as_name(cell: object) -> str:
    text = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
    return " ".join(text.split())


def _has_row_labels(row: Line, hints: Hints) -> bool:
    """R writes a label before each row, and no name above it."""
    quoted = row.text.lstrip().startswith('"') and not row.text.rstrip().endswith('"')
    return quoted or row.shape[0] == TEXT or (hints.spaced and row.cells[0] == "1")


def names_in(line: Line, row: Line, shape: str, hints: Hints) -> list[str]:
    """The line's cells as names for rows of this shape, or nothing if they are too few or too many."""
    names, width = [as_name(cell) for cell in line.cells], len(shape.rstrip())
    ways = [names]
    if hints.spaced:  # a name may hold a space
        text = line.text.strip().lstrip("#% ") if line.comment else line.text.strip()
        ways = [
            *([] if line.comment else ways),
            re.split(r"\s+(?![(\[\s])", text),
            re.split(r"\s{2,}|\t", text),
        ]
    for way in ways:
        if len(way) == width or (len(way) > width and not hints.spaced):
            return way
    one_short = len(names) == width - 1 > 1 and not (line.comment or (line.apart and row.apart))
    return (
        ["", *names]
        if one_short and VALUE not in line.shape and _has_row_labels(row, hints)
        else []
    )


def count_wanted(names: Sequence[str], hints: Hints) -> int:
    """A number that may be a position is no name, even where a line holds it."""
    folded, positions = set(map(fold, names)), max(len(names), 100)
    return sum(
        name in folded for name in hints.wanted if not (name.isdecimal() and int(name) < positions)
    )


def _merit(names: list[str]) -> tuple[bool, int]:
    """Of the lines of a header, the names are the one that is not units and that names the most columns."""
    filled = set(filter(None, names))
    return not all(map(_UNITS.fullmatch, filled)), len(filled)


def is_header(line: Line, row: Line, shape: str, hints: Hints) -> bool:
    """Whether the line has words, and no value, where the rows have values."""
    names = names_in(line, row, shape, hints)
    enough = len(set(filter(None, names))) >= min(2, len(shape.strip()) - (names[:1] == [""]))
    if hints.spaced and len(line.cells) != len(shape):
        return (
            enough
            and VALUE not in line.shape[: 1 + line.comment]
            and line.shape.count(VALUE) < len(names) / 2
        )
    return (
        bool(names)
        and enough
        and TEXT in line.shape
        and (VALUE, VALUE) not in zip(line.shape, shape)
    )


def _is_rule(line: Line) -> bool:
    """Dashes under the names, or a bare comment sign."""
    return not any(
        character.isalnum() for cell in line.cells for character in str(cell)
    ) and not all(_UNITS.fullmatch(as_name(cell)) for cell in line.cells if cell != "")


def find_header(above: Sequence[Line], row: Line, shape: str, hints: Hints) -> Line | None:
    """The header of the rows that start with `row`. It may be that row itself, if it has the names asked for."""
    nearest_first = [*reversed(above[-REACH:])]
    named = max(
        [*nearest_first, row],
        key=lambda line: count_wanted(names_in(line, row, shape, hints), hints),
    )
    if count_wanted(names_in(named, row, shape, hints), hints):
        return named

    spoken = [line for line in nearest_first if not _is_rule(line)]
    block: list[
        Line
    ] = []  # the lines of the header, which may have units under the names or groups over them
    for line in (line for line in spoken if not line.comment):
        if not (
            is_header(line, row, shape, hints)
            or (VALUE not in line.shape and line.shape[0] == EMPTY)
        ):
            if (
                not block
                and VALUE not in line.shape
                and not _merit(list(map(as_name, line.cells)))[0]
            ):
                continue  # units, with none for some columns
            break
        block.append(line)
        if line.apart:
            break
    block = [line for line in block if is_header(line, row, shape, hints)]
    if block:
        return max(block, key=lambda line: _merit(names_in(line, row, shape, hints)))
    if spoken and spoken[0].comment and is_header(spoken[0], row, shape, hints):
        return spoken[0]
    return None


def looks_numbered(row: Line) -> bool:
    """Whether a line counts up as years do, or as 0, 1, ... after the empty corner that pandas writes."""
    cells = [as_name(cell) for cell, kind in zip(row.cells, row.shape) if kind == VALUE]
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    counts_up = len(numbers) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return counts_up and (1800 <= numbers[0] <= 2100 or (numbers[0] == 0 and row.shape[0] == EMPTY))
