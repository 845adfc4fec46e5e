"""Builds the arrays that a model is fitted to, from the complete rows of a table."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regjax.config.options import MAX_TERMS
from regjax.config.settings import Source
from regjax.data.cells import Values, parse, parse_input
from regjax.data.dates import are_compact_dates
from regjax.data.join_report import JoinReport, Moments, Shift
from regjax.data.kinds import Kind
from regjax.data.selection import choose_columns, marked, unused_notes
from regjax.data.sentinels import sentinel_notes
from regjax.data.table import Column, Table, whole_matrix
from regjax.data.variables import Variable, make_variable
from regjax.data.weights import Given, Weighting, read_weights
from regjax.errors import InputError, listed, warn_of_rows
from regjax.numerics.arrays import Indices, Inputs, PerRow
from regjax.numerics.blocks import Extremes, extremes, slices


@dataclass(frozen=True, eq=False)
class Dataset:
    """The x, y and weights of the rows that are used, and how they were made from the table."""

    x: Inputs  # each input is contiguous, unless this is a large array of the user's own
    y: PerRow
    inputs: tuple[Variable, ...]  # how each x column was encoded; text gives several inputs
    target: Variable
    rows: Indices  # each row's position in the table
    counts: dict[str, int]  # how many rows were read, and how many left out for each reason
    notes: list[str]
    join: JoinReport | None
    weights: PerRow | None = None  # each row's weight, above 0; None if there are no weights
    is_absolute: bool = False  # whether the weights are 1 / sigma², for known errors of y
    weighting: Weighting | None = None
    unused: tuple[str, ...] = ()  # the names of the table's other columns

    @property
    def checksum(self) -> int:
        """The CRC of y and the weights. Losses can be compared only where it is the same."""
        of_y = zlib.crc32(self.y.data)
        return of_y if self.weights is None else zlib.crc32(self.weights.data, of_y)

    @cached_property
    def extremes(self) -> Extremes:
        """The minimum and the maximum of each column of x."""
        return extremes(self.x)

    @property
    def x_checksum(self) -> int:
        """The CRC of x, which does not depend on how x is laid out in memory."""
        checksum = 0
        for rows in slices(*self.x.shape):
            checksum = zlib.crc32(np.ascontiguousarray(self.x[rows].T).data, checksum)
        return checksum

    @property
    def sigma(self) -> PerRow | None:
        """The known standard error of each y, if data.sigma gave one."""
        return 1 / np.sqrt(self.weights) if self.weights is not None and self.is_absolute else None

    def subset(self, rows: Indices) -> "Dataset":
        """Returns the dataset of just these rows, which must be distinct and in order."""
        if len(rows) == len(self.y):
            return self
        x, y = self.take(rows)
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, x=x, y=y, weights=weights, rows=self.rows[rows])

    def take(self, rows: Indices) -> tuple[Inputs, PerRow]:
        """Returns x and y at these rows, which must be distinct and in order."""
        if len(rows) == len(self.y):
            return self.x, self.y
        is_column_major = self.x.strides[0] == self.x.itemsize
        x = self.x.T.take(rows, axis=1).T if is_column_major else self.x[rows]
        return x, self.y[rows]

    @property
    def names(self) -> list[str]:
        """The name of each column of x."""
        return [name for variable in self.inputs for name in variable.names]

    @property
    def indicators(self) -> list[int]:
        """The columns of x that stand for a level of a text column."""
        kinds = [variable.kind for variable in self.inputs for _ in variable.names]
        return [index for index, kind in enumerate(kinds) if kind == Kind.LABEL]


def _moments(values: PerRow) -> Moments:
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Moments(np.nan, np.nan)
    return Moments(float(values.mean()), float(values.std(ddof=1)))


def join_report(table: Table, columns: list[Column], parsed: list[Values]) -> JoinReport | None:
    """Reports how a join changed the numeric columns, or returns None if there was no join.

    `parsed` holds each column's values before the join.
    """
    if not table.matches:
        return None
    shifts = (
        Shift(column.name, _moments(found.values), _moments(column.in_table(found.values)))
        for column, found in zip(columns, parsed)
        if found.kind is Kind.NUMBER
    )
    return JoinReport(tuple(table.matches), tuple(shifts))


@dataclass(frozen=True)
class _UsedColumn:
    """A column that the fit uses, with its values in the table's rows."""

    column: Column
    found: Values
    log: bool

    def at(self, rows: Indices) -> "_UsedColumn":
        return replace(self, found=self.found._replace(values=self.found.values[rows]))


def _check_decimal_columns(table: Table, source: Source) -> None:
    """Refuses a data.decimal for a column that does not exist, which would go unnoticed."""
    for setting in source.decimal:
        name, _, _ = setting.rpartition(":")
        if name:
            table.find(name)


def _complete_rows(table: Table, used: list[_UsedColumn]) -> tuple[Indices, dict[str, int]]:
    """Returns the rows that have every value and logarithm, and counts those that do not."""
    missing = np.zeros(table.rows, bool)
    not_positive = np.zeros(table.rows, bool)
    for each in used:
        missing |= np.isnan(each.found.values)
        if each.log and each.found.kind is Kind.NUMBER:
            not_positive |= each.found.values <= 0
    rows = np.flatnonzero(~(missing | not_positive))
    counts = {
        "read": table.rows,
        "missing": int(missing.sum()),
        "not_positive": int((not_positive & ~missing).sum()),
    }
    if len(rows):
        return rows, counts

    empty = [each.column.name for each in used if np.isnan(each.found.values).all()]
    if table.rows and empty:
        raise table.error(f"Too few rows: every value of {listed(map(repr, empty))} is missing.")
    raise table.error(
        f"Too few rows: of {table.rows} read, {counts['missing']} have a missing value "
        f"and {counts['not_positive']} have no logarithm."
    )


