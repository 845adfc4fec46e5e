"""Which settings to try next: a coarse grid first, and then ever closer to the best so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Annotated, NamedTuple

import numpy as np

from regjax.config.groups import Choice, Range
from regjax.config.settings import Settings
from regjax.numerics.arrays import Floats

HALF_LIFE = Range("half_life", 1.0, 1000.0)  # steps; the coarse grid's, which a search may leave

_LATTICE = 2**40  # added to a place on the lattice, which may be negative
_WIDENING = 1.3  # of the leaders' spread, or the search would narrow faster than it moves
_MEMORY = 0.25  # the share of a round's spread that the next one keeps
_LEAST_SPREAD = 0.03  # in the logarithm of each setting
_FIRST_SPREAD = 1.0
_FURTHEST = 100  # so that a search on a problem that nothing solves stays within float64
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29)


def _halton(first: int, count: int, dimensions: int) -> Annotated[Floats, "count dimensions"]:
    """Points that fill the unit cube evenly, however many are taken."""
    points = np.zeros((count, dimensions))
    for column in range(dimensions):
        base = _PRIMES[column % len(_PRIMES)]
        index, size = np.arange(first + 1, first + 1 + count) * (1 + column // len(_PRIMES)), 1.0
        while index.any():
            size /= base
            index, digit = np.divmod(index, base)
            points[:, column] += size * digit
    return points


def rounded(value: float, digits: int = 3) -> float:
    """So that it is easy to type again."""
    return float(f"{value:.{digits}g}")


def _is_memory(span: Range) -> bool:
    """A momentum matters by how far it is from 1, and any other setting by its size."""
    return span.high < 1 and (span.low == 0 or span.high >= 0.5)


def _position(span: Range, value: float) -> float:
    value = min(max(value, span.low), span.high)
    return -math.log1p(-value) if _is_memory(span) else math.log(value)


def _value(span: Range, position: float) -> float:
    value = round(1 - rounded(math.exp(-position)), 9) if _is_memory(span) else math.exp(position)
    value = min(max(value, span.low), span.high)
    return value if _is_memory(span) else rounded(value)


def _between(span: Range, share: float) -> float:
    low, high = _position(span, span.low), _position(span, span.high)
    return _value(span, low + share * (high - low))


class Cloud(NamedTuple):
    """Where a round's trials lie, in the logarithms of their settings."""

    centre: Annotated[Floats, "dimensions"]
    covariance: Annotated[Floats, "dimensions dimensions"]


@dataclass(frozen=True)
class Space:
    """What one optimizer is tuned over."""

    run: Settings  # all that its trials share
    rates: Sequence[float]  # rising; a single rate is not tuned
    choices: Sequence[Choice]  # the optimizer, at each combination of the values that were listed
    ranges: Sequence[Range]  # its settings that are free
    decays: bool  # whether the rate halves, at a pace that is tuned too

    @property
    def tunes_rate(self) -> bool:
        return len(self.rates) > 1

    @property
    def dimensions(self) -> int:
        return self.tunes_rate + len(self.ranges) + self.decays

    def _trial(self, lr: float, choice: Choice, values: Sequence[float]) -> Settings:
        """`values` are for the ranges, and then for any half-life."""
        changes = {span.setting: value for span, value in zip(self.ranges, values)}
        schedule = self.run.schedule
        if self.decays:
            schedule = schedule.with_settings({HALF_LIFE.setting: values[-1]})
        return self.run._replace(lr=lr, optimizer=choice.with_settings(changes), schedule=schedule)

    def coarse(self, count: int) -> list[Settings]:
        """Over the span of the rates, on a lattice that stays put when its ends move a little."""
        first, last = math.log10(self.rates[0]), math.log10(self.rates[-1])
        per_decade = max(round(count / (last - first)), 1) if self.tunes_rate else 1
        lowest = round(first * per_decade)
        spans = [*self.ranges, HALF_LIFE] if self.decays else self.ranges
        trials = []
        for place, shares in enumerate(_halton(lowest + _LATTICE, count, len(spans)), lowest):
            lr = rounded(10 ** (place / per_decade)) if self.tunes_rate else self.rates[0]
            values = list(map(_between, spans, shares))
            trials.append(self._trial(lr, self.choices[place % len(self.choices)], values))
        return trials if self.dimensions else list(dict.fromkeys(trials))

    def _point(self, trial: Settings) -> list[float]:
        point = [math.log(trial.lr)] if self.tunes_rate else []
        point += [_position(span, trial.optimizer.get(span.setting)) for span in self.ranges]
        if self.decays:
            point.append(math.log(trial.schedule.get(HALF_LIFE.setting)))
        return point

    def _at(self, point: Floats, like: Settings) -> Settings:
        lr = rounded(math.exp(point[0])) if self.tunes_rate else like.lr
        values = list(map(_value, self.ranges, point[self.tunes_rate :]))
        if self.decays:
            values.append(rounded(math.exp(point[-1])))
        return self._trial(lr, like.optimizer, values)

    def narrowed(self, leaders: Sequence[Settings], before: Cloud | None) -> Cloud:
        """About the leaders of a round, best first. Their mean is less lucky than the best is."""
        points = np.array([self._point(trial) for trial in leaders])
        weights = np.log(len(points) + 0.5) - np.log(np.arange(1, len(points) + 1))
        weights /= weights.sum()
        centre, identity = weights @ points, np.eye(self.dimensions)
        # Measured from the old centre, the spread stretches along the way that the search moves.
        moves = points - (centre if before is None else before.centre)
        old = _FIRST_SPREAD**2 * identity if before is None else before.covariance
        new = _WIDENING**2 * (weights * moves.T) @ moves
        return Cloud(centre, _MEMORY * old + (1 - _MEMORY) * new + _LEAST_SPREAD**2 * identity)

    def moved(self, cloud: Cloud, to: Settings) -> Cloud:
        return cloud._replace(centre=np.array(self._point(to)))

    def drawn(
        self, cloud: Cloud, leaders: Sequence[Settings], number: int, count: int
    ) -> list[Settings]:
        """The trials of the round with this number: the centre, and points spread about it."""
        even = math.sqrt(3) * (2 * _halton(number * count, count, self.dimensions) - 1)
        even[0] = 0
        points = cloud.centre + even @ np.linalg.cholesky(cloud.covariance).T
        points = np.clip(points, -_FURTHEST, _FURTHEST)
        return [self._at(point, like) for point, like in zip(points, cycle(leaders))]
