"""Pads rows to one of a few sizes, so that nearby row counts share a compile."""

import numpy as np

from regjax.core.geometry import Sample
from regjax.core.rows import Rows
from regjax.numerics.arrays import Floats, PerRow
from regjax.numerics.blocks import aligned_empty, each_of
from regjax.prepare.whiten import Coordinates

# The fewest rows in a block.
_LEAST_BLOCK = 16
# The usual rows in a block, which then stays in the cache while every lane reads it.
_BLOCK = 512
# The rows in a block from `_MANY_ROWS` on, where the padding of the last block matters less.
_LARGE_BLOCK = 2048
_MANY_ROWS = 8192
# How many padded lengths lie between two powers of two. Padding wastes at most one such share.
_SIZES_PER_DOUBLING = 8
# Every padded length is a multiple of this.
_LEAST_PADDING_STEP = 8


def in_blocks(values: PerRow, width: int) -> Floats:
    """Reshape the values to (blocks, width), with zeros after the last row."""
    return np.pad(values, (0, -len(values) % width)).reshape(-1, width)


def blocks(coordinates: Coordinates, y: PerRow, size: int, scale: float) -> Rows:
    """Lay out a linear model's training rows in blocks of equal width, with `size` features.

    The padding is zeros, which add nothing to a loss of the residual.
    """
    problem = coordinates.factor.problem
    count = problem.count
    next_power_of_two = 1 << (count - 1).bit_length()
    largest = _BLOCK if count < _MANY_ROWS else _LARGE_BLOCK
    width = min(max(_LEAST_BLOCK, next_power_of_two), largest)
    y_blocks = in_blocks(y, width)
    x, terms = aligned_empty((len(y_blocks), size, width)), len(coordinates.mix)
    x[-1], x[:, terms:] = 0, 0

    def fill(block: int) -> None:
        rows = problem.data.x[block * width :][:width]
        x[block, :terms, : len(rows)] = coordinates.features(rows)

    each_of(fill, range(len(x)), x.size)
    weights = None if problem.weights is None else in_blocks(problem.weights, width)
    return Rows(x, y_blocks, scale * width / count, weights)


def padded_length(count: int) -> int:
    """Round a count of rows up to the next of the lengths that compiles are made for."""
    power_below = 1 << (count.bit_length() - 1)
    return count + -count % max(_LEAST_PADDING_STEP, power_below // _SIZES_PER_DOUBLING)


def padded(sample: Sample) -> Sample:
    """Pad with copies of the last row at weight 0, since a user's function may fail at zeros."""
    count = len(sample.y)
    extra = padded_length(count) - count
    weights = np.ones(count) if sample.weights is None else sample.weights
    return Sample(
        np.pad(sample.x, ((0, 0), (0, extra)), "edge"),
        np.pad(sample.y, (0, extra), "edge"),
        np.pad(weights, (0, extra)),
        sample.loss_settings,
    )
