"""Reads delimited text. A small file is scanned line by line; of a large one, pandas reads the middle."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from regjax.data import columns
from regjax.data.cells import BLANKS as BLANK_CELLS
from regjax.data.header import Hints
from regjax.data.layout import Layout, Place, find_layout
from regjax.data.lines import BLANKS, TEXT, VALUE, split_lines
from regjax.data.table import Table
from regjax.errors import InputError

SAMPLES = (2**13, 2**20)  # characters from the top of a large file; the second is for a long preamble or wide rows
_SEPARATORS = ("\t", ";", "|", ",", BLANKS)


def _texts(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _count_lines(text: str) -> int:
    return 1 + text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def _layout(texts: list[str], numbers: Sequence[int], separator: str | None, hints: Hints, place: Place) -> Layout:
    whole = "".join(texts)
    # A semicolon is always tried, since it leaves the cells of a single column whole.
    present = [each for each in _SEPARATORS if each == ";" or each in whole or (each == BLANKS and "\t" in whole)]
    ways = {each: split_lines(texts, numbers, each) for each in ([separator] if separator else present)}
    return find_layout(ways, hints, place)


def _scan(text: str, separator: str | None, hints: Hints, place: Place) -> Layout:
    texts = _texts(text)
    layout = _layout(texts, range(1, len(texts) + 1), separator, hints, place)
    columns.refuse_ragged(layout, place)
    return layout


def _sampled_layout(
    text: str, size: int, separator: str | None, hints: Hints, place: Place
) -> tuple[Layout, int] | None:
    """The layout of the file's two ends, and where its rows stop, if one unbroken table runs through both."""
    head, tail = _texts(text[:size])[:-1], _texts(text[-size // 4 :])[1:]
    numbers: Sequence[int] = range(1, len(head) + len(tail) + 1)  # counting the lines between takes a while
    try:
        layout = _layout(head + tail, numbers, separator, hints, place)
        columns.refuse_ragged(layout, place)
    except InputError:  # it may be the sample's fault
        return None
    first, last = layout.rows[0].number, layout.rows[-1].number
    if not first < len(head) < last - 1 or any(first < line.number < last for line in layout.left_out):
        return None
    if any(row.stray_quote for row in layout.rows):
        return None
    if not any(tail[last - len(head) :]):
        return layout, len(text)
    lines = _count_lines(text)
    numbers = [*range(1, len(head) + 1), *range(lines - len(tail) + 1, lines + 1)]
    breaks = list(re.finditer(r"\r\n|\r|\n", text[-size // 4 :]))
    return _layout(head + tail, numbers, layout.separator, hints, place), len(text) - size // 4 + breaks[
        last - len(head)
    ].start()


def _every_row_has_a_value(frame: pd.DataFrame, shape: str) -> bool:
    """A title, a header or a row of bare separators in the middle has none."""
    doubtful = np.ones(len(frame), bool)
    valued = [frame[index] for index, kind in enumerate(shape) if kind == VALUE]
    for cells in sorted(valued, key=lambda cells: cells.dtype.kind not in "biuf"):
        if cells.dtype.kind in "biuf":
            doubtful &= cells.isna().to_numpy()
        else:
            doubtful[doubtful] = ~cells[doubtful].astype(str).str.match(r"\W*\d", na=False).to_numpy()
        if not doubtful.any():
            return True
    return False


def _read_middle(text: str, end: int, path: Path | None, layout: Layout, as_text: bool) -> pd.DataFrame | None:
    """The rows as pandas reads them, or None if they hold anything that a scan might read otherwise."""
    spaced, width = layout.separator == BLANKS, max(len(layout.shape), columns.table_width(layout))
    skipped = layout.rows[0].number - 1
    start = 0
    for _, match in zip(range(skipped), re.finditer(r"\r\n|\r|\n", text)):
        start = match.end()
    if text.find("#", start, end) >= 0 and re.compile(r"[\r\n][ \t]*#").search(text, start, end):
        return None
    # Only from a path does pandas read on several cores, but it miscounts skipped lines with odd quotes or bare CRs.
    preamble = text[:start].replace("\r\n", "\n")
    preamble_is_plain = "\r" not in preamble and all(line.count('"') % 2 == 0 for line in preamble.split("\n"))
    direct = path and end == len(text) and preamble_is_plain and not as_text
    labels = {index: str for index, kind in enumerate(layout.shape) if kind == TEXT}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                path if path and direct else io.BytesIO(text[start:end].encode()),
                skiprows=skipped if direct else 0,
                compression=None,
                sep=r"\s+" if spaced else layout.separator,
                skipinitialspace=any(f"{layout.separator} " in row.text for row in layout.rows),
                header=None,
                names=range(width),
                dtype=str if as_text else labels or None,
                keep_default_na=False,
                na_values=[""] if as_text else BLANK_CELLS,
                # While the mark is in doubt, numbers that hold one stay text, to be settled by their column.
                decimal=columns.decimal_mark(layout) or ("\x01" if layout.separator == ";" else "."),
            )
    except pd.errors.ParserError:
        return None
    named = columns.table_width(layout)
    if (spaced and frame[width - 1].hasnans) or any(frame[index].notna().any() for index in range(named, width)):
        return None
    if text.find('"', start, end) >= 0 and len(frame) != _count_lines(text[start:end].rstrip()):
        return None  # a quote may have swallowed rows
    return frame.iloc[:, :named] if _every_row_has_a_value(frame, layout.shape) else None


def read_text(
    text: str,
    reload: Callable[[], str],
    path: Path | None,
    separator: str | None,
    hints: Hints,
    label: str,
    as_text: bool,
) -> Table:
    """`path` is the file, if pandas can read it as it is. With `as_text`, every cell stays as it was typed."""
    place = Place(label, "line")

    @cache
    def scanned() -> Layout:
        """Only an error needs a large file's line numbers."""
        return _scan(reload(), separator, hints, place)

    for size in SAMPLES if not hints.span else ():
        if len(text) > 2 * size and (sampled := _sampled_layout(text, size, separator, hints, place)):
            layout, end = sampled
            separator = layout.separator
            if (frame := _read_middle(text, end, path, layout, as_text)) is None:
                break
            found = [cells for _, cells in frame.items()]
            return columns.make_table(found, layout, place, lambda row: scanned().rows[row].number, False)
    layout = _scan(text, separator, hints, place)
    numbers = [row.number for row in layout.rows]
    return columns.make_table(columns.cells_by_column(layout), layout, place, numbers.__getitem__, bool(hints.span))
