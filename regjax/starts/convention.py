"""Chooses, among parameters that give the same curve, those that a person would write.

For example, a sin(w x + p) is unchanged if a changes sign and p moves by π. Nothing here knows the
formula. Instead it tries variants of a point: it flips signs, shifts angles, swaps terms and
replaces frequencies by their lowest alias. A variant is equivalent if it predicts the same once its
linear parameters are solved for again.

Each function takes a point for each group, and a variant is NaN where it does not apply. Variants
are made after dividing the parameters by `Units.factors`, which come from the constants in the
model. `squares` is always the search space under a squared loss, and `movable` lists the parameters
that are neither linear nor given by the user.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from regjax.numerics.arrays import Flags, Floats, Indices, LaneParams, PerLane
from regjax.starts.descent import SearchSpace

# Predictions are the same if their mean squared difference is under this share of their variance.
_SAME = 1e-10
_ROUNDINGS = 10  # they may also differ by this many times their rounding error
_CLEARLY = 1e4  # predictions clearly differ beyond this many times the tolerance
_MOST_FLIPPED = 3  # the most signs that one variant flips
_MOST_SWAPPED = 3  # the most parameters in a term that is swapped
_MOST_CHANGES = 8  # the most variants that are applied one after another
# The shift of x, as a share of its spacing, that looks between the rows. It is the golden section,
# at which no two aliases agree.
_NUDGE = 0.381966
_TOUCH = 1e-4 * _NUDGE  # a shift so small that it measures the slope even of a high alias
_ROUGHER = 1.001  # a curve this many times as rough as the smoothest is a higher alias
_PLACE_DIGITS = 4  # two parameters act in the same place if it agrees to this many decimals
_REFIT_STEPS = 40  # the steps in which the other parameters may make up for a swap
_PROBED_GROUPS = 8  # how many groups are tried, to find the swaps that need those steps
_OTHER_VALUE = 0.01  # values that differ by more than this share are not a mere reordering


class Conventional(NamedTuple):
    """Each group's parameters in their usual form, and its twin if it has one."""

    points: LaneParams
    # A twin gives the same curve with other values, and not just with like terms in another order.
    # It is NaN where none was found.
    twins: LaneParams


def _wrapped(angles: PerLane) -> PerLane:
    """Wrap angles into (-π, π]."""
    return np.where(np.abs(angles) < np.pi, angles, np.pi - (np.pi - angles) % (2 * np.pi))


def _with_value(points: LaneParams, index: int, values: PerLane) -> LaneParams:
    """Copy the points, with one parameter set to `values`."""
    return np.where(np.arange(points.shape[1]) == index, values[:, None], points)


def _spacing(x: Floats) -> Floats:
    """Estimate the spacing of the grid on which the values on the last axis lie.

    That is the least gap between them, adjusted to divide their range evenly, since a single gap
    has few correct digits.
    """
    gaps = np.diff(np.sort(x), axis=-1)
    span, least = gaps.sum(axis=-1), np.where(gaps > 0, gaps, np.inf).min(axis=-1, initial=np.inf)
    return np.where(span > 0, span / np.round(span / least), 1.0)


def _flipped(points: LaneParams, movable: list[int]) -> Iterator[LaneParams]:
    """Yield variants with a few signs flipped, where at least one of those is negative."""
    for count in range(1, _MOST_FLIPPED + 1):
        for chosen in map(list, combinations(movable, count)):
            signs = np.where(np.isin(np.arange(points.shape[1]), chosen), -1, 1)
            has_negative = (points[:, chosen] < 0).any(axis=1, keepdims=True)
            if has_negative.any():
                yield np.where(has_negative, signs * points, np.nan)


def _angles_wrapped(points: LaneParams, movable: list[int]) -> Iterator[LaneParams]:
    """Yield variants that treat one parameter as an angle: wrapped, or moved by π and wrapped."""
    for index in movable:
        for turn in (0, np.pi):
            yield _with_value(points, index, _wrapped(points[:, index] + turn))


def _swaps(size: int, movable: list[int]) -> Indices:
    """List the permutations that swap two equally long runs of movable parameters.

    Such a swap exchanges two like terms, such as two decays or two peaks.
    """
    orders = []
    for length in range(1, _MOST_SWAPPED + 1):
        for first, second in combinations(range(len(movable) - length + 1), 2):
            if second >= first + length:
                one, other = movable[first:][:length], movable[second:][:length]
                order = np.arange(size)
                order[one + other] = other + one
                orders.append(order)
    return np.array(orders, int).reshape(-1, size)


