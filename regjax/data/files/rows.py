"""Is this line a row of a table with this shape?

A short, long or damaged row must stay in its table, to become a missing value or an error. It must
not vanish among the titles and footers.
"""

import re

from regjax.data.files.hints import Hints
from regjax.data.files.lines import EMPTY, MISSING, TEXT, VALUE, Line, as_name, is_signs


def fits(own: str, shape: str) -> bool:
    """Whether a line of the shape `own` is plainly a row. A missing cell fits any column."""
    clash = any({ours, theirs} == {VALUE, TEXT} for ours, theirs in zip(own, shape))
    return len(own) == len(shape) and VALUE in own and not clash


def first_column(shape: str) -> int:
    """A table need not start at the left edge."""
    return len(shape) - len(shape.lstrip())


def is_labelled(line: Line, shape: str) -> bool:
    """Whether a word stands in place of the first value, as in a summary or a setting."""
    first = first_column(shape)
    if line.shape[first : first + 1] != TEXT:
        return False
    word = as_name(line.cells[first])
    if word.startswith("#"):
        return True
    return shape[first] == VALUE and not any(character.isdecimal() for character in word)


def is_directive(line: Line) -> bool:
    """A sign and then mostly words, such as a plotting program's `@ legend length 2`."""
    starts_with_sign = line.shape[0] == TEXT and is_signs(line.cells[0])
    return starts_with_sign and line.shape[1:].count(TEXT) > line.shape.count(VALUE)


def is_row_of_gaps(line: Line, shape: str) -> bool:
    """A row that has its labels and none of its values, such as `BE,NA,NA` or `BE,,`."""
    if line.comment or len(line.shape) != len(shape) or VALUE not in shape:
        return False
    if TEXT not in line.shape or is_labelled(line, shape):
        return False
    return all(usual == TEXT or kind in (MISSING, EMPTY) for kind, usual in zip(line.shape, shape))


def ends_in_words(line: Line, shape: str) -> bool:
    """A whole row and then a flag or a note, such as `1 2.5 Provisional`."""
    width = len(shape)
    return line.shape[width : width + 1] == TEXT and fits(line.shape[:width], shape)


def _has_split_labels(line: Line, shape: str) -> bool:
    """A row that is too long because a label holds the separator, such as `New York 1 2`."""
    if TEXT not in shape or len(line.shape) <= len(shape):
        return False
    return re.sub(f"{TEXT}+", TEXT, line.shape) == re.sub(f"{TEXT}+", TEXT, shape)


def is_long_row(line: Line, shape: str) -> bool:
    """A row that has all its values, and more words than the others."""
    return ends_in_words(line, shape) or _has_split_labels(line, shape)


def is_row_at_edge(line: Line, shape: str, hints: Hints) -> bool:
    """Just above or below the rows, a line needs values of its own to be one of them."""
    if line.comment or is_labelled(line, shape):
        return False
    if is_long_row(line, shape):
        return True
    stops_short = len(line.shape) <= shape.rindex(VALUE)
    is_prose = hints.spaced and len(line.shape) != len(shape)
    if line.shape[0] == TEXT and (stops_short or is_prose):
        return False
    padded = shape.ljust(len(line.shape))
    kinds = [kind for kind, usual in zip(line.shape, padded) if usual != TEXT]
    values = kinds.count(VALUE) + kinds.count(MISSING)
    return values > 0 and values >= kinds.count(TEXT)


def is_row_within(line: Line, shape: str, hints: Hints) -> bool:
    """Between two rows, a line of their width is a row too, however wrong."""
    if line.comment or (line.text.startswith("#") and line.shape[0] == TEXT):
        return False
    if len(line.shape) == len(shape) and len(line.shape.strip()) >= min(2, len(shape)):
        return True
    if VALUE in line.shape and line.shape[0] != TEXT:
        return True
    return is_row_of_gaps(line, shape) or is_row_at_edge(line, shape, hints)
