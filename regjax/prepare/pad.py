"""Pads rows to one of a few sizes, so that nearby row counts share a compile."""

import numpy as np

from regjax.core.geometry import Sample
from regjax.core.rows import Rows
from regjax.numerics.arrays import Floats, PerRow
from regjax.numerics.blocks import aligned_empty, each_of
from regjax.prepare.whiten import Coordinates

_LEAST_BLOCK = 16  # rows
# Blocks that stay in the cache while every lane reads them. Many rows can afford a larger last one.
_BLOCK, _LARGE_BLOCK, _MANY_ROWS = 512, 2048, 8192
_SIZES_PER_DOUBLING = 8  # which wastes at most an eighth of the work
_LEAST_PADDING_STEP = 8  # rows


def in_blocks(values: PerRow, width: int) -> Floats:
    """(blocks, width), with zeros after the last row."""
    return np.pad(values, (0, -len(values) % width)).reshape(-1, width)


def blocks(coordinates: Coordinates, y: PerRow, size: int, scale: float) -> Rows:
    """A linear model's rows, with `size` features. Zeros add nothing to a loss of the residual."""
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
    power_below = 1 << (count.bit_length() - 1)
    return count + -count % max(_LEAST_PADDING_STEP, power_below // _SIZES_PER_DOUBLING)


def padded(sample: Sample) -> Sample:
    """With copies of the last row, of weight 0: a user's function may have no value at zeros."""
    count = len(sample.y)
    extra = padded_length(count) - count
    weights = np.ones(count) if sample.weights is None else sample.weights
    return Sample(
        np.pad(sample.x, ((0, 0), (0, extra)), "edge"),
        np.pad(sample.y, (0, extra), "edge"),
        np.pad(weights, (0, extra)),
        sample.loss_settings,
    )
