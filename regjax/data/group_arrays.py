"""Reads groups given in Python: as arrays of labels, or as a y with a column for each group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regjax.config.kinds import is_list
from regjax.data.load import as_columns, is_named, make_table, refuse_misaligned
from regjax.data.table import Cells, Column, Table
from regjax.errors import InputError
from regjax.models.names import distinct


def names_columns(by: object, table: Table | None) -> bool:
    """Whether `by` names columns, and does not hold a label for each row."""
    if not is_list(by):
        return not is_named(by)
    if not isinstance(by, list | tuple) or any(map(is_list, by)):
        return False
    if table is None or set(map(str, by)) <= set(table.names):
        return True
    return len(by) != table.rows and len(by) <= len(table.columns)


def label_columns(by: object, taken: Sequence[str]) -> list[Column]:
    """Makes columns of labels from an array, a table or a list of arrays.

    They are renamed where needed, so that none has a name in `taken`.
    """
    if hasattr(by, "ngroups") or (isinstance(by, list) and len(set(map(is_list, by))) > 1):
        raise InputError(
            "by must be names of columns or arrays of labels, and not a mix or a groupby."
        )
    is_several = isinstance(by, list | tuple) and all(
        hasattr(each, "dtype") and is_list(each) for each in by
    )
    arrays = list(by) if is_several and isinstance(by, list | tuple) else [by]
    columns = [column for each in arrays for column in as_columns(each, "group")]
    names = distinct([*taken, *(column.name for column in columns)])[len(taken) :]
    return [replace(column, name=name) for column, name in zip(columns, names)]


def is_wide(y: object) -> bool:
    """Whether the values are a table or a 2-D array, as a y with a column for each group is."""
    if isinstance(y, list | tuple):
        return bool(y) and is_list(y[0])
    return is_named(y) or getattr(y, "ndim", 1) == 2


class Long(NamedTuple):
    """Wide data in long form: the rows are repeated once for each column of y."""

    x: Mapping[str, Cells]
    y: Cells
    by: Mapping[str, Cells]
    per_row: Mapping[str, object]  # weights or errors


def _wide_numbers(values: object, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values as a (rows, columns) array of floats, and a label for each column."""
    try:
        if is_named(values):
            import pandas as pd

            table = pd.DataFrame(values)
            labels = np.array(distinct(list(map(str, table.columns))), object)
            is_numbered = table.columns.dtype.kind in "iu" and table.columns.is_unique
            matrix = table.to_numpy(float, na_value=np.nan)
            return matrix, table.columns.to_numpy() if is_numbered else labels
        numbers: np.ndarray = np.ma.filled(np.ma.asarray(values, float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, in columns of one length ({error}).") from None
    return numbers, np.arange(numbers.shape[-1])


def lengthen(x: object, y: object, by: object, per_row: Mapping[str, object]) -> Long:
    """Stacks the columns of a wide y into one, and labels each value with its column.

    `by` has a label for each row. `per_row` holds the weights or errors, each with a value for
    every row or for every value of y.
    """
    if not (is_list(x) or is_named(x)) or (by is not None and not (is_list(by) or is_named(by))):
        raise InputError("With an array for y, x and by must be arrays too.")
    for name, other in {"x": x, "by": by, **per_row}.items():
        refuse_misaligned(other, y, f"{name} and y")
    values, labels = _wide_numbers(y, "y")
    inputs = make_table(as_columns(x, "x"))
    if values.ndim != 2 or len(values) != inputs.rows:
        hint = " Give y.T." if values.shape[1:] == (inputs.rows,) else ""
        raise InputError(
            f"y must have a row for each of x's {inputs.rows:,}, and a column for each group, "
            f"but its shape is {values.shape}.{hint}"
        )
    y_columns, rows = np.divmod(np.arange(values.size), inputs.rows)

    def repeated(columns: list[Column]) -> dict[str, Cells]:
        make_table([*inputs.columns, *columns])  # refuses one of another length
        return {column.name: column.cells.take(rows) for column in columns}

    def for_each_value(name: str, given: object) -> object:
        if not is_wide(given):
            if not is_list(given):
                return given
            return next(iter(repeated(as_columns(given, name)).values()))
        numbers, _ = _wide_numbers(given, name)
        if numbers.shape != values.shape:
            raise InputError(f"{name} has shape {numbers.shape}, but y has {values.shape}.")
        return numbers.T.ravel()

    by_labels = {} if by is None else repeated(label_columns(by, ["column"]))
    weights = {name: for_each_value(name, given) for name, given in per_row.items()}
    return Long(
        repeated(inputs.columns),
        values.T.ravel(),
        by_labels | {"column": labels[y_columns]},
        weights,
    )
