"""Reads delimited text.

A small file is scanned line by line. That is too slow for a large one, so its layout is found from a
sample of its lines, and pandas reads the rest. If pandas meets anything that the sample did not show,
the sample grows, until at last it is the whole file.
"""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from mmap import mmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from regjax.data import columns
from regjax.data.cells import BLANKS as BLANK_CELLS
from regjax.data.header import Hints
from regjax.data.layout import Layout, Place, find_layout
from regjax.data.lines import BLANKS, TEXT, VALUE, split_lines
from regjax.data.table import Table
from regjax.errors import InputError

SAMPLES = (
    2**12,
    2**20,
)  # bytes from the top of a large file; the second is for a long preamble or wide rows
_SEPARATORS = ("\t", ";", "|", ",", BLANKS)
_WORDS_ALONE = re.compile(rb"[ \t]*#|[^0-9]+$")  # a comment, a title or a row of bare separators


class Reading(NamedTuple):
    """How a file is to be read."""

    place: Place
    hints: Hints
    separator: str | None
    as_text: bool  # whether every cell stays as it was typed

    def layout(self, lines: Sequence[bytes], numbers: Sequence[int]) -> Layout:
        texts = [line.decode().removeprefix("\ufeff") for line in lines]
        characters = set(
            "".join(texts).replace("\t", "\t ") + ";"
        )  # a semicolon leaves a single column whole
        separators = (
            [self.separator]
            if self.separator
            else [each for each in _SEPARATORS if each in characters]
        )
        layout = find_layout(
            {each: split_lines(texts, numbers, each) for each in separators}, self.hints, self.place
        )
        columns.refuse_ragged(layout, self.place)
        return layout

    def scan(self, content: bytes | mmap) -> Layout:
        lines = content[:].splitlines()
        return self.layout(lines, range(1, len(lines) + 1))

    def sampled_layout(
        self, lines: Sequence[bytes], numbers: Sequence[int], top: int, tail: int
    ) -> Layout | None:
        """None unless the table runs from the first `top` lines into the last `tail`."""
        try:
            layout = self.layout(lines, numbers)
        except InputError:  # it may be the sample's fault
            return None
        through = (
            0 < tail <= len(numbers)
            and layout.rows[0].number < top
            and layout.rows[-1].number > numbers[-tail]
        )
        return layout if through and not any(row.stray_quote for row in layout.rows) else None


def _every_row_has_a_value(frame: pd.DataFrame, shape: str) -> bool:
    """A title, a header or a row of bare separators has none."""
    doubtful = np.ones(len(frame), bool)
    valued = [frame[index] for index, kind in enumerate(shape) if kind == VALUE]
    for cells in sorted(valued, key=lambda cells: cells.dtype.kind not in "biuf"):
        if cells.dtype.kind in "biuf":
            doubtful &= cells.isna().to_numpy()
        else:
            doubtful[doubtful] = (
                ~cells[doubtful].astype(str).str.match(r"\W*\d", na=False).to_numpy()
            )
        if not doubtful.any():
            return True
    return False


def _holds(cells: pd.Series, pattern: str) -> bool:
    return cells.dtype.kind not in "biuf" and bool(cells.astype(str).str.contains(pattern).any())


def _has_a_comment_or_a_line_break(frame: pd.DataFrame, content: bytes | mmap) -> bool:
    """A line break in a cell may be a lone quote's doing. The bytes are quicker to search than the cells."""
    if all(cells.dtype.kind in "biuf" for _, cells in frame.items()):
        return False
    if content.find(b"#", 0) >= 0 and _holds(frame[0], "^#"):
        return True
    return content.find(b'"', 0) >= 0 and any(_holds(cells, "[\r\n]") for _, cells in frame.items())


