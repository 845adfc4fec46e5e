"""Factors the features of a linear model, once for all the runs that share its rows.

The triangular factor r is what whitens the features and compresses the rows.
"""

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

# Up to this condition number, the normal equations are right to 1e-13.
_WELL_CONDITIONED = 20
# A remainder of at least this share of y's variance can be found by subtraction.
_NOISY = 1e-4


class Projection(NamedTuple):
    """The least-squares fit of some values by the features."""

    weights: Params
    remainder: float  # the mean square that the features leave


@dataclass(frozen=True)
class Factor:
    """The triangular factor of a linear model's features, with what was computed beside it.

    If N holds the weighted features in `basis`, with any ridge rows under them, NᵀN / n = rᵀr.
    """

    problem: Problem
    basis: NewtonBasis
    centre: float  # what is subtracted from y: its mean or median, if the model has an intercept
    r: Square
    inverse: Square  # of r
    unpenalized: Square  # the factor without the ridge rows
    ridge_rows: Square | None  # extra rows whose squared residuals add up to the ridge penalty
    deviations: Params | None  # of the features, if there is a penalty: β = deviations × weights
    y_moments: Params  # Nᵀy / n, of the centred y

    def project(
        self, values: PerRow, guess: Params, on_ridge_rows: Params | None = None
    ) -> Projection:
        """Fit the values by least squares, in one pass over the rows that refines a guess.

        The pass works on what the guess leaves, so a close guess avoids cancellation. The values
        `on_ridge_rows` are 0 unless they are given.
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
        whitened = moments @ self.inverse
        return Projection(
            guess + self.inverse @ whitened, max(square - float(whitened @ whitened), 0.0)
        )

    def project_y(self) -> Projection:
        """Fit the centred y by least squares.

        With many rows, the pass that refines the fit is skipped if the normal equations have lost
        no digits that matter.
        """
        whitened, y = self.y_moments @ self.inverse, self.problem.data.y - self.centre
        guess = self.inverse @ whitened
        if y.size * len(guess) >= MANY_VALUES:
            square = mean_square(y, self.problem.weights)
            condition = np.linalg.cond(self.r / np.linalg.norm(self.r, axis=0))
            if condition <= _WELL_CONDITIONED and whitened @ whitened < (1 - _NOISY) * square:
                return Projection(guess, square - float(whitened @ whitened))
        return self.project(y, guess)


def _weighted(problem: Problem, values: Floats, rows: slice) -> Floats:
    return values if problem.root_weights is None else values * problem.root_weights[rows]


def _weighted_features(problem: Problem, basis: NewtonBasis, rows: slice) -> Features:
    return _weighted(problem, basis.of_columns(problem.columns[rows]), rows)


def column_moments(problem: Problem) -> tuple[Floats, Floats]:
    """Return the means and deviations that z-score the columns. Only an intercept allows a mean."""
    x, weights, count = problem.columns, problem.weights, problem.count
    means = np.zeros(x.shape[1])
    if problem.model.has_intercept:
        means = np.average(x, axis=0, weights=weights)
    squares = [
        np.average((column - mean) ** 2, weights=weights) for column, mean in zip(x.T, means)
    ]
    return means, np.sqrt(np.array(squares) * count / max(count - problem.ddof, 1))


def feature_moments(problem: Problem, factor: Square) -> tuple[Params, Params]:
    """Read the features' means and standard deviations off their triangular factor.

    With an intercept, the factor's first row holds the means.
    """
    correction = np.sqrt(problem.count / max(problem.count - problem.ddof, 1))
    if not problem.model.has_intercept:
        return np.zeros(len(factor)), correction * np.linalg.norm(factor, axis=0)
    return factor[0].copy(), correction * np.linalg.norm(factor[1:], axis=0)


def factor(problem: Problem) -> Factor:
    """Choose a linear model's Newton basis, and factor its features in blocks of rows."""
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
