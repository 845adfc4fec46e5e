"""The reference's form of bounds on parameters, and its account of a fit that has no optimum."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regjax.numerics.arrays import Flags, Params


class Box(NamedTuple):
    """The values that the parameters may take. A side without a bound is infinite.

    Its methods take the parameters of one fit, or those of a stack with a first axis more.
    """

    low: Params
    high: Params

    @staticmethod
    def open(size: int) -> "Box":
        return Box(np.full(size, -np.inf), np.full(size, np.inf))

    def clip(self, params: Params) -> Params:
        return np.clip(params, self.low, self.high)

    def sides(self, params: Params) -> Params:
        """Give -1 for a parameter on its lower bound, 1 on its upper one, and 0 between them."""
        return np.where(params <= self.low, -1.0, params >= self.high)

    def touches(self, params: Params) -> Flags:
        return self.sides(params) != 0

    def ahead(self, direction: Params) -> Params:
        """The bound that each parameter moves towards."""
        return np.where(direction > 0, self.high, self.low)

    def advance(self, params: Params, step: Params) -> Params:
        """Take the step, or as much of it as leads exactly onto the first bound in its way."""
        ahead = self.ahead(step)
        shares = np.where(step == 0, np.inf, (ahead - params) / step)
        share = np.minimum(shares.min(axis=-1, keepdims=True), 1.0)
        return np.where(shares <= share, ahead, self.clip(params + share * step))


@dataclass(frozen=True)
class Runaway:
    """The loss falls for ever as these parameters grow, so there is no optimum."""

    rising: tuple[str, ...]  # towards infinity
    falling: tuple[str, ...]  # towards minus infinity
    leader: str | None  # one of them, which may hold the others back if it is bounded
    separates_rows: bool = False  # whether it is because the model can separate the rows
