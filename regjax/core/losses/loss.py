"""What a loss is, and what can be true of it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jax import Array

from regjax.arrays import Floats
from regjax.config.groups import import_function
from regjax.core.reweighting import Shape


class Slope(NamedTuple):
    """A loss's derivative by the residual r = y - prediction, worked out by hand.

    It is r / bend, held between `low` and `high`. With a bend of 0 it jumps from one to the other
    at r = 0; with any other bend, `low` must be -`high`. Such a loss has an exact reference.
    """

    low: float
    high: float
    bend: float

    def loss_of_size(self, size: Floats) -> Floats:
        """Of a residual this large, on either side."""
        if not self.bend:
            return size * (self.high - self.low) / 2
        steepest = np.minimum(size / self.bend, self.high)
        return steepest * (size - self.bend * steepest / 2)


@dataclass(frozen=True)
class Loss:
    """`function(prediction, y, **settings)` gives the mean loss, or without a `slope` one a row.

    A loss without a `slope` must be smooth, and is judged against a local optimum.
    """

    function: Callable[..., Array]
    settings: Mapping[str, float] = field(default_factory=dict)  # new values need no new compile
    slope: Slope | None = None

    @property
    def is_quadratic(self) -> bool:
        return self.slope is not None and self.slope.high == math.inf

    @property
    def is_kinked(self) -> bool:
        """Huber's loss counts: with a small delta it is as sharp as MAE."""
        return self.slope is not None and self.slope.high < math.inf

    @property
    def shape(self) -> Shape:
        if self.slope is None:
            return Shape.UNKNOWN
        return Shape.QUADRATIC if self.is_quadratic else Shape.KINKED

    @property
    def multiple(self) -> float:
        """A quadratic loss is this many times the mean r². Any other has 1."""
        return 1 / (2 * self.slope.bend) if self.slope and self.is_quadratic else 1.0


def own_loss(function: str | Callable[..., Array]) -> Loss:
    return Loss(import_function(function))


def residual(prediction: Array, y: Array) -> Array:
    # (n, 1) against (n,) would broadcast to (n, n) and give a plausible, wrong loss.
    if prediction.shape != y.shape:
        raise ValueError(f"prediction has shape {prediction.shape}, but y has shape {y.shape}")
    return y - prediction
