"""Well-conditioned bases for the built-in models, and the changes between them."""

from dataclasses import dataclass

import numpy as np

from regjax.blocks import slices
from regjax.models.functions import Terms, combine, features


@dataclass(frozen=True)
class Basis:
    """Products of (x - node) / scale. Such a product has no cancellation, so it evaluates stably at any degree."""

    terms: Terms
    nodes: np.ndarray  # (columns, degree)
    scales: np.ndarray

    def features(self, x: np.ndarray) -> np.ndarray:
        return features(x, self.terms, self.nodes, self.scales)

    def evaluate(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        values = np.empty(len(x))
        for rows in slices(len(x), len(weights)):
            values[rows] = combine(weights, self.features(x[rows]))
        return values

    def shifted(self, centre: np.ndarray | float, scale: np.ndarray | float) -> "Basis":
        """The same terms as plain powers of (x - centre) / scale."""
        ones = np.ones_like(self.nodes)
        return Basis(self.terms, (ones.T * centre).T, (ones.T * scale).T)

    def into(self, other: "Basis") -> np.ndarray:
        """The matrix that turns weights in this basis into weights in the other."""
        columns, degree = self.nodes.shape
        # table[c, :, k] holds this basis's k-th polynomial of column c, in the other's polynomials.
        table = np.zeros((columns, degree + 1, degree + 1))
        table[:, 0, 0] = 1
        for k in range(degree):
            lower = table[:, :-1, k]
            table[:, 1:, k + 1] = lower * other.scales
            table[:, :-1, k + 1] += lower * (other.nodes - self.nodes[:, k, None])
            table[:, :, k + 1] /= self.scales[:, k, None]
        matrix = np.ones((len(self.terms), len(self.terms)))
        for column in range(columns):
            powers = np.array([term.count(column) for term in self.terms])
            raised = np.flatnonzero(powers)
            matrix[:, raised] *= table[column][np.ix_(powers, powers[raised])]
            matrix[np.ix_(raised, powers == 0)] = 0
        return matrix


def newton_basis(x: np.ndarray, terms: Terms) -> Basis:
    """Each column's next node is the data point where its latest polynomial is largest (Leja order)."""
    degree = max(map(len, terms))
    nodes, scales = np.zeros((x.shape[1], degree)), np.ones((x.shape[1], degree))
    for index, column in enumerate(x.T):
        some = column[:: len(column) // 1000 + 1]
        node = np.partition(some, len(some) // 2)[len(some) // 2] if terms[0] == () else 0.0
        nodes[index] = node
        scales[index, 0] = np.abs(some - node).max() or 1.0
        values = 1.0
        for power in range(1, max(term.count(index) for term in terms)):
            values = values * (column - nodes[index, power - 1]) / scales[index, power - 1]
            nodes[index, power] = column[np.argmax(np.abs(values))]
            scales[index, power] = np.abs(values * (column - nodes[index, power])).max() or 1.0
    return Basis(terms, nodes, scales)