def _make_variables(used: list[_UsedColumn], intercept: bool) -> list[Variable]:
    """Makes a variable for each x column, and last one for y."""
    variables = []
    has_constant = intercept
    for each in used:
        variables.append(make_variable(each.column.name, each.found, each.log, has_constant))
        if each.found.kind is Kind.LABEL:
            has_constant = True  # a full set of indicators adds up to one
    terms = sum(len(variable.names) for variable in variables[:-1])
    if terms > MAX_TERMS:
        raise InputError(
            f"The text columns give {terms:,} terms, more than the limit of {MAX_TERMS:,}."
        )
    return variables


def _weight_notes(given: Given, used: list[Column], source: Source) -> list[str]:
    """Says what was assumed in reading the columns that only the weights use."""
    notes = []
    for name, column in given.columns.items():
        if column not in used:
            notes += [*given.found[name].notes, *sentinel_notes(column, given.found[name], source)]
    return notes


def make_dataset(table: Table, source: Source, intercept: bool = True) -> Dataset:
    """Chooses a table's x and y, parses and encodes them, and keeps the complete rows.

    Without an `intercept`, the first text column has an indicator for every level. A large array of
    the user's own is used without a copy, unless it turns out to hold dates or values that are not
    finite.
    """
    xs, y = choose_columns(table, source)
    matrix = None if source.log or source.categorical or source.missing else whole_matrix(xs)
    if matrix is not None and any(map(are_compact_dates, matrix.T)):
        matrix = None
    data = _build_dataset(table, source, intercept, xs, y, matrix)
    if matrix is None or np.isfinite(data.extremes[:2]).all():
        return data
    return _build_dataset(table, source, intercept, xs, y, None)


def _build_dataset(
    table: Table,
    source: Source,
    intercept: bool,
    xs: list[Column],
    y: Column,
    matrix: Inputs | None,
) -> Dataset:
    """Builds the dataset of these columns.

    If `matrix` is given, it holds the values of `xs`. They are then not parsed, and the caller must
    check that they are finite.
    """
    if len(xs) > MAX_TERMS:
        raise InputError(f"{len(xs):,} x columns are more than the limit of {MAX_TERMS:,} terms.")
    _check_decimal_columns(table, source)
    logged = marked(source.log, "data.log", table, xs, y)
    labelled = marked(source.categorical, "data.categorical", table, xs, None)
    numeric = [*marked(source.numeric, "data.numeric", table, xs, None), *logged]

    def read_input(column: Column) -> Values:
        if column in labelled:
            return parse(column, source, Kind.LABEL)
        return parse(column, source) if column in numeric else parse_input(column, source)

    columns = [*xs, y]
    if matrix is None:
        parsed = [read_input(column) for column in xs]
    else:
        parsed = [Values(Kind.NUMBER, values) for values in matrix.T]
    parsed.append(parse(y, source, Kind.NUMBER))
    notes = table.notes + [note for found in parsed for note in found.notes]
    used = []
    for column, found in zip(columns, parsed):
        notes += sentinel_notes(column, found, source)
        in_table = found._replace(values=column.in_table(found.values))
        used.append(_UsedColumn(column, in_table, log=column in logged))

    rows, counts = _complete_rows(table, used if matrix is None else used[-1:])
    if len(rows) < table.rows and any(column.origin.is_file for column in columns):
        reason = "a missing value" + (" or no logarithm" if counts["not_positive"] else "")
        warn_of_rows(f"Left out {table.rows - len(rows):,} of {table.rows:,} rows for {reason}.")
    given = read_weights(table, source, xs, y)
    if given:
        notes += _weight_notes(given, columns, source)
        given.check(rows, table)
        counts["zero_weight"] = int(np.sum(given.values[rows] == 0))
        rows = rows[given.values[rows] > 0]
    if len(rows) < table.rows:
        used = [each.at(rows) for each in used]

    variables = _make_variables(used, intercept)
    blocks = [variable.encode(each.found, each.column) for variable, each in zip(variables, used)]
    if matrix is None or len(rows) < table.rows:
        matrix = np.ascontiguousarray(np.concatenate(blocks[:-1])).T
    notes += [variable.meaning for variable in variables if variable.meaning]
    notes += [doubt for variable in variables for doubt in variable.doubts]
    notes += unused_notes(table, source, columns)
    data = Dataset(
        x=matrix,
        y=blocks[-1][0].copy(),
        inputs=tuple(variables[:-1]),
        target=variables[-1],
        rows=rows,
        counts=counts,
        notes=notes,
        join=join_report(table, columns, parsed),
        unused=tuple(column.name for column in table.unreserved if column not in columns),
    )
    if not given:
        return data
    weighting = given.weighting(rows, xs, y, data.inputs)
    return replace(
        data,
        weights=weighting.weights(given.values[rows], data.y, data.target),
        is_absolute=given.is_absolute,
        weighting=weighting,
    )
