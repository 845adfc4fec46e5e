"""Splits a table into groups: by the labels in `by`, by several y columns, or by both."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from regjax.config.kinds import NAME, is_list, many
from regjax.config.options import checked
from regjax.config.settings import Source
from regjax.data.cells import is_numeric, parse
from regjax.data.formula_columns import named_columns
from regjax.data.groups import Grouped, group_rows
from regjax.data.labels import read_groups
from regjax.data.load import load_table
from regjax.data.table import Column, Table
from regjax.data.weights import own_column
from regjax.data.wide import stack_columns, y_columns
from regjax.errors import InputError, listed
from regjax.running.models import DataKey


def several_ys(options: Mapping[str, Any]) -> tuple[str | int, ...] | str | None:
    """Return data.y if it is a list of columns or `all`, and otherwise None."""
    y = options.get("data.y")
    if is_list(y):
        return checked("data.y", y, many(NAME))
    return "all" if isinstance(y, str) and y == "all" else None


def _counts_the_rows(column: Column, source: Source) -> bool:
    """Say whether a column is an unnamed index that counts from 0 or 1, as pandas writes one."""
    if not column.holds_row_labels or not is_numeric(column, source):
        return False
    values = parse(column, source).values
    return values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))


def _x_columns(table: Table, key: DataKey, labels: list[Column]) -> list[Column]:
    """Find the x columns beside several ys: those in data.x or the formula, or else the first."""
    if key.source.x and key.source.x != ("all",):
        return [table.find(name) for name in key.source.x]
    names = named_columns(table, key.equation.right, key.parameters) if key.equation else []
    others = [column for column in table.columns if column not in labels]
    if named := [column for column in others if column.name in names]:
        return named
    if others and _counts_the_rows(others[0], key.source):
        raise InputError(
            "The first column has no name and counts the rows, so it may not be the x. "
            f"Name the x with data.x. The columns are {listed(table.names)}."
        )
    return others[:1]


def _with_ys_as_groups(
    table: Table, key: DataKey, asked: object, labels: list[Column]
) -> tuple[Table, Source]:
    """Stack several y columns into one, whose former column names become one more label.

    It returns the long table, which ends with that label and the y, and the source to read it with.
    """
    source = key.source
    xs = _x_columns(table, key, labels) if asked == "all" or source.x else []
    if asked == "all" and source.x == ("all",):
        raise InputError("data.x and data.y cannot both be all. Name the x columns.")
    ys = y_columns(table, source, asked, [*(xs if source.x != ("all",) else ()), *labels])
    in_use = {*ys, *labels, own_column(table, source)}
    others = [each for each in table.columns if not (each in in_use or each.holds_row_labels)]
    if not (source.x or key.equation or asked == "all") and len(others) > 1:
        raise InputError(
            f"Name the x with data.x. It may be {listed(each.name for each in others)}."
        )
    if any(table.find(name) in ys for name in source.log if name in table.names):
        raise InputError("With several ys, data.log=y takes the logarithm of them all.")
    long = stack_columns(table, source, ys)
    by_position = dict(zip(table.columns, long.columns))
    kept_apart = [by_position[column] for column in (*labels, *ys)]
    if asked == "all" and not source.x:
        source = source._replace(x=tuple(column.name for column in xs))
    long = replace(long, set_aside=frozenset([*kept_apart, long.columns[-2]]))
    return long, source._replace(y=long.columns[-1].name)


def read_grouped(options: Mapping[str, Any], key: DataKey, table: Table | None) -> Grouped:
    """Read the dataset, and sort its rows into the groups that the options ask for."""
    by, ys = checked("by", options.get("by")), several_ys(options)
    table = table or load_table(key.source, as_text=bool(by))  # 3.1 and 3.10 are two labels
    labels = list(dict.fromkeys(table.find(name) for name in by))
    if ys == "all" and "all" in table.names:
        ys, key = None, key._replace(source=key.source._replace(y="all"))
    if ys is None:
        table = replace(table, set_aside=frozenset(labels))
    else:
        positions = [table.columns.index(column) for column in labels]
        table, source = _with_ys_as_groups(table, key, ys, labels)
        labels, key = [table.columns[at] for at in (*positions, -2)], key._replace(source=source)
    data = key.dataset(table)
    used = {variable.name for variable in (*data.inputs, data.target)}
    for column in labels:
        if column.name in used and table.names.count(column.name) == 1:
            raise InputError(f"'{column.name}' tells the groups apart, so it cannot be an x or y.")
    return group_rows(data, *read_groups(labels, key.source))
