"""Writes tables as CSV files, in such a way that a spreadsheet never runs their text."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from regjax.numerics.blocks import slices
from regjax.results.files import atomic

Cells = Sequence[object] | NDArray[np.generic]
NamedCells = tuple[str, Cells]

# Matches text that a spreadsheet would run as a formula. A signed number does not match.
_FORMULA = re.compile(r" *(?:[=@\t\r]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?%? *$))")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
# A cell as text takes about this many times the memory of a number, so blocks are smaller.
_TEXT_SIZE_FACTOR = 64
_FLAGS = np.array(["False", "True"], object)


def _field(value: object) -> str:
    """Return one cell as text, quoted where needed. A formula gets a leading apostrophe."""
    if isinstance(value, list | dict):
        value = json.dumps(value)
    if not isinstance(value, str):
        return "" if value is None or value != value else str(value)
    text = "'" + value if _FORMULA.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _numbers(values: NDArray[np.generic]) -> list[str]:
    """Return each row of numbers as text.

    orjson prints the shortest exact digits ten times faster than Python does.
    """
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    text = text if np.isfinite(values).all() else text.replace("null", "")
    return text[1:-1].split(",") if values.ndim == 1 else text[2:-2].split("],[")


def _holds_floats(values: Cells) -> bool:
    return isinstance(values, np.ndarray) and values.dtype == np.float64


def _fields(values: Cells) -> list[str]:
    if not isinstance(values, np.ndarray):
        return list(map(_field, values))
    if values.dtype == bool:
        return _FLAGS[values.astype(np.uint8)].tolist()
    if _holds_floats(values) or values.dtype.kind in "iu":
        return _numbers(values)
    return list(map(_field, values.tolist()))


def _lines(columns: Iterable[Cells]) -> Iterator[str]:
    """Return the lines of these columns, converting adjacent columns of floats together.

    The csv module would take five times as long over numbers, which need no quotes.
    """
    parts = []
    for are_floats, alike in groupby(columns, _holds_floats):
        run = list(alike)
        if are_floats and len(run) > 1:
            parts.append(_numbers(np.column_stack(run)))  # type: ignore[arg-type]
        else:
            parts += map(_fields, run)
    return map(",".join, zip(*parts))


def write_csv(path: Path, columns: Iterable[NamedCells]) -> None:
    """Write (name, values) pairs. A number that is missing or not finite is an empty cell."""
    names, values = zip(*columns)
    with (
        atomic(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write(",".join(map(_field, names)) + "\r\n")
        for rows in slices(len(values[0]), _TEXT_SIZE_FACTOR * len(values)):
            file.write("\r\n".join(_lines(column[rows] for column in values)) + "\r\n")


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    write_csv(path, ((name, [row[name] for row in rows]) for name in rows[0]))
