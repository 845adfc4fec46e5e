"""The passes over the rows that all runs of a linear model share: its features, factored."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regjax.models.newton import NewtonBasis, newton_basis
from regjax.numerics.arrays import Features, Floats, Params, PerRow, Square
from regjax.numerics.blocks import (
    MANY_VALUES,
    mean_square,
    slices,
    summed,
    triangle,
    triangle_from_gram,
)
from regjax.prepare.scales import centre_of
from regjax.problem import Problem

_WELL_CONDITIONED = 20  # up to which the normal equations are right to 1e-13
_NOISY = 1e-4  # of y's variance: a remainder this large does not cancel


class Projection(NamedTuple):
    """Values as a combination of the features."""

    weights: Params
    remainder: float  # the mean square that the features leave


@dataclass(frozen=True)
class Factor:
    """With N the features in `basis`, and any ridge rows under them, NᵀN / n = rᵀr."""

    problem: Problem
    basis: NewtonBasis
    centre: float  # what is taken from y: its mean or median, if the model has an intercept
    r: Square
    inverse: Square
    unpenalized: Square  # the factor without the ridge rows
    ridge_rows: Square | None
    deviations: Params | None  # with a penalty: the features', which turn weights into β
    y_moments: Params  # Nᵀy / n, of the centred y

    def project(
        self, values: PerRow, guess: Params, on_ridge_rows: Params | None = None
    ) -> Projection:
        """One pass that refines a guess. What a close one leaves is free of cancellation.

        The values `on_ridge_rows` are 0 unless they are given.
        """
        problem = self.problem

        def of_block(rows: slice) -> Floats:
            features = _weighted_features(problem, self.basis, rows)
            left = _weighted(problem, values[rows], rows) - guess @ features
            return np.append(features.dot(left), left @ left)

        sums = summed(of_block, problem.count, len(guess)) / problem.count
        moments, square = sums[:-1], float(sums[-1])
        if self.ridge_rows is not None:
            left = (0.0 if on_ridge_rows is None else on_ridge_rows) - guess @ self.ridge_rows
            moments += self.ridge_rows @ left
            square += float(left @ left)
        turned = moments @ self.inverse
        return Projection(guess + self.inverse @ turned, max(square - float(turned @ turned), 0.0))

    def project_y(self) -> Projection:
        """Many rows are spared the second pass, where the first has lost no digits that matter."""
        turned, y = self.y_moments @ self.inverse, self.problem.data.y - self.centre
        guess = self.inverse @ turned
        if y.size * len(guess) >= MANY_VALUES:
            square = mean_square(y, self.problem.weights)
            condition = np.linalg.cond(self.r / np.linalg.norm(self.r, axis=0))
            if condition <= _WELL_CONDITIONED and turned @ turned < (1 - _NOISY) * square:
                return Projection(guess, square - float(turned @ turned))
        return self.project(y, guess)


def _weighted(problem: Problem, values: Floats, rows: slice) -> Floats:
    return values if problem.root_weights is None else values * problem.root_weights[rows]


def _weighted_features(problem: Problem, basis: NewtonBasis, rows: slice) -> Features:
    return _weighted(problem, basis.of_columns(problem.columns[rows]), rows)


def column_moments(problem: Problem) -> tuple[Floats, Floats]:
    """The means and deviations that z-score x. A model without an intercept is never centred."""
    x, weights, count = problem.columns, problem.weights, problem.count
    means = np.zeros(x.shape[1])
    if problem.model.has_intercept:
        means = np.average(x, axis=0, weights=weights)
    squares = [
        np.average((column - mean) ** 2, weights=weights) for column, mean in zip(x.T, means)
    ]
    return means, np.sqrt(np.array(squares) * count / max(count - problem.ddof, 1))


def feature_moments(problem: Problem, factor: Square) -> tuple[Params, Params]:
    """The features' means and deviations, from their factor, whose first row has the means."""
    correction = np.sqrt(problem.count / max(problem.count - problem.ddof, 1))
    if not problem.model.has_intercept:
        return np.zeros(len(factor)), correction * np.linalg.norm(factor, axis=0)
    return factor[0].copy(), correction * np.linalg.norm(factor[1:], axis=0)


def factor(problem: Problem) -> Factor:
    assert problem.model.terms is not None
    basis = newton_basis(problem.columns, problem.model.terms, problem.fitted_basis)
    centre = float(centre_of(problem))
    if problem.penalty.is_active:  # it is defined on powers of the z-scored columns
        basis = basis.shifted(*column_moments(problem))

    size = len(basis.terms)

    def moments_of(rows: slice) -> Floats:
        features = _weighted_features(problem, basis, rows)
        y = _weighted(problem, problem.data.y[rows] - centre, rows)
        return np.vstack([features.dot(features.T), features.dot(y)])

    def blocks() -> Iterator[Features]:
        return (_weighted_features(problem, basis, rows) for rows in slices(problem.count, size))

    moments = summed(moments_of, problem.count, size)
    gram, y_moments = moments[:-1], moments[-1]
    unpenalized = triangle_from_gram(gram, blocks) / np.sqrt(problem.count)
    r, ridge_rows, deviations = unpenalized, None, None
    if problem.penalty.is_active:
        _, deviations = feature_moments(problem, unpenalized)
    if deviations is not None and problem.penalty.ridge:
        ridge_rows = np.diag(np.sqrt(problem.penalty.ridge) * deviations)
        stacked = [unpenalized.T, ridge_rows]
        r = triangle(lambda: stacked)
    return Factor(
        problem=problem,
        basis=basis,
        centre=centre,
        r=r,
        inverse=np.linalg.inv(r),
        unpenalized=unpenalized,
        ridge_rows=ridge_rows,
        deviations=deviations,
        y_moments=y_moments / problem.count,
    )
