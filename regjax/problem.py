"""Defines the problem to be solved, which training and the reference then solve independently."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regjax.core.losses import Loss
from regjax.core.penalties import NO_PENALTY, Penalty
from regjax.data.dataset import Dataset
from regjax.models.families import Model
from regjax.numerics.arrays import Floats, PerRow
from regjax.traits import Traits


@dataclass(frozen=True)
class Problem:
    """The task of minimizing the model's weighted mean loss on the data, plus the penalty."""

    model: Model
    loss: Loss
    data: Dataset
    penalty: Penalty = NO_PENALTY
    ddof: int = 1  # the penalty's and the scaling's standard deviations divide by n - ddof

    @property
    def is_linear(self) -> bool:
        return self.model.terms is not None

    @property
    def traits(self) -> Traits:
        return Traits.of(self.is_linear, self.loss, self.penalty)

    @property
    def is_convex(self) -> bool:
        """Whether it is known to be convex, so that any local optimum is the global one."""
        return self.is_linear and self.loss.is_convex

    @property
    def is_analytic(self) -> bool:
        """Whether the model is linear and the loss is analytic.

        Such a problem is convex. It is solved before training, without JAX, and its rows can be
        compressed or screened. Any other is traced, and solved from a starting point.
        """
        return self.is_linear and self.loss.is_analytic

    def penalized(self, by_term: Floats) -> Floats:
        """Drops the intercept's entry from the first axis, since that term is never penalized."""
        return by_term[1:] if self.model.has_intercept else by_term

    @property
    def count(self) -> int:
        """The number of rows."""
        return len(self.data.y)

    @cached_property
    def root_weights(self) -> PerRow | None:
        return None if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def weights(self) -> PerRow | None:
        """The rows' weights, scaled to a mean of 1, or None if there are none."""
        weights = self.data.weights
        return None if weights is None else weights / weights.mean()
