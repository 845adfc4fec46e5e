"""Of the parameters that give one fit, those that a person would write.

Nothing here knows the formula. Signs are flipped, angles turned and frequencies folded, and a
variant counts if its predictions are the same once its linear parameters are solved for again.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from regjax.arrays import Flags, Floats, LaneParams, Params
from regjax.search.descent import Landscape

_SAME = 1e-10  # a mean squared difference of predictions, as a share of their variance
_ROUNDINGS = 10  # times their rounding, by which they may differ as well
_MOST_FLIPPED = 3  # signs at once
_MOST_CHANGES = 8
_NUDGE = 0.381966  # of the rows' spacing: the golden section, on which no alias can fall
_ROUGHER = 1.001  # times the least roughness, beyond which a curve is another alias


def _wrapped(angle: float) -> float:
    """In (-π, π]."""
    return np.pi - (np.pi - angle) % (2 * np.pi)


def _with(params: Params, index: int, value: float) -> Params:
    return np.where(np.arange(len(params)) == index, value, params)


def _spacing(column: Floats) -> float:
    gaps = np.diff(np.unique(column))
    if not len(gaps):
        return 1.0
    return float(gaps.sum() / np.round(gaps.sum() / gaps.min()))  # one gap has few digits


def _flipped(params: Params, movable: list[int]) -> Iterator[Params]:
    for count in range(1, _MOST_FLIPPED + 1):
        for chosen in map(list, combinations(movable, count)):
            if (params[chosen] < 0).any():
                yield np.where(np.isin(np.arange(len(params)), chosen), -params, params)


def _turned(params: Params, movable: list[int]) -> Iterator[Params]:
    for index in movable:
        for turn in (0, np.pi):
            yield _with(params, index, _wrapped(params[index] + turn))


def _folded(params: Params, movable: list[int], column: Floats) -> Iterator[Params]:
    """Each parameter as a frequency or a period above the Nyquist limit, and another as a phase."""
    spacing, first = _spacing(column), column.min()
    for index in movable:
        for unit, power in [(1, 1), (2 * np.pi, 1), (1, -1), (2 * np.pi, -1)]:
            radians = unit * params[index] ** power
            if not abs(radians * spacing) > np.pi:
                continue
            lowest = _wrapped(radians * spacing) / spacing
            alias = _with(params, index, (lowest / unit) ** power)
            yield alias
            for other in set(movable) - {index}:
                lag = (radians - lowest) * first
                yield _with(alias, other, _wrapped(params[other] + lag))
                yield _with(alias, other, _wrapped(params[other] - lag))
                yield _with(alias, other, first + (params[other] - first) * radians / lowest)


def _same(landscape: Landscape, params: Params) -> float:
    """The mean squared difference within which other predictions are those of this point."""
    of_rounding = (_ROUNDINGS * landscape.rounding(params[None])[0]) ** 2
    return float(landscape.predict(params[None]).var() * (_SAME + of_rounding))


def _phases(landscape: Landscape, params: Params, between_rows: Floats) -> Flags:
    """Which parameters repeat after 2π, and not just on these rows as a frequency may."""
    points = params + 2 * np.pi * np.eye(len(params) + 1, len(params))
    *turned, own = landscape.predict(points, between_rows)
    return np.mean((turned - own) ** 2, axis=1) <= _same(landscape, params)


def _most_usual(landscape: Landscape, points: LaneParams) -> int:
    """The lowest alias, then the fewest minus signs, then the smallest phases; or the first."""
    x = np.asarray(landscape.sample.x)
    between_rows = x + _NUDGE * np.array([[_spacing(column)] for column in x])
    change = landscape.predict(points, between_rows) - landscape.predict(points)
    roughness = np.nan_to_num(np.mean(change**2, axis=1), nan=np.inf)
    is_phase = _phases(landscape, points[0], between_rows)
    is_linear = np.isin(np.arange(points.shape[1]), landscape.program.linear)
    is_negative = (points < 0) & ~is_phase
    preferences = [
        roughness > _ROUGHER * roughness.min(),
        (is_negative & ~is_linear).sum(axis=1),
        (is_negative & is_linear).sum(axis=1),
        np.ceil(np.abs(points[:, is_phase]) / (np.pi / 2)).sum(axis=1),
    ]
    return int(np.lexsort(preferences[::-1])[0])


def conventional(squares: Landscape, tied: LaneParams, is_given: Flags) -> Params:
    """From points of equal loss. A parameter that the user gave a start is left as it ended."""
    params = tied[_most_usual(squares, tied)] if len(tied) > 1 and not is_given.any() else tied[0]
    movable = [
        int(each) for each in np.flatnonzero(~is_given) if each not in squares.program.linear
    ]
    if not movable:
        return params
    fitted = squares.predict(params[None])[0]
    imitation = replace(squares, sample=squares.sample._replace(y=fitted))
    same = _same(squares, params)
    for _ in range(_MOST_CHANGES):
        variants = [*_flipped(params, movable), *_turned(params, movable)]
        for column in np.asarray(squares.sample.x):
            variants += _folded(params, movable, column)
        points, differences = imitation.descend(squares.clip(np.array(variants)), steps=0)
        equivalent = np.vstack([params, points[differences <= same]])
        choice = _most_usual(squares, equivalent) if len(equivalent) > 1 else 0
        if choice == 0:
            break
        params = equivalent[choice]
    return params
