"""Groups as stacks of equal length, in batches that fit a memory budget."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np

from regjax.core.lanes import Tiles
from regjax.data.groups import Grouped
from regjax.numerics.arrays import Floats, GroupRows, Indices, PerGroup
from regjax.numerics.spacing import power_of_two_below
from regjax.prepare.pad import padded_length

_BATCH_NUMBERS = 2**18  # in a batch's Jacobians. Its work holds some twenty arrays of that size
_CALL_ROWS = 4096  # of all the lanes of a tile together, which then stay in the cache
_WIDEST, _NARROWEST = 128, 16  # lanes
_FREE_PADDING = 100_000  # rows, whose work takes less time than another length's compile
_BRIEF_ROWS = 20_000  # which take less time than optimizing their programs would


class GroupBatch(NamedTuple):
    """Groups that are padded to one length. Batches of the same length share their programs."""

    groups: Indices
    length: int
    tiles: Tiles
    is_first: bool  # of its length


def _of_like_length(counts: Indices, can_pad: bool) -> Iterator[tuple[Indices, int]]:
    """Positions, and the length that they share. Padding at most doubles all but a little work."""
    order = np.argsort(-counts, kind="stable")
    while len(order):
        sizes = counts[order]
        if can_pad:
            length = padded_length(int(sizes[0]))
            fits = (2 * sizes >= length) | (np.cumsum(length - sizes) <= _FREE_PADDING)
        else:
            length, fits = int(sizes[0]), sizes == sizes[0]
        taken = max(np.count_nonzero(fits), 1)
        yield np.sort(order[:taken]), length
        order = order[taken:]


def cut_batches(counts: Indices, parameters: int, can_pad: bool) -> list[GroupBatch]:
    """Of the groups that have enough rows. Every machine cuts them alike, and so can resume."""
    enough, batches = np.flatnonzero(counts >= parameters), []
    for positions, length in _of_like_length(counts[enough], can_pad):
        wanted = max(1 << (len(positions) - 1).bit_length(), _NARROWEST)
        width = min(power_of_two_below(_CALL_ROWS // length), _WIDEST, wanted)
        most = power_of_two_below(_BATCH_NUMBERS // (width * length * max(parameters, 4)))
        needed = -(-len(positions) // width)
        count = -(-needed // most)
        count = min(count + count % 2, needed) if count > 1 else 1  # so that two cores share them
        most = min(most, 2 * power_of_two_below(needed - 1)) if needed > 1 else 1
        tiles = Tiles(width, most, is_brief=len(positions) * length <= _BRIEF_ROWS)
        for number, part in enumerate(np.array_split(enough[positions], count)):
            batches.append(GroupBatch(part, length, tiles, is_first=number == 0))
    return batches


class Stack(NamedTuple):
    """Padding repeats a group's own rows, since a user's function may have no value at others."""

    x: Annotated[Floats, "groups columns rows"]
    y: GroupRows
    shares: GroupRows  # of each row in its group's loss; 0 for padding
    counts: Indices
    mean_weight: PerGroup


def stack_rows(grouped: Grouped, groups: Indices, length: int) -> Stack:
    data, counts = grouped.data, grouped.counts[groups]
    rows = grouped.padded_rows(groups, length)
    weights = 1.0 * (np.arange(length) < counts[:, None])
    if data.weights is not None:
        weights *= data.weights[rows]
    totals = weights.sum(axis=1)
    x = np.ascontiguousarray(data.x.T[:, rows].swapaxes(0, 1))
    return Stack(x, data.y[rows], weights / totals[:, None], counts, totals / counts)
