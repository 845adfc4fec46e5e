"""Finds the group of each point to predict at, in any of the ways that a user may give it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regjax.config.settings import Source
from regjax.data.kinds import NULLS
from regjax.data.labels import NO_GROUP, Names, read_groups
from regjax.data.load import as_columns, is_named, make_table
from regjax.data.table import Column, fold
from regjax.errors import InputError, listed
from regjax.numerics.arrays import Indices
from regjax.records.groups import GroupsRecord


def _is_label(column: Column, names: Names) -> bool:
    return fold(column.name) in map(fold, names.columns)


def _in_order(columns: list[Column], names: Names) -> list[Column]:
    table = make_table(columns)
    return [table.find(name) for name in names.columns]


def without_labels(x: object, names: Names) -> object:
    """Drop the columns of group labels from a table of points. Anything else is left as it is."""
    if not (is_named(x) and hasattr(x, "columns")):
        return x
    return {each.name: each.cells for each in as_columns(x, "x") if not _is_label(each, names)}


def _labels_in_table(x: object, names: Names) -> list[Column] | None:
    if isinstance(x, dict):
        x = {name: np.atleast_1d(cells) for name, cells in x.items()}
    found = [column for column in as_columns(x, "x") if _is_label(column, names)]
    return _in_order(found, names) if found else None


def _names_the_columns(by: object, names: Names) -> bool:
    """Say whether `by` holds the names of the label columns, and not labels."""
    asked = by if isinstance(by, list) else [by]
    return all(isinstance(each, str) for each in asked) and tuple(asked) == names.columns


def given_labels(x: object, by: Any, names: Names) -> list[Column] | None:
    """Return the columns of labels, from `by` or from the table of points, or None if none."""
    if is_named(x) and (by is None or _names_the_columns(by, names)):
        return _labels_in_table(x, names)
    if by is None:
        return None
    is_one_tuple = isinstance(by, tuple) and len(names.columns) > 1
    is_one_name = is_one_tuple or (np.ndim(by) == 0 and not is_named(by))
    columns = as_columns([by] if is_one_name else by, "by")
    if len(columns) != len(names.columns):
        raise InputError(f"by must give {listed(names.columns)} for each point.")
    return _in_order(columns, names) if is_named(by) else columns


def find_groups(record: GroupsRecord, labels: Sequence[Column], reading: Source) -> Indices:
    """Return each row's group, or `NO_GROUP` where a label is missing. Refuse an unknown label.

    `null` is a missing label, unless a group has that name.
    """
    names, own = read_groups(labels, reading)
    positions = [record.names.position(names.key(group)) for group in range(len(names))]
    for group, position in enumerate(positions):
        is_null = any(labels[group] in NULLS for labels in names.labels)
        if position == NO_GROUP and not is_null:
            raise record.names.unknown(names.key(group))
    return np.array([*positions, NO_GROUP])[own]
