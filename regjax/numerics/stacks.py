"""Linear algebra and statistics on stacks of small problems, whose first axis is the group.

These routines loop over the few columns, and handle all the groups at once. LAPACK would take a
microsecond to begin on each matrix, which is longer than a small one needs.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar, cast

import numpy as np

from regjax.numerics.arrays import (
    Flags,
    Floats,
    GroupFeatures,
    GroupParams,
    GroupRows,
    GroupSquares,
    Indices,
    PerGroup,
)
from regjax.numerics.spread import typical_size
from regjax.numerics.tolerances import DEPENDENT, INVOLVED

# A median that only sets a scale is taken from a sample of about this many rows. Groups with fewer
# rows are never sampled, so a stack of them is sorted all at once.
_ROUGH_SAMPLE = 1000

Stacked = TypeVar("Stacked", bound=NamedTuple)


def take(stacked: Stacked, groups: Indices | Flags | slice) -> Stacked:
    """Select these groups from every array of a named tuple."""

    def part(each: Any) -> object:
        if isinstance(each, tuple):
            return take(cast(NamedTuple, each), groups)
        return None if each is None else each[groups]

    return stacked._make(map(part, stacked))


def gathered(parts: list[Stacked], positions: list[Indices]) -> Stacked:
    """Join named tuples of arrays into one, in the order of their groups' `positions`."""
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.concatenate(positions))
    return parts[0]._make(np.concatenate(arrays)[order] for arrays in zip(*parts))


class Orthonormal(NamedTuple):
    """Orthonormal columns q, and the upper triangular matrix with q = rootᵀ @ columns.

    Both are 0 for a column that adds nothing to those before it.
    """

    q: GroupFeatures
    root: GroupSquares
    is_dependent: Annotated[Flags, "groups columns"]  # those that take part in a dependence


def orthonormal(columns: GroupFeatures) -> Orthonormal:
    """Orthonormalize each group's columns by modified Gram-Schmidt.

    A column that is not finite counts as zeros.
    """
    groups, count, rows = columns.shape
    largest = np.sqrt(np.vecdot(columns, columns)).T
    is_usable = np.isfinite(largest) & (largest > 0)
    # Each column is followed by a row of the identity, which the same steps turn into the root.
    table = np.zeros((count, groups, rows + count))
    np.divide(
        columns.swapaxes(0, 1), largest[..., None], table[..., :rows], where=is_usable[..., None]
    )
    table[np.arange(count), :, rows + np.arange(count)] = 1.0
    is_dependent = np.zeros((groups, count), bool)
    for index, column in enumerate(table):
        length = np.sqrt(np.vecdot(column[:, :rows], column[:, :rows]))
        is_lost = length <= DEPENDENT
        is_dependent[is_lost] |= np.abs(column[is_lost, rows:]) > INVOLVED
        column /= np.where(is_lost, np.inf, length)[:, None]
        later = table[index + 1 :]
        later -= np.vecdot(later[..., :rows], column[:, :rows])[..., None] * column
    root = table[..., rows:].transpose(1, 2, 0) / np.where(is_usable, largest, 1.0).T[..., None]
    return Orthonormal(table[..., :rows].swapaxes(0, 1), root, is_dependent)


def solve_symmetric(matrices: GroupSquares, vectors: GroupParams) -> tuple[GroupParams, PerGroup]:
    """Solve each group's symmetric system by Gauss-Jordan elimination.

    It also returns each least pivot, which is above 0 only for a positive definite matrix.
    """
    table = np.concatenate([matrices, vectors[..., None]], axis=2).transpose(1, 2, 0).copy()
    least = np.full(len(vectors), np.inf)
    for index in range(len(table)):
        least = np.minimum(least, table[index, index])
        pivot_row = table[index] / table[index, index]
        table -= table[:, index, None] * pivot_row
        table[index] = pivot_row
    return table[:, -1].T, least


