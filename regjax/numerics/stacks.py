"""Arithmetic on stacks of small problems, whose first axis is the group.

LAPACK takes a microsecond to begin on each matrix, which is longer than a small one needs.
"""

from typing import Annotated, Any, NamedTuple, TypeVar, cast

import numpy as np

from regjax.numerics.arrays import (
    Flags,
    GroupFeatures,
    GroupParams,
    GroupRows,
    GroupSquares,
    Indices,
    PerGroup,
)

# A column this close to the others' span (as in R's lm) leaves no digits to judge a run by.
DEPENDENT = 1e-7
INVOLVED = 1e-3  # a parameter's share of a direction, from which it is named

Stacked = TypeVar("Stacked", bound=NamedTuple)


def take(stacked: Stacked, groups: Indices | Flags | slice) -> Stacked:
    """Of a named tuple of arrays, the part that belongs to these groups."""

    def part(each: Any) -> object:
        if isinstance(each, tuple):
            return take(cast(NamedTuple, each), groups)
        return None if each is None else each[groups]

    return stacked._make(map(part, stacked))


def gathered(parts: list[Stacked], positions: list[Indices]) -> Stacked:
    """One named tuple of arrays from several, each with the positions of its groups."""
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.concatenate(positions))
    return parts[0]._make(np.concatenate(arrays)[order] for arrays in zip(*parts))


class Orthonormal(NamedTuple):
    """q = rootᵀ @ columns. Both are 0 for a column that adds nothing to those before it."""

    q: GroupFeatures
    root: GroupSquares
    is_dependent: Annotated[Flags, "groups columns"]  # each that is involved in such a one


def orthonormal(columns: GroupFeatures) -> Orthonormal:
    """By modified Gram-Schmidt. A column that is not finite counts as zeros."""
    groups, count, rows = columns.shape
    largest = np.sqrt(np.vecdot(columns, columns)).T
    is_usable = np.isfinite(largest) & (largest > 0)
    # Each column is followed by its recipe, which goes through the same steps.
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
    """The solutions, and each least pivot: above 0 only for a positive definite matrix."""
    table = np.concatenate([matrices, vectors[..., None]], axis=2).transpose(1, 2, 0).copy()
    least = np.full(len(vectors), np.inf)
    for index in range(len(table)):
        least = np.minimum(least, table[index, index])
        pivot_row = table[index] / table[index, index]
        table -= table[:, index, None] * pivot_row
        table[index] = pivot_row
    return table[:, -1].T, least


def quantiles(values: GroupRows, shares: GroupRows, share_below: float) -> PerGroup:
    order = np.argsort(values, axis=1)
    reached = np.take_along_axis(shares, order, axis=1).cumsum(axis=1)
    position = np.argmax(reached >= share_below * reached[:, -1:], axis=1)
    groups = np.arange(len(values))
    return values[groups, order[groups, position]]


class Sizes(NamedTuple):
    """Of each group's y."""

    centre: PerGroup
    spread: PerGroup


def sizes_of(y: GroupRows, shares: GroupRows, robust: bool) -> Sizes:
    """The mean and the standard deviation, or the median and the typical distance from it.

    A constant's spread is its size.
    """
    if robust:
        centre = quantiles(y, shares, 0.5)
        distances = np.abs(y - centre[:, None])
        spread = quantiles(distances, ((shares > 0) & (distances > 0)).astype(float), 0.5)
        spread = np.where(spread > 0, spread, distances.max(axis=1))
    else:
        centre = y[:, 0] + np.vecdot(shares, y - y[:, :1])  # which is exact for a constant
        spread = np.sqrt(np.vecdot(shares, (y - centre[:, None]) ** 2))
    return Sizes(centre, np.where(spread > 0, spread, np.where(centre == 0, 1.0, np.abs(centre))))
