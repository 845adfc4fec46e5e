"""Where a table comes from: built-in data, files, or Python objects."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from regjax.blocks import slices
from regjax.config.groups import Choice
from regjax.config.settings import Source
from regjax.data.table import Column, Table
from regjax.errors import InputError


def _builtin(choice: Choice) -> dict[str, Any]:
    if choice.name == "house":
        return {
            "size": [1000, 1500, 2000, 1200, 1300],
            "price": [50000, 80000, 120000, 55000, 65000],
        }
    rng = np.random.default_rng(choice.get("seed"))
    x = rng.uniform(-3, 3, choice.get("rows"))
    return {
        "x": x,
        "y": 1 + x * (-2 + x * (0.5 + 0.8 * x)) + choice.get("noise") * rng.standard_normal(len(x)),
    }


def load_table(source: Source, as_text: bool = False) -> Table:
    paths, sheets = source.path, source.sheet or (None,)
    count = max(len(paths), len(sheets))
    if count == 1 and source.key:
        raise InputError(
            "data.key joins tables, so it needs several files in data.path or sheets in data.sheet."
        )
    if not paths:
        if source.lines:
            raise InputError("data.lines needs a file in data.path.")
        if source.sheet:
            raise InputError("data.sheet needs a workbook in data.path.")
        return as_table(_builtin(source.builtin))
    if not {len(paths), len(sheets)} <= {1, count}:
        raise InputError("Give one sheet for each file in data.path, or one sheet for all.")
    from regjax.data.files import read_file
    from regjax.data.join import join

    # Keys and labels must stay as they were typed, and so must a number whose decimal mark is given.
    as_text = as_text or bool(source.key or source.categorical or source.decimal)
    tables = [
        read_file(paths[i % len(paths)], sheets[i % len(sheets)], source, as_text)
        for i in range(count)
    ]
    return tables[0] if count == 1 else join(tables, source)


def _cells(values: Any, name: str) -> Any:
    if hasattr(values, "iloc"):
        return values.reset_index(drop=True)
    try:
        if np.ma.isMaskedArray(values):
            return np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    # From a list, NumPy would turn numbers that stand beside text into text.
    return np.array(values, dtype=object) if array.dtype.kind in "US" else array


def is_named(values: Any) -> bool:
    return isinstance(values, Mapping) or hasattr(values, "columns")


def as_columns(values: Any, name: str) -> list[Column]:
    """The columns of a DataFrame, a dict, a Series, or an array of shape (rows,) or (rows, columns)."""
    if is_named(values):
        pairs = (
            values.items()
            if hasattr(values, "items")
            else ((key, values[key]) for key in values.columns)
        )
        columns = [Column(str(key), _cells(cells, str(key))) for key, cells in pairs]
    else:
        cells = _cells(values, name)
        if cells.ndim == 2 and cells.size:
            if (
                not cells.flags.f_contiguous
            ):  # block by block, turning a tall array stays in the cache
                turned = np.empty_like(cells, order="F")
                for rows in slices(len(cells), 32 * cells.shape[1]):
                    turned[rows] = cells[rows]
                cells = turned
            columns = [
                Column(f"{name}{i}" if cells.shape[1] > 1 else name, c)
                for i, c in enumerate(cells.T)
            ]
        else:
            columns = [
                Column(name if getattr(values, "name", None) is None else str(values.name), cells)
            ]
    if not columns or any(column.cells.ndim != 1 for column in columns):
        raise InputError(
            f"{name} must be a table, or an array of shape (rows,) or (rows, columns)."
        )
    return columns


def make_table(columns: list[Column]) -> Table:
    for column in columns:
        if len(column.cells) != len(columns[0].cells):
            raise InputError(
                f"'{columns[0].name}' has {len(columns[0].cells)} rows, but '{column.name}' has {len(column.cells)}."
            )
    return Table(columns, len(columns[0].cells))


def as_table(values: Any) -> Table:
    return make_table(as_columns(values, "x"))


def pair_table(x: Any, y: Any) -> Table:
    """The x columns and then y."""
    if (
        hasattr(x, "iloc")
        and hasattr(y, "iloc")
        and len(x) == len(y)
        and not x.index.equals(y.index)
    ):
        raise InputError(
            "x and y have different indexes, so it is unclear which rows belong together. Align them."
        )
    target = as_columns(y, "y")
    if len(target) > 1:
        raise InputError(f"y must be one column, not {len(target)}.")
    return make_table(as_columns(x, "x") + target)
