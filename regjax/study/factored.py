"""The passes over the rows that all runs of one model share: its exact solution, and its factorization."""

from collections.abc import Iterator, Sequence

import numpy as np

from regjax.blocks import slices, triangle
from regjax.errors import InputError
from regjax.exact.design import Design
from regjax.exact.losses import Loss
from regjax.exact.robust import robust_fit
from regjax.exact.squares import least_squares
from regjax.models.basis import newton_basis
from regjax.models.functions import Terms


def refuse_extremes(x: np.ndarray, y: np.ndarray, terms: Terms, names: Sequence[str]) -> None:
    """Squares of these sizes would leave the range of float64."""
    degrees = [max(term.count(column) for term in terms) for column in range(x.shape[1])]
    for name, values, degree, most in [
        *zip(names, x.T, degrees, [140] * len(names)),
        ("y", y, 1, 70),
    ]:
        size = max(values.max(), -values.min())
        if size and degree * abs(np.log10(size)) > most:
            raise InputError(
                f"'{name}' reaches {size:.3g}, too extreme for its power {degree} in float64. Rescale it."
            )


class Factored:
    """With N the features in `basis`, and any ridge rows under them, NᵀN / n = rᵀr."""

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        terms: Terms,
        names: Sequence[str],
        loss: Loss,
        l2: float,
        ddof: int,
    ) -> None:
        self.x, self.y, self.terms, self.names, self.ddof = x, y, terms, names, ddof
        self.intercept, self.squared = terms[0] == (), loss.high == np.inf
        self.parts = slices(len(y), len(terms))
        design = Design(x, terms, names, l2, ddof)
        self.solution = least_squares(design, y) if self.squared else robust_fit(design, y, loss)
        self.unit = loss.gap_unit(y, self.solution.residuals)

        self.basis = newton_basis(x, terms)
        if l2:
            self.basis = self.basis.shifted(*self.column_moments())
        self.r = self.unpenalized = triangle(self._features) / np.sqrt(len(y))
        self.penalty = np.diag(np.sqrt(l2) * self.moments(np.eye(len(terms)))[1]) if l2 else None
        if self.penalty is not None:
            stacked = [self.unpenalized.T, self.penalty]
            self.r = triangle(lambda: stacked)
        self.inverse = np.linalg.inv(self.r)
        self.centre = 0.0
        if self.intercept:
            self.centre = (
                y[0] if y.min() == y.max() else float(y.mean() if self.squared else np.median(y))
            )
        self.exact_fit = self.solution.fitted + (self.solution.level - self.centre)
        self.weights, self.remainders = self._project(l2)
        size = np.mean(self.exact_fit**2) + self.unit * self.squared
        self.spans_exact_fit = bool(self.remainders[1] <= 1e-14 * size)

    def _features(self) -> Iterator[np.ndarray]:
        return (self.basis.features(self.x[rows]) for rows in self.parts)

    def column_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """What z-scores x. A model without an intercept is never centred."""
        means = self.x.mean(axis=0) * self.intercept
        squares = np.array([np.sum((column - mean) ** 2) for column, mean in zip(self.x.T, means)])
        return means, np.sqrt(squares / max(len(self.y) - self.ddof, 1))

    def moments(self, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and standard deviations of the features N @ change, read off the factor."""
        factor, rows = self.unpenalized @ change, len(self.y)
        deviations = np.linalg.norm(factor[int(self.intercept) :], axis=0) * np.sqrt(
            rows / max(rows - self.ddof, 1)
        )
        return factor[0] * self.intercept, deviations

    def _project(self, l2: float) -> tuple[np.ndarray, np.ndarray]:
        """The centred y and the exact fit in the features' span: (2, terms) weights, and the mean squares left.

        The second remainder compares the features with the exact fit on every original row.
        """
        weights, rows = np.zeros((2, len(self.terms))), len(self.y)
        for _ in range(
            2
        ):  # the second pass refines, and measures what is left without cancellation
            moments, squares = np.zeros_like(weights), np.zeros(2)
            for part, block in zip(self.parts, self._features()):
                left = (
                    np.stack([self.y[part] - self.centre, self.exact_fit[part]]) - weights @ block
                )
                moments += left @ block.T / rows
                squares += np.einsum("ij,ij->i", left, left) / rows
            if self.penalty is not None:
                left = (
                    np.sqrt(l2) * np.outer([0, 1], self.solution.penalized) - weights @ self.penalty
                )
                moments += left @ self.penalty
                squares += np.sum(left**2, axis=1)
            turned = moments @ self.inverse
            weights += turned @ self.inverse.T
        return weights, np.maximum(squares - np.sum(turned**2, axis=1), 0)
