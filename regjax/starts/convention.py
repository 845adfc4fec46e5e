"""Of the parameters that give one fit, those that a person would write.

Nothing here knows the formula. Signs are flipped, angles turned, terms swapped and frequencies
folded. A variant counts if it predicts the same once its linear parameters are solved for again.
Each function takes a point for each group, and a variant is NaN where it does not apply.
Variants are made from the parameters without the factors that the model's constants give them.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from regjax.numerics.arrays import Flags, Floats, Indices, LaneParams, PerLane
from regjax.starts.descent import SearchSpace

_SAME = 1e-10  # a mean squared difference of predictions, as a share of their variance
_ROUNDINGS = 10  # times their rounding, by which they may differ as well
_CLEARLY = 1e4  # times that difference, from which predictions are plainly others
_MOST_FLIPPED = 3  # signs at once
_MOST_SWAPPED = 3  # parameters of a term
_MOST_CHANGES = 8
_NUDGE = 0.381966  # of the rows' spacing: the golden section, on which no alias can fall
_TOUCH = 1e-4 * _NUDGE  # over which even a high alias shows its slope, and has not come round
_ROUGHER = 1.001  # times the least roughness, beyond which a curve is another alias
_PLACE_DIGITS = 4  # of a share of the rows, to which two parameters act in the same place
_REFIT = 40  # steps, in which the other parameters may make up for a swap
_PROBED = 8  # groups, which show the swaps that need those steps
_OTHER_VALUE = 0.01  # a relative difference, from which a twin is more than a reordering


class Conventional(NamedTuple):
    points: LaneParams
    # Other values that give the same curve, and are no mere reordering of like terms; or NaN.
    twins: LaneParams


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


def _swaps(size: int, movable: list[int]) -> Indices:
    """Orders in which two runs of parameters change places, as those of two decays or peaks can."""
    orders = []
    for length in range(1, _MOST_SWAPPED + 1):
        for first, second in combinations(range(len(movable) - length + 1), 2):
            if second >= first + length:
                one, other = movable[first:][:length], movable[second:][:length]
                order = np.arange(size)
                order[one + other] = other + one
                orders.append(order)
    return np.array(orders, int).reshape(-1, size)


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


def _same(landscape: SearchSpace, points: LaneParams) -> PerLane:
    """The mean squared difference within which other predictions are those of these points."""
    of_rounding = (_ROUNDINGS * landscape.rounding(points)) ** 2
    return landscape.predict(points).var(axis=-1) * (_SAME + of_rounding)


def _phases(landscape: SearchSpace, between_rows: SearchSpace, points: LaneParams) -> Flags:
    """Which parameters repeat after 2π, and not just on these rows as a frequency may.

    One radian must make a difference, since 2π is also lost on a parameter that is huge.
    """
    size = points.shape[1]
    radian = np.diag(landscape.units.factors)
    moves = np.vstack([2 * np.pi * radian, radian, np.zeros(size)])
    fitted = between_rows.predict(points[:, None] + moves)
    changes = np.mean((fitted[:, :-1] - fitted[:, -1:]) ** 2, axis=-1)
    same = _same(landscape, points)[:, None]
    return (changes[:, :size] <= same) & (changes[:, size:] > _CLEARLY * same)


def _places(landscape: SearchSpace, points: LaneParams) -> list[PerLane]:
    """For each parameter that is not linear, where it acts, as a share of the rows along x."""
    x, weights = np.asarray(landscape.sample.x)[..., 0, :], landscape.sample.weights
    is_row = np.ones(x.shape, bool) if weights is None else np.asarray(weights) > 0
    ranks = np.argsort(np.argsort(np.where(is_row, x, np.inf), kind="stable"))
    shares, fitted = ranks / is_row.sum(axis=-1, keepdims=True), landscape.predict(points)
    places = []
    for index in sorted(set(range(points.shape[1])) - set(landscape.program.linear)):
        moved = _with(points, index, points[:, index] * (1 + _TOUCH))
        effects = is_row * (landscape.predict(moved) - fitted) ** 2
        places.append(np.round(np.vecdot(effects, shares) / effects.sum(axis=-1), _PLACE_DIGITS))
    return [np.nan_to_num(place) for place in places]


def most_usual(landscape: SearchSpace, points: LaneParams, owners: Indices) -> Indices:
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
        (np.ceil(np.abs(points / landscape.units.factors) / (np.pi / 2)) * is_phase).sum(axis=1),
        *_places(landscape.of(owners), points),
    ]
    order = np.lexsort(preferences[::-1])
    return order[np.searchsorted(own[order], np.arange(len(groups)))]


def _imitations(
    squares: SearchSpace, points: LaneParams, tried: Floats, is_held: Flags | None = None
) -> Floats:
    """The variants (points, variants, parameters) that predict as their point does; others are NaN.

    The linear parameters are solved for. With `is_held`, all that it leaves free are refitted.
    """
    tried, found = squares.clip(tried), np.full(tried.shape, np.nan)
    is_new = ~np.isclose(tried, points[:, None], rtol=1e-14, atol=0).all(axis=2)
    owners, which = np.nonzero(np.isfinite(tried).all(axis=2) & is_new)
    if not len(owners):
        return found
    fitted = squares.predict(points)
    imitation = squares.on(y=fitted if squares.is_stacked else fitted[0]).of(owners)
    held = np.ones(points.shape[1], bool) if is_held is None else is_held[which]
    steps = 0 if np.delete(held, squares.program.linear, axis=-1).all() else _REFIT
    ends, differences = imitation.descend(tried[owners, which], steps, held)
    is_same = differences <= _same(squares, points)[owners]
    found[owners[is_same], which[is_same]] = ends[is_same]
    return found


def _swapped(squares: SearchSpace, points: LaneParams, swaps: Indices, refits: bool) -> Floats:
    """(points, swaps, parameters): the points that predict the same after each swap, or NaN."""
    factors, is_swapped = squares.units.factors, swaps != np.arange(points.shape[1])
    tried = (points / factors)[:, swaps] * factors
    return _imitations(squares, points, tried, is_swapped if refits else None)


def _has_other_values(squares: SearchSpace, points: LaneParams, variants: Floats) -> Flags:
    """Which variants are more than their point's values in another order or with other signs."""
    own, other = (np.sort(np.abs(each / squares.units.factors)) for each in (points, variants))
    return (np.abs(other - own[:, None]) > _OTHER_VALUE * own[:, None]).any(axis=2)


