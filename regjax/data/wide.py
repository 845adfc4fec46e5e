"""Reshapes a wide table, which has a column for each group's y, into a long one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regjax.config.settings import Source
from regjax.data.cells import is_numeric, missing_labels, parse
from regjax.data.kinds import Kind, distinct
from regjax.data.sentinels import sentinel_notes
from regjax.data.spelling import label_of
from regjax.data.table import Column, Origin, Table
from regjax.data.weights import own_column
from regjax.errors import InputError
from regjax.models.names import distinct as distinct_names


def y_columns(table: Table, source: Source, asked: object, taken: Sequence[Column]) -> list[Column]:
    """Returns the y columns in a list, or for `all` each spare one that is numeric or empty."""
    if isinstance(asked, tuple):
        columns = list(dict.fromkeys(table.find(name) for name in asked))
        if clash := [column.name for column in columns if column in taken]:
            raise InputError(f"'{clash[0]}' is in data.y, but it is an x or a label too.")
    else:
        taken = [*taken, *filter(None, [own_column(table, source)])]
        spare = (
            column for column in table.columns if not (column in taken or column.holds_row_labels)
        )
        columns = [each for each in spare if is_numeric(each, source) or _is_empty(each, source)]
    if not columns:
        raise table.error("No numeric column is left to be a y.")
    return columns


def _is_empty(column: Column, source: Source) -> bool:
    spellings = set(map(label_of, distinct(column.cells).cells))
    return bool(column.name) and spellings <= missing_labels(spellings, source)


def stack_columns(table: Table, source: Source, ys: Sequence[Column]) -> Table:
    """Repeats the table once for each of `ys`, and appends two columns: its name and its values.

    Each of `ys` is parsed by itself, so that an error names the original cell.
    """
    parsed = [parse(column, source, Kind.NUMBER) for column in ys]
    notes = list(table.notes)
    for column, found in zip(ys, parsed):
        notes += [*found.notes, *sentinel_notes(column, found, source)]
    values = np.concatenate([column.in_table(found.values) for column, found in zip(ys, parsed)])
    owners, rows = np.divmod(np.arange(len(values)), table.rows)
    columns = [
        replace(each, joined=rows if each.joined is None else each.joined[rows])
        for each in table.columns
    ]
    *_, label_name, y_name = distinct_names([*table.names, "column", "y"])
    labels = np.array(distinct_names([column.name for column in ys]), object)
    origin = Origin(locate=lambda cell: f"row {rows[cell] + 1} of {labels[owners[cell]]}")
    columns += [Column(label_name, labels, joined=owners), Column(y_name, values, origin)]
    return Table(columns, len(values), notes)
