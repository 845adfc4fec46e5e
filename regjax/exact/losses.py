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
        if self.high == np.inf:
            return r * r / (2 * self.bend)
        if not self.bend:
            return np.maximum(r * self.high, r * self.low)
        a = self.slope(r)
        return a * (r - self.bend / 2 * a)

    def mean(self, r: np.ndarray) -> float:
        return float(np.mean(self.each(r)))

    def of_best_constant(self, y: np.ndarray) -> float:
        if self.high == np.inf:
            return self.mean(y - y.mean()) if y.min() < y.max() else 0.0
        centre = np.quantile(y, self.high / (self.high - self.low), method="inverted_cdf")
        for _ in range(5 if self.bend else 0):  # Huber: reweighted means, from the median
            weights = self.high / np.maximum(np.abs(y - centre), self.high)
            centre += weights @ (y - centre) / weights.sum()
        return self.mean(y - centre)

    def change(self, r: np.ndarray, shift: np.ndarray) -> float:
        """How much a kinked loss rises when the predictions shift. A wild outlier does not drown it."""
        reach = (
            np.abs(shift) + self.bend * self.high
        )  # beyond this, a row stays on one straight line
        r = np.clip(r, -reach, reach)
        return float(np.mean(self.each(r - shift) - self.each(r)))

    def spread(self, y: np.ndarray) -> float:
        """How far y varies, in the sense that matters to this loss. A constant y gives its size."""
        varies = (
            y.std() if self.high == np.inf and y.min() < y.max() else typical_size(y - np.median(y))
        )
        return float(varies or abs(y[0]) or 1.0)

    def gap_unit(self, y: np.ndarray, residuals: np.ndarray) -> float:
        """What a gap of 1 is: the loss of the best constant.

        Under a kinked loss one wild y would hide a wrong fit, so it is capped at the loss of a typical
        distance: of y from its median, or from the optimum's fit if an outlier has pulled that further.
        """
        constant = self.of_best_constant(y)
        if not constant:
            return self.mean(np.array([abs(y[0]) or 1.0]))
        if self.high == np.inf:
            return constant
        typical = max(self.spread(y), float(np.median(np.abs(residuals[:: len(y) // 20_000 + 1]))))
        return min(constant, self.mean(np.array([typical])) if self.bend else typical)


def typical_size(values: np.ndarray, floor: float = 0.0) -> float:
    """The median size above the floor, which neither outliers nor ties at zero can move far."""
    sizes = np.abs(values[:: len(values) // 20_000 + 1])
    sizes = sizes[sizes > floor] if sizes.max() > floor else np.abs(values[np.abs(values) > floor])
    return float(np.median(sizes)) if len(sizes) else 0.0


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
