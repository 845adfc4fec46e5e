"""The reference's own design matrix, and the exact way from it to the user's units."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import product

import numpy as np

from regjax.blocks import slices, triangle
from regjax.errors import Undetermined, listed
from regjax.exact import twofold

Terms = tuple[tuple[int, ...], ...]
DEPENDENT = 1e-7  # a column this close to the others' span (as in R's lm) leaves no digits to judge a run by


class Design:
    """Each power of a column is a product of (x - root) 2^k, at most 1 in size.

    The roots are data points, chosen as partial pivoting would, which keeps any degree well conditioned.
    With a ridge penalty they are the mean instead, since the penalty is defined on centred powers.
    """

    def __init__(
        self, x: np.ndarray, terms: Terms, names: Sequence[str], l2: float = 0.0, ddof: int = 1
    ) -> None:
        self.x, self.terms, self.names, self.rows = x, terms, names, len(x)
        self.intercept = terms[0] == ()
        degrees = [1] * x.shape[1]
        for term in filter(None, terms):
            degrees[term[0]] = max(degrees[term[0]], term.count(term[0]))
        self.factors = [
            self._factors(column, degree, bool(l2)) for column, degree in zip(x.T, degrees)
        ]
        self.linear = slice(
            int(self.intercept), self.intercept + x.shape[1]
        )  # the terms of degree 1
        self.roots, self.scales = np.transpose([factors[:1] for factors in self.factors], (2, 0, 1))
        self.higher, self.parts = list(self._higher_terms()), slices(self.rows, len(terms))
        self.spread = self._spread(ddof) if l2 else np.zeros(len(terms))
        self.penalty = (
            np.sqrt(l2 * self.rows) * self.spread
        )  # the diagonal of the rows that a ridge adds
        self.r = triangle(self._with_penalty)
        self._refuse_dependent(degrees, l2)
        self.inverse = np.linalg.inv(self.r)

    def _factors(self, column: np.ndarray, degree: int, at_mean: bool) -> list[tuple[float, float]]:
        low, high = column.min(), column.max()
        root = 0.0
        if self.intercept:
            some = np.sort(column[:: self.rows // 256 + 1])
            root = low if low == high else column.mean() if at_mean else some[len(some) // 2]
        factors = [(float(root), 1 / twofold.power_above(max(high - root, root - low)))]
        size = np.abs(column - root) * factors[0][1] if degree > 1 else column
        for _ in range(1, degree):
            root = root if at_mean else column[size.argmax()]
            size *= np.abs(column - root)
            factors.append((float(root), 1 / twofold.power_above(size.max())))
            size *= factors[-1][1]
        return factors

    def _higher_terms(self) -> Iterator[tuple[int, int, int, float, float]]:
        """For each term above degree 1: its index, its parent's, and the factor that it adds."""
        index = {term: i for i, term in enumerate(self.terms)}
        for term in self.terms[self.linear.stop :]:
            yield (
                index[term],
                index[term[:-1]],
                term[-1],
                *self.factors[term[-1]][term.count(term[-1]) - 1],
            )

    def block(self, rows: slice) -> np.ndarray:
        x = self.x[rows].T
        block = np.empty((len(self.terms), x.shape[1]))
        block[0] = 1
        np.subtract(x, self.roots, out=block[self.linear])
        block[self.linear] *= self.scales
        for i, parent, column, root, scale in self.higher:
            block[i] = (x[column] - root) * scale * block[parent]
        return block

    def precise_block(self, rows: slice) -> twofold.Pair:
        x = self.x[rows].T
        high, low = both = np.empty((2, len(self.terms), x.shape[1]))
        both[:, 0] = [[1], [0]]
        for part, values in zip(both, twofold.add(x, -self.roots)):
            np.multiply(values, self.scales, out=part[self.linear])
        for i, parent, column, root, scale in self.higher:
            both[:, i] = twofold.multiply(
                twofold.add(x[column], np.array(-root)), (high[parent], low[parent])
            )
            both[:, i] *= scale
        return high, low

    def _with_penalty(self) -> Iterator[np.ndarray]:
        yield from map(self.block, self.parts)
        if self.penalty.any():
            yield np.diag(self.penalty)

    def _spread(self, ddof: int) -> np.ndarray:
        """Each feature's standard deviation; about 0 when there is no intercept to centre with."""
        parts = self.parts
        mean = (
            sum(self.block(rows).sum(axis=1, keepdims=True) for rows in parts)
            / self.rows
            * self.intercept
        )
        return np.sqrt(
            sum(((self.block(rows) - mean) ** 2).sum(axis=1) for rows in parts)
            / max(self.rows - ddof, 1)
        )

    def _refuse_dependent(self, degrees: list[int], l2: float) -> None:
        norms = np.linalg.norm(self.r, axis=0)
        weak = np.flatnonzero(np.diag(self.r) <= DEPENDENT * norms)
        if not len(weak):
            return
        term, first = self.terms[weak[0]], weak[0]
        for column, degree in enumerate(degrees):
            distinct, name = len(np.unique(self.x[:, column])), self.names[column]
            if distinct == 1 and self.rows > 1 and (self.intercept or not self.x[0, column]):
                raise Undetermined(
                    f"'{name}' is constant in the training rows, so it has no slope. "
                    "Leave it out or, if it is a rare level of a text column, merge that level with another."
                )
            if self.intercept and degree >= distinct > 1 and not l2:
                raise Undetermined(
                    f"'{name}' has {distinct} distinct values, so the highest degree that the data determine is "
                    f"{distinct - 1}. Use model.degree={distinct - 1}, or a ridge penalty such as l2=0.001."
                )
        cure = "raise l2" if l2 else "add a ridge penalty such as l2=0.001"
        if self.rows < len(self.terms) and not l2:
            raise Undetermined(
                f"Too few rows: {self.rows} cannot determine {len(self.terms)} coefficients. "
                f"Use more rows or fewer terms, or {cure}."
            )
        if len(term) > 1:
            raise Undetermined(
                f"The powers of {listed(repr(self.names[c]) for c in dict.fromkeys(term))} are dependent on the other "
                f"terms: the highest degree that the data determine is {len(term) - 1}. Use that, or {cure}."
            )
        shares = (
            np.abs(np.linalg.solve(self.r[:first, :first], self.r[:first, first]))
            * norms[:first]
            / norms[first]
        )
        involved = [self.terms[i][0] for i in np.flatnonzero(shares > 1e-5) if self.terms[i]] + [
            term[0]
        ]
        raise Undetermined(
            f"The columns {listed(repr(self.names[c]) for c in involved)} are collinear, so they do not determine "
            f"the fit. Leave one out, or {cure}."
        )

    def to_user(self, weights: twofold.Pair) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of plain powers, found in rationals, and the matrix of that change in floats."""
        expanded: list[
            list[list[Fraction]]
        ] = []  # for each column and power: the coefficients of 1, x, x², ...
        for factors in self.factors:
            powers = [[Fraction(1)]]
            for root, scale in factors:
                last, shift, gain = powers[-1], Fraction(root), Fraction(scale)
                powers.append(
                    [
                        (a - shift * b) * gain
                        for a, b in zip([Fraction(), *last], [*last, Fraction()])
                    ]
                )
            expanded.append(powers)
        index = {term: i for i, term in enumerate(self.terms)}
        totals: list[Fraction] = [Fraction(0)] * len(index)
        matrix = np.zeros((len(index), len(index)))
        for term, j in index.items():
            weight, columns = (
                Fraction(weights[0][j]) + Fraction(weights[1][j]),
                list(dict.fromkeys(term)),
            )
            for parts in product(*(enumerate(expanded[c][term.count(c)]) for c in columns)):
                if share := Fraction(math.prod([value for _, value in parts])):
                    i = index[
                        tuple(c for c, (power, _) in zip(columns, parts) for _ in range(power))
                    ]
                    totals[i] += share * weight
                    matrix[i, j] = float(share)
        return np.array(totals, float), matrix
