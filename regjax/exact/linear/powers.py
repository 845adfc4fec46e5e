"""The reference's own features, and the exact way from them to the user's units.

The k-th power of a column is a product of k factors (x - root) scale, and at most 1 in size. The
scales are powers of two, so they round nothing. The roots are data points, chosen as partial
pivoting would, which keeps any degree well conditioned.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Annotated, NamedTuple

import numpy as np

from regjax.exact.linear import twofold
from regjax.exact.linear.twofold import Pair
from regjax.numerics.arrays import Features, Floats, Inputs, Params, PerRow, Square
from regjax.numerics.blocks import Extremes, shifted_block

Term = tuple[int, ...]  # the columns that it multiplies: () is the intercept, (0, 0) is x0²
Terms = tuple[Term, ...]  # in order of degree
Polynomial = list[Fraction]  # the coefficients of 1, x, x², ...

# The rows that a first root is the median of. Any central value serves, so a sample will do.
ROOT_SAMPLE = 256


class Factor(NamedTuple):
    """One linear factor of a column's polynomial: (x - root) × scale."""

    root: float
    scale: float


class HigherTerm(NamedTuple):
    """A term above degree 1: an earlier term, its parent, times one more factor of a column."""

    position: int
    parent: int
    column: int
    factor: Factor


@dataclass(frozen=True)
class Powers:
    """The recipe for the reference's features: each column's factors, and how terms use them."""

    terms: Terms
    factors: list[list[Factor]]  # for each column, up to its degree
    linear: slice  # the terms of degree 1
    roots: Annotated[Floats, "columns 1"]  # of each column's first factor
    scales: Annotated[Floats, "columns 1"]
    higher: list[HigherTerm]

    def features(self, x: Inputs) -> Features:
        columns = x.T
        block = shifted_block(x, len(self.terms), self.linear.start, self.roots, self.scales)
        for position, parent, column, (root, scale) in self.higher:
            block[position] = (columns[column] - root) * scale * block[parent]
        return block

    def precise_features(self, x: Inputs) -> Pair:
        """Compute the features in extended precision, as float64 values and their errors."""
        columns = x.T
        high, low = np.empty((2, len(self.terms), len(x)))
        high[0] = 1
        low[0] = 0
        centred = twofold.add(columns, -self.roots)
        np.multiply(centred.high, self.scales, out=high[self.linear])
        np.multiply(centred.low, self.scales, out=low[self.linear])
        for position, parent, column, (root, scale) in self.higher:
            shifted = twofold.add(columns[column], -root)
            term = twofold.multiply(shifted, Pair(high[parent], low[parent]))
            np.multiply(term.high, scale, out=high[position])
            np.multiply(term.low, scale, out=low[position])
        return Pair(high, low)

    def to_user(self, params: Pair) -> tuple[Params, Square]:
        """Return the coefficients of plain powers, and the matrix that takes params to them.

        The coefficients are summed in rationals, since they can cancel to any depth.
        """
        polynomials = [_multiplied_out(factors) for factors in self.factors]
        positions = {term: position for position, term in enumerate(self.terms)}
        coefficients = [Fraction(0)] * len(self.terms)
        change = np.zeros((len(self.terms), len(self.terms)))
        for source, term in enumerate(self.terms):
            param = Fraction(params.high[source]) + Fraction(params.low[source])
            for plain_term, share in _plain_terms(term, polynomials):
                target = positions[plain_term]
                coefficients[target] += share * param
                change[target, source] = float(share)
        return np.array(coefficients, float), change


def make_powers(
    x: Inputs, terms: Terms, weights: PerRow | None, at_mean: bool, ends: Extremes
) -> Powers:
    """Choose the factors that suit these rows. With `at_mean`, every root is its column's mean."""
    has_intercept = terms[0] == ()
    factors = []
    for column, degree, low, high in zip(
        x.T, highest_powers(terms, x.shape[1]), ends.low, ends.high
    ):
        first = _first_factor(column, (low, high), weights, has_intercept, at_mean)
        factors.append([first, *_later_factors(column, weights, first, degree, at_mean)])
    start = 1 if has_intercept else 0
    linear = slice(start, start + x.shape[1])
    return Powers(
        terms=terms,
        factors=factors,
        linear=linear,
        roots=np.array([[of_column[0].root] for of_column in factors]),
        scales=np.array([[of_column[0].scale] for of_column in factors]),
        higher=_higher_terms(terms, linear.stop, factors),
    )


