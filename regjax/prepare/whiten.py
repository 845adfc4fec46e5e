"""The coordinates that a linear model trains in, and the conversions to and from them.

A linear model has three kinds of numbers. Its coefficients are in the user's units. Its weights
multiply the features of its Newton basis. Its parameters are what the optimizer steps, and the
option `scaling` chooses them: `whiten` makes their features orthonormal, `standard` z-scores them,
and `none` keeps the coefficients.
"""

from dataclasses import dataclass

import numpy as np

from regjax.config.options import Scaling
from regjax.core.penalties import PenaltyTerms
from regjax.numerics.arrays import Features, Floats, Inputs, Params, Square
from regjax.numerics.blocks import mean_square
from regjax.prepare.factor import Factor, column_moments, feature_moments
from regjax.prepare.scales import step_spread


@dataclass(frozen=True)
class Coordinates:
    """One choice of training parameters for a linear model.

    The parameters p predict offset + scale × (N @ mix) @ p, where N holds the factor's features.
    """

    factor: Factor
    is_raw: bool  # whether p are the user's own coefficients
    offset: float
    scale: float
    mix: Square
    to_user: Square

    @property
    def intercept(self) -> Params:
        """The vector with 1 in the intercept's place, and 0 elsewhere."""
        return np.eye(len(self.mix))[0]

    def penalty_terms(self, size: int, loss_scale: float, with_ridge: bool) -> PenaltyTerms | None:
        """Return what the loop needs to add the penalty to its loss, or None if it needs nothing.

        That loss is multiplied by `loss_scale`, and its parameters are padded to `size`. Compressed
        rows already hold the ridge, so they ask without `with_ridge`.
        """
        factor, problem = self.factor, self.factor.problem
        padded = np.pad(self.scale * self.mix, ((0, 0), (0, size - len(self.mix))))
        multiplier = loss_scale * problem.loss.multiple
        ridge_rows = standardizing = None
        if with_ridge and factor.ridge_rows is not None:
            ridge_rows = np.sqrt(multiplier) * factor.ridge_rows @ padded
        if factor.deviations is not None and not problem.penalty.is_quadratic:
            standardizing = problem.penalized(factor.deviations[:, None] * padded)
        if ridge_rows is None and standardizing is None:
            return None
        return PenaltyTerms(ridge_rows, standardizing, multiplier)

    @property
    def metric(self) -> Square:
        """The matrix M for which |M @ change| is the root mean square change of the predictions."""
        return self.scale * self.factor.r @ self.mix

    def coefficients(self, params: Floats) -> Floats:
        """Convert parameters to the user's coefficients."""
        return self.scale * params @ self.to_user.T + self.offset * self.intercept

    def params(self, coefficients: Params) -> Params:
        """Convert the user's coefficients to parameters."""
        if self.is_raw:
            return coefficients
        basis = self.factor.basis
        from_raw = basis.raw.into(basis)
        weights = from_raw @ (coefficients - self.offset * self.intercept)
        return np.linalg.solve(self.mix, weights) / self.scale

    def features(self, x: Inputs) -> Features:
        """Return the features that the parameters multiply, to predict y less the offset."""
        if self.is_raw:
            return self.factor.basis.raw.features(x)
        return (self.scale * self.mix.T) @ self.factor.basis.features(x)

    def of_weights(self, weights: Params) -> Params:
        """Convert weights in the factor's basis to parameters."""
        shift = (self.offset - self.factor.centre) * self.intercept
        return np.linalg.solve(self.mix, weights - shift) / self.scale

    def weights(self, params: Floats) -> Floats:
        """Convert parameters to weights in the factor's basis, which predict y less its centre."""
        shift = (self.offset - self.factor.centre) * self.intercept
        return self.scale * params @ self.mix.T + shift


def _standardized(factor: Factor) -> tuple[Square, Square]:
    """Return `mix` and `to_user` for z-scored features of the z-scored columns."""
    problem, basis = factor.problem, factor.basis
    of_z_scores = basis.shifted(*column_moments(problem))
    into_basis = of_z_scores.into(basis)
    means, deviations = feature_moments(problem, factor.unpenalized @ into_basis)
    if problem.model.has_intercept:
        means[0], deviations[0] = 0.0, 1.0
    standardize = np.diag(1 / deviations)
    standardize[0] -= means / deviations
    return into_basis @ standardize, of_z_scores.into(basis.raw) @ standardize


def coordinates(factor: Factor, scaling: Scaling) -> Coordinates:
    """Build the coordinates that `scaling` asks for."""
    problem, basis = factor.problem, factor.basis
    raw = basis.raw
    predicts_y = problem.is_analytic  # a user's loss may want logarithms, or odds
    if scaling is Scaling.NONE:
        return Coordinates(factor, True, 0.0, 1.0, raw.into(basis), np.eye(len(basis.terms)))
    if scaling is Scaling.STANDARD:
        y = problem.data.y
        scale = mean_square(y, problem.weights) ** 0.5 if predicts_y else 1.0
        return Coordinates(factor, False, 0.0, scale or 1.0, *_standardized(factor))
    scale = float(step_spread(problem, factor.centre, problem.columns))
    to_user = basis.to_user @ factor.inverse
    return Coordinates(factor, False, factor.centre, scale, factor.inverse, to_user)
