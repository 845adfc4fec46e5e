"""Reads delimited text.

A small file is scanned line by line. That is too slow for a large one, so its layout is found from
a sample of its lines, and pandas reads the rest. If pandas meets anything that the sample did not
show, the sample grows, until at last it is the whole file.
"""

import codecs
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from regjax.data.files.bulk import Content, read_columns
from regjax.data.files.columns import cells_by_column, name_columns
from regjax.data.files.hints import FilePlace, Hints
from regjax.data.files.layout import Layout, find_layout, refuse_ragged
from regjax.data.files.lines import BLANKS, split_lines
from regjax.data.table import Table
from regjax.errors import InputError

# The sizes, in bytes, of the samples taken from the top of a large file. The second is for a long
# preamble or wide rows.
SAMPLES = (2**12, 2**20)

_SEPARATORS = ("\t", ";", "|", ",", BLANKS)
_WORDS_ALONE = re.compile(rb"[ \t]*#|[^0-9]+$")  # a comment, a title or a row of bare separators
_NEIGHBOURS = 2  # rows sampled on each side of such a line, to show whether the table goes on


@dataclass(frozen=True)
class Reading:
    """How a file is to be read."""

    place: FilePlace
    hints: Hints
    separator: str | None
    as_text: bool  # whether every cell stays as it was typed


class _SampledLines(NamedTuple):
    """The first lines of a file, its last, and perhaps some between."""

    lines: list[bytes]
    numbers: Sequence[int]
    head: int  # how many lines are from the top
    tail: int  # how many are from the bottom


class _ReadColumns(NamedTuple):
    layout: Layout
    columns: list[pd.Series]


def _possible_separators(texts: list[str]) -> list[str]:
    """Returns the separators that are worth trying, in order of preference."""
    characters = set("".join(texts))
    characters.add(";")  # a separator that is absent leaves a single column whole
    if "\t" in characters:
        characters.add(BLANKS)
    return [separator for separator in _SEPARATORS if separator in characters]


def _layout_of(lines: Sequence[bytes], numbers: Sequence[int], reading: Reading) -> Layout:
    texts = [line.decode().removeprefix("\ufeff") for line in lines]
    separators = [reading.separator] if reading.separator else _possible_separators(texts)
    lines_by_separator = {
        each: split_lines(texts, numbers, each, reading.hints.markers) for each in separators
    }
    layout = find_layout(lines_by_separator, reading.hints, reading.place)
    refuse_ragged(layout, reading.place)
    return layout


def _scan(content: Content, reading: Reading) -> Layout:
    """Finds the layout from every line of the file."""
    lines = content[:].splitlines()
    return _layout_of(lines, range(1, len(lines) + 1), reading)


def _sampled_layout(sample: _SampledLines, reading: Reading) -> Layout | None:
    """Finds the layout of a sample, or returns None unless its table runs from head to tail."""
    if not 0 < sample.tail <= len(sample.numbers):
        return None
    try:
        layout = _layout_of(sample.lines, sample.numbers, reading)
    except InputError:  # it may be the sample's fault
        return None
    starts_in_head = layout.rows[0].number < sample.head
    ends_in_tail = layout.rows[-1].number > sample.numbers[-sample.tail]
    has_doubtful_quote = any(row.quote for row in layout.rows)
    return layout if starts_in_head and ends_in_tail and not has_doubtful_quote else None


def _two_ends(content: Content, size: int) -> _SampledLines:
    """Samples whole lines from both ends of a file, numbered as if nothing stood between."""
    head = content[:size].splitlines()[:-1]
    tail = content[-size // 4 :].splitlines()[1:]
    lines = head + tail
    return _SampledLines(lines, range(1, len(lines) + 1), len(head), len(tail))


def _can_skip_to_rows(top: bytes, ends: _SampledLines, layout: Layout) -> bool:
    """Whether pandas can read the rows by skipping a preamble.

    Only lines above the rows may be left out, and pandas must count those as a scan does.
    """
    first = layout.rows[0].number
    reaches_the_end = layout.rows[-1].number == len(ends.lines)
    if not reaches_the_end or any(line.number >= first for line in layout.left_out):
        return False
    preamble = top.splitlines(keepends=True)[: first - 1]
    return all(line.count(b'"') % 2 == 0 and not line.endswith(b"\r") for line in preamble)


def _read_around_words(
    content: Content, ends: _SampledLines, header_number: int | None, reading: Reading
) -> _ReadColumns | None:
    """Reads a large file that may have comments, titles or repeated headers among its rows.

    Each such line joins the sample, with its neighbours. The lines that the sample's layout leaves
    out are blanked, and pandas reads the rest. Returns None if only a scan will do.
    """
    lines = content[:].splitlines()
    header = lines[header_number - 1].removeprefix(codecs.BOM_UTF8) if header_number else None
    chosen = {*range(ends.head), *range(len(lines) - ends.tail, len(lines))}
    for index, line in enumerate(lines):
        if _WORDS_ALONE.match(line) or line == header:
            around = range(max(0, index - _NEIGHBOURS), min(len(lines), index + _NEIGHBOURS + 1))
            chosen.update(around)
    indices = sorted(chosen)
    sample = ends._replace(
        lines=[lines[index] for index in indices], numbers=[index + 1 for index in indices]
    )
    layout = _sampled_layout(sample, reading)
    if layout is None:
        return None
    for left_out in layout.left_out:
        lines[left_out.number - 1] = b""
    rows = b"\n".join(lines[layout.rows[0].number - 1 : layout.rows[-1].number])
    columns = read_columns(rows, layout, reading.as_text)
    return _ReadColumns(layout, columns) if columns else None


def _read_from_samples(
    content: Content, path: Path | None, reading: Reading
) -> _ReadColumns | None:
    """Reads a large file with pandas, or returns None if it is small or needs a scan."""
    for size in SAMPLES:
        if len(content) <= 2 * size:
            return None
        ends = _two_ends(content, size)
        layout = _sampled_layout(ends, reading)
        if layout is None:
            continue
        # Only from a path does pandas read on several cores. There it can skip only a preamble.
        if path and _can_skip_to_rows(content[:size], ends, layout):
            preamble = layout.rows[0].number - 1
            columns = read_columns(content, layout, reading.as_text, path, skipped=preamble)
            if columns:
                return _ReadColumns(layout, columns)
        settled = replace(reading, separator=layout.separator)
        return _read_around_words(content, ends, layout.header, settled)
    return None


def read_text(
    content: Content, path: Path | None, reload: Callable[[], bytes], reading: Reading
) -> Table:
    """Reads delimited text into a table.

    `content` is in UTF-8. `path` is its file, if that is plain UTF-8 too. `reload` gives the
    content again, in case an error needs a row's line number.
    """
    lines_are_given = reading.hints.span is not None
    found = None if lines_are_given else _read_from_samples(content, path, reading)
    if found is None:
        layout = _scan(content, reading)
        numbers = [row.number for row in layout.rows]
        columns = cells_by_column(layout)
        return name_columns(columns, layout, reading.place, numbers.__getitem__, lines_are_given)

    settled = replace(reading, separator=found.layout.separator)

    @cache
    def line_numbers() -> list[int]:  # only a message needs those of a large file
        return [row.number for row in _scan(reload(), settled).rows]

    return name_columns(found.columns, found.layout, reading.place, lambda row: line_numbers()[row])
