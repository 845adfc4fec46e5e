"""Guesses at parameters. Each is of a kind, such as a place on x or a rate, that the data size."""

from dataclasses import dataclass

import numpy as np

from regjax.arrays import Floats, Indices, LaneParams, Params, PerRow
from regjax.core.rows import Bounds

_NEGATIVE = 0.25  # the share of guesses with a minus sign: formulas are written for positive ones
# The chance of each kind, in the order of `_guesses`.
_CHANCES = np.array([4, 4, 4, 3, 3, 1, 2, 1, 1]) / 23


def _guesses(rng: np.random.Generator, x: PerRow, y: PerRow, count: int) -> Floats:
    """(kinds, count), from one column of x."""

    def decades(low: float, high: float) -> Floats:
        return 10 ** rng.uniform(low, high, count)

    def signed(sizes: Floats) -> Floats:
        return np.where(rng.random(count) < _NEGATIVE, -sizes, sizes)

    span, reach = np.ptp(x) or 1.0, np.abs(x).max() or 1.0
    size_of_y = rng.choice([np.ptp(y) or 1.0, np.abs(y).max() or 1.0], count)
    # Up to the Nyquist frequency of evenly spaced rows, in radians or in cycles.
    cycles = rng.uniform(0, len(np.unique(x)) / 2, count) / span
    frequency = cycles * rng.choice([2 * np.pi, 1], count, p=[0.7, 0.3])
    in_units_of_x = reach ** rng.choice([-1.0, 0.0, 0.0, 1.0], count)
    kinds = {
        "pure number": signed(decades(-1, 0.8)),
        "place": np.quantile(x, rng.random(count)),
        "length": signed(span * decades(-2, 0.5)),
        "rate": signed(decades(-0.5, 1.8) / span),
        "frequency": frequency,
        "period": 1 / cycles / rng.choice([1, 2 * np.pi], count, p=[0.8, 0.2]),
        "power of x": signed(
            rng.choice([span, reach], count) ** rng.choice([-3.0, -2, -1, 1, 2], count)
            * decades(-1.5, 1.5)
        ),
        "size of y": signed(
            size_of_y ** rng.choice([1.0, 1.0, -1.0], count) * in_units_of_x * decades(-1, 1)
        ),
        "anything": signed(decades(-5, 5)),
    }
    return np.array(list(kinds.values()))


@dataclass(frozen=True)
class Guesser:
    rng: np.random.Generator
    x: Floats  # (columns, rows)
    y: PerRow
    bounds: Bounds | None
    given: Params  # NaN where a parameter is to be guessed

    def kinds(self, count: int) -> Indices:
        """(count, parameters). Each column of x has its own kinds."""
        chances = np.tile(_CHANCES, len(self.x)) / len(self.x)
        return self.rng.choice(len(chances), (count, len(self.given)), p=chances)

    def points(self, kinds: Indices) -> LaneParams:
        columns, own_kinds = np.divmod(kinds, len(_CHANCES))
        points = np.empty(kinds.shape)
        for column in np.unique(columns):
            is_own = columns == column
            guesses = _guesses(self.rng, self.x[column], self.y, is_own.sum())
            points[is_own] = np.choose(own_kinds[is_own], guesses)
        return np.where(np.isnan(self.given), self._within_bounds(points), self.given)

    def _within_bounds(self, points: LaneParams) -> LaneParams:
        """One outside goes anywhere between two bounds, or its own size away from a single one."""
        if not self.bounds:
            return points
        low, high = self.bounds
        between = low + (high - low) * self.rng.random(points.shape)
        beside = np.where(np.isfinite(low), low + np.abs(points), high - np.abs(points))
        inside = np.where(np.isfinite(between), between, beside)
        return np.where((low <= points) & (points <= high), points, inside)
