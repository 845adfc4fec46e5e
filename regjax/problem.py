"""Defines the problem to be solved, which training and the reference then solve independently."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regjax.core.losses import Loss
from regjax.core.penalties import NO_PENALTY, Penalty
from regjax.data.dataset import Dataset
from regjax.models.basis import FittedBasis
from regjax.models.families import Model
from regjax.numerics.arrays import Floats, Inputs, PerRow
from regjax.numerics.blocks import Extremes, extremes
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

    @property
    def column_names(self) -> list[str]:
        """The names of `columns`."""
        model = self.model
        return list(model.names[model.has_intercept :]) if model.basis else self.data.names

    @cached_property
    def fitted_basis(self) -> FittedBasis | None:
        """The model's basis, if it has one, with what it learns from this problem's rows."""
        basis, data = self.model.basis, self.data
        return basis.fitted_to(data.x, data.indicators, len(self.column_names)) if basis else None

    @cached_property
    def columns(self) -> Inputs:
        """What a linear model's terms are products of: x, or the features of its basis."""
        basis = self.fitted_basis
        return basis.checked_columns(self.data.x, self.column_names) if basis else self.data.x

    @cached_property
    def column_extremes(self) -> Extremes:
        return extremes(self.columns) if self.model.basis else self.data.extremes

    @property
    def basis_checksum(self) -> int:
        """A checksum of the basis's features, which shows a resumed run that its code changed."""
        return zlib.crc32(self.columns.tobytes()) if self.model.basis else 0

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
