"""Makes a table from built-in data, from files, or from Python objects."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import cycle, islice
from typing import Protocol, TypeGuard, cast

import numpy as np

from regjax.config.groups import Choice, build
from regjax.config.settings import Source
from regjax.data.table import Cells, Column, Table
from regjax.errors import InputError
from regjax.numerics.blocks import MANY_VALUES


class _Index(Protocol):
    def equals(self, other: object) -> bool: ...


class _Indexed(Protocol):
    """A pandas Series or DataFrame, known without importing pandas."""

    index: _Index

    def __len__(self) -> int: ...

    def reset_index(self, *, drop: bool) -> Cells: ...


class _NamedColumns(Protocol):
    """A table of any library that gives its columns by name."""

    columns: Iterable[object]

    def __getitem__(self, key: object) -> object: ...


def _builtin(choice: Choice) -> Table:
    columns = build(choice)
    if not is_named(columns):
        raise InputError(
            f"The _target_ of the data {choice.name} must return a dict of columns or a DataFrame."
        )
    table = as_table(columns)
    return replace(table, target="y" if "y" in table.names else None)


def load_table(source: Source, as_text: bool = False) -> Table:
    """Loads the table that the settings name. With `as_text`, a file's cells stay as typed."""
    paths = source.path
    sheets = source.sheet or (None,)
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
        return _builtin(source.builtin)
    if len(paths) not in (1, count) or len(sheets) not in (1, count):
        raise InputError("Give one sheet for each file in data.path, or one sheet for all.")

    from regjax.data.files.reader import read_file
    from regjax.data.join import join

    # Keys and labels must stay as they were typed, and so must a number whose mark is given.
    as_text = as_text or bool(source.key or source.categorical or source.decimal)
    pairs = islice(zip(cycle(paths), cycle(sheets)), count)
    tables = [read_file(path, sheet, source, as_text) for path, sheet in pairs]
    return tables[0] if count == 1 else join(tables, source)


def _is_pandas(values: object) -> TypeGuard[_Indexed]:
    return hasattr(values, "iloc")


def is_named(values: object) -> bool:
    """Whether this is a dict or a frame, whose columns have names."""
    return isinstance(values, Mapping) or hasattr(values, "columns")


def _cells(values: object, name: str) -> Cells:
    """Converts values to an array, or to a Series indexed from 0. Masked entries become NaN."""
    if _is_pandas(values):
        return values.reset_index(drop=True)
    try:
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    # From a list, NumPy would turn numbers that stand beside text into text.
    return np.array(values, dtype=object) if array.dtype.kind in "US" else array


def _named_columns(values: object) -> list[Column]:
    if hasattr(values, "schema") and hasattr(values, "to_pandas") and hasattr(values, "num_rows"):
        values = values.to_pandas()  # an Arrow table, whose `columns` are not their names
    if hasattr(values, "items"):
        pairs = values.items()
    else:
        frame = cast(_NamedColumns, values)
        pairs = ((key, frame[key]) for key in frame.columns)
    return [Column(str(key), _cells(cells, str(key))) for key, cells in pairs]


def _array_columns(values: object, name: str) -> list[Column]:
    """Splits an array or a Series into columns, named x0, x1 and so on for the `name` x.

    The columns of a large float64 array are views of it, so that it need not be copied.
    """
    cells = _cells(values, name)
    if cells.ndim != 2 or not cells.size:
        own_name = getattr(values, "name", None)
        return [Column(name if own_name is None else str(own_name), cells)]
    if cells.shape[1] == 1:
        return [Column(name, cells[:, 0])]
    is_large = cells.size >= MANY_VALUES and cells.dtype == np.float64
    columns = cells.T if is_large else np.ascontiguousarray(cells.T)
    matrix = np.asarray(cells) if is_large else None
    return [Column(f"{name}{index}", column, matrix=matrix) for index, column in enumerate(columns)]


def as_columns(values: object, name: str) -> list[Column]:
    """Splits a frame, a dict, a Series, or an array of one or two dimensions into columns."""
    columns = _named_columns(values) if is_named(values) else _array_columns(values, name)
    if not columns or any(column.cells.ndim != 1 for column in columns):
        raise InputError(
            f"{name} must be a table, or an array of shape (rows,) or (rows, columns)."
        )
    return columns


def make_table(columns: list[Column]) -> Table:
    """Makes a table of these columns, and refuses them if they differ in length."""
    first = columns[0]
    rows = len(first.cells)
    for column in columns:
        if len(column.cells) != rows:
            raise InputError(
                f"'{first.name}' has {rows} rows, but '{column.name}' has {len(column.cells)}."
            )
    return Table(columns, rows)


def as_table(values: object) -> Table:
    return make_table(as_columns(values, "x"))


def refuse_misaligned(first: object, second: object, names: str) -> None:
    """Refuses two pandas objects of one length whose indexes differ.

    regjax pairs rows by position, where a user of pandas would expect them paired by index.
    """
    if not (_is_pandas(first) and _is_pandas(second) and len(first) == len(second)):
        return
    if not first.index.equals(second.index):
        raise InputError(
            f"{names} have different indexes, so it is unclear which rows belong together. "
            "Align them."
        )


def pair_table(x: object, y: object) -> Table:
    """Makes a table of the x columns, followed by y."""
    refuse_misaligned(x, y, "x and y")
    target = as_columns(y, "y")
    if len(target) > 1:
        raise InputError(f"y must be one column, not {len(target)}.")
    return make_table(as_columns(x, "x") + target)
