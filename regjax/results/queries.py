"""Answers the options of `python -m regjax.predict`, at typed points or at the rows of a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from regjax.config.settings import Source
from regjax.data.kinds import Kind
from regjax.data.load import load_table, make_table
from regjax.data.table import Column, Table, fold
from regjax.data.variables import Variable
from regjax.data.weights import read_weights
from regjax.errors import InputError, listed
from regjax.records.fit import FitRecord
from regjax.records.groups import AnyRecord, GroupsRecord
from regjax.results import answers
from regjax.results.answers import Answer, Asking
from regjax.results.errors import level_of
from regjax.results.formats.csv_file import Cells, NamedCells
from regjax.results.group_labels import find_groups
from regjax.results.group_prediction import predicted_by_group, predicted_for_all
from regjax.results.points import encode, find_columns, match_columns, read_measured

if TYPE_CHECKING:
    import pandas as pd


_LARGE_FILE = 4 * 10**6  # bytes, above which reading every cell as text is too slow


def query_fit(record: FitRecord, reading: Source, outputs: Mapping[str, Any]) -> list[Answer]:
    """Answer all that the output options ask of a single fit. `reading` may name a file."""
    asking = Asking(outputs["interval"], level_of(record, outputs["level"]))
    found = answers.of_coefficients(record, outputs, asking.level)
    if outputs["at"] or (reading.path and not outputs["invert"]):
        found.append(_predicted(record, reading, outputs["at"], asking))
    if outputs["invert"]:
        found.append(_inverted(record, reading, outputs["invert"], asking))
    return found


def query_groups(record: GroupsRecord, reading: Source, outputs: Mapping[str, Any]) -> Answer:
    """Predict from a fit of groups.

    A file may name each row's group. Points without labels are predicted for every group.
    """
    for key in ("invert", "derive", "covariance"):
        if outputs[key]:
            raise InputError(f"{key} is for a single fit. In Python, groups[name] is one.")
    table, columns = _points(record, reading, outputs["at"])
    asking = Asking(outputs["interval"], record.level_or(outputs["level"]))
    asking = _with_weights(record, asking, table, reading, columns, None)
    x, wanted = encode(record.model.inputs, columns, reading), record.names.columns
    has_labels = reading.path and any(fold(name) in map(fold, table.names) for name in wanted)
    labels = [table.find(name) for name in wanted] if has_labels else []
    shown = [(column.name, column.in_table(column.cells)) for column in (*labels, *columns)]
    if labels:
        groups = find_groups(record, labels, reading)
        answer = predicted_by_group(record, x, groups, asking, shown, _copied(table))
    else:
        answer = predicted_for_all(record, x, asking, shown)
    notes = (
        []
        if labels or not reading.path
        else [f"The file has no column {listed(wanted)}, so every group is predicted at every row."]
    )
    return answer._replace(blocks=[*answer.blocks, *notes, *table.notes])


def _points(record: AnyRecord, reading: Source, at: object) -> tuple[Table, list[Column]]:
    """Return the table of points, and those of its columns that are the model's inputs."""
    inputs = record.model.inputs
    if not reading.path:
        columns = match_columns(inputs, at)
        return make_table(columns), columns
    names = tuple(variable.name for variable in inputs)
    table = _as_typed(reading._replace(x=reading.x or names), (*inputs, record.model.target))
    return table, find_columns(inputs, table, reading)


def _with_weights(
    record: AnyRecord,
    asking: Asking,
    table: Table,
    reading: Source,
    xs: list[Column],
    y: Column | None,
) -> Asking:
    """Add the new observations' weights or sigma, from the options or else from the file."""
    given = read_weights(table, reading, xs, y)
    if given is None:
        return asking.for_table(record, table if reading.path else None, xs, reading)
    given.check(np.arange(table.rows), table)
    weights, sigma = (None, given.values) if given.is_absolute else (given.values, None)
    return asking._replace(given=answers.new_weights(record, weights, sigma))


def _predicted(record: FitRecord, reading: Source, at: object, asking: Asking) -> Answer:
    table, columns = _points(record, reading, at)
    shown = [(column.name, column.in_table(column.cells)) for column in columns]
    asking = _with_weights(record, asking, table, reading, columns, None)
    x = encode(record.model.inputs, columns, reading)
    answer = answers.predicted(record, x, asking, shown, _copied(table) if reading.path else None)
    return answer._replace(blocks=[*answer.blocks, *table.notes])


def _inverted(
    record: FitRecord, reading: Source, asked: Sequence[object], asking: Asking
) -> Answer:
    """Find the x of measured values, which are typed or are one column of the file."""
    target = record.model.target
    if not reading.path:
        table = make_table([Column(target.name, np.array(asked, object))])
        column = table.columns[0]
    elif len(asked) == 1:
        name = int(asked[0]) if isinstance(asked[0], float) else str(asked[0])
        table = _as_typed(reading._replace(x=(name,)))
        column = table.find(name)
    else:
        raise InputError("With data.path, invert names the one column of measured values.")
    asking = _with_weights(record, asking, table, reading, [], column)
    y = read_measured(target, column, reading)
    answer = answers.inverted(record, y, asking, copied=_copied(table) if reading.path else ())
    return answer._replace(blocks=[*answer.blocks, *table.notes])


def _is_large(reading: Source) -> bool:
    paths = (Path(name).expanduser() for name in reading.path)
    return sum(path.stat().st_size for path in paths if path.is_file()) > _LARGE_FILE


def _as_typed(reading: Source, measured: Sequence[Variable] = ()) -> Table:
    """Load a file with its cells as text, to be copied to the output: 01001 must keep its zero.

    Text is slow, so in a large file the numeric columns among `measured` are copied by value.
    """
    reading = reading._replace(is_for_predicting=True)
    names = {fold(variable.name) for variable in measured if variable.kind is Kind.NUMBER}
    if not (names and _is_large(reading)):
        return load_table(reading, as_text=True)
    table = load_table(reading)
    others = [at for at, name in enumerate(table.names) if fold(name) not in names]
    if any(table.columns[at].cells.dtype.kind in "biuf" for at in others):
        typed = load_table(reading, as_text=True)
        for at in others:
            table.columns[at] = typed.columns[at]
    return table


def _copied(table: Table) -> list[NamedCells]:
    """Return the table's columns, to be repeated in the file of answers."""
    return [(column.name, _as_array(column.in_table(column.cells))) for column in table.columns]


def _as_array(cells: "pd.Series") -> Cells:
    if cells.dtype in (np.float64, np.int64):
        return cells.to_numpy()
    return cells.astype(object).to_numpy(na_value=None)
