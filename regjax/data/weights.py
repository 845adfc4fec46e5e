"""Reads each row's weight from data.weights or data.sigma, and finds the weights of new rows.

A prediction interval needs the latter, to know how noisy a new observation is.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from regjax.config.settings import Source
from regjax.data.cells import Values, parse
from regjax.data.kinds import Kind
from regjax.data.table import Column, Table, fold
from regjax.data.variables import Variable
from regjax.errors import InputError
from regjax.models.formula import Formula
from regjax.models.formula import parse as parse_formula
from regjax.numerics.arrays import Floats, Indices, Inputs, PerRow

Y = -1  # stands for y in `Weighting.places`, whose other entries are columns of x
_MOST_KNOTS = 16  # the most points along x between which the noise is interpolated
_PLAINLY_FINE = 1e40  # weights or errors between this and its inverse need no further check
_MOST_DECADES = 200  # the widest span of the weights, in powers of ten, that their sums can hold
_LEAST_SIGMA = 1e-140  # beyond this and its inverse, sums of 1 / sigma² leave the range of a float

# Gives data.weights or data.sigma for new observations, from the model's y for each.
GivenAt = Callable[[PerRow], Floats]


def _key(is_absolute: bool) -> str:
    return "data.sigma" if is_absolute else "data.weights"


def as_weights(values: Floats, is_absolute: bool) -> Floats:
    """Converts standard errors to the weights 1 / σ². Relative weights are returned as they are."""
    with np.errstate(all="ignore"):
        return 1 / values**2 if is_absolute else values


@dataclass(frozen=True)
class Weighting:
    """How a fit's rows were weighted, which also tells how noisy a new observation is."""

    text: str  # the column or formula, as it was given
    is_absolute: bool  # whether it gives y's standard error, and not a relative weight
    # If the formula uses only the model's own columns, this maps each of its names to a column of
    # x, or to Y. Otherwise it is None.
    places: Mapping[str, int] | None
    mean: float = 1.0  # the mean weight of the training rows
    # Without `places`, and with a single x, the noise is interpolated along x. `knots` are values
    # of x, and `sizes` holds sqrt(mean(1 / weight)) of the training rows near each.
    knots: tuple[float, ...] = ()
    sizes: tuple[float, ...] = ()
    unit: float = 1.0  # the given weight that counts as 1, so that huge and tiny ones can be summed
    # For each name in the formula that is one of the model's x columns or its y: that one's name.
    roles: Mapping[str, str] = field(default_factory=dict)

    def weights(self, given: Floats, y: PerRow, target: Variable) -> PerRow:
        """Converts given weights or errors to weights in the loss.

        On a logged y, σ becomes σ / y.
        """
        with np.errstate(all="ignore"):
            if not self.is_absolute:
                return given / self.unit
            return as_weights(given / target.unlogged(y) if target.log else given, True)

    def fitted_to(self, x: Inputs, weights: PerRow) -> "Weighting":
        """Records the training rows' mean weight and, if needed, how the noise varies along x."""
        known = replace(self, mean=float(weights.mean()))
        if self.places is not None or x.shape[1] > 1:
            return known
        values, ranks = np.unique(x[:, 0], return_inverse=True)
        bins = ranks * min(len(values), _MOST_KNOTS) // len(values)
        counts = np.bincount(bins)
        knots = np.bincount(bins, x[:, 0]) / counts
        sizes = np.sqrt(np.bincount(bins, 1 / weights) / counts)
        return replace(known, knots=tuple(knots.tolist()), sizes=tuple(sizes.tolist()))

    def at(
        self, x: Inputs, y: PerRow, inputs: Sequence[Variable], target: Variable
    ) -> PerRow | None:
        """Returns the weights of new observations at this x and y, or None if they are unknown."""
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
        return self.weights(given, y, target)

    def read(
        self, table: Table, source: Source, xs: Mapping[str, Column], target: Variable
    ) -> GivenAt | None:
        """Reads the weights or errors of new rows from the columns that the fit took them from.

        `xs` holds the table's column for each of the model's inputs. The result is None if the
        fit needed no other column, or if the table lacks one that it needed.
        """
        if self.places is not None:
            return None
        key, numbers = _key(self.is_absolute), {}
        try:
            formula = parse_formula(self.text, key)
        except InputError:  # no formula can spell a column whose name holds a backquote
            return None
        for name in formula.names:
            role = self.roles.get(name, name)
            if role == target.name:
                continue
            if role not in xs and fold(role) not in map(fold, table.names):
                return None
            column = xs[role] if role in xs else table.find(role)
            numbers[name] = column.in_table(parse(column, source, Kind.NUMBER).values)
            if np.isnan(numbers[name]).all():
                return None

        def given_at(y: PerRow) -> Floats:
            # Where every group is predicted at every point, the table's rows repeat.
            values = dict.fromkeys(formula.names, target.unlogged(y))
            values |= {name: np.resize(cells, len(y)) for name, cells in numbers.items()}
            with np.errstate(all="ignore"):
                given = np.broadcast_to(formula.evaluate(values, np), len(y))
            if (is_bad := given <= 0 if self.is_absolute else given < 0).any():
                row = int(is_bad.argmax())
                raise InputError(
                    f"The fit's {key}={self.text.replace('`', '')} is {given[row]:g} in row "
                    f"{row % table.rows + 1} of the new points, but it must be above 0."
                )
            return given

        return given_at


def _given(source: Source) -> str | int | None:
    return source.weights if source.sigma is None else source.sigma


