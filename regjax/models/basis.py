"""Well-conditioned bases for the built-in models, and the changes between them."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from regjax.models.functions import PerFactor, Terms, combine, features
from regjax.numerics.arrays import (
    Features,
    Floats,
    GroupFeatures,
    GroupSquares,
    Indices,
    Inputs,
    Params,
    PerRow,
    Square,
)
from regjax.numerics.blocks import each_block, shifted_block

PerColumn = Annotated[Floats, "columns"]

NODE_SAMPLE = 1000  # rows; any central value serves as a first node, so a rough median will do


@dataclass(frozen=True)
class Basis:
    """Each column's polynomials are p₀ = 1 and pₖ₊₁ = pₖ (x - nodes[k]) / scales[k].

    Such a product has no cancellation, so it evaluates stably at any degree.
    """

    terms: Terms
    nodes: PerFactor
    scales: PerFactor

    def features(self, x: Inputs) -> Features:
        if len(self.terms[-1]) > 1 or x.ndim == 1:
            return features(x, self.terms, self.nodes, self.scales)
        first = len(self.terms) - x.shape[1]  # a plane's are made in place, for speed
        return shifted_block(x, len(self.terms), first, self.nodes, 1 / self.scales)

    def evaluate(self, weights: Params, x: Inputs) -> PerRow:
        """The sum of the features, each times its weight."""
        values = np.empty(len(x))

        def of_block(rows: slice) -> None:
            values[rows] = combine(weights, self.features(x[rows]))

        each_block(of_block, len(x), len(weights))
        return values

    def shifted(self, centre: PerColumn | float, scale: PerColumn | float) -> "Basis":
        """The same terms as plain powers of (x - centre) / scale."""
        ones = np.ones_like(self.nodes)
        nodes = ones * np.reshape(centre, (-1, 1))
        scales = ones * np.reshape(scale, (-1, 1))
        return Basis(self.terms, nodes, scales)

    def into(self, other: "Basis") -> Square:
        """The matrix that turns weights in this basis into weights in the other.

        A term is a product over the columns, so each entry is a product of theirs. Nodes and
        scales with a last axis of groups give matrices with one.
        """
        matrix = np.ones((len(self.terms), len(self.terms), *self.nodes.shape[2:]))
        for column, table in enumerate(self._polynomials_in(other)):
            powers = np.array([term.count(column) for term in self.terms])
            raised = np.flatnonzero(powers)
            matrix[:, raised] *= table[np.ix_(powers, powers[raised])]
            # A term without this column has no part in one with it.
            matrix[np.ix_(raised, powers == 0)] = 0
        return matrix

    def _polynomials_in(self, other: "Basis") -> Annotated[Floats, "columns degree+1 degree+1"]:
        """At [c, :, k], this basis's k-th polynomial of column c as a sum of the other's, qⱼ.

        It follows from (x - node) qⱼ = other.scales[j] qⱼ₊₁ + (other.nodes[j] - node) qⱼ.
        """
        columns, degree, *groups = self.nodes.shape
        table = np.zeros((columns, degree + 1, degree + 1, *groups))
        table[:, 0, 0] = 1
        for k in range(degree):
            lower = table[:, :-1, k]
            table[:, 1:, k + 1] = lower * other.scales
            table[:, :-1, k + 1] += lower * (other.nodes - self.nodes[:, k, None])
            table[:, :, k + 1] /= self.scales[:, k, None]
        return table


@dataclass(frozen=True)
class GroupBases:
    """For each group, the powers of (x - centre) / scale."""

    terms: Terms
    centres: Annotated[Floats, "groups columns"]
    scales: Annotated[Floats, "groups columns"]

    def of(self, groups: Indices) -> "GroupBases":
        return GroupBases(self.terms, self.centres[groups], self.scales[groups])

    def features(self, x: Annotated[Floats, "groups columns rows"]) -> GroupFeatures:
        groups, columns, rows = x.shape
        scaled = (x - self.centres[..., None]) / self.scales[..., None]
        found = features(scaled.swapaxes(0, 1).reshape(columns, -1).T, self.terms)
        return found.reshape(-1, groups, rows).swapaxes(0, 1)

    def basis(self, group: int | slice) -> Basis:
        degree = max(map(len, self.terms))
        nodes, scales = (
            np.repeat(each[group].T[:, None], degree, axis=1)
            for each in (self.centres, self.scales)
        )
        return Basis(self.terms, nodes, scales)

    @property
    def to_user(self) -> GroupSquares:
        """From each group's weights to its coefficients."""
        own = self.basis(slice(None))
        raw = Basis(self.terms, np.zeros_like(own.nodes), np.ones_like(own.scales))
        return np.moveaxis(own.into(raw), -1, 0)


def newton_basis(x: Inputs, terms: Terms) -> Basis:
    """A column's next node is the data point where its last polynomial is largest (Leja order)."""
    has_intercept = terms[0] == ()
    shape = (x.shape[1], max(map(len, terms)))
    nodes = np.zeros(shape)
    scales = np.ones(shape)
    for index, column in enumerate(x.T):
        sample = column[:: len(column) // NODE_SAMPLE + 1]
        middle = len(sample) // 2
        # Without an intercept, no term could make up for a shift.
        node = np.partition(sample, middle)[middle] if has_intercept else 0.0
        scale = np.abs(sample - node).max() or 1.0
        nodes[index] = node
        scales[index, 0] = scale

        degree = max(term.count(index) for term in terms)
        polynomial: PerRow | float = 1.0
        for power in range(1, degree):
            polynomial = polynomial * (column - node) / scale
            node = column[np.argmax(np.abs(polynomial))]
            scale = np.abs(polynomial * (column - node)).max() or 1.0
            nodes[index, power] = node
            scales[index, power] = scale
    return Basis(terms, nodes, scales)
