"""The basis that a linear model trains in, and the ways between it and the user's units."""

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
    """Training parameters p predict offset + scale × (N @ mix) @ p, for the factor's features N."""

    factor: Factor
    is_raw: bool  # whether p are the user's own coefficients
    offset: float
    scale: float
    mix: Square
    to_user: Square

    @property
    def intercept(self) -> Params:
        """1 in the intercept's place."""
        return np.eye(len(self.mix))[0]

    def penalty_terms(self, size: int, loss_scale: float, with_ridge: bool) -> PenaltyTerms | None:
        """What adds the penalty to a loss that is multiplied by `loss_scale`, if anything must.

        The parameters are padded to `size`. Compressed rows hold the ridge, and need no more.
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
        """|metric @ change| is the root mean square change of the predictions."""
        return self.scale * self.factor.r @ self.mix

    def coefficients(self, params: Floats) -> Floats:
        return self.scale * params @ self.to_user.T + self.offset * self.intercept

    def params(self, coefficients: Params) -> Params:
        if self.is_raw:
            return coefficients
        basis = self.factor.basis
        from_raw = basis.raw.into(basis)
        weights = from_raw @ (coefficients - self.offset * self.intercept)
        return np.linalg.solve(self.mix, weights) / self.scale

    def features(self, x: Inputs) -> Features:
        """Their weighted sum predicts y less the offset."""
        if self.is_raw:
            return self.factor.basis.raw.features(x)
        return (self.scale * self.mix.T) @ self.factor.basis.features(x)

    def of_weights(self, weights: Params) -> Params:
        """The parameters, from weights in the factor's basis."""
        shift = (self.offset - self.factor.centre) * self.intercept
        return np.linalg.solve(self.mix, weights - shift) / self.scale

    def weights(self, params: Floats) -> Floats:
        """In the factor's basis, where they predict y less its centre."""
        shift = (self.offset - self.factor.centre) * self.intercept
        return self.scale * params @ self.mix.T + shift


def _standardized(factor: Factor) -> tuple[Square, Square]:
    """The matrices from z-scored features of z-scored x to the factor's basis and to raw powers."""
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
