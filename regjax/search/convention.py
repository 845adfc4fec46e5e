"""Of the parameters that give one fit, those that a person would write.

Nothing here knows the formula. Signs are flipped, angles turned, terms swapped and frequencies
folded. A variant counts if it predicts the same once its linear parameters are solved for again.
Each function takes a point for each group, and a variant is NaN where it does not apply.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from regjax.arrays import Flags, Floats, Indices, LaneParams, PerLane
from regjax.search.descent import Landscape

_SAME = 1e-10  # a mean squared difference of predictions, as a share of their variance
_ROUNDINGS = 10  # times their rounding, by which they may differ as well
_MOST_FLIPPED = 3  # signs at once
_MOST_SWAPPED = 3  # parameters of a term
_MOST_CHANGES = 8
_NUDGE = 0.381966  # of the rows' spacing: the golden section, on which no alias can fall
_TOUCH = 1e-4 * _NUDGE  # over which even a high alias shows its slope, and has not come round
_ROUGHER = 1.001  # times the least roughness, beyond which a curve is another alias


def _wrapped(angles: PerLane) -> PerLane:
    """In (-π, π]."""
    return np.where(np.abs(angles) < np.pi, angles, np.pi - (np.pi - angles) % (2 * np.pi))


def _with(points: LaneParams, index: int, values: PerLane) -> LaneParams:
    return np.where(np.arange(points.shape[1]) == index, values[:, None], points)


def _spacing(x: Floats) -> Floats:
    """Of the values on the last axis."""
    gaps = np.diff(np.sort(x), axis=-1)
    span, least = gaps.sum(axis=-1), np.where(gaps > 0, gaps, np.inf).min(axis=-1, initial=np.inf)
    return np.where(span > 0, span / np.round(span / least), 1.0)  # one gap has few digits


def _flipped(points: LaneParams, movable: list[int]) -> Iterator[LaneParams]:
    for count in range(1, _MOST_FLIPPED + 1):
        for chosen in map(list, combinations(movable, count)):
            signs = np.where(np.isin(np.arange(points.shape[1]), chosen), -1, 1)
            has_negative = (points[:, chosen] < 0).any(axis=1, keepdims=True)
            if has_negative.any():
                yield np.where(has_negative, signs * points, np.nan)


def _turned(points: LaneParams, movable: list[int]) -> Iterator[LaneParams]:
    for index in movable:
        for turn in (0, np.pi):
            yield _with(points, index, _wrapped(points[:, index] + turn))


def _swapped(points: LaneParams, movable: list[int]) -> Iterator[LaneParams]:
    """Two runs of parameters change places, as those of two decays or two peaks can."""
    for length in range(1, _MOST_SWAPPED + 1):
        for first, second in combinations(range(len(movable) - length + 1), 2):
            if second >= first + length:
                one, other = movable[first:][:length], movable[second:][:length]
                variant = points.copy()
                variant[:, one + other] = points[:, other + one]
                yield variant


def _folded(points: LaneParams, movable: list[int], column: Floats) -> Iterator[LaneParams]:
    """Each parameter as a frequency or a period above the Nyquist limit, and another as a phase."""
    spacing, first = _spacing(column), column.min(axis=-1)
    for index in movable:
        for unit, power in [(1, 1), (2 * np.pi, 1), (1, -1), (2 * np.pi, -1)]:
            radians = unit * points[:, index] ** power
            radians = np.where(np.abs(radians * spacing) > np.pi, radians, np.nan)
            if np.isnan(radians).all():
                continue
            lowest = _wrapped(radians * spacing) / spacing
            alias = _with(points, index, (lowest / unit) ** power)
            yield alias
            for other in set(movable) - {index}:
                lag, phase = (radians - lowest) * first, points[:, other]
                yield _with(alias, other, _wrapped(phase + lag))
                yield _with(alias, other, _wrapped(phase - lag))
                yield _with(alias, other, first + (phase - first) * radians / lowest)


def _same(landscape: Landscape, points: LaneParams) -> PerLane:
    """The mean squared difference within which other predictions are those of these points."""
    of_rounding = (_ROUNDINGS * landscape.rounding(points)) ** 2
    return landscape.predict(points).var(axis=-1) * (_SAME + of_rounding)


def _phases(landscape: Landscape, between_rows: Landscape, points: LaneParams) -> Flags:
    """Which parameters repeat after 2π, and not just on these rows as a frequency may."""
    size = points.shape[1]
    fitted = between_rows.predict(points[:, None] + 2 * np.pi * np.eye(size + 1, size))
    changes = np.mean((fitted[:, :-1] - fitted[:, -1:]) ** 2, axis=-1)
    return changes <= _same(landscape, points)[:, None]


def _places(landscape: Landscape, points: LaneParams) -> list[PerLane]:
    """For each parameter that is not linear, roughly where along the first x it acts."""
    x, fitted, places = np.asarray(landscape.sample.x)[..., 0, :], landscape.predict(points), []
    for index in sorted(set(range(points.shape[1])) - set(landscape.program.linear)):
        moved = _with(points, index, points[:, index] * (1 + _TOUCH))
        effects = (landscape.predict(moved) - fitted) ** 2
        shares = (x - x.min(axis=-1, keepdims=True)) / np.ptp(x, axis=-1, keepdims=True)
        places.append(np.round(np.vecdot(effects, shares) / effects.sum(axis=-1), 2))
    return [np.nan_to_num(place) for place in places]


def most_usual(landscape: Landscape, points: LaneParams, owners: Indices) -> Indices:
    """For each owner, in their order, the position of its point that a person would write.

    That is the lowest alias, then the fewest minus signs, then the smallest phases, then the terms
    in the order in which they act along x; or the first.
    """
    x = np.asarray(landscape.sample.x)
    between_rows = landscape.on(x=x + _NUDGE * _spacing(x)[..., None])
    groups, firsts, own = np.unique(owners, return_index=True, return_inverse=True)
    beside_rows = landscape.on(x=x + _TOUCH * _spacing(x)[..., None])
    change = beside_rows.of(owners).predict(points) - landscape.of(owners).predict(points)
    roughness = np.nan_to_num(np.mean(change**2, axis=1), nan=np.inf)
    least_roughness = np.full(len(groups), np.inf)
    np.minimum.at(least_roughness, own, roughness)
    is_phase = _phases(landscape.of(groups), between_rows.of(groups), points[firsts])[own]
    is_linear = np.isin(np.arange(points.shape[1]), landscape.program.linear)
    is_negative = (points < 0) & ~is_phase
    preferences = [
        own,
        roughness > _ROUGHER * least_roughness[own],
        (is_negative & ~is_linear).sum(axis=1),
        (is_negative & is_linear).sum(axis=1),
        (np.ceil(np.abs(points) / (np.pi / 2)) * is_phase).sum(axis=1),
        *_places(landscape.of(owners), points),
    ]
    order = np.lexsort(preferences[::-1])
    return order[np.searchsorted(own[order], np.arange(len(groups)))]


def _equivalents(
    squares: Landscape, points: LaneParams, movable: list[int]
) -> tuple[LaneParams, Indices]:
    """Other points with the same predictions, and whose each one is."""
    variants = [*_flipped(points, movable), *_turned(points, movable), *_swapped(points, movable)]
    for column in np.moveaxis(np.asarray(squares.sample.x), -2, 0):
        variants += _folded(points, movable, column)
    tried = squares.clip(np.stack(variants, axis=1))
    owners, which = np.nonzero(np.isfinite(tried).all(axis=2) & (tried != points[:, None]).any(2))
    if not len(owners):
        return points[:0], owners
    fitted = squares.predict(points)
    imitation = squares.on(y=fitted if squares.is_stacked else fitted[0])
    found, differences = imitation.of(owners).descend(tried[owners, which], steps=0)
    is_same = differences <= _same(squares, points)[owners]
    return found[is_same], owners[is_same]


def conventional(squares: Landscape, points: LaneParams, is_given: Flags) -> LaneParams:
    """A parameter that the user gave a start is left as it ended."""
    movable = [
        int(each) for each in np.flatnonzero(~is_given) if each not in squares.program.linear
    ]
    points, changing = points.copy(), np.arange(len(points))
    for _ in range(_MOST_CHANGES if movable else 0):
        others, owners = _equivalents(squares.of(changing), points[changing], movable)
        if not len(owners):
            break
        owners = changing[owners]
        rivalled = np.unique(owners)
        candidates = np.vstack([points[rivalled], others])
        chosen = most_usual(squares, candidates, np.concatenate([rivalled, owners]))
        points[rivalled], changing = candidates[chosen], rivalled[chosen >= len(rivalled)]
        if not len(changing):
            break
    return points