def _parse(
    content: bytes | mmap, path: Path | None, skipped: int, layout: Layout, as_text: bool
) -> list[pd.Series] | None:
    """The columns as pandas reads them, or None if they hold anything that a scan might read otherwise."""
    spaced, named = layout.separator == BLANKS, columns.table_width(layout)
    width = max(len(layout.shape), named)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                path or io.BytesIO(content),
                skiprows=skipped,
                compression=None,
                sep=r"\s+" if spaced else layout.separator,
                skipinitialspace=any(f"{layout.separator} " in row.text for row in layout.rows),
                header=None,
                names=range(width),
                dtype=str if as_text else None,
                keep_default_na=False,
                na_values=[""] if as_text else BLANK_CELLS,
                # While the mark is in doubt, numbers that hold one stay text, to be settled by their column.
                decimal=layout.decimal or ("\x01" if layout.separator == ";" else "."),
            )
    except pd.errors.ParserError:
        return None
    labels = [frame[index] for index, kind in enumerate(layout.shape) if kind == TEXT]
    if not as_text and not all(isinstance(cells.dtype, pd.StringDtype) for cells in labels):
        return _parse(
            content, path, skipped, layout, as_text=True
        )  # it took a stretch of labels for numbers
    ragged = (spaced and frame[width - 1].hasnans) or any(
        frame[index].notna().any() for index in range(named, width)
    )
    if (
        ragged
        or not _every_row_has_a_value(frame, layout.shape)
        or _has_a_comment_or_a_line_break(frame, content)
    ):
        return None
    return [frame[index] for index in range(named)]


def _read_straight(
    content: bytes | mmap, path: Path, head: list[bytes], layout: Layout, end: int, as_text: bool
) -> list[pd.Series] | None:
    """Only from a path does pandas read on several cores. It can skip a preamble there, but nothing else."""
    first = layout.rows[0].number
    nothing_else = layout.rows[-1].number == end and all(
        line.number < first for line in layout.left_out
    )
    countable = all(
        line.count(b'"') % 2 == 0 and not line.endswith(b"\r") for line in head[: first - 1]
    )
    return _parse(content, path, first - 1, layout, as_text) if nothing_else and countable else None


def _read_around_words(
    content: bytes | mmap, ends: Layout, top: int, tail: int, reading: Reading
) -> tuple[Layout, list[pd.Series]] | None:
    """The sample is the two ends, and each line of words between them with its neighbours."""
    lines = content[:].splitlines()
    header = lines[ends.header - 1].removeprefix("\ufeff".encode()) if ends.header else None
    odd = [index for index, line in enumerate(lines) if _WORDS_ALONE.match(line) or line == header]
    near = {
        index + offset
        for index in odd
        for offset in range(-2, 3)
        if 0 <= index + offset < len(lines)
    }
    sample = sorted({*range(top), *near, *range(len(lines) - tail, len(lines))})
    layout = reading.sampled_layout(
        [lines[index] for index in sample], [index + 1 for index in sample], top, tail
    )
    if not layout:
        return None
    for line in layout.left_out:
        lines[line.number - 1] = b""
    rows = b"\n".join(lines[layout.rows[0].number - 1 : layout.rows[-1].number])
    found = _parse(rows, None, 0, layout, reading.as_text)
    return (layout, found) if found else None


def read_text(
    content: bytes | mmap, path: Path | None, reload: Callable[[], bytes], reading: Reading
) -> Table:
    """`content` is UTF-8, and `path` is its file if that is too."""
    place = reading.place
    # Only an error needs the line numbers of a large file.
    numbers = cache(lambda: [row.number for row in reading.scan(reload()).rows])
    for size in SAMPLES if not reading.hints.span else ():
        if len(content) <= 2 * size:
            break
        head, tail = (
            content[:size].splitlines(keepends=True)[:-1],
            content[-size // 4 :].splitlines()[1:],
        )
        sample = [line.rstrip(b"\r\n") for line in head] + tail
        if not (
            ends := reading.sampled_layout(sample, range(1, len(sample) + 1), len(head), len(tail))
        ):
            continue
        reading = reading._replace(separator=ends.separator)
        if path and (
            found := _read_straight(content, path, head, ends, len(sample), reading.as_text)
        ):
            return columns.make_table(found, ends, place, lambda row: numbers()[row], False)
        if both := _read_around_words(content, ends, len(head), len(tail), reading):
            return columns.make_table(both[1], both[0], place, lambda row: numbers()[row], False)
        break
    layout = reading.scan(content)
    scanned = [row.number for row in layout.rows]
    return columns.make_table(
        columns.cells_by_column(layout),
        layout,
        place,
        scanned.__getitem__,
        bool(reading.hints.span),
    )
