"""Cuts the groups into batches that fit a memory budget, and pads each batch into one stack."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np

from regjax.core.lanes import Tiles
from regjax.data.groups import Grouped
from regjax.numerics.arrays import Floats, GroupRows, Indices, PerGroup
from regjax.numerics.spacing import power_of_two_below
from regjax.prepare.pad import padded_length

# The most numbers in a batch's Jacobians. Fitting it holds some twenty arrays of that size.
_BATCH_NUMBERS = 2**18
# The most rows in all the lanes of a tile together, so that they stay in the cache.
_CALL_ROWS = 4096
# The most lanes in a tile.
_WIDEST = 128
# A tile has this many lanes even for fewer groups, so that small batches share a compile.
_NARROWEST = 16
# This many rows of padding take less time than compiling for another length.
_FREE_PADDING = 100_000
# Up to this many rows, training takes less time than optimizing its compiled program would.
_BRIEF_ROWS = 20_000


class GroupBatch(NamedTuple):
    """Groups that are padded to one length. Batches of the same length share their programs."""

    groups: Indices
    length: int
    tiles: Tiles
    is_first: bool  # whether it is the first batch of its length


def _of_like_length(counts: Indices, can_pad: bool) -> Iterator[tuple[Indices, int]]:
    """Yield sets of groups that can be padded to one length, each with that length.

    Padding may at most double a group's rows, beyond a small allowance for the whole set.
    """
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
    """Cut the groups that have enough rows into batches.

    The cut does not depend on the machine, so that another machine can resume the work.
    """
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
    """The rows of several groups, padded to one length.

    A group's own rows come first. Its padding repeats them, since a user's function may have no
    value at any others.
    """

    x: Annotated[Floats, "groups columns rows"]
    y: GroupRows
    shares: GroupRows  # of each row in its group's loss; 0 for padding
    counts: Indices
    mean_weight: PerGroup


def stack_rows(grouped: Grouped, groups: Indices, length: int) -> Stack:
    """Gather the rows of these groups into a stack of this length."""
    data, counts = grouped.data, grouped.counts[groups]
    rows = grouped.padded_rows(groups, length)
    weights = 1.0 * (np.arange(length) < counts[:, None])
    if data.weights is not None:
        weights *= data.weights[rows]
    totals = weights.sum(axis=1)
    x = np.ascontiguousarray(data.x.T[:, rows].swapaxes(0, 1))
    return Stack(x, data.y[rows], weights / totals[:, None], counts, totals / counts)
