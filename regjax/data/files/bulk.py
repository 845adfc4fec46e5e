"""Reads the rows of a large file with pandas, and checks that a scan would have read the same.

A scan is regjax's own reading, line by line, which copes with untidy files but is slow.
"""

import io
import warnings
from mmap import mmap
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from regjax.data.files.layout import Layout
from regjax.data.files.lines import BLANKS, TEXT, VALUE
from regjax.data.kinds import MISSING_ANYWHERE, MISSING_IN_BULK, Kind, kind_of

Content = bytes | mmap

_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_NO_MARK = "\x01"  # given to pandas as the decimal mark, so that it parses no decimals
# From pandas 3.1 on every float is parsed exactly, and faster than by this setting.
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


def _is_numeric(cells: pd.Series) -> bool:
    return cells.dtype.kind in "biuf"


def _every_row_has_a_value(frame: pd.DataFrame, shape: str) -> bool:
    """Whether each row has a value, which a title, a header or a row of bare separators lacks."""
    doubtful = np.ones(len(frame), bool)
    columns = [frame[index] for index, kind in enumerate(shape) if kind == VALUE]
    for cells in sorted(columns, key=_is_numeric, reverse=True):  # numbers are quicker to check
        if _is_numeric(cells):
            doubtful &= cells.isna().to_numpy()
        else:
            has_digits = cells[doubtful].astype(str).str.match(r"\W*\d", na=False)
            doubtful[doubtful] = ~has_digits.to_numpy()
        if not doubtful.any():
            return True
    return False


def _holds(cells: pd.Series, pattern: str) -> bool:
    """Whether any cell of a text column matches the pattern."""
    return not _is_numeric(cells) and bool(cells.astype(str).str.contains(pattern).any())


def _has_a_comment_or_a_line_break(frame: pd.DataFrame, content: Content) -> bool:
    """Whether a row starts with #, or a cell holds a line break, as after a stray quote."""
    columns = [cells for _, cells in frame.items()]
    if all(map(_is_numeric, columns)):
        return False
    # The bytes are quicker to search than the cells.
    if content.find(b"#", 0) >= 0 and _holds(columns[0], "^#"):
        return True
    return content.find(b'"', 0) >= 0 and any(_holds(cells, "[\r\n]") for cells in columns)


def _is_ragged(frame: pd.DataFrame, layout: Layout) -> bool:
    """Whether a row has more fields than the table, or too few where blanks separate them."""
    width = frame.shape[1]
    if layout.separator == BLANKS and frame[width - 1].hasnans:
        return True
    return any(frame[index].notna().any() for index in range(layout.width, width))


def _may_have_changed_labels(frame: pd.DataFrame, layout: Layout) -> bool:
    """Whether pandas took some of a column's labels for numbers, or for missing ones."""
    for index, kind in enumerate(layout.shape):
        cells = frame[index]
        if kind == TEXT:
            if not is_string_dtype(cells.dropna()):
                return True
        elif not _is_numeric(cells) and kind_of(cells, None) is Kind.LABEL:
            return True
    return False


def _read_frame(
    file: Path | io.BytesIO, skipped: int, layout: Layout, as_text: bool
) -> pd.DataFrame:
    # While the mark is in doubt, numbers that hold one stay text, to be settled by their column.
    default_mark = _NO_MARK if layout.separator == ";" else "."
    width = max(len(layout.shape), layout.width)
    shape = layout.shape.ljust(width)
    markers = [MISSING_ANYWHERE if kind == TEXT else MISSING_IN_BULK for kind in shape]
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            file,
            skiprows=skipped,
            compression=None,
            sep=r"\s+" if layout.separator == BLANKS else layout.separator,
            skipinitialspace=any(f"{layout.separator} " in row.text for row in layout.rows),
            header=None,
            names=range(width),
            dtype=str if as_text else None,
            keep_default_na=False,
            na_values=[""] if as_text else dict(enumerate(markers)),
            decimal=layout.decimal or default_mark,
            **_EXACT_FLOATS,
        )


def read_columns(
    content: Content, layout: Layout, as_text: bool, path: Path | None = None, skipped: int = 0
) -> list[pd.Series] | None:
    """Reads the rows with pandas, or returns None if a scan might read them differently.

    If `path` is given, pandas reads that file, less its first `skipped` lines. With `as_text`,
    every cell stays as it was typed.
    """
    try:
        frame = _read_frame(path or io.BytesIO(content), skipped, layout, as_text)
    except pd.errors.ParserError:
        return None
    if not as_text and _may_have_changed_labels(frame, layout):
        return read_columns(content, layout, as_text=True, path=path, skipped=skipped)
    if (
        _is_ragged(frame, layout)
        or not _every_row_has_a_value(frame, layout.shape)
        or _has_a_comment_or_a_line_break(frame, content)
    ):
        return None
    return [frame[index] for index in range(layout.width)]
