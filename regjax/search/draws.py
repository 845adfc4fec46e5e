"""Guesses at parameters. Each is of a kind, such as a place on x or a rate, that the data size."""

from dataclasses import dataclass

import numpy as np

from regjax.arrays import Floats, Indices, LaneParams, Params
from regjax.core.rows import Bounds

_NEGATIVE = 0.25  # the share of guesses with a minus sign: formulas are written for positive ones
# The chance of each kind, in the order of `_guesses`.
_CHANCES = np.array([4, 4, 4, 3, 3, 1, 2, 1, 1]) / 23


def _sizes(values: Floats) -> tuple[Floats, Floats]:
    """The range and the largest size along the last axis; 1 in place of 0."""
    span, reach = np.ptp(values, axis=-1, keepdims=True), np.abs(values).max(-1, keepdims=True)
    return np.where(span > 0, span, 1.0), np.where(reach > 0, reach, 1.0)


def _guesses(rng: np.random.Generator, x: Floats, y: Floats, count: int) -> list[Floats]:
    """For each kind (..., count), from one column of x."""

    def decades(low: float, high: float) -> Floats:
        return 10 ** rng.uniform(low, high, count)

    def signed(sizes: Floats) -> Floats:
        return np.where(rng.random(count) < _NEGATIVE, -sizes, sizes)

    def either(first: Floats, second: Floats) -> Floats:
        return np.where(rng.choice(2, count), second, first)

    (span, reach), size_of_y = _sizes(x), either(*_sizes(y))
    # Up to the Nyquist frequency of evenly spaced rows, in radians or in cycles.
    distinct = 1 + np.count_nonzero(np.diff(np.sort(x)), axis=-1, keepdims=True)
    cycles = rng.random(count) * (distinct / 2) / span
    frequency = cycles * rng.choice([2 * np.pi, 1], count, p=[0.7, 0.3])
    in_units_of_x = reach ** rng.choice([-1.0, 0.0, 0.0, 1.0], count)
    kinds = {
        "pure number": signed(decades(-1, 0.8)),
        "place": np.quantile(x, rng.random(count), axis=-1).T,
        "length": signed(span * decades(-2, 0.5)),
        "rate": signed(decades(-0.5, 1.8) / span),
        "frequency": frequency,
        "period": 1 / cycles / rng.choice([1, 2 * np.pi], count, p=[0.8, 0.2]),
        "power of x": signed(
            either(span, reach) ** rng.choice([-3.0, -2, -1, 1, 2], count) * decades(-1.5, 1.5)
        ),
        "size of y": signed(
            size_of_y ** rng.choice([1.0, 1.0, -1.0], count) * in_units_of_x * decades(-1, 1)
        ),
        "anything": signed(decades(-5, 5)),
    }
    return list(kinds.values())


@dataclass(frozen=True)
class Guesser:
    rng: np.random.Generator
    x: Floats  # (columns, rows), after any axis of groups
    y: Floats
    bounds: Bounds | None
    given: Params  # NaN where a parameter is to be guessed

    def kinds(self, count: int) -> Indices:
        """(count, parameters). Each column of x has its own kinds."""
        columns = self.x.shape[-2]
        chances = np.tile(_CHANCES, columns) / columns
        return self.rng.choice(len(chances), (count, len(self.given)), p=chances)

    def points(self, kinds: Indices) -> LaneParams:
        shape = (*self.y.shape[:-1], *kinds.shape[-2:])
        columns, own_kinds = np.divmod(kinds.reshape(*kinds.shape[:-2], -1), len(_CHANCES))
        points = np.zeros(columns.shape[-1])
        for column in np.unique(columns):
            guesses = _guesses(self.rng, self.x[..., column, :], self.y, columns.shape[-1])
            points = np.where(columns == column, np.choose(own_kinds, guesses), points)
        points = points.reshape(shape)
        return np.where(np.isnan(self.given), self._within_bounds(points), self.given)

    def _within_bounds(self, points: LaneParams) -> LaneParams:
        """One outside goes anywhere between two bounds, or its own size away from a single one."""
        if not self.bounds:
            return points
        low, high = self.bounds
        between = low + (high - low) * self.rng.random(points.shape[-2:])
        beside = np.where(np.isfinite(low), low + np.abs(points), high - np.abs(points))
        inside = np.where(np.isfinite(between), between, beside)
        return np.where((low <= points) & (points <= high), points, inside)