def _lowest_aliases(points: LaneParams, movable: list[int], column: Floats) -> Iterator[LaneParams]:
    """Yield variants that replace a frequency above the Nyquist limit by its lowest alias.

    Each parameter is tried as a frequency and as a period, in radians and in cycles. Each other
    parameter is then tried as the phase, or the shift along x, that must change with it.
    """
    spacing, first = _spacing(column), column.min(axis=-1)
    for index in movable:
        for unit, power in [(1, 1), (2 * np.pi, 1), (1, -1), (2 * np.pi, -1)]:
            radians = unit * points[:, index] ** power
            radians = np.where(np.abs(radians * spacing) > np.pi, radians, np.nan)
            if np.isnan(radians).all():
                continue
            lowest = _wrapped(radians * spacing) / spacing
            alias = _with_value(points, index, (lowest / unit) ** power)
            yield alias
            for other in set(movable) - {index}:
                lag, phase = (radians - lowest) * first, points[:, other]
                yield _with_value(alias, other, _wrapped(phase + lag))
                yield _with_value(alias, other, _wrapped(phase - lag))
                yield _with_value(alias, other, first + (phase - first) * radians / lowest)


def _tolerance(space: SearchSpace, points: LaneParams) -> PerLane:
    """Compute the mean squared difference within which predictions equal those of these points."""
    of_rounding = (_ROUNDINGS * space.rounding(points)) ** 2
    return space.predict(points).var(axis=-1) * (_SAME + of_rounding)


def _phases(space: SearchSpace, between_rows: SearchSpace, points: LaneParams) -> Flags:
    """Flag the parameters that are phases: adding 2π leaves the curve the same between the rows.

    On the rows themselves a frequency may repeat too. Adding one radian must change the curve,
    since 2π is also lost on a parameter that is huge.
    """
    size = points.shape[1]
    radian = np.diag(space.units.factors)
    moves = np.vstack([2 * np.pi * radian, radian, np.zeros(size)])
    fitted = between_rows.predict(points[:, None] + moves)
    changes = np.mean((fitted[:, :-1] - fitted[:, -1:]) ** 2, axis=-1)
    tolerance = _tolerance(space, points)[:, None]
    return (changes[:, :size] <= tolerance) & (changes[:, size:] > _CLEARLY * tolerance)


def _places(space: SearchSpace, points: LaneParams) -> list[PerLane]:
    """Find where along the first x column each nonlinear parameter acts, from 0 to 1.

    That is the mean rank of the rows, weighted by the parameter's squared effect on each.
    """
    x, weights = np.asarray(space.sample.x)[..., 0, :], space.sample.weights
    is_row = np.ones(x.shape, bool) if weights is None else np.asarray(weights) > 0
    ranks = np.argsort(np.argsort(np.where(is_row, x, np.inf), kind="stable"))
    shares, fitted = ranks / is_row.sum(axis=-1, keepdims=True), space.predict(points)
    places = []
    for index in sorted(set(range(points.shape[1])) - set(space.program.linear)):
        moved = _with_value(points, index, points[:, index] * (1 + _TOUCH))
        effects = is_row * (space.predict(moved) - fitted) ** 2
        places.append(np.round(np.vecdot(effects, shares) / effects.sum(axis=-1), _PLACE_DIGITS))
    return [np.nan_to_num(place) for place in places]


def most_usual(space: SearchSpace, points: LaneParams, owners: Indices) -> Indices:
    """Choose the most usual of each group's equivalent points, and return their positions.

    `owners` gives the group of each point, and the result is in the order of the groups. The
    preferences are, in order: the lowest alias, the fewest minus signs on nonlinear and then on
    linear parameters, the smallest phases, and terms in the order in which they act along x. The
    first point wins a tie.
    """
    x = np.asarray(space.sample.x)
    between_rows = space.on(x=x + _NUDGE * _spacing(x)[..., None])
    groups, firsts, own = np.unique(owners, return_index=True, return_inverse=True)
    beside_rows = space.on(x=x + _TOUCH * _spacing(x)[..., None])
    change = beside_rows.of(owners).predict(points) - space.of(owners).predict(points)
    roughness = np.nan_to_num(np.mean(change**2, axis=1), nan=np.inf)
    least_roughness = np.full(len(groups), np.inf)
    np.minimum.at(least_roughness, own, roughness)
    is_phase = _phases(space.of(groups), between_rows.of(groups), points[firsts])[own]
    is_linear = np.isin(np.arange(points.shape[1]), space.program.linear)
    is_negative = (points < 0) & ~is_phase
    preferences = [
        own,
        roughness > _ROUGHER * least_roughness[own],
        (is_negative & ~is_linear).sum(axis=1),
        (is_negative & is_linear).sum(axis=1),
        (np.ceil(np.abs(points / space.units.factors) / (np.pi / 2)) * is_phase).sum(axis=1),
        *_places(space.of(owners), points),
    ]
    order = np.lexsort(preferences[::-1])
    return order[np.searchsorted(own[order], np.arange(len(groups)))]


