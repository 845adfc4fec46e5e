"""Defines `Loss`: a loss function, with the properties that solvers and checks ask about."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from jax import Array

from regjax.config.groups import import_function
from regjax.core.reweighting import LossShape
from regjax.numerics.arrays import Floats


class Slope(NamedTuple):
    """A loss's derivative by the residual r = y - prediction, worked out by hand.

    It is r / bend, held between `low` and `high`. With a bend of 0 it jumps from one to the other
    at r = 0; with any other bend, `low` must be -`high`. Such a loss has an exact reference.
    """

    low: float
    high: float
    bend: float


class Link(Enum):
    """How a loss's predictions relate to the mean of y."""

    IDENTITY = auto()  # they are in y's own units
    UNKNOWN = auto()  # they may be logarithms, or odds


@dataclass(frozen=True)
class Loss:
    """A loss, and what is known of it.

    `function(prediction, y, **settings)` gives the mean loss. Without a `slope` it may give one
    loss a row instead, and it must be smooth. A `slope` implies a convex loss with the identity
    link, so those need not be stated beside it.
    """

    function: Callable[..., Array]
    settings: Mapping[str, float] = field(default_factory=dict)
    slope: Slope | None = None
    link: Link = Link.UNKNOWN
    is_convex: bool = False  # in the prediction, so that a linear model has no other optimum

    def __post_init__(self) -> None:
        if self.slope:
            object.__setattr__(self, "link", Link.IDENTITY)
            object.__setattr__(self, "is_convex", True)

    @property
    def is_analytic(self) -> bool:
        """Whether it is a function of the residual whose derivative was worked out by hand.

        Such a loss has a form in NumPy for the reference, and needs no tracing or trying out.
        """
        return self.slope is not None

    @property
    def traced_settings(self) -> Mapping[str, float]:
        """The settings that are passed as data. A user's loss is compiled with its own built in."""
        return self.settings if self.is_analytic else {}

    def of_size(self, size: Floats) -> Floats:
        """Compute an analytic loss at the residuals +size and -size, and average the two."""
        assert self.slope
        low, high, bend = self.slope
        if not bend:
            return size * (high - low) / 2
        steepest = np.minimum(size / bend, high)
        return steepest * (size - bend * steepest / 2)

    @property
    def is_quadratic(self) -> bool:
        return self.slope is not None and self.slope.high == math.inf

    @property
    def is_kinked(self) -> bool:
        """Whether it is straight for large residuals, as MAE and the quantile loss are.

        Huber's loss counts too, since with a small delta it is as sharp as MAE.
        """
        return self.slope is not None and self.slope.high < math.inf

    @property
    def is_piecewise_linear(self) -> bool:
        """Whether it is two straight lines, as MAE and the quantile loss are."""
        return self.slope is not None and not self.slope.bend

    @property
    def shape(self) -> LossShape:
        if self.slope is None:
            return LossShape.UNKNOWN
        return LossShape.QUADRATIC if self.is_quadratic else LossShape.KINKED

    @property
    def multiple(self) -> float:
        """The factor c of a quadratic loss c × mean r². It is 1 for any other loss."""
        return 1 / (2 * self.slope.bend) if self.slope and self.is_quadratic else 1.0


def own_loss(function: str | Callable[..., Array]) -> Loss:
    """Make a `Loss` of which nothing is known from a user's function, or from its import path."""
    return Loss(import_function(function))


def residual(prediction: Array, y: Array) -> Array:
    """Compute y - prediction, and refuse arrays of different shapes."""
    # (n, 1) against (n,) would broadcast to (n, n) and give a plausible, wrong loss.
    if prediction.shape != y.shape:
        raise ValueError(f"prediction has shape {prediction.shape}, but y has shape {y.shape}")
    return y - prediction
