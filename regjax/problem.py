"""What is to be fitted. Training and the reference both start from here, and go separate ways."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regjax.arrays import PerRow
from regjax.core.losses import Loss
from regjax.data.dataset import Dataset
from regjax.models.families import Model


@dataclass(frozen=True)
class Problem:
    """Minimize the weighted mean loss of the model on the data, plus any ridge penalty."""

    model: Model
    loss: Loss
    data: Dataset
    l2: float = 0.0
    ddof: int = 1  # of the standard deviations that the penalty and the scaling use

    @property
    def is_convex(self) -> bool:
        """Whether it is known to be: then its one optimum can be found exactly."""
        return self.model.terms is not None and self.loss.slope is not None

    @property
    def count(self) -> int:
        return len(self.data.y)

    @cached_property
    def root_weights(self) -> PerRow | None:
        return None if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def weights(self) -> PerRow | None:
        """With a mean of 1."""
        weights = self.data.weights
        return None if weights is None else weights / weights.mean()