def _twin_swaps(squares: SearchSpace, points: LaneParams, swaps: Indices) -> Indices:
    """The swaps that give the same curve once other parameters take new values.

    Such a symmetry belongs to the model, so a few groups show it for all.
    """
    finite = np.flatnonzero(np.isfinite(points).all(axis=1))
    probed = finite[:: len(finite) // _PROBED + 1]
    squares, points = squares.of(probed), points[probed]
    plain = _swapped(squares, points, swaps, refits=False)
    reorders = np.isfinite(plain).all(axis=2) & ~_has_other_values(squares, points, plain)
    is_swapped = swaps != np.arange(points.shape[1])
    of_like_terms = is_swapped[2 * reorders.sum(axis=0) > len(points)].any(axis=0)
    swaps = swaps[(is_swapped & ~of_like_terms).any(axis=1)]
    refitted = _swapped(squares, points, swaps, refits=True)
    return swaps[_has_other_values(squares, points, refitted).any(axis=0)]


def _equivalents(
    squares: SearchSpace, points: LaneParams, movable: list[int], twin_swaps: Indices
) -> tuple[LaneParams, Indices]:
    """Other points with the same predictions, and whose each one is."""
    factors = squares.units.factors
    plain = points / factors
    variants = [*_flipped(plain, movable), *_turned(plain, movable)]
    variants += [plain[:, order] for order in _swaps(len(factors), movable)]
    for column in np.moveaxis(np.asarray(squares.sample.x), -2, 0):
        variants += _folded(plain, movable, column)
    found = np.hstack(
        [
            _imitations(squares, points, np.stack(variants, axis=1) * factors),
            _swapped(squares, points, twin_swaps, refits=True),
        ]
    )
    owners, which = np.nonzero(np.isfinite(found).all(axis=2))
    return found[owners, which], owners


def _most_usual_tie(squares: SearchSpace, tied: Floats) -> LaneParams:
    """For each group, the most usual of its tied points that are not NaN."""
    is_offered = np.isfinite(tied.sum(axis=2))
    is_offered[:, 0] = True
    rivalled, points = np.flatnonzero(is_offered.sum(axis=1) > 1), tied[:, 0].copy()
    if len(rivalled):
        owners, which = np.nonzero(is_offered[rivalled])
        offered = tied[rivalled[owners], which]
        points[rivalled] = offered[most_usual(squares, offered, rivalled[owners])]
    return points


def conventional(
    squares: SearchSpace, tied: Floats, is_given: Flags, seeks_twins: bool = True
) -> Conventional:
    """Each group's fit in its usual form, from its points of equal loss, the best first.

    `tied` is (groups, points, parameters), filled up with NaN. A single fit is one group. A
    parameter that the user gave a start is left as it ended. Twins take further descents to find.
    """
    points = tied[:, 0].copy() if is_given.any() else _most_usual_tie(squares, tied)
    twins, changing = np.full(points.shape, np.nan), np.arange(len(points))
    movable = [
        int(each) for each in np.flatnonzero(~is_given) if each not in squares.program.linear
    ]
    if not (movable and np.isfinite(points).any()):
        return Conventional(points, twins)
    swaps = _swaps(len(is_given), movable)
    twin_swaps = _twin_swaps(squares, points, swaps) if seeks_twins else swaps[:0]
    for _ in range(_MOST_CHANGES):
        others, owners = _equivalents(squares.of(changing), points[changing], movable, twin_swaps)
        if not len(owners):
            break
        owners = changing[owners]
        rivalled = np.unique(owners)
        candidates = np.vstack([points[rivalled], others])
        chosen = most_usual(squares, candidates, np.concatenate([rivalled, owners]))
        points[rivalled], changing = candidates[chosen], rivalled[chosen >= len(rivalled)]
        if not len(changing):
            break
    if len(twin_swaps):
        found = _swapped(squares, points, twin_swaps, refits=True)
        owners, which = np.nonzero(_has_other_values(squares, points, found))
        owners, firsts = np.unique(owners, return_index=True)
        twins[owners] = found[owners, which[firsts]]
    return Conventional(points, twins)
