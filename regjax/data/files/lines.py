"""Splits text into lines of cells, and gives each line its shape: which cells hold values.

A shape has a letter for each cell, so that of `Ayr,1.5,NA` is "tvm".
"""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from regjax.data.kinds import is_missing, is_value
from regjax.data.numerals import LONGEST_NUMERAL

VALUE = "v"  # a number, a date or a time
TEXT = "t"
MISSING = "m"  # a marker, such as NA
EMPTY = " "

BLANKS = " "  # as a separator, it stands for any run of spaces and tabs

# A quote that is still open after this many lines was not meant to open a cell.
_MAX_CELL_LINES = 1000
# Turns the digits 2 to 9 into 1, so that a few cached shapes serve every line.
_DIGITS_ALIKE = str.maketrans("23456789", "11111111")
_COMMENT = re.compile(r"\s*(#(\s|#|$)|% )")


class Quote(Enum):
    """How a quote mark that could be read in two ways was read."""

    STRAY = auto()  # a character, such as a ditto mark
    SPANS_ROWS = auto()  # the start of a cell, though the lines in that cell look like rows


class Line(NamedTuple):
    """A line that is not empty, split into cells.

    It may also be several lines that a quoted cell spans, or a row of a sheet.
    """

    number: int  # counted from 1
    cells: Sequence[object]
    shape: str
    follows_blank: bool  # whether a blank line, or one of bare separators, is just above
    text: str = ""
    comment: bool = False
    quote: Quote | None = None
    empty_rows_above: tuple[int, ...] = ()  # the numbers of the lines of bare separators just above
    empty_rows_below: tuple[int, ...] = ()  # on a file's last line, those that follow it

    def cells_of(self, kind: str) -> list[object]:
        """Returns the cells that have this letter in the line's shape."""
        return [cell for cell, own in zip(self.cells, self.shape) if own == kind]


class _Record(NamedTuple):
    """The cells that start on one line."""

    cells: list[str]
    shape: str
    height: int = 1  # in lines
    quote: Quote | None = None


@lru_cache(maxsize=16384)
def _letter_of_text(cell: str, markers: frozenset[str]) -> str:
    cell = cell.strip()
    if not cell:
        return EMPTY
    if is_missing(cell):
        return MISSING
    if is_value(cell):
        return VALUE
    is_marker = any(cell == marker.translate(_DIGITS_ALIKE) for marker in markers)
    return MISSING if is_marker else TEXT


def _letter_of(cell: object, markers: frozenset[str]) -> str:
    """Returns a cell's letter in a shape."""
    if not isinstance(cell, str):
        return VALUE  # a workbook's number, date or time
    if len(cell) >= LONGEST_NUMERAL:
        return TEXT
    return _letter_of_text(cell.translate(_DIGITS_ALIKE), markers)


def _shape_of(cells: Sequence[object], markers: frozenset[str]) -> str:
    return "".join([_letter_of(cell, markers) for cell in cells])


def _split_plain(text: str, separator: str) -> list[str]:
    return text.split() if separator == BLANKS else text.split(separator)


@lru_cache(maxsize=4096)
def _cached_shape(text: str, separator: str, markers: frozenset[str]) -> str:
    return _shape_of(_split_plain(text, separator), markers)


