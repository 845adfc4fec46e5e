"""Finds the names of a table's columns, in the lines just above its rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from regjax.data.files.hints import Hints
from regjax.data.files.lines import EMPTY, TEXT, VALUE, Line, as_name, is_signs
from regjax.data.files.rows import is_row_of_gaps
from regjax.data.numerals import UNIT

REACH = 50  # how many lines above the rows the names that were asked for may stand

_YEARS = range(1800, 2101)  # that agencies name their columns by
_UNITS = re.compile(rf"\(.*\)|\[.*\]|{UNIT}")
_BLANKS_BUT_BEFORE_A_UNIT = re.compile(r"\s+(?![(\[\s])")
_WIDE_BLANKS = re.compile(r"\s{2,}|\t")


def cell_names(line: Line) -> list[str]:
    return [as_name(cell) for cell in line.cells]


def _are_units(names: list[str]) -> bool:
    return all(_UNITS.fullmatch(name) for name in names if name)


def _count_distinct(names: list[str]) -> int:
    return len(set(names) - {""})


def _is_rule(line: Line) -> bool:
    """Dashes under the names, or a bare comment sign."""
    return all(map(is_signs, line.cells)) and not _are_units(cell_names(line))


def _splittings(line: Line) -> list[list[str]]:
    """The ways to read a line of names between blanks, where a name may hold a space."""
    text = line.text.strip()
    if line.comment:
        text = text.lstrip("#% ")
    by_pattern = [_BLANKS_BUT_BEFORE_A_UNIT.split(text), _WIDE_BLANKS.split(text)]
    return by_pattern if line.comment else [cell_names(line), *by_pattern]


@dataclass(frozen=True)
class HeaderSearch:
    """Judges lines as headers for the rows that start with `row`."""

    row: Line
    shape: str
    hints: Hints

    @property
    def width(self) -> int:
        return len(self.shape.rstrip())

    def names_in(self, line: Line) -> list[str]:
        """The line's cells as names for the rows, or nothing if they are too few or too many."""
        names = cell_names(line)
        if self.hints.spaced:
            for splitting in _splittings(line):
                if len(splitting) == self.width:
                    return splitting
        elif len(names) >= self.width:
            return names
        if self._has_caption(line):
            return names[1:]
        if self._omits_row_labels(line):
            return ["", *names]
        return []

    def wanted_in(self, line: Line) -> int:
        return self.hints.count_wanted(self.names_in(line))

    def is_header(self, line: Line) -> bool:
        """Whether the line has words, and no value, where the rows have values."""
        names = self.names_in(line)
        if not names or is_row_of_gaps(line, self.shape):
            return False
        named_columns = len(self.shape.strip())
        if names[0] == "":
            named_columns -= 1
        if _count_distinct(names) < min(2, named_columns):
            return False
        if self._has_caption(line) and names == cell_names(line)[1:]:
            return False  # it may as well be a note, so only asking for its names settles it
        if self.hints.spaced and len(line.cells) != len(self.shape):
            opening = line.shape[:2] if line.comment else line.shape[:1]
            return VALUE not in opening and line.shape.count(VALUE) < len(names) / 2
        return TEXT in line.shape and (VALUE, VALUE) not in zip(line.shape, self.shape)

    def find(self, above: Sequence[Line]) -> Line | None:
        """The header. It may be the first row itself, if that has the names asked for.

        A header belongs to the rows directly under it, so the search ends at other rows.
        """
        nearest_first = list(reversed(above[-REACH:]))
        headings = list(takewhile(self._may_head_the_rows, nearest_first))
        best_named = max([*headings, self.row], key=self.wanted_in)
        if self.wanted_in(best_named):
            return best_named

        spoken = [line for line in nearest_first if not _is_rule(line)]
        block = self._header_block([line for line in spoken if not line.comment])
        if block:
            return max(block, key=self._merit)
        if spoken and spoken[0].comment and self.is_header(spoken[0]):
            return spoken[0]
        return None

    def _may_head_the_rows(self, line: Line) -> bool:
        if line.comment or VALUE not in line.shape:
            return True
        return bool(self.wanted_in(line)) or self.is_header(line)

    def _header_block(self, nearest_first: list[Line]) -> list[Line]:
        """The lines of the header, which may have units under the names or groups over them."""
        block = []
        started = False
        for line in nearest_first:
            words_alone = VALUE not in line.shape
            if self.is_header(line):
                block.append(line)
            elif words_alone and line.shape[0] == EMPTY:
                pass  # groups, over some of the columns
            elif words_alone and not started and self._holds_units(line):
                continue
            else:
                break
            started = True
            if line.apart:
                break
        return block

    def _holds_units(self, line: Line) -> bool:
        """Whether the line has units for some of the columns, or one word for them all."""
        return _are_units(cell_names(line)) or line.shape.count(TEXT) == self.width > 1

    def _merit(self, line: Line) -> tuple[bool, int]:
        """Of a header's lines, the names are not units, and they name the most columns."""
        names = self.names_in(line)
        return not _are_units(names), _count_distinct(names)

    def _has_caption(self, line: Line) -> bool:
        """One name too many, of which the first ends in a colon, as in `Data:  y  x`."""
        one_more = self.hints.spaced and len(line.cells) == self.width + 1
        return one_more and VALUE not in line.shape and as_name(line.cells[0]).endswith(":")

    def _omits_row_labels(self, line: Line) -> bool:
        """R and pandas write a label before each row, and no name above it."""
        one_short = len(line.cells) == self.width - 1 > 1
        is_title = line.apart and self.row.apart
        if not one_short or is_title or line.comment or VALUE in line.shape:
            return False
        text = self.row.text.strip()
        only_label_is_quoted = text.startswith('"') and not text.endswith('"')
        if only_label_is_quoted or self.row.shape[0] == TEXT:
            return True
        counts_as_r = self.row.cells[0] == "1"
        counts_as_pandas = self.row.cells[0] == "0" and line.text.startswith(" ")
        # Between commas, a field too many is as likely a decimal comma.
        return (self.hints.spaced or "\t" in text) and (counts_as_r or counts_as_pandas)


def numbers_the_columns(line: Line) -> bool:
    """Whether the line is `(1) (2) (3)`, which agencies print under the names."""
    cells = [name for name in cell_names(line) if name]
    return len(cells) > 1 and cells == [f"({count})" for count in range(1, len(cells) + 1)]


def looks_numbered(row: Line) -> bool:
    """Whether a line counts up as years do, or from 0 after the empty corner that pandas writes."""
    names = map(as_name, row.cells_of(VALUE))
    numbers = [int(name) for name in names if name.isdecimal()]
    if len(numbers) < 2:
        return False
    first = numbers[0]
    counts_up = numbers == list(range(first, first + len(numbers)))
    return counts_up and (first in _YEARS or (first == 0 and row.shape[0] == EMPTY))
