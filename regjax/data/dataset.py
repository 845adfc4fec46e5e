"""Chooses the x and y columns of a table, and keeps the rows that are complete."""

from dataclasses import dataclass, replace

import numpy as np

from regjax.arrays import Indices, PerRow
from regjax.config.options import MAX_TERMS
from regjax.config.settings import Source
from regjax.data.cells import Values, is_numeric, parse
from regjax.data.join_report import JoinReport, Moments, Shift
from regjax.data.sentinels import find_sentinel
from regjax.data.table import Column, Table, fold
from regjax.data.variables import Variable, make_variable
from regjax.errors import InputError, listed


@dataclass(frozen=True, eq=False)
class Dataset:
    x: np.ndarray  # (rows, inputs), each input contiguous
    y: np.ndarray
    inputs: tuple[Variable, ...]
    target: Variable
    rows: np.ndarray  # each row's position in the table
    counts: dict[str, int]  # rows read, and left out for each reason
    notes: list[str]
    join: JoinReport | None
    weights: PerRow | None = None  # of each row in the loss, all above 0; None if they are equal

    def subset(self, rows: Indices) -> "Dataset":
        """These rows, which are distinct and in order."""
        if len(rows) == len(self.y):
            return self
        x, y = self.take(rows)
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, x=x, y=y, weights=weights, rows=self.rows[rows])

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x and y at these rows, which are distinct and in order."""
        return (
            (self.x, self.y)
            if len(rows) == len(self.y)
            else (self.x.T.take(rows, axis=1).T, self.y[rows])
        )

    @property
    def names(self) -> list[str]:
        return [name for variable in self.inputs for name in variable.names]

    @property
    def indicators(self) -> list[int]:
        kinds = [variable.kind for variable in self.inputs for _ in variable.names]
        return [index for index, kind in enumerate(kinds) if kind == "label"]


def _takes_all(table: Table, source: Source) -> bool:
    return source.x == ("all",) and "all" not in [column.name for column in table.columns]


def choose_columns(table: Table, source: Source) -> tuple[list[Column], Column]:
    every = _takes_all(table, source)
    xs = [] if every else [table.find(name) for name in source.x]
    y = None if source.y is None else table.find(source.y)
    if not xs or y is None:
        rest = [
            column
            for column in table.columns
            if column not in [*xs, y] and is_numeric(column, source)
        ]
        if not rest or (not (every and y) and len(rest) != (not xs) + (y is None)):
            raise InputError(
                "Name the columns with data.x and data.y; data.x=all takes every other numeric one. "
                f"The columns are {listed((column.name for column in table.columns), 20)}."
            )
        y = y or rest.pop()
        xs = xs or rest
    if y in xs:
        raise InputError(f"'{y.name}' is both an x and the y. Take it out of data.x.")
    return xs, y


def marked(
    names: tuple[str | int, ...], key: str, table: Table, xs: list[Column], y: Column | None
) -> list[Column]:
    """The used columns that data.log or data.categorical names."""
    roles = {"x": xs, "y": [y] if y else []}
    used = {fold(column.name) for column in xs + roles["y"]}
    found = []
    for name in names:
        found += roles[str(name)] if name in roles and name not in used else [table.find(name)]
    for column in found:
        if column not in xs and column is not y:
            raise InputError(f"{key} names '{column.name}', which is not among the columns used.")
    return found


def join_report(table: Table, columns: list[Column], parsed: list[Values]) -> JoinReport | None:
    def moments(values: PerRow) -> Moments:
        values = values[~np.isnan(values)]
        if len(values) < 2:
            return Moments(np.nan, np.nan)
        return Moments(float(values.mean()), float(values.std(ddof=1)))

    if not table.matches:
        return None
    shifts = (
        Shift(column.name, moments(found.values), moments(column.in_table(found.values)))
        for column, found in zip(columns, parsed)
        if found.kind == "number"
    )
    return JoinReport(tuple(table.matches), tuple(shifts))


def sentinel_row(column: Column, found: Values) -> int | None:
    """Arrays are taken as given."""
    return find_sentinel(found.values) if column.origin.is_file and found.kind == "number" else None


def _sentinel_notes(column: Column, found: Values, source: Source) -> list[str]:
    """An error, unless data.missing has been given."""
    if (row := sentinel_row(column, found)) is None:
        return []
    code = f"{found.values[row]:.12g}"
    if source.missing is None:
        raise column.error(
            row,
            code,
            "is far outside its column, and looks like a code for a missing value. "
            f"Set 'data.missing=[{code}]' to leave such rows out, or 'data.missing=[]' to keep them.",
        )
    return [f"Kept {code} in {column.name} as a value, since data.missing does not name it."]


def make_dataset(table: Table, source: Source, intercept: bool = True) -> Dataset:
    xs, y = choose_columns(table, source)
    if len(xs) > MAX_TERMS:
        raise InputError(f"{len(xs):,} x columns are more than the limit of {MAX_TERMS:,} terms.")
    for name in filter(None, (mark.rpartition(":")[0] for mark in source.decimal)):
        table.find(name)  # a mark for a column that is not there would be ignored
    logged, labelled = (
        marked(source.log, "data.log", table, xs, y),
        marked(source.categorical, "data.categorical", table, xs, None),
    )
    columns = [*xs, y]
    whole = [
        parse(c, source, "number" if c is y else "label" if c in labelled else None)
        for c in columns
    ]
    sentinels = [
        note
        for column, found in zip(columns, whole)
        for note in _sentinel_notes(column, found, source)
    ]
    parsed = [
        found._replace(values=column.in_table(found.values))
        for column, found in zip(columns, whole)
    ]
    missing, negative = np.zeros(table.rows, bool), np.zeros(table.rows, bool)
    for column, found in zip(columns, parsed):
        missing |= np.isnan(found.values)
        if column in logged and found.kind == "number":
            negative |= found.values <= 0
    rows = np.flatnonzero(~(missing | negative))
    counts = {
        "read": table.rows,
        "missing": int(missing.sum()),
        "not_positive": int((negative & ~missing).sum()),
    }
    if not len(rows):
        if table.rows and (
            empty := [c.name for c, found in zip(columns, parsed) if np.isnan(found.values).all()]
        ):
            raise InputError(f"Too few rows: every value of {listed(map(repr, empty))} is missing.")
        raise InputError(
            f"Too few rows: of {table.rows} read, {counts['missing']} have a missing value "
            f"and {counts['not_positive']} have no logarithm."
        )
    if len(rows) < table.rows:
        parsed = [found._replace(values=found.values[rows]) for found in parsed]

    variables: list[Variable] = []
    for column, found in zip(columns, parsed):
        baseline = intercept or any(variable.kind == "label" for variable in variables)
        variables.append(make_variable(column.name, found, column in logged, baseline))
    if (inputs := sum(len(variable.names) for variable in variables[:-1])) > MAX_TERMS:
        raise InputError(
            f"The text columns give {inputs:,} terms, more than the limit of {MAX_TERMS:,}."
        )
    encoded = np.ascontiguousarray(
        np.concatenate([v.encode(found, c) for v, found, c in zip(variables, parsed, columns)])
    )
    notes = table.notes + [note for found in whole for note in found.notes] + sentinels
    notes += [variable.meaning for variable in variables if variable.meaning]
    notes += [doubt for variable in variables for doubt in variable.doubts]
    if _takes_all(table, source) and (
        unused := [c.name for c in table.columns if c not in columns]
    ):
        notes.append(
            f"Left out as not numeric: {listed(unused)}. To use one, name it among the x columns."
        )
    report = join_report(table, columns, whole)
    return Dataset(
        encoded[:-1].T,
        encoded[-1],
        tuple(variables[:-1]),
        variables[-1],
        rows,
        counts,
        notes,
        report,
    )
