"""The built-in losses and their derivatives, worked out by hand."""

from typing import NamedTuple

import numpy as np


class Loss(NamedTuple):
    """loss(r) = the largest a r - ½ bend a² over low <= a <= high. The best a is the derivative."""

    low: float
    high: float
    bend: float

    def slope(self, r: np.ndarray) -> np.ndarray:
        if self.bend:
            return np.clip(r / self.bend, self.low, self.high)
        return (r > 0) * self.high + (r < 0) * self.low

    def each(self, r: np.ndarray) -> np.ndarray:
        if not self.bend:
            return np.maximum(r * self.high, r * self.low)
        a = self.slope(r)
        return a * (r - self.bend / 2 * a)

    def mean(self, r: np.ndarray) -> float:
        return float(np.mean(self.each(r)))


def make_loss(name: str, q: float = 0.5, delta: float = 1.0) -> Loss:
    return {
        "mse": Loss(-np.inf, np.inf, 0.5),
        "half_mse": Loss(-np.inf, np.inf, 1.0),
        "mae": Loss(-1.0, 1.0, 0.0),
        "quantile": Loss(q - 1, q, 0.0),
        "huber": Loss(-delta, delta, 1.0),
    }[name]


def monomials(x: np.ndarray, terms: tuple[tuple[int, ...], ...]) -> np.ndarray:
    """The derivative of a built-in model's predictions by its coefficients: (terms, rows)."""
    return np.array([x[:, list(term)].prod(axis=1) for term in terms])


def gradient(loss: Loss, jacobian: np.ndarray, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean loss's gradient, -Jᵀ loss'(r) / n, and the size of the terms that each entry sums."""
    slope = loss.slope(r) / len(r)
    return -jacobian @ slope, np.abs(jacobian) @ np.abs(slope)
