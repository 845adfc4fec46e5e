"""Decides whether a line is a row of a table.

A line is judged by the columns that the fit uses, so words in any other column never remove it. A
short, long or damaged row stays in its table too, to become a missing value or an error there.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from regjax.data.files.hints import Hints
from regjax.data.files.lines import EMPTY, MISSING, TEXT, VALUE, Line, as_name

ROWS_JUDGED = 50  # this many of a table's first rows show what each column holds


def usual_shape(rows: Sequence[Line]) -> str:
    """Returns the shape that has the commonest kind in each column of equally wide rows."""
    letters = []
    for kinds in zip(*(row.shape for row in rows)):
        values, words = kinds.count(VALUE), kinds.count(TEXT)
        if values or words:
            letters.append(VALUE if values >= words else TEXT)
        else:
            letters.append(MISSING if MISSING in kinds else EMPTY)
    return "".join(letters)


def fits(own: str, shape: str) -> bool:
    """Whether a line of the shape `own` has values and words where `shape` has them."""
    clash = any({ours, theirs} == {VALUE, TEXT} for ours, theirs in zip(own, shape))
    return len(own) == len(shape) and VALUE in own and not clash


def first_column(shape: str) -> int:
    """Returns the position of the first filled cell, since a table may have an empty margin."""
    return len(shape) - len(shape.lstrip())


def starts_with_label(line: Line, shape: str) -> bool:
    """Whether a word stands in place of the first value, as it does in `Checksum,991`."""
    first = first_column(shape)
    if shape[first] != VALUE or line.shape[first : first + 1] != TEXT:
        return False
    return not any(character.isdecimal() for character in as_name(line.cells[first]))


def is_row_of_gaps(line: Line, shape: str) -> bool:
    """Whether a row has its labels and none of its values, such as `BE,NA,NA` or `BE,,`."""
    if line.comment or len(line.shape) != len(shape) or TEXT not in line.shape:
        return False
    has_gaps = (usual == TEXT or kind in (MISSING, EMPTY) for kind, usual in zip(line.shape, shape))
    return VALUE in shape and all(has_gaps)


def ends_in_words(line: Line, shape: str) -> bool:
    """Whether a whole row is followed by a flag or a note, as in `1 2.5 Provisional`."""
    width = len(shape)
    return line.shape[width : width + 1] == TEXT and fits(line.shape[:width], shape)


def _has_split_labels(line: Line, shape: str) -> bool:
    """Whether a row is too long because a label holds the separator, as in `New York 1 2`."""
    if TEXT not in shape or len(line.shape) <= len(shape):
        return False
    return re.sub(f"{TEXT}+", TEXT, line.shape) == re.sub(f"{TEXT}+", TEXT, shape)


def is_long_row(line: Line, shape: str) -> bool:
    """Whether a row has all its values, and more words than the others."""
    return ends_in_words(line, shape) or _has_split_labels(line, shape)


@dataclass(frozen=True)
class RowPattern:
    """What the rows of one table look like."""

    shape: str
    numeric: tuple[int, ...]  # the columns that the fit reads as numbers, dates or times
    blank_separated: bool  # whether blanks separate the cells

    @classmethod
    def of(cls, shape: str, names: Sequence[str], hints: Hints) -> "RowPattern":
        """Makes the pattern of a table with this shape and these column names.

        Unless the user has named the columns to use, every column of values counts as used.
        """
        used = hints.used_columns(names, len(shape)) or range(len(shape))
        labels = hints.label_columns(names, len(shape))
        numeric = [at for at in used if shape[at] in (VALUE, MISSING) and at not in labels]
        return cls(shape, tuple(numeric), hints.blank_separated)

    @cached_property
    def own_columns(self) -> range:
        """The range of columns around the numeric ones, out to the first empty one on each side.

        Anything beyond it belongs to another table, beside this one.
        """
        if not self.numeric:
            return range(len(self.shape))
        after = self.shape.find(EMPTY, max(self.numeric))
        before = self.shape.rfind(EMPTY, 0, min(self.numeric))
        return range(max(before, 0), len(self.shape) if after < 0 else after)

    def count_words(self, line: Line) -> int:
        """Counts the numeric columns that hold a word in this line."""
        return sum(line.shape[at : at + 1] == TEXT for at in self.numeric)

    def is_comment(self, line: Line) -> bool:
        """Whether the line is a comment. `#3` starts one, unless rows start with words."""
        starts_with_sign = line.text.startswith("#") and line.shape[0] == TEXT
        return line.comment or (starts_with_sign and self.shape[0] != TEXT)

    def is_plain_row(self, line: Line) -> bool:
        """Whether a line of the table's width has a value, and is no comment and no header."""
        if self.is_comment(line):
            return False
        if line.shape == self.shape:
            return True
        if len(line.shape) != len(self.shape) or VALUE not in line.shape:
            return False
        return self.count_words(line) < max(2, len(self.numeric))

    def is_setting(self, line: Line) -> bool:
        """Whether the line is a name and one value, which the fit could not read as a row."""
        is_unreadable = self.count_words(line) > 0
        return (
            is_unreadable and starts_with_label(line, self.shape) and line.shape.count(VALUE) == 1
        )

    def is_row_at_edge(self, line: Line) -> bool:
        """Whether a line that is just above or below the plain rows is a row too."""
        shape = self.shape
        if self.is_comment(line):
            return False
        if len(line.shape) == len(shape):
            return VALUE in line.shape or not self.count_words(line)
        if starts_with_label(line, shape):
            return False
        if is_long_row(line, shape):
            return True
        stops_short = len(line.shape) <= shape.rfind(VALUE)
        if line.shape[0] == TEXT and (stops_short or self.blank_separated):
            return False  # it is a sentence
        padded = shape.ljust(len(line.shape))
        kinds = [kind for kind, usual in zip(line.shape, padded) if usual != TEXT]
        values = kinds.count(VALUE) + kinds.count(MISSING)
        return values > 0 and values >= kinds.count(TEXT)

    def is_row_within(self, line: Line) -> bool:
        """Whether a line between two rows is a row. One of their width is, whatever it holds."""
        if self.is_comment(line):
            return False
        width = len(self.shape)
        if len(line.shape) == width and len(line.shape.strip()) >= min(2, width):
            return True
        is_cut_short = not self.blank_separated and fits(line.shape, self.shape[: len(line.shape)])
        starts_with_value = VALUE in line.shape and line.shape[0] != TEXT
        return is_cut_short or starts_with_value or self.is_row_at_edge(line)