def _plain_shape(text: str, separator: str, markers: frozenset[str]) -> str:
    """Returns the shape that the line has if its quotes are characters like any other."""
    if len(text) >= LONGEST_NUMERAL:
        return _shape_of(_split_plain(text, separator), markers)
    return _cached_shape(text.translate(_DIGITS_ALIKE), separator, markers)


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lifts the csv module's limit on the length of a cell, while the block runs."""
    limit = csv.field_size_limit(2**31 - 1)  # it belongs to the whole process
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _csv_record(
    texts: Sequence[str], start: int, separator: str, markers: frozenset[str], strict: bool = False
) -> _Record | None:
    """Splits the record that starts at this line, by the rules of CSV.

    Returns None if a quote never closes or, with `strict`, closes badly.
    """

    def following() -> Iterator[str]:
        for index in range(start, min(start + _MAX_CELL_LINES, len(texts))):
            text = texts[index]
            if separator == BLANKS:
                text = text.replace("\t", " ").strip()
            yield text + "\n"
        raise EOFError

    reader = csv.reader(following(), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        cells = next(reader)
    except (EOFError, csv.Error):
        return None
    return _Record(cells, _shape_of(cells, markers), reader.line_num)


def _swallows_rows(own: str, swallowed: list[str], is_ditto: bool) -> bool:
    """Whether the further lines of a quoted cell look like rows.

    `own` is the shape of the line that the cell starts on, and `swallowed` has those of the others.
    `is_ditto` says that the quote is alone in its cell.
    """
    alike = VALUE in own and own in swallowed
    wider = any(shape.count(VALUE) > max(own.count(VALUE), 1) for shape in swallowed[:-1])
    return alike or wider or (is_ditto and VALUE in swallowed[0])


def _quoted_record(
    texts: Sequence[str], start: int, separator: str, markers: frozenset[str]
) -> _Record | None:
    """Splits a line that holds a quote, or returns None if the quote does not open a cell.

    A ditto mark or an inch sign does not.
    """
    record = _csv_record(texts, start, separator, markers)
    if record is None or record.height == 1:
        return record
    spanned = texts[start : start + record.height]
    own, *swallowed = (_plain_shape(text, separator, markers) for text in spanned)
    is_ditto = any(cell.strip() == '"' for cell in _split_plain(texts[start], separator))
    if not _swallows_rows(own, swallowed, is_ditto):
        return record
    if is_ditto or not _csv_record(texts, start, separator, markers, strict=True):
        return None
    return record._replace(quote=Quote.SPANS_ROWS)


def _without_remark(cells: list[str], shape: str) -> tuple[list[str], str]:
    """Cuts off a remark, which starts with a # after a value where blanks separate the cells."""
    for index, cell in enumerate(cells):
        if cell.startswith("#") and shape[index] == TEXT and VALUE in shape[:index]:
            return cells[:index], shape[:index]
    return cells, shape


def split_lines(
    texts: Sequence[str], numbers: Sequence[int], separator: str, markers: frozenset[str]
) -> list[Line]:
    """Splits lines of text into cells, and returns those that hold more than separators.

    `numbers` are their line numbers, and `markers` are further words for a missing value.
    """
    lines = []
    follows_blank = False
    empty_rows_above: list[int] = []
    index = 0
    with _long_cells():
        while index < len(texts):
            text = texts[index]
            comment = bool(_COMMENT.match(text))
            has_quote = '"' in text and not comment
            record = _quoted_record(texts, index, separator, markers) if has_quote else None
            if comment and '"' in text and separator != BLANKS:  # it may yet be a row
                record = _csv_record(texts, index, separator, markers, strict=True)
            if record:
                cells, shape, height, quote = record
            else:
                cells = _split_plain(text, separator)
                shape = _plain_shape(text, separator, markers)
                height = 1
                quote = Quote.STRAY if has_quote else None

            if separator == BLANKS and "#" in text and not comment:
                comment = text.lstrip().startswith("#") and shape[0] == TEXT
                if not comment:
                    cells, shape = _without_remark(cells, shape)

            blank = not shape.strip()
            if not blank:
                line = Line(numbers[index], cells, shape, follows_blank, text, comment, quote)
                if empty_rows_above:
                    line = line._replace(empty_rows_above=tuple(empty_rows_above))
                lines.append(line)
                empty_rows_above.clear()
            elif text.strip() or (separator != BLANKS and separator in text):
                empty_rows_above.append(numbers[index])
            follows_blank = blank
            index += height
    if lines:
        lines[-1] = lines[-1]._replace(empty_rows_below=tuple(empty_rows_above))
    return lines


def sheet_lines(rows: Sequence[Sequence[object]], markers: frozenset[str]) -> list[Line]:
    """Returns a line for each row of a sheet that is not empty."""
    lines = []
    follows_blank = False
    for number, cells in enumerate(rows, 1):
        shape = _shape_of(cells, markers)
        blank = not shape.strip()
        if not blank:
            lines.append(Line(number, cells, shape, follows_blank))
        follows_blank = blank
    return lines


def within_columns(lines: Sequence[Line], columns: range) -> list[Line]:
    """Returns the lines as they would be if every cell outside these columns were empty."""
    kept = []
    follows_blank = False
    for line in lines:
        cells = [cell if at in columns else "" for at, cell in enumerate(line.cells)]
        shape = "".join(kind if at in columns else EMPTY for at, kind in enumerate(line.shape))
        blank = not shape.strip()
        if not blank:
            follows_blank = follows_blank or line.follows_blank
            kept.append(line._replace(cells=cells, shape=shape, follows_blank=follows_blank))
        follows_blank = blank
    return kept


def as_name(cell: object) -> str:
    """Converts a cell to a column name. The year 1990, a float in a workbook, becomes "1990"."""
    text = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
    return " ".join(text.split())


def is_signs(cell: object) -> bool:
    """Whether the cell has no letter and no digit."""
    return not any(character.isalnum() for character in str(cell))
