"""Describes a stack of fits to the solver, as NumPy functions of their parameters.

The first axis of every array is the fit: a group, a bootstrap draw, or the only one.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np

from regjax.exact.bounds import Box
from regjax.exact.local.sizes import YSizes
from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import (
    Flags,
    GroupFeatures,
    GroupParams,
    GroupRows,
    GroupSquares,
    Indices,
    PerGroup,
)
from regjax.numerics.stacks import take

ParamFlags = Annotated[Flags, "fits parameters"]
Stacked = TypeVar("Stacked", bound=Any)


class Expansion(NamedTuple):
    """The predictions at a point of each fit, and the derivatives there."""

    fitted: GroupRows
    jacobian: GroupFeatures
    hessian: GroupSquares | None = None  # None where it is Gauss and Newton's, or has no meaning
    loss: PerGroup | None = None  # this and the rest may be left out under an analytic loss
    slopes: GroupRows | None = None  # of each row's loss, by its prediction
    curvatures: GroupRows | None = None  # their sizes, since a loss need not be convex


class Objectives(NamedTuple):
    """A stack of fits. Each function takes the positions of some fits, and a value for each."""

    y: GroupRows
    shares: GroupRows  # of each row in its fit's loss; 0 for padding
    even_shares: GroupRows  # what they would be if the rows had no weights
    evaluate: Callable[[Indices, GroupParams], tuple[GroupRows, PerGroup]]  # predictions and loss
    expand: Callable[[Indices, GroupParams], Expansion]
    flat_loss: Callable[[Indices, PerGroup], PerGroup]  # of predicting one level for every row
    loss: ExactLoss | None  # if it is analytic
    y_sizes: YSizes | None  # likewise
    box: Box  # outside which the functions may have no value
    is_linear: bool  # whether the predictions are linear in the parameters

    @property
    def kinked_loss(self) -> ExactLoss | None:
        return self.loss if self.loss and not self.loss.is_quadratic else None


def part(stacked: Stacked, positions: Indices) -> Stacked:
    """Select some fits of an array or a named tuple of arrays. Selecting all copies nothing."""
    count = len(stacked[0] if isinstance(stacked, tuple) else stacked)
    if len(positions) == count and np.array_equal(positions, np.arange(count)):
        return stacked
    select: Callable[..., Stacked] = take if isinstance(stacked, tuple) else operator.getitem
    return select(stacked, positions)
