"""The basis that a built-in model trains in, and the ways between it and the user's units."""

import numpy as np

from regjax.study.factored import Factored


class Scaling:
    """Training parameters p predict offset + scale × (N @ mix) @ p, N being the factored features."""

    def __init__(self, factored: Factored, name: str, spread: float) -> None:
        self.factored, self.name = factored, name
        basis, y, size = factored.basis, factored.y, len(factored.terms)
        self.raw = basis.shifted(0.0, 1.0)
        if name == "whiten":
            self.offset, self.scale, self.mix = factored.centre, spread, factored.inverse
            self.to_user = basis.into(self.raw) @ self.mix
        elif name == "standard":
            z = basis.shifted(*factored.column_moments())
            change = z.into(basis)
            means, deviations = factored.moments(change)
            if factored.intercept:
                means[0], deviations[0] = 0.0, 1.0
            standardize = np.diag(1 / deviations) - np.outer(np.eye(size)[0], means / deviations)
            self.offset, self.scale, self.mix = (
                0.0,
                float(np.sqrt(y @ y / len(y))) or 1.0,
                change @ standardize,
            )
            self.to_user = z.into(self.raw) @ standardize
        else:
            self.offset, self.scale, self.mix, self.to_user = (
                0.0,
                1.0,
                self.raw.into(basis),
                np.eye(size),
            )
        self.first = np.eye(size)[0]  # the intercept's place

    def coefficients(self, params: np.ndarray) -> np.ndarray:
        return self.scale * params @ self.to_user.T + self.offset * self.first

    def params(self, coefficients: tuple[float, ...]) -> np.ndarray:
        if not coefficients or self.name == "none":
            return np.array(coefficients or 0 * self.first)
        weights = self.raw.into(self.factored.basis) @ (coefficients - self.offset * self.first)
        return np.linalg.solve(self.mix, weights) / self.scale

    def unscaled_params(self, coefficients: tuple[float, ...]) -> np.ndarray:
        """For a loss whose predictions need not be in y's units, so with no offset or scale from y."""
        return np.linalg.solve(self.mix, self.raw.into(self.factored.basis) @ coefficients)

    def features(self, x: np.ndarray) -> np.ndarray:
        return (
            self.raw.features(x)
            if self.name == "none"
            else self.mix.T @ self.factored.basis.features(x)
        )

    def weights(self, params: np.ndarray) -> np.ndarray:
        """In the factored basis, less the centre."""
        return self.scale * params @ self.mix.T + (self.offset - self.factored.centre) * self.first