def _at_position(position: int, table: Table, source: Source) -> Column | None:
    """Returns the column that a whole number selects, or None if the number is a constant.

    It is a constant unless the table has more than two columns, and an unused one at that position.
    If that column has a name, the user must say which is meant.
    """
    named = [table.find(name) for name in (*source.x, source.y) if name not in (None, "all")]
    if not 0 <= position < len(table.columns) > 2:
        return None
    column = table.columns[position]
    if column in named or column in table.set_aside:
        return None
    is_array = table.names == [f"x{index}" for index in range(len(table.columns))]
    if column.name == str(position) or is_array:  # the table has no header
        return column
    key = _key(source.sigma is not None)
    raise InputError(
        f"{key}={position} may be a number or a column's position. Write {key}={position}.0 for "
        f"the number, or {key}={column.name} for the column."
    )


def own_column(table: Table, source: Source) -> Column | None:
    """Returns the column that data.weights or data.sigma names, or None if it names none."""
    given = _given(source)
    if isinstance(given, int):
        return _at_position(given, table, source)
    if given and given.replace(".", "", 1).isdecimal() and "." in given:
        return None  # a decimal is a constant, even beside a column that is called so
    is_name = given is not None and fold(given) in map(fold, table.names)
    return table.find(given) if given and is_name else None


def _column(name: str, table: Table, xs: Sequence[Column], y: Column | None) -> Column:
    """Finds the column for a name in the formula.

    x and y mean the fit's own x and y, unless columns have those names.
    """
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
    columns: Mapping[str, Column]  # the column for each name in the formula
    found: Mapping[str, Values]  # those columns, parsed
    values: PerRow
    is_absolute: bool

    def _error(self, row: int, problem: str, table: Table) -> InputError:
        column = next(iter(self.columns.values()), table.columns[0])
        cell = row if column.joined is None else int(column.joined[row])
        place = ", ".join(filter(None, [column.origin.label, column.origin.locate(cell)]))
        text = self.formula.text.strip("`")
        return InputError(f"{_key(self.is_absolute)}={text} {problem} at {place}.")

    def check(self, rows: Indices, table: Table) -> None:
        """Refuses weights or errors in these rows that are missing, negative or too extreme."""
        values = self.values[rows]
        if values.min() > 1 / _PLAINLY_FINE and values.max() < _PLAINLY_FINE:
            return
        is_infinite = np.isinf(values) | np.isinf(as_weights(values, self.is_absolute))
        problems = {
            "has no value": np.isnan(values),
            "is negative": values < 0,
            "is 0, which claims a perfect measurement,": (values == 0) & self.is_absolute,
            "gives an infinite weight": is_infinite,
            f"is outside the limits of {_LEAST_SIGMA:g} to {1 / _LEAST_SIGMA:g}": self.is_absolute
            & ((values < _LEAST_SIGMA) | (values > 1 / _LEAST_SIGMA)),
        }
        for problem, where in problems.items():
            if where.any():
                raise self._error(rows[where.argmax()], problem, table)
        positive = as_weights(values, self.is_absolute)[values > 0]
        if not len(positive):
            raise InputError("Too few rows: every weight is 0.")
        if positive.min() < positive.max() * 10.0**-_MOST_DECADES:
            raise InputError(f"The weights span more than the limit of {_MOST_DECADES} decades.")

    def _unit(self, rows: Indices) -> float:
        """Returns a divisor for the weights: 1, or a power of two near an extreme largest weight.

        Dividing by a power of two is exact.
        """
        largest = self.values[rows].max()
        if self.is_absolute or 1 / _PLAINLY_FINE < largest < _PLAINLY_FINE:
            return 1.0
        return float(2.0 ** (int(np.frexp(largest)[1]) - 1))

    def weighting(
        self, rows: Indices, xs: Sequence[Column], y: Column, inputs: Sequence[Variable]
    ) -> Weighting:
        """Makes the record of these weights that a fit keeps, to weigh new observations by."""
        firsts = np.cumsum([0, *(len(variable.names) for variable in inputs)]).tolist()
        numeric = [variable.kind is Kind.NUMBER for variable in inputs]
        own = {y: Y} | {x: first for x, first, is_number in zip(xs, firsts, numeric) if is_number}
        places = None
        if all(column in own for column in self.columns.values()):
            places = {name: own[column] for name, column in self.columns.items()}
        roles = {name: column.name for name, column in self.columns.items() if column in own}
        text, unit = self.formula.text, self._unit(rows)
        return Weighting(text, self.is_absolute, places, unit=unit, roles=roles)


def read_weights(
    table: Table, source: Source, xs: Sequence[Column], y: Column | None
) -> Given | None:
    """Evaluates data.weights or data.sigma for each row, or returns None if neither is given."""
    given, is_absolute = _given(source), source.sigma is not None
    if given is None:
        return None
    if column := own_column(table, source):
        formula, columns = Formula(f"`{column.name}`", ("",), "", _key(is_absolute)), {"": column}
        if column in (*xs, y):  # a real formula lets the weights of new rows be computed
            formula = parse_formula(formula.text, _key(is_absolute))
            columns = {column.name: column}
    else:
        formula = parse_formula(str(given), _key(is_absolute)).among(table.names)
        columns = {name: _column(name, table, xs, y) for name in formula.names}
    found = {name: parse(column, source, Kind.NUMBER) for name, column in columns.items()}
    numbers = {name: columns[name].in_table(each.values) for name, each in found.items()}
    with np.errstate(all="ignore"):
        values = np.broadcast_to(formula.evaluate(numbers, np), table.rows)
    return Given(formula, columns, found, values, is_absolute)
