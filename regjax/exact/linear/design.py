"""The reference's design matrix A, with its row weights, its ridge penalty and its factor."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import numpy as np

from regjax.errors import Undetermined
from regjax.exact.linear import twofold
from regjax.exact.linear.dependence import explain_dependence
from regjax.exact.linear.powers import Terms, make_powers
from regjax.numerics.arrays import Features, Floats, Inputs, Params, PerRow, Square
from regjax.numerics.blocks import (
    Extremes,
    Found,
    each_block,
    extremes,
    slices,
    summed,
    triangle_from_gram,
)
from regjax.numerics.tolerances import DEPENDENT


class Design:
    """The design matrix A of a fit that minimizes Σ w loss(r) / Σ w, and its triangular factor.

    The factor R has RᵀR = AᵀWA + diag(ridge_rows)². A itself is never held, but computed a block of
    rows at a time.

    The weights w are above 0 and of any scale. Under a squared loss, a ridge adds `ridge` × Σ
    (spread × params)² to the mean of r². Dependent features raise `Undetermined`.
    """

    def __init__(
        self,
        x: Inputs,
        terms: Terms,
        names: Sequence[str],
        ridge: float = 0.0,
        ddof: int = 1,
        weights: PerRow | None = None,
        ends: Extremes | None = None,
        is_penalized: bool = False,
    ) -> None:
        self.x = x
        self.has_intercept = terms[0] == ()
        self.parts = slices(len(x), len(terms))

        # The weights are kept near 1, so that no sum overflows. A power of two rounds nothing.
        self.weight_unit = 1.0 if weights is None else twofold.power_above(weights.max() / 2)
        self.weights = None if weights is None else weights / self.weight_unit
        self._roots = None if self.weights is None else np.sqrt(self.weights)
        self.total_weight = len(x) if self.weights is None else float(self.weights.sum())

        # A penalty is defined on centred powers.
        is_penalized = is_penalized or ridge > 0
        self.powers = make_powers(x, terms, self.weights, is_penalized, ends or extremes(x))
        self.spread = self._standard_deviations(ddof) if is_penalized else np.zeros(len(terms))
        # The diagonal of the rows that a ridge adds.
        self.ridge_rows = np.sqrt(ridge * self.total_weight) * self.spread

        gram = self.summed(self._gram) + np.diag(self.ridge_rows**2)
        self.r = triangle_from_gram(gram, self._least_squares_rows)
        dependent = _first_dependent(self.r)
        if dependent is not None:
            cause = explain_dependence(x, names, self.powers, self.r, dependent, ridge > 0)
            raise Undetermined(cause)
        self.inverse = np.linalg.inv(self.r)

    def block(self, rows: slice) -> Features:
        """Compute the features of these rows, without their weights."""
        return self.powers.features(self.x[rows])

    def weighted(self, values: Floats, rows: slice = slice(None)) -> Floats:
        """Multiply values by w. Their last axis runs over these rows."""
        return values if self.weights is None else values * self.weights[rows]

    def root_weighted(self, values: Floats, rows: slice = slice(None)) -> Floats:
        """Multiply values by √w, which turns weighted least squares into ordinary least squares."""
        return values if self._roots is None else values * self._roots[rows]

    def each_block(self, function: Callable[[slice], Found]) -> list[Found]:
        return each_block(function, len(self.x), len(self.powers.terms))

    def summed(self, function: Callable[[slice], Floats]) -> Floats:
        return summed(function, len(self.x), len(self.powers.terms))

    def _gram(self, rows: slice) -> Square:
        block = self.root_weighted(self.block(rows), rows)
        return block.dot(block.T)

    def _least_squares_rows(self) -> Iterator[Features]:
        for rows in self.parts:
            yield self.root_weighted(self.block(rows), rows)
        if self.ridge_rows.any():
            yield np.diag(self.ridge_rows)

    def _means(self) -> Annotated[Floats, "terms 1"]:
        sums = np.zeros((len(self.powers.terms), 1))
        for rows in self.parts:
            sums += self.weighted(self.block(rows), rows).sum(axis=1, keepdims=True)
        return sums / self.total_weight

    def _standard_deviations(self, ddof: int) -> Params:
        """Return √(Σ w (a - mean)² / Σ w × n / (n - ddof)) for each feature a, over the n rows.

        It is taken about 0 when there is no intercept to centre with.
        """
        means = self._means() if self.has_intercept else 0.0
        squares = np.zeros(len(self.powers.terms))
        for rows in self.parts:
            squares += self.weighted((self.block(rows) - means) ** 2, rows).sum(axis=1)
        mean_weight = self.total_weight / len(self.x)
        return np.sqrt(squares / (mean_weight * max(len(self.x) - ddof, 1)))


def _first_dependent(r: Square) -> int | None:
    """Find the first feature that is nearly a combination of those before it, if any is.

    R's diagonal holds each feature's distance from the span of those before it.
    """
    dependent = np.flatnonzero(np.diag(r) <= DEPENDENT * np.linalg.norm(r, axis=0))
    return int(dependent[0]) if len(dependent) else None
