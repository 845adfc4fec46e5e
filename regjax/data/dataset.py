"""Chooses the x and y columns of a table, and keeps the rows that are complete."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regjax.config.options import MAX_TERMS
from regjax.config.settings import Source
from regjax.data.cells import Values, is_numeric, parse, parse_input
from regjax.data.dates import are_compact_dates
from regjax.data.join_report import JoinReport, Moments, Shift
from regjax.data.kinds import Kind
from regjax.data.sentinels import find_sentinel
from regjax.data.table import NAMES_SHOWN, Column, Table, fold, whole_matrix
from regjax.data.variables import Variable, make_variable
from regjax.data.weights import Given, Weighting, own_column, read_weights
from regjax.errors import InputError, listed, warn_of_rows
from regjax.numerics.arrays import Indices, Inputs, PerRow
from regjax.numerics.blocks import Extremes, extremes, slices


@dataclass(frozen=True, eq=False)
class Dataset:
    x: Inputs  # each input is contiguous, unless this is a large array of the user's own
    y: PerRow
    inputs: tuple[Variable, ...]
    target: Variable
    rows: Indices  # each row's position in the table
    counts: dict[str, int]  # rows read, and left out for each reason
    notes: list[str]
    join: JoinReport | None
    weights: PerRow | None = None  # of each row in the loss, all above 0; None if they are equal
    is_absolute: bool = False  # whether the weights are 1 / sigma², for known errors of y
    weighting: Weighting | None = None
    unused: tuple[str, ...] = ()  # the names of the table's other columns

    @property
    def checksum(self) -> int:
        """Of what is to be predicted: losses can be compared only where this is the same."""
        of_y = zlib.crc32(self.y.data)
        return of_y if self.weights is None else zlib.crc32(self.weights.data, of_y)

    @cached_property
    def extremes(self) -> Extremes:
        """Of x."""
        return extremes(self.x)

    @property
    def x_checksum(self) -> int:
        checksum = 0
        for rows in slices(*self.x.shape):
            checksum = zlib.crc32(np.ascontiguousarray(self.x[rows].T).data, checksum)
        return checksum

    @property
    def sigma(self) -> PerRow | None:
        return 1 / np.sqrt(self.weights) if self.weights is not None and self.is_absolute else None

    def subset(self, rows: Indices) -> "Dataset":
        """These rows, which are distinct and in order."""
        if len(rows) == len(self.y):
            return self
        x, y = self.take(rows)
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, x=x, y=y, weights=weights, rows=self.rows[rows])

    def take(self, rows: Indices) -> tuple[Inputs, PerRow]:
        """x and y at these rows, which are distinct and in order."""
        if len(rows) == len(self.y):
            return self.x, self.y
        is_by_column = self.x.strides[0] == self.x.itemsize
        return self.x.T.take(rows, axis=1).T if is_by_column else self.x[rows], self.y[rows]

    @property
    def names(self) -> list[str]:
        """Of the columns of x."""
        return [name for variable in self.inputs for name in variable.names]

    @property
    def indicators(self) -> list[int]:
        """The columns of x that stand for a level of a text column."""
        kinds = [variable.kind for variable in self.inputs for _ in variable.names]
        return [index for index, kind in enumerate(kinds) if kind == Kind.LABEL]


def _takes_all(table: Table, source: Source) -> bool:
    return source.x == ("all",) and "all" not in table.names


def choose_columns(table: Table, source: Source) -> tuple[list[Column], Column]:
    """The x columns and y. Those not named are the numeric ones left, if that leaves no doubt."""
    if table.target and source.y is None and table.target not in source.x:
        source = source._replace(x=source.x or ("all",), y=table.target)
    takes_all = _takes_all(table, source)
    xs = [] if takes_all else [table.find(name) for name in source.x]
    y = None if source.y is None else table.find(source.y)
    if xs and y:
        if y in xs:
            raise InputError(f"'{y.name}' is both an x and the y. Take it out of data.x.")
        return xs, y

    unnamed = [column for column in table.unreserved if column not in xs and column is not y]
    of_weights = own_column(table, source)
    spare = [column for column in unnamed if is_numeric(column, source)]
    for last_resort in [of_weights, *(column for column in spare if column.holds_row_labels)]:
        if last_resort in spare and len(spare) > (1 if xs or y else 2):
            spare.remove(last_resort)
    if y and (len(spare) == 1 or (spare and takes_all)):
        return spare, y
    if xs and len(spare) == 1:
        return xs, spare[0]
    if not xs and not y and len(spare) == 2:
        return [spare[0]], spare[1]
    if xs and spare:
        raise InputError(
            f"With {listed(column.name for column in xs)} as x, y may be "
            f"{listed((column.name for column in spare), NAMES_SHOWN)}. Name it with data.y."
        )
    raise InputError(
        "Name the columns with data.x and data.y; data.x=all takes every other numeric one. "
        f"The columns are {listed(table.names, NAMES_SHOWN)}."
    )


def marked(
    names: tuple[str | int, ...], key: str, table: Table, xs: list[Column], y: Column | None
) -> list[Column]:
    """The used columns that the setting `key` names. "x" and "y" may stand for their roles."""
    roles = {"x": xs, "y": [y] if y else []}
    used = xs + roles["y"]
    used_names = {fold(column.name) for column in used}
    found = []
    for name in names:
        if name in roles and name not in used_names:
            found += roles[str(name)]
        else:
            found.append(table.find(name))
    for column in found:
        if column not in used:
            raise InputError(f"{key} names '{column.name}', which is not among the columns used.")
    return found


def _moments(values: PerRow) -> Moments:
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Moments(np.nan, np.nan)
    return Moments(float(values.mean()), float(values.std(ddof=1)))


def join_report(table: Table, columns: list[Column], parsed: list[Values]) -> JoinReport | None:
    """`parsed` holds each column's values before the join."""
    if not table.matches:
        return None
    shifts = (
        Shift(column.name, _moments(found.values), _moments(column.in_table(found.values)))
        for column, found in zip(columns, parsed)
        if found.kind is Kind.NUMBER
    )
    return JoinReport(tuple(table.matches), tuple(shifts))


