"""Converts the points and the measured values that a user gives into a model's x and y."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from regjax.config import settings
from regjax.config.settings import Source
from regjax.data.kinds import Kind
from regjax.data.load import as_columns, is_named, make_table
from regjax.data.table import Column, Table, whole_matrix
from regjax.data.variables import Variable
from regjax.errors import InputError, listed
from regjax.numerics.arrays import Floats, Inputs

if TYPE_CHECKING:
    import pandas as pd


def _is_pandas(points: object) -> "TypeGuard[pd.Series | pd.DataFrame]":
    return hasattr(points, "iloc")


def _is_one_row(points: object, inputs: Sequence[Variable]) -> "TypeGuard[pd.Series]":
    """Say whether the points are a row of a DataFrame, which is a Series just as a column is."""
    return _is_pandas(points) and points.ndim == 1 and len(inputs) > 1


def row_labels(inputs: Sequence[Variable], points: object) -> "pd.Index | list[object] | None":
    """Return the index of the points, if they came from pandas."""
    if _is_one_row(points, inputs):
        return None if points.name is None else [points.name]
    return points.index if _is_pandas(points) else None


def named_table(inputs: Sequence[Variable], points: object) -> Table | None:
    """Return the points as a table, if their columns have names."""
    if _is_one_row(points, inputs):
        points = points.to_dict()
    if isinstance(points, Mapping):
        points = {key: [cells] if np.ndim(cells) == 0 else cells for key, cells in points.items()}
    return make_table(as_columns(points, "x")) if is_named(points) else None


def _match_by_name(names: list[str], table: Table) -> list[Column]:
    # A fit of arrays has made-up names, so it takes any table of the right width.
    is_of_arrays = names in (["x"], [f"x{i}" for i in range(len(names))])
    has_other_names = {column.name for column in table.columns} != set(names)
    if is_of_arrays and has_other_names and len(table.columns) == len(names):
        return table.columns
    return [table.find(name) for name in names]


def _match_by_position(names: list[str], points: object) -> list[Column]:
    if isinstance(points, str) or not isinstance(points, Sized):
        points = [points]
    columns = as_columns(points, "x")
    is_flat_row = len(columns) == 1 and len(columns[0].cells) == len(names) > 1
    if is_flat_row and isinstance(points, Iterable):
        columns = as_columns([list(points)], "x")
    if len(columns) != len(names):
        raise InputError(
            f"Each point needs {len(names)} values ({listed(names)}), in a list of lists."
        )
    return [Column(name, column.cells) for name, column in zip(names, columns)]


def match_columns(inputs: Sequence[Variable], points: object) -> list[Column]:
    """Find a column for each input: by name in a table, and by position in an array.

    A flat list is one row if there are several inputs.
    """
    names = [variable.name for variable in inputs]
    table = named_table(inputs, points)
    return _match_by_name(names, table) if table else _match_by_position(names, points)


def find_columns(inputs: Sequence[Variable], table: Table, source: Source) -> list[Column]:
    """Find a file's column for each input: those that data.x names, or else by the input's name."""
    names = [variable.name for variable in inputs]
    if source.x and len(source.x) != len(inputs):
        raise InputError(f"data.x must name {len(inputs)} columns, to stand for {listed(names)}.")
    return [table.find(name) for name in source.x or names]


def encode(inputs: Sequence[Variable], columns: Sequence[Column], source: Source) -> Inputs:
    """Convert the columns to the model's x, with the logarithms, dates and levels of training."""
    matrix = whole_matrix(columns)
    is_plain = (
        all(each.kind is Kind.NUMBER and not each.log for each in inputs) and not source.missing
    )
    if matrix is not None and is_plain and np.isfinite(matrix.sum()):
        return matrix
    blocks = []
    for variable, column in zip(inputs, columns):
        values = variable.read(column, source)
        blocks.append(values if column.joined is None else values[:, column.joined])
    return np.concatenate(blocks).T


def refuse_uninvertible(inputs: Sequence[Variable]) -> None:
    """Refuse to invert a fit that has several x, or whose x is text."""
    if len(inputs) > 1 or inputs[0].kind is Kind.LABEL:
        names = listed(variable.name for variable in inputs)
        raise InputError(f"invert needs a fit of one x that is no label, and this has {names}.")


def read_measured(target: Variable, measured: object, reading: Source | None = None) -> Floats:
    """Convert measured values to the model's y, with NaN for one that is missing or has no log."""
    if not isinstance(measured, Column):
        columns = as_columns([measured] if np.ndim(measured) == 0 else measured, "y")  # type: ignore[arg-type]
        if len(columns) > 1:
            raise InputError("invert takes a measured y, or a list of them.")
        measured = Column(target.name, columns[0].cells)
    return measured.in_table(target.read(measured, reading or settings.source({}))[0])
