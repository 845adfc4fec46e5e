"""Finds the names of a table's columns, in the lines just above its rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from regjax.data.files.hints import Hints
from regjax.data.files.lines import EMPTY, TEXT, VALUE, Line, as_name, is_signs
from regjax.data.files.rows import is_row_of_gaps
from regjax.data.numerals import UNIT

HEADER_REACH = 50  # the most lines above the rows that are searched for the header

_YEARS = range(1800, 2101)  # numbers that may be column names, as in statistical agencies' tables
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
    """Whether the line is only signs, such as dashes under the names or a bare comment sign."""
    return all(map(is_signs, line.cells)) and not _are_units(cell_names(line))


def _splittings(line: Line) -> list[list[str]]:
    """Returns the ways to split a line into names at blanks, given that a name may hold one."""
    text = line.text.strip()
    if line.comment:
        text = text.lstrip("#% ")
    by_pattern = [_BLANKS_BUT_BEFORE_A_UNIT.split(text), _WIDE_BLANKS.split(text)]
    return by_pattern if line.comment else [cell_names(line), *by_pattern]


@dataclass(frozen=True)
class HeaderSearch:
    """Looks for the header of the rows that start with `row`, and usually have this `shape`."""

    row: Line
    shape: str
    hints: Hints

    @property
    def width(self) -> int:
        return len(self.shape.rstrip())

    def names_in(self, line: Line) -> list[str]:
        """Returns the line's cells as column names, or nothing if they are too few or too many."""
        names = cell_names(line)
        if self.hints.blank_separated:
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
        """Counts how many of the columns asked for this line names."""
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
        if self.hints.blank_separated and len(line.cells) != len(self.shape):
            opening = line.shape[:2] if line.comment else line.shape[:1]
            return VALUE not in opening and line.shape.count(VALUE) < len(names) / 2
        return TEXT in line.shape and (VALUE, VALUE) not in zip(line.shape, self.shape)

    def find(self, above: Sequence[Line]) -> Line | None:
        """Returns the header among the lines above, or None.

        It may be the first row itself, if that has the names asked for.
        A header belongs to the rows directly under it, so the search ends at other rows.
        """
        nearest_first = list(reversed(above[-HEADER_REACH:]))
        headings = list(takewhile(self._may_head_the_rows, nearest_first))
        best_named = max([*headings, self.row], key=self.wanted_in)
        if self.wanted_in(best_named):
            return best_named

        without_rules = [line for line in nearest_first if not _is_rule(line)]
        block = self._header_block([line for line in without_rules if not line.comment])
        if block:
            return max(block, key=self._merit)
        if without_rules and without_rules[0].comment and self.is_header(without_rules[0]):
            return without_rules[0]
        return None

    def _may_head_the_rows(self, line: Line) -> bool:
        """Whether the search may go on up through this line. Another table's rows stop it."""
        if line.comment or VALUE not in line.shape:
            return True
        return bool(self.wanted_in(line)) or self.is_header(line)

    def _header_block(self, nearest_first: list[Line]) -> list[Line]:
        """Returns the adjacent lines that could each be the header, nearest first.

        It passes over units under the names, and over headings that span some of the columns.
        """
        block = []
        started = False
        for line in nearest_first:
            words_alone = VALUE not in line.shape
            if self.is_header(line):
                block.append(line)
            elif words_alone and line.shape[0] == EMPTY:
                pass  # headings over some of the columns
            elif words_alone and not started and self._holds_units(line):
                continue
            else:
                break
            started = True
            if line.follows_blank:
                break
        return block

    def _holds_units(self, line: Line) -> bool:
        """Whether the line has units for some of the columns, or one word for them all."""
        return _are_units(cell_names(line)) or line.shape.count(TEXT) == self.width > 1

    def _merit(self, line: Line) -> tuple[bool, int]:
        """Ranks a header's lines: names beat units, and then more distinct names beat fewer."""
        names = self.names_in(line)
        return not _are_units(names), _count_distinct(names)

    def _has_caption(self, line: Line) -> bool:
        """Whether the line has one name too many, the first ending in a colon: `Data:  y  x`."""
        one_more = self.hints.blank_separated and len(line.cells) == self.width + 1
        return one_more and VALUE not in line.shape and as_name(line.cells[0]).endswith(":")

    def _omits_row_labels(self, line: Line) -> bool:
        """Whether the line lacks only a name for the row labels, as R and pandas write it."""
        one_short = len(line.cells) == self.width - 1 > 1
        is_title = line.follows_blank and self.row.follows_blank
        if not one_short or is_title or line.comment or VALUE in line.shape:
            return False
        text = self.row.text.strip()
        only_label_is_quoted = text.startswith('"') and not text.endswith('"')
        if only_label_is_quoted or self.row.shape[0] == TEXT:
            return True
        counts_as_r = self.row.cells[0] == "1"
        counts_as_pandas = self.row.cells[0] == "0" and line.text.startswith(" ")
        # Between commas, a field too many is as likely a decimal comma.
        return (self.hints.blank_separated or "\t" in text) and (counts_as_r or counts_as_pandas)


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
