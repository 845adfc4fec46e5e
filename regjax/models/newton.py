"""The well-conditioned polynomials that every linear model trains and predicts in.

Plain powers of x are nearly dependent at a high degree, or far from the origin. So a model's terms
are built from Newton polynomials, which span the same functions, and its weights are turned into
the coefficients of plain powers only to be shown.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from regjax.models.basis import FittedBasis
from regjax.models.functions import PerFactor, Terms, combine, features, products
from regjax.numerics.arrays import Features, Floats, Indices, Inputs, Params, PerRow, Square
from regjax.numerics.blocks import each_block, shifted_block
from regjax.numerics.stacks import rough_medians, rough_sample

PerColumn = Annotated[Floats, "columns"]


@dataclass(frozen=True)
class NewtonBasis:
    """A model's terms, with the k-th power of each column replaced by a polynomial pₖ.

    These are p₀ = 1 and pₖ₊₁ = pₖ (column - nodes[k]) / scales[k]. Such a product has no
    cancellation, so it evaluates stably at any degree.

    The columns are those of x, or the features of `source` if the model has a `Basis`. For a stack
    of groups, the nodes, the scales and what the source has learned have a first axis more.
    """

    terms: Terms
    nodes: PerFactor
    scales: PerFactor
    source: FittedBasis | None = None

    def of(self, groups: Indices | int) -> "NewtonBasis":
        """Select some groups of a stack, or one group as the basis of a single fit."""
        source = self.source and self.source.of(groups)
        return NewtonBasis(self.terms, self.nodes[groups], self.scales[groups], source)

    def columns(self, x: Inputs) -> Inputs:
        """Return the columns that the terms are products of."""
        return self.source.columns(x) if self.source else x

    def features(self, x: Inputs) -> Features:
        """Evaluate each term at the rows of x."""
        return self.of_columns(self.columns(x))

    def of_columns(self, columns: Inputs) -> Features:
        """Evaluate each term from the columns. A stack takes (groups, rows, columns)."""
        if columns.ndim == 3:
            nodes, scales = _groups_last(self.nodes), _groups_last(self.scales)
            return products(np.moveaxis(columns, 2, 0), self.terms, nodes, scales).swapaxes(0, 1)
        if len(self.terms[-1]) > 1 or columns.ndim == 1:
            return features(columns, self.terms, self.nodes, self.scales)
        first = len(self.terms) - columns.shape[1]  # terms of degree 1 are made in place, for speed
        return shifted_block(columns, len(self.terms), first, self.nodes, 1 / self.scales)

    def features_by_group(self, x: Inputs, groups: Indices) -> Annotated[Floats, "rows terms"]:
        """Evaluate each row of x in the basis of its own group, which `groups` gives."""
        columns = self.source.columns_by_group(x, groups) if self.source else x
        return replace(self, source=None).of(groups).of_columns(columns[:, None])[..., 0]

    def evaluate(self, weights: Params, x: Inputs) -> PerRow:
        """Sum the features, each times its weight, a block of rows at a time."""
        values = np.empty(len(x))

        def of_block(rows: slice) -> None:
            values[rows] = combine(weights, self.features(x[rows]))

        each_block(of_block, len(x), len(weights))
        return values

    def shifted(self, centre: PerColumn | float, scale: PerColumn | float) -> "NewtonBasis":
        """Return the same terms as plain powers of (column - centre) / scale."""
        ones = np.ones_like(self.nodes)
        nodes, scales = ones * np.reshape(centre, (-1, 1)), ones * np.reshape(scale, (-1, 1))
        return replace(self, nodes=nodes, scales=scales)

    @property
    def raw(self) -> "NewtonBasis":
        """The same terms as plain powers, whose weights are the coefficients that the user sees."""
        return self.shifted(0.0, 1.0)

    @property
    def to_user(self) -> Square:
        """The matrix that turns weights into the user's coefficients."""
        return self.into(self.raw)

    def into(self, other: "NewtonBasis") -> Square:
        """Return the matrix that turns weights in this basis into weights in the other.

        A term is a product over the columns, so each entry is a product of one entry per column.
        """
        groups = self.nodes.shape[:-2]
        matrix = np.ones((len(self.terms), len(self.terms), *groups))
        for column, table in enumerate(self._polynomials_in(other)):
            powers = np.array([term.count(column) for term in self.terms])
            raised = np.flatnonzero(powers)
            matrix[:, raised] *= table[np.ix_(powers, powers[raised])]
            # A term without this column has no part in one with it.
            matrix[np.ix_(raised, powers == 0)] = 0
        return np.moveaxis(matrix, -1, 0) if groups else matrix

    def _polynomials_in(self, other: "NewtonBasis") -> Floats:
        """Expand each polynomial of this basis in the other's polynomials qⱼ.

        The entry [c, j, k] is the coefficient of qⱼ in the k-th polynomial of column c. It follows
        from (x - node) qⱼ = other.scales[j] qⱼ₊₁ + (other.nodes[j] - node) qⱼ.
        """
        nodes, scales = _groups_last(self.nodes), _groups_last(self.scales)
        other_nodes, other_scales = _groups_last(other.nodes), _groups_last(other.scales)
        columns, degree, *groups = nodes.shape
        table = np.zeros((columns, degree + 1, degree + 1, *groups))
        table[:, 0, 0] = 1
        for k in range(degree):
            lower = table[:, :-1, k]
            table[:, 1:, k + 1] = lower * other_scales
            table[:, :-1, k + 1] += lower * (other_nodes - nodes[:, k, None])
            table[:, :, k + 1] /= scales[:, k, None]
        return table


def _groups_last(per_factor: PerFactor) -> Floats:
    """Move any axis of groups to the end, where it broadcasts and NumPy's loops are long."""
    return np.moveaxis(per_factor, 0, -1) if per_factor.ndim == 3 else per_factor


def _largest_size(values: Floats) -> Floats:
    """Return the largest absolute value along the last axis, or 1 where that is 0."""
    largest = np.abs(values).max(axis=-1, keepdims=True)
    return np.where(largest > 0, largest, 1.0)


def newton_basis(
    columns: Inputs, terms: Terms, source: FittedBasis | None, counts: Indices | None = None
) -> NewtonBasis:
    """Choose the nodes and scales that suit these rows.

    A column's first node is its median. Each next node is the data point at which the latest
    polynomial is largest (Leja order), and each scale keeps a polynomial at about 1 in size.

    A stack of groups has (groups, rows, columns), and `counts` of rows before its padding.
    """
    has_intercept = terms[0] == ()
    shape = (*columns.shape[:-2], columns.shape[-1], max(map(len, terms)))
    nodes, scales = np.zeros(shape), np.ones(shape)
    for index in range(columns.shape[-1]):
        column = columns[..., index]
        # Without an intercept, no term could make up for a shift.
        node = rough_medians(column, counts)[..., None] if has_intercept else np.zeros(1)
        scale = _largest_size(rough_sample(column) - node)
        nodes[..., index, :], scales[..., index, :1] = node, scale

        polynomial: Floats | float = 1.0
        for power in range(1, max(term.count(index) for term in terms)):
            polynomial = polynomial * (column - node) / scale
            farthest = np.argmax(np.abs(polynomial), axis=-1, keepdims=True)
            node = np.take_along_axis(column, farthest, axis=-1)
            scale = _largest_size(polynomial * (column - node))
            nodes[..., index, power], scales[..., index, power] = node[..., 0], scale[..., 0]
    return NewtonBasis(terms, nodes, scales, source)
