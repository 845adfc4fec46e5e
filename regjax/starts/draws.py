"""Draws random guesses at a model's parameters.

Each guess is of a kind, such as a place on x, a rate or a frequency, and the data set the size of
each kind. A kind whose units match the parameter's is drawn more often.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regjax.core.rows import Bounds
from regjax.numerics.arrays import Floats, Indices, LaneParams, Params
from regjax.starts.units import Units

_NEGATIVE = 0.25  # the share of guesses with a minus sign: formulas are written for positive ones
# The relative chance of each kind, in the order of `_guesses`.
_CHANCES = np.array([4, 4, 4, 3, 3, 1, 2, 1, 1, 1, 1])
# The power of x that is each kind's unit, or NaN if there is no single one.
_POWERS_OF_X = np.array([0, 1, 1, -1, -1, 1, np.nan, np.nan, np.nan, 0, np.nan])
_OWN_UNITS = len(_CHANCES) - 1  # the kind that the dimensional analysis sizes
_IN_RIGHT_UNITS = 6  # multiplies the chance of a kind that has the parameter's units


def _sizes(values: Floats) -> tuple[Floats, Floats]:
    """Return the range and the largest magnitude along the last axis, with 1 in place of 0."""
    span, largest = np.ptp(values, axis=-1, keepdims=True), np.abs(values).max(-1, keepdims=True)
    return np.where(span > 0, span, 1.0), np.where(largest > 0, largest, 1.0)


def _guesses(rng: np.random.Generator, x: Floats, y: Floats, count: int) -> list[Floats]:
    """Draw `count` guesses of each kind from one column of x, as a list of arrays (..., count)."""

    def decades(low: float, high: float) -> Floats:
        return 10 ** rng.uniform(low, high, count)

    def signed(sizes: Floats) -> Floats:
        return np.where(rng.random(count) < _NEGATIVE, -sizes, sizes)

    def either(first: Floats, second: Floats) -> Floats:
        return np.where(rng.choice(2, count), second, first)

    (span, largest), size_of_y = _sizes(x), either(*_sizes(y))
    # Up to the Nyquist frequency of evenly spaced rows, in radians or in cycles.
    distinct = 1 + np.count_nonzero(np.diff(np.sort(x)), axis=-1, keepdims=True)
    cycles = rng.random(count) * (distinct / 2) / span
    frequency = cycles * rng.choice([2 * np.pi, 1], count, p=[0.7, 0.3])
    in_units_of_x = largest ** rng.choice([-1.0, 0.0, 0.0, 1.0], count)
    places = np.quantile(x, rng.random(count), axis=-1).T
    kinds = {
        "pure number": signed(decades(-1, 0.8)),
        "place": places,
        "length": signed(span * decades(-2, 0.5)),
        "rate": signed(decades(-0.5, 1.8) / span),
        "frequency": frequency,
        "period": 1 / cycles / rng.choice([1, 2 * np.pi], count, p=[0.3, 0.7]),
        "power of x": signed(
            either(span, largest) ** rng.choice([-3.0, -2, -1, 1, 2], count) * decades(-1.5, 1.5)
        ),
        "size of y": signed(
            size_of_y ** rng.choice([1.0, 1.0, -1.0], count) * in_units_of_x * decades(-1, 1)
        ),
        "anything": signed(decades(-5, 5)),
        "logarithm": signed(
            np.log(either(np.where(places == 0, largest, np.abs(places)), size_of_y))
            / rng.choice([1, np.log(10)], count)
        ),
        "own units": signed(decades(-1.5, 1.5)),
    }
    return list(kinds.values())


@dataclass(frozen=True)
class Guesser:
    """Draws guesses for one fit, or for each group of a stack."""

    rng: np.random.Generator
    x: Floats  # (columns, rows), after any axis of groups
    y: Floats
    bounds: Bounds | None
    units: Units
    given: Params  # NaN where a parameter is to be guessed

    def kinds(self, count: int) -> Indices:
        """Draw a kind for each parameter of `count` guesses, giving (count, parameters).

        Each column of x has its own set of kinds, so an entry is column × len(_CHANCES) + kind.
        """
        return np.column_stack(
            [self.rng.choice(len(each), count, p=each / each.sum()) for each in self._chances]
        )

    @cached_property
    def _chances(self) -> Floats:
        """The relative chance of each kind for each parameter, as (parameters, kinds).

        Every kind keeps some chance, since a formula may mix its units.
        """
        columns = self.x.shape[-2]
        of_kinds = np.kron(np.eye(columns, columns + 1), _POWERS_OF_X[:, None])
        is_right = np.isclose(self.units.powers[:, None], of_kinds, atol=0.01).all(axis=2)
        is_own = np.arange(len(of_kinds)) % len(_CHANCES) == _OWN_UNITS
        is_right = (is_right | is_own) & self.units.is_known[:, None]
        return np.tile(_CHANCES, columns) * np.where(is_right, _IN_RIGHT_UNITS, 1)

    def points(self, kinds: Indices) -> LaneParams:
        """Draw a value of each of these kinds, within the bounds. Given parameters keep theirs."""
        shape = (*self.y.shape[:-1], *kinds.shape[-2:])
        columns, own_kinds = np.divmod(kinds.reshape(*kinds.shape[:-2], -1), len(_CHANCES))
        points = np.zeros(columns.shape[-1])
        for column in np.unique(columns):
            guesses = _guesses(self.rng, self.x[..., column, :], self.y, columns.shape[-1])
            points = np.where(columns == column, np.choose(own_kinds, guesses), points)
        is_in_own_units = kinds % len(_CHANCES) == _OWN_UNITS
        sizes = self.units.factors * np.where(is_in_own_units, self._own_sizes(), 1.0)
        points = points.reshape(shape) * sizes
        return np.where(np.isnan(self.given), self._within_bounds(points), self.given)

    def _own_sizes(self) -> Floats:
        """Compute the size that each parameter's units imply, as (..., 1, parameters).

        That is the product of the sizes of the x columns and of y, each to the parameter's power.
        """
        of_data = np.concatenate([_sizes(self.x)[1][..., 0], _sizes(self.y)[1]], axis=-1)
        return np.exp(np.log(of_data) @ self.units.powers.T)[..., None, :]

    def _within_bounds(self, points: LaneParams) -> LaneParams:
        """Move each value that is out of bounds inside them.

        It goes to a random place between two bounds, or its own magnitude away from a single one.
        """
        if not self.bounds:
            return points
        low, high = self.bounds
        between = low + (high - low) * self.rng.random(points.shape[-2:])
        beside = np.where(np.isfinite(low), low + np.abs(points), high - np.abs(points))
        inside = np.where(np.isfinite(between), between, beside)
        return np.where((low <= points) & (points <= high), points, inside)
