"""Each row's weight, from data.weights or data.sigma; and the noise that this implies elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regjax.arrays import Floats, Indices, Inputs, PerRow
from regjax.config.settings import Source
from regjax.data.cells import Values, parse
from regjax.data.kinds import Kind
from regjax.data.table import Column, Table, fold
from regjax.data.variables import Variable
from regjax.errors import InputError
from regjax.formula import Formula
from regjax.formula import parse as parse_formula

Y = -1  # in place of a column of x
_MOST_KNOTS = 16
_PLAINLY_FINE = 1e40  # values between this and its inverse need no closer look
_MOST_DECADES = 200  # between the least weight and the largest, so that their sums hold both


def _key(is_absolute: bool) -> str:
    return "data.sigma" if is_absolute else "data.weights"


def as_weights(values: Floats, is_absolute: bool) -> Floats:
    with np.errstate(all="ignore"):
        return 1 / values**2 if is_absolute else values


@dataclass(frozen=True)
class Weighting:
    """How a fit's rows were weighted, and from that how noisy a new observation is."""

    text: str  # as it was given
    is_absolute: bool  # whether it gives y's standard error, and not a relative weight
    # For a formula of nothing but the model's own columns: the column of x of each name, or Y.
    places: Mapping[str, int] | None
    mean: float = 1.0  # of the training rows' weights
    # Otherwise, along a single x: some of its values, and the root mean 1 / weight near each.
    knots: tuple[float, ...] = ()
    sizes: tuple[float, ...] = ()

    def fitted_to(self, x: Inputs, weights: PerRow) -> "Weighting":
        known = replace(self, mean=float(weights.mean()))
        if self.places is not None or x.shape[1] > 1:
            return known
        values, groups = np.unique(x[:, 0], return_inverse=True)
        groups = groups * min(len(values), _MOST_KNOTS) // len(values)
        counts = np.bincount(groups)
        knots = np.bincount(groups, x[:, 0]) / counts
        sizes = np.sqrt(np.bincount(groups, 1 / weights) / counts)
        return replace(known, knots=tuple(knots.tolist()), sizes=tuple(sizes.tolist()))

    def at(
        self, x: Inputs, y: PerRow, inputs: Sequence[Variable], target: Variable
    ) -> PerRow | None:
        """The weights of new observations, if they can be told, from the model's x and y."""
        if self.places is None:
            return np.interp(x[:, 0], self.knots, self.sizes) ** -2 if self.knots else None
        variables = [variable for variable in inputs for _ in variable.names]
        values = {
            name: target.unlogged(y) if place == Y else variables[place].unlogged(x[:, place])
            for name, place in self.places.items()
        }
        with np.errstate(all="ignore"):
            formula = parse_formula(self.text, _key(self.is_absolute))
            given = np.broadcast_to(formula.evaluate(values, np), len(x))
        return of_target(given, self.is_absolute, y, target)


def of_target(given: Floats, is_absolute: bool, y: PerRow, target: Variable) -> PerRow:
    """Weights from what was given. An error of y is σ / y of its logarithm, which y then is."""
    is_of_logarithm = is_absolute and target.log
    return as_weights(given / target.unlogged(y) if is_of_logarithm else given, is_absolute)


def _given(source: Source) -> str | int | None:
    return source.weights if source.sigma is None else source.sigma


def own_column(table: Table, source: Source) -> Column | None:
    """The column that is the weights or the errors as it stands, if one is."""
    given = _given(source)
    if isinstance(given, int):  # a position, unless no column is to spare there
        named = [table.find(name) for name in (*source.x, source.y) if name not in (None, "all")]
        is_spare = 0 <= given < len(table.columns) > 2 and table.columns[given] not in named
        return table.find(given) if is_spare else None
    is_name = given is not None and fold(given) in map(fold, table.names)
    return table.find(given) if given and is_name else None


def _column(name: str, table: Table, xs: Sequence[Column], y: Column | None) -> Column:
    """x and y stand for their roles, unless columns have those names."""
    if name in ("x", "y") and name not in map(fold, table.names):
        if name == "x" and len(xs) > 1:
            raise InputError("There are several x columns, so the weights must name one.")
        column = next(iter(xs), None) if name == "x" else y
        if column:
            return column
    return table.find(name)


class Given(NamedTuple):
    """What data.weights or data.sigma gives for each row of a table."""

    formula: Formula
    columns: Mapping[str, Column]  # by the formula's names
    found: Mapping[str, Values]
    values: PerRow
    is_absolute: bool

    def _error(self, row: int, problem: str, table: Table) -> InputError:
        column = next(iter(self.columns.values()), table.columns[0])
        cell = row if column.joined is None else int(column.joined[row])
        place = ", ".join(filter(None, [column.origin.label, column.origin.locate(cell)]))
        text = self.formula.text.strip("`")
        return InputError(f"{_key(self.is_absolute)}={text} {problem} at {place}.")

    def check(self, rows: Indices, table: Table) -> None:
        values = self.values[rows]
        if values.min() > 1 / _PLAINLY_FINE and values.max() < _PLAINLY_FINE:
            return
        is_infinite = np.isinf(values) | np.isinf(as_weights(values, self.is_absolute))
        problems = {
            "has no value": np.isnan(values),
            "is negative": values < 0,
            "is 0, which claims a perfect measurement,": (values == 0) & self.is_absolute,
            "gives an infinite weight": is_infinite,
        }
        for problem, where in problems.items():
            if where.any():
                raise self._error(rows[where.argmax()], problem, table)
        positive = as_weights(values, self.is_absolute)[values > 0]
        if not len(positive):
            raise InputError("Too few rows: every weight is 0.")
        if positive.min() < positive.max() * 10.0**-_MOST_DECADES:
            raise InputError(f"The weights span more than the limit of {_MOST_DECADES} decades.")

    def weighting(self, xs: Sequence[Column], y: Column, inputs: Sequence[Variable]) -> Weighting:
        firsts = np.cumsum([0, *(len(variable.names) for variable in inputs)]).tolist()
        numeric = [variable.kind is Kind.NUMBER for variable in inputs]
        own = {y: Y} | {x: first for x, first, is_number in zip(xs, firsts, numeric) if is_number}
        places = None
        if all(column in own for column in self.columns.values()):
            places = {name: own[column] for name, column in self.columns.items()}
        return Weighting(self.formula.text, self.is_absolute, places)


def read_weights(
    table: Table, source: Source, xs: Sequence[Column], y: Column | None
) -> Given | None:
    given, is_absolute = _given(source), source.sigma is not None
    if given is None:
        return None
    if column := own_column(table, source):
        formula, columns = Formula(f"`{column.name}`", ("",), ""), {"": column}
        if column in (*xs, y):  # so that it can be told for new rows
            formula = parse_formula(formula.text, _key(is_absolute))
            columns = {column.name: column}
    else:
        formula = parse_formula(str(given), _key(is_absolute))
        columns = {name: _column(name, table, xs, y) for name in formula.names}
    found = {name: parse(column, source, Kind.NUMBER) for name, column in columns.items()}
    numbers = {name: columns[name].in_table(each.values) for name, each in found.items()}
    with np.errstate(all="ignore"):
        values = np.broadcast_to(formula.evaluate(numbers, np), table.rows)
    return Given(formula, columns, found, values, is_absolute)