def quantiles(values: GroupRows, shares: GroupRows, share_below: float) -> PerGroup:
    """Return each group's weighted quantile: the first value at which `share_below` is reached."""
    order = np.argsort(values, axis=1)
    reached = np.take_along_axis(shares, order, axis=1).cumsum(axis=1)
    position = np.argmax(reached >= share_below * reached[:, -1:], axis=1)
    groups = np.arange(len(values))
    return values[groups, order[groups, position]]


def is_own_row(values: GroupRows, counts: Indices) -> Flags:
    """Tell each group's own rows, which come first, from its padding."""
    return np.arange(values.shape[1]) < counts[:, None]


def _each_alone(
    statistic: Callable[[Floats], object], values: Floats, counts: Indices | None
) -> Floats:
    """Apply a statistic to the values of a single fit, or to those of each group in turn."""
    if counts is None:
        return np.asarray(statistic(values), float)
    return np.array([statistic(own[:count]) for own, count in zip(values, counts)], float)


def _middle_pair(values: GroupRows, is_counted: Flags) -> tuple[PerGroup, PerGroup]:
    """Return the lower and the upper middle of each group's counted values."""
    ordered = np.sort(np.where(is_counted, values, np.inf), axis=1)
    groups, counts = np.arange(len(values)), np.count_nonzero(is_counted, axis=1)
    return ordered[groups, (counts - 1) // 2], ordered[groups, counts // 2]


def medians(values: Floats, counts: Indices | None) -> Floats:
    """Return the median of each group's first `counts` values, or without counts of them all."""
    if counts is None or values.shape[1] >= _ROUGH_SAMPLE:
        return _each_alone(np.median, values, counts)
    lower, upper = _middle_pair(values, is_own_row(values, counts))
    return (lower + upper) / 2


def rough_sample(values: Floats) -> Floats:
    """Take evenly spaced values along the last axis, enough to set a scale."""
    return values[..., :: values.shape[-1] // _ROUGH_SAMPLE + 1]


def _rough_median(values: Floats) -> Floats:
    sample = rough_sample(values)
    return np.partition(sample, len(sample) // 2)[len(sample) // 2]


def rough_medians(values: Floats, counts: Indices | None) -> Floats:
    """Like `medians`, but return one of the values, and look only at a sample of many."""
    if counts is None or values.shape[1] >= _ROUGH_SAMPLE:
        return _each_alone(_rough_median, values, counts)
    return _middle_pair(values, is_own_row(values, counts))[1]


def typical_sizes(values: Floats, counts: Indices | None) -> Floats:
    """Like `medians`, but return `typical_size`: the median size of the values that are not 0."""
    if counts is None or values.shape[1] >= _ROUGH_SAMPLE:
        return _each_alone(typical_size, values, counts)
    is_counted = is_own_row(values, counts) & (values != 0)
    lower, upper = _middle_pair(np.abs(values), is_counted)
    return np.where(is_counted.any(axis=1), (lower + upper) / 2, 0.0)


class Sizes(NamedTuple):
    """Where each group's y lies, and how far it varies."""

    centre: PerGroup
    spread: PerGroup


def sizes_of(y: GroupRows, shares: GroupRows, robust: bool) -> Sizes:
    """Measure each group's y as `spread.spread_of` measures that of a single fit.

    The sizes are the mean and the standard deviation, weighted by the `shares`. If `robust`, they
    are the median and the typical distance from it. A constant's spread is its size.
    """
    if robust:
        counts = np.count_nonzero(shares, axis=1)
        centre = medians(y, counts)
        spread = typical_sizes(y - centre[:, None], counts)
    else:
        centre = y[:, 0] + np.vecdot(shares, y - y[:, :1])  # which is exact for a constant
        spread = np.sqrt(np.vecdot(shares, (y - centre[:, None]) ** 2))
    return Sizes(centre, np.where(spread > 0, spread, np.where(centre == 0, 1.0, np.abs(centre))))
