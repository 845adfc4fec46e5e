"""Proposes the settings to try: a coarse grid first, and then ever closer to the best so far.

After the grid it is an evolution strategy, like a simple CMA-ES. Each round is spread about the
weighted mean of the last round's leaders, with a covariance learned from them. It works in the
logarithms of the settings, and takes its points from a Halton sequence, so nothing is random.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Annotated, NamedTuple

import numpy as np

from regjax.config.groups import Choice, Range
from regjax.config.settings import Settings
from regjax.numerics.arrays import Floats

# The half-lives of the learning rate that the coarse grid covers, in steps. Later rounds may leave
# this range.
HALF_LIFE = Range("half_life", 1.0, 1000.0)

_LATTICE = 2**40  # makes a rate's index on the grid, which may be negative, a Halton index
_WIDENING = 1.3  # multiplies the leaders' spread, or the search would narrow faster than it moves
_MEMORY = 0.25  # the share of a round's covariance that the next one keeps
_LEAST_SPREAD = 0.03  # the least standard deviation of the logarithm of each setting
_FIRST_SPREAD = 1.0  # that standard deviation before the first round
_FURTHEST = 100  # the largest logarithm, so that a search that finds nothing stays within float64
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29)  # the bases of the Halton sequence


def _halton(first: int, count: int, dimensions: int) -> Annotated[Floats, "count dimensions"]:
    """Return `count` points of the Halton sequence, which fills the unit cube evenly."""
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
    """Round to a few significant digits, so that the value is easy to type again."""
    return float(f"{value:.{digits}g}")


def _is_like_momentum(span: Range) -> bool:
    """Whether a setting is like a momentum, which matters by its distance from 1, not its size."""
    return span.high < 1 and (span.low == 0 or span.high >= 0.5)


def _position(span: Range, value: float) -> float:
    """Map a setting to its coordinate: its logarithm, or -log(1 - value) for a momentum."""
    value = min(max(value, span.low), span.high)
    return -math.log1p(-value) if _is_like_momentum(span) else math.log(value)


def _value(span: Range, position: float) -> float:
    """Map a coordinate back to a setting, rounded and within its range."""
    value = (
        round(1 - rounded(math.exp(-position)), 9)
        if _is_like_momentum(span)
        else math.exp(position)
    )
    value = min(max(value, span.low), span.high)
    return value if _is_like_momentum(span) else rounded(value)


def _between(span: Range, share: float) -> float:
    """Return the setting that lies this share of the way along its range, in the coordinate."""
    low, high = _position(span, span.low), _position(span, span.high)
    return _value(span, low + share * (high - low))


class SearchDistribution(NamedTuple):
    """The mean and covariance of a round's trials, in the search's coordinates."""

    centre: Annotated[Floats, "dimensions"]
    covariance: Annotated[Floats, "dimensions dimensions"]


@dataclass(frozen=True)
class Space:
    """The settings over which one optimizer is tuned."""

    run: Settings  # all that its trials share
    rates: Sequence[float]  # in rising order; a single rate is not tuned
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
        """Make a trial's settings. `values` has one for each range, and then any half-life."""
        changes = {span.setting: value for span, value in zip(self.ranges, values)}
        schedule = self.run.schedule
        if self.decays:
            schedule = schedule.with_settings({HALF_LIFE.setting: values[-1]})
        return self.run._replace(lr=lr, optimizer=choice.with_settings(changes), schedule=schedule)

    def coarse(self, count: int) -> list[Settings]:
        """Make the first round: rates evenly spaced in the logarithm, and the rest quasi-random.

        The rates lie on a fixed lattice, and each one's other settings depend only on its place
        there. So the trials stay the same when the ends of the range move a little.
        """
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
        """Map a trial's settings to the search's coordinates."""
        point = [math.log(trial.lr)] if self.tunes_rate else []
        point += [_position(span, trial.optimizer.get(span.setting)) for span in self.ranges]
        if self.decays:
            point.append(math.log(trial.schedule.get(HALF_LIFE.setting)))
        return point

    def _at(self, point: Floats, like: Settings) -> Settings:
        """Make the trial at these coordinates. Whatever is not tuned is as in `like`."""
        lr = rounded(math.exp(point[0])) if self.tunes_rate else like.lr
        values = list(map(_value, self.ranges, point[self.tunes_rate :]))
        if self.decays:
            values.append(rounded(math.exp(point[-1])))
        return self._trial(lr, like.optimizer, values)

    def narrowed(
        self, leaders: Sequence[Settings], before: SearchDistribution | None
    ) -> SearchDistribution:
        """Fit the next round's distribution to this round's leaders, which come best first.

        Its centre is their mean under CMA-ES's weights by rank, which owes less to luck than the
        best one does.
        """
        points = np.array([self._point(trial) for trial in leaders])
        weights = np.log(len(points) + 0.5) - np.log(np.arange(1, len(points) + 1))
        weights /= weights.sum()
        centre, identity = weights @ points, np.eye(self.dimensions)
        # Measured from the old centre, the spread stretches along the way that the search moves.
        moves = points - (centre if before is None else before.centre)
        old = _FIRST_SPREAD**2 * identity if before is None else before.covariance
        new = _WIDENING**2 * (weights * moves.T) @ moves
        covariance = _MEMORY * old + (1 - _MEMORY) * new + _LEAST_SPREAD**2 * identity
        return SearchDistribution(centre, covariance)

    def moved(self, distribution: SearchDistribution, to: Settings) -> SearchDistribution:
        """Centre the distribution on a trial."""
        return distribution._replace(centre=np.array(self._point(to)))

    def drawn(
        self, distribution: SearchDistribution, leaders: Sequence[Settings], number: int, count: int
    ) -> list[Settings]:
        """Make the trials of round `number`: the centre first, and then points spread about it."""
        # The factor of √3 gives these uniform points a variance of 1.
        even = math.sqrt(3) * (2 * _halton(number * count, count, self.dimensions) - 1)
        even[0] = 0
        points = distribution.centre + even @ np.linalg.cholesky(distribution.covariance).T
        points = np.clip(points, -_FURTHEST, _FURTHEST)
        return [self._at(point, like) for point, like in zip(points, cycle(leaders))]
