"""Splits text into lines of cells, and gives each line its shape: which cells hold values."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from regjax.data.cells import is_missing, is_value

# A shape has one of these for each cell.
VALUE, TEXT, MISSING, EMPTY = "v", "t", "m", " "
BLANKS = " "  # as a separator, it stands for any run of spaces and tabs

_LONGEST_VALUE = 400  # characters
_MAX_CELL_LINES = (
    1000  # a quote that is still open after this many lines was not meant to open a cell
)
_DIGITS_ALIKE = str.maketrans(
    "23456789", "1" * 8
)  # so that a few shapes, once found, serve every line
_COMMENT = re.compile(r"#(\s|#|$)|% ")


class Line(NamedTuple):
    """A line that holds something, or several that a quoted cell spans. For a sheet, a row."""

    number: int  # counted from 1
    cells: Sequence[object]
    shape: str
    apart: bool  # whether a blank line stands just above
    text: str = ""
    comment: bool = False
    stray_quote: bool = False  # whether a quote that never closes was read as a character


@lru_cache(maxsize=16384)
def _kind_of_short(cell: str) -> str:
    cell = cell.strip()
    return EMPTY if not cell else MISSING if is_missing(cell) else VALUE if is_value(cell) else TEXT


def kind_of(cell: object) -> str:
    if not isinstance(cell, str):
        return VALUE  # a workbook's number, date or time
    return _kind_of_short(cell.translate(_DIGITS_ALIKE)) if len(cell) < _LONGEST_VALUE else TEXT


def shape_of(cells: Sequence[object]) -> str:
    return "".join(map(kind_of, cells))


def _split_plain(text: str, separator: str) -> list[str]:
    return text.split() if separator == BLANKS else text.split(separator)


@lru_cache(maxsize=4096)
def _plain_shape(text: str, separator: str) -> str:
    return shape_of(_split_plain(text, separator))


@contextmanager
def _long_cells() -> Iterator[None]:
    limit = csv.field_size_limit(2**31 - 1)  # it belongs to the whole process
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _split_quoted(texts: Sequence[str], start: int, separator: str) -> tuple[list[str], int] | None:
    """The cells from this line on, and how many lines they span. None if a quote is not meant to open a cell."""

    def following() -> Iterator[str]:
        for index in range(start, min(start + _MAX_CELL_LINES, len(texts))):
            text = texts[index]
            yield (text.replace("\t", " ").strip() if separator == BLANKS else text) + "\n"
        raise EOFError

    reader = csv.reader(following(), delimiter=separator, skipinitialspace=True)
    try:
        cells = next(reader)
    except EOFError:
        return None
    if reader.line_num > 1:  # a ditto mark or an inch sign would swallow whole rows
        own, *swallowed = (
            shape_of(_split_plain(text, separator))
            for text in texts[start : start + reader.line_num]
        )
        is_ditto = any(cell.strip() == '"' for cell in _split_plain(texts[start], separator))
        wider = any(shape.count(VALUE) > max(own.count(VALUE), 1) for shape in swallowed[:-1])
        if (VALUE in own and own in swallowed) or (is_ditto and VALUE in swallowed[0]) or wider:
            return None
    return cells, reader.line_num


def _without_remark(cells: list[str], shape: str) -> tuple[list[str], str]:
    """Between blanks, a # after a value starts a remark."""
    for index, cell in enumerate(cells):
        if cell.startswith("#") and shape[index] == TEXT and VALUE in shape[:index]:
            return cells[:index], shape[:index]
    return cells, shape


def split_lines(texts: Sequence[str], numbers: Sequence[int], separator: str) -> list[Line]:
    """The lines that hold more than separators."""
    lines, apart, index = [], False, 0
    with _long_cells():
        while index < len(texts):
            text, span, stray_quote = texts[index], 1, False
            start = text.lstrip()[:2]
            comment = start[:1] in ("#", "%") and bool(_COMMENT.match(start))
            if '"' in text and not comment and (quoted := _split_quoted(texts, index, separator)):
                cells, span = quoted
                shape = shape_of(cells)
            else:
                cells, stray_quote = _split_plain(text, separator), '"' in text and not comment
                short = len(text) < _LONGEST_VALUE
                shape = (
                    _plain_shape(text.translate(_DIGITS_ALIKE), separator)
                    if short
                    else shape_of(cells)
                )
            if separator == BLANKS and "#" in text:
                comment = comment or (start[:1] == "#" and shape[0] == TEXT)
                cells, shape = (cells, shape) if comment else _without_remark(cells, shape)
            if filled := bool(shape.strip()):
                lines.append(Line(numbers[index], cells, shape, apart, text, comment, stray_quote))
            apart, index = not filled, index + span
    return lines


def sheet_lines(rows: Sequence[Sequence[object]]) -> list[Line]:
    lines, apart = [], False
    for number, cells in enumerate(rows, 1):
        shape = shape_of(cells)
        if filled := bool(shape.strip()):
            lines.append(Line(number, cells, shape, apart))
        apart = not filled
    return lines