def highest_powers(terms: Terms, columns: int) -> list[int]:
    """Return the highest power of each column among the terms."""
    degrees = [1] * columns
    for term in filter(None, terms):
        column = term[0]
        degrees[column] = max(degrees[column], term.count(column))
    return degrees


def _rough_median(column: PerRow, weights: PerRow | None) -> float:
    stride = len(column) // ROOT_SAMPLE + 1
    if weights is None:
        sample = np.sort(column[::stride])
        return float(sample[len(sample) // 2])
    # One row can outweigh all the others, so the sample must not miss the heaviest.
    rows = np.union1d(np.arange(0, len(column), stride), [weights.argmax()])
    return float(np.quantile(column[rows], 0.5, weights=weights[rows], method="inverted_cdf"))


def _first_factor(
    column: PerRow,
    ends: tuple[float, float],
    weights: PerRow | None,
    has_intercept: bool,
    at_mean: bool,
) -> Factor:
    """Centre a column at its median or mean, and scale it to at most 1 in size."""
    low, high = ends
    if not has_intercept:
        root = 0.0  # no term could make up for a shift
    elif low == high:
        root = float(low)
    elif at_mean:
        root = float(np.average(column, weights=weights))
    else:
        root = _rough_median(column, weights)
    return Factor(root, 1 / twofold.power_above(max(high - root, root - low)))


def _later_factors(
    column: PerRow, weights: PerRow | None, first: Factor, degree: int, at_mean: bool
) -> Iterator[Factor]:
    """Yield the other factors. Each root is the data point where the latest power is largest."""
    if degree == 1:
        return
    root = first.root
    size = np.abs(column - root) * first.scale
    for _ in range(1, degree):
        if not at_mean:
            pivots = size if weights is None else size * np.sqrt(weights)
            root = float(column[pivots.argmax()])
        size *= np.abs(column - root)
        scale = 1 / twofold.power_above(size.max())
        size *= scale
        yield Factor(root, scale)


def _higher_terms(terms: Terms, start: int, factors: list[list[Factor]]) -> list[HigherTerm]:
    positions = {term: position for position, term in enumerate(terms)}
    higher = []
    for term in terms[start:]:
        parent, column = term[:-1], term[-1]
        factor = factors[column][parent.count(column)]
        higher.append(HigherTerm(positions[term], positions[parent], column, factor))
    return higher


def _multiplied_out(factors: list[Factor]) -> list[Polynomial]:
    """Expand a column's polynomials exactly, by p₀ = 1 and pₖ₊₁ = (x pₖ - root pₖ) scale."""
    zero = Fraction(0)
    polynomials = [[Fraction(1)]]
    for factor in factors:
        root = Fraction(factor.root)
        scale = Fraction(factor.scale)
        times_x = [zero, *polynomials[-1]]
        times_one = [*polynomials[-1], zero]
        polynomials.append([(a - root * b) * scale for a, b in zip(times_x, times_one)])
    return polynomials


def _plain_terms(
    term: Term, polynomials: list[list[Polynomial]]
) -> Iterator[tuple[Term, Fraction]]:
    """Yield the products of plain powers that a term expands to, each with its coefficient."""
    columns = list(dict.fromkeys(term))
    choices = [enumerate(polynomials[column][term.count(column)]) for column in columns]
    for choice in product(*choices):
        share = Fraction(math.prod([coefficient for _, coefficient in choice]))
        if not share:
            continue
        plain_term: Term = ()
        for column, (power, _) in zip(columns, choice):
            plain_term += (column,) * power
        yield plain_term, share