def _equivalent_variants(
    squares: SearchSpace, points: LaneParams, tried: Floats, is_held: Flags | None = None
) -> Floats:
    """Keep the variants that predict as their point does, and set the others to NaN.

    `tried` has the shape (points, variants, parameters). Each variant's linear parameters are first
    fitted to the point's predictions. With `is_held`, so are all that it leaves free.
    """
    tried, found = squares.clip(tried), np.full(tried.shape, np.nan)
    is_new = ~np.isclose(tried, points[:, None], rtol=1e-14, atol=0).all(axis=2)
    owners, which = np.nonzero(np.isfinite(tried).all(axis=2) & is_new)
    if not len(owners):
        return found
    fitted = squares.predict(points)
    to_own_curve = squares.on(y=fitted if squares.is_stacked else fitted[0]).of(owners)
    held = np.ones(points.shape[1], bool) if is_held is None else is_held[which]
    steps = 0 if np.delete(held, squares.program.linear, axis=-1).all() else _REFIT_STEPS
    ends, differences = to_own_curve.descend(tried[owners, which], steps, held)
    is_same = differences <= _tolerance(squares, points)[owners]
    found[owners[is_same], which[is_same]] = ends[is_same]
    return found


def _swapped(squares: SearchSpace, points: LaneParams, swaps: Indices, refits: bool) -> Floats:
    """Apply each swap to each point, giving (points, swaps, parameters); NaN if the curve changes.

    If `refits`, the parameters that were not swapped may change to make up for it.
    """
    factors, is_swapped = squares.units.factors, swaps != np.arange(points.shape[1])
    tried = (points / factors)[:, swaps] * factors
    return _equivalent_variants(squares, points, tried, is_swapped if refits else None)


def _has_other_values(squares: SearchSpace, points: LaneParams, variants: Floats) -> Flags:
    """Which variants are more than their point's values in another order or with other signs."""
    own, other = (np.sort(np.abs(each / squares.units.factors)) for each in (points, variants))
    return (np.abs(other - own[:, None]) > _OTHER_VALUE * own[:, None]).any(axis=2)


def _twin_swaps(squares: SearchSpace, points: LaneParams, swaps: Indices) -> Indices:
    """Find the swaps that give the same curve once other parameters take new values.

    Such a symmetry belongs to the model, so a few groups show it for all. Swaps that only reorder
    like terms are left out.
    """
    finite = np.flatnonzero(np.isfinite(points).all(axis=1))
    probed = finite[:: len(finite) // _PROBED_GROUPS + 1]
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
    """Find other points with the same predictions, and the position of each one's original."""
    factors = squares.units.factors
    plain = points / factors
    variants = [*_flipped(plain, movable), *_angles_wrapped(plain, movable)]
    variants += [plain[:, order] for order in _swaps(len(factors), movable)]
    for column in np.moveaxis(np.asarray(squares.sample.x), -2, 0):
        variants += _lowest_aliases(plain, movable, column)
    found = np.hstack(
        [
            _equivalent_variants(squares, points, np.stack(variants, axis=1) * factors),
            _swapped(squares, points, twin_swaps, refits=True),
        ]
    )
    owners, which = np.nonzero(np.isfinite(found).all(axis=2))
    return found[owners, which], owners


def _most_usual_tie(squares: SearchSpace, tied: Floats) -> LaneParams:
    """Choose the most usual of each group's tied points, leaving out those that are NaN."""
    is_offered = np.isfinite(tied.sum(axis=2))
    is_offered[:, 0] = True
    with_choice, points = np.flatnonzero(is_offered.sum(axis=1) > 1), tied[:, 0].copy()
    if len(with_choice):
        owners, which = np.nonzero(is_offered[with_choice])
        offered = tied[with_choice[owners], which]
        points[with_choice] = offered[most_usual(squares, offered, with_choice[owners])]
    return points


def conventional(
    squares: SearchSpace, tied: Floats, is_given: Flags, seeks_twins: bool = True
) -> Conventional:
    """Put each group's fit into its usual form.

    `tied` holds each group's points of equal loss, the best first, as (groups, points, parameters)
    padded with NaN. A single fit is one group. A parameter for which the user gave a start is not
    varied, and with any such start only the first tied point is used. Twins take further descents
    to find, so `seeks_twins` can turn that off.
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
        with_choice = np.unique(owners)
        candidates = np.vstack([points[with_choice], others])
        chosen = most_usual(squares, candidates, np.concatenate([with_choice, owners]))
        points[with_choice], changing = candidates[chosen], with_choice[chosen >= len(with_choice)]
        if not len(changing):
            break
    if len(twin_swaps):
        found = _swapped(squares, points, twin_swaps, refits=True)
        owners, which = np.nonzero(_has_other_values(squares, points, found))
        owners, firsts = np.unique(owners, return_index=True)
        twins[owners] = found[owners, which[firsts]]
    return Conventional(points, twins)