def sentinel_row(column: Column, found: Values) -> int | None:
    """A row that seems to hold a code for a missing value. Arrays are taken as given."""
    if column.origin.is_file and found.kind is Kind.NUMBER:
        return find_sentinel(found.values)
    return None


def sentinel_notes(column: Column, found: Values, source: Source) -> list[str]:
    """A code is an error, unless data.missing has been given."""
    row = sentinel_row(column, found)
    if row is None:
        return []
    code = f"{found.values[row]:.12g}"
    if source.missing is None:
        raise column.error(
            row,
            code,
            "is far outside its column, and looks like a code for a missing value. "
            f"Set 'data.missing=[{code}]' to leave such rows out, "
            "or 'data.missing=[]' to keep them.",
        )
    return [f"Kept {code} in {column.name} as a value, since data.missing does not name it."]


@dataclass(frozen=True)
class _Used:
    """A column that the fit uses, with its values in the table's rows."""

    column: Column
    found: Values
    log: bool

    def at(self, rows: Indices) -> "_Used":
        return replace(self, found=self.found._replace(values=self.found.values[rows]))


def _check_decimal_columns(table: Table, source: Source) -> None:
    """A mark for a column that is not there would be ignored."""
    for setting in source.decimal:
        name, _, _ = setting.rpartition(":")
        if name:
            table.find(name)


def _complete_rows(table: Table, used: list[_Used]) -> tuple[Indices, dict[str, int]]:
    """The rows that have every value and logarithm, and the counts of those that do not."""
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


def _make_variables(used: list[_Used], intercept: bool) -> list[Variable]:
    """The inputs, and then the target."""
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


def _unused_notes(table: Table, source: Source, columns: list[Column]) -> list[str]:
    if not _takes_all(table, source):
        return []
    used = {*columns, *table.set_aside, own_column(table, source)}
    unused = [column for column in table.columns if column not in used]
    reasons = {
        "row labels": [column.name for column in unused if column.holds_row_labels],
        "not numeric": [column.name for column in unused if not column.holds_row_labels],
    }
    return [
        f"Left out as {reason}: {listed(names)}. To use one, name it among the x columns."
        for reason, names in reasons.items()
        if names
    ]


def _weight_notes(given: Given, used: list[Column], source: Source) -> list[str]:
    """What was assumed in reading the columns that only the weights use."""
    notes = []
    for name, column in given.columns.items():
        if column not in used:
            notes += [*given.found[name].notes, *sentinel_notes(column, given.found[name], source)]
    return notes


def make_dataset(table: Table, source: Source, intercept: bool = True) -> Dataset:
    """Without an `intercept`, the first text column has an indicator for every level."""
    xs, y = choose_columns(table, source)
    matrix = None if source.log or source.categorical or source.missing else whole_matrix(xs)
    if matrix is not None and any(map(are_compact_dates, matrix.T)):
        matrix = None
    data = _dataset(table, source, intercept, xs, y, matrix)
    if matrix is None or np.isfinite(data.extremes[:2]).all():
        return data
    return _dataset(table, source, intercept, xs, y, None)


def _dataset(
    table: Table,
    source: Source,
    intercept: bool,
    xs: list[Column],
    y: Column,
    matrix: Inputs | None,
) -> Dataset:
    """A `matrix` stands for the xs as it is: unread, and taken to be finite."""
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
        used.append(_Used(column, in_table, log=column in logged))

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
    notes += _unused_notes(table, source, columns)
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
