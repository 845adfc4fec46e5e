"""Penalties on the size of a linear model's coefficients.

A penalty is a function of β, the coefficients of the standardized features. The intercept is never
among them. It is added to the mean squared error, and halved with it under `half_mse`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.numerics.arrays import Floats, Params, Square


@dataclass(frozen=True)
class Penalty:
    """A convex penalty: `function(β, **settings)` plus `ridge` × Σ β².

    `function` is written in JAX, and is 0 at β = 0. `proximal(β, step, **settings)` gives the point
    b that minimizes `step` × function(b) + ½ Σ (b - β)². Training differentiates the first, and the
    reference uses only the second to find the optimum, so each checks the other.

    The ridge is kept apart because it is the same as further rows of data. That lets a squared loss
    keep its closed-form solution and its compressed rows.
    """

    function: Callable[..., Array] | None = None
    proximal: Callable[..., Floats] | None = None
    settings: Mapping[str, float] = field(default_factory=dict)
    is_smooth: bool = True
    ridge: float = 0.0

    @property
    def is_active(self) -> bool:
        return self.function is not None or self.ridge > 0

    @property
    def is_quadratic(self) -> bool:
        """Whether it is at most a ridge."""
        return self.function is None

    def with_ridge(self, ridge: float) -> "Penalty":
        return replace(self, ridge=self.ridge + ridge)

    def beyond_ridge(self, beta: Params) -> float:
        """Compute the penalty without its ridge: the value of `function`, or 0 if there is none."""
        return float(self.function(beta, **self.settings)) if self.function else 0.0

    def value(self, beta: Params) -> float:
        return self.ridge * float(beta @ beta) + self.beyond_ridge(beta)

    def proximal_step(self, beta: Params, step: float) -> Params:
        """Apply the proximal operator of `function`, which leaves the ridge out."""
        assert self.proximal
        return np.asarray(self.proximal(beta, step, **self.settings), float)


NO_PENALTY = Penalty()


class PenaltyTerms(NamedTuple):
    """The arrays with which the loop adds a penalty, in the parameters that it steps."""

    ridge_rows: Square | None  # add |ridge_rows @ params|²; None if the data's rows hold them
    standardizing: Floats | None = None  # β = standardizing @ params, for a penalty's function
    multiplier: float | Floats = 1.0  # puts that function on the loss's scale

    def value(self, function: Callable[[Array], Array] | None, params: Floats | Array) -> Array:
        """Compute |ridge_rows @ params|² + multiplier × function(standardizing @ params)."""
        total = jnp.zeros(())
        if self.ridge_rows is not None:
            total += jnp.sum((self.ridge_rows @ params) ** 2)
        if function and self.standardizing is not None:
            total += self.multiplier * function(jnp.asarray(self.standardizing @ params))
        return total
