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

    def __init__(self, x: np.ndarray, terms: Terms, names: Sequence[str], l2: float = 0.0, ddof: int = 1) -> None:
        self.x, self.terms, self.names, self.rows = x, terms, names, len(x)
        self.intercept = terms[0] == ()
        degrees = [max(term.count(column) for term in terms) for column in range(x.shape[1])]
        self.factors = [self._factors(column, degree, bool(l2)) for column, degree in zip(x.T, degrees)]
        self.spread = self._spread(ddof) if l2 else np.zeros(len(terms))
        self.penalty = np.sqrt(l2 * self.rows) * self.spread  # the diagonal of the rows that a ridge adds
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

    def _last_factors(self) -> Iterator[tuple[int, int | None, int, float, float]]:
        """For each term but the intercept: its index, its parent's, and the factor that it adds."""
        index = {term: i for i, term in enumerate(self.terms) if term}
        for term, i in index.items():
            yield i, index.get(term[:-1]), term[-1], *self.factors[term[-1]][term.count(term[-1]) - 1]

    def block(self, rows: slice) -> np.ndarray:
        x = self.x[rows]
        block = np.ones((len(self.terms), len(x)))
        for i, parent, column, root, scale in self._last_factors():
            np.subtract(x[:, column], root, out=block[i])
            block[i] *= scale if parent is None else block[parent] * scale
        return block

    def precise_block(self, rows: slice) -> twofold.Pair:
        x = self.x[rows]
        high, low = np.ones((len(self.terms), len(x))), np.zeros((len(self.terms), len(x)))
        for i, parent, column, root, scale in self._last_factors():
            value = twofold.add(x[:, column], np.float64(-root))  # type: ignore[arg-type]
            value = value if parent is None else twofold.multiply(value, (high[parent], low[parent]))
            np.multiply(value[0], scale, out=high[i])
            np.multiply(value[1], scale, out=low[i])
        return high, low

    def _with_penalty(self) -> Iterator[np.ndarray]:
        yield from map(self.block, slices(self.rows))
        if self.penalty.any():
            yield np.diag(self.penalty)

    def _spread(self, ddof: int) -> np.ndarray:
        """Each feature's standard deviation; about 0 when there is no intercept to centre with."""
        parts = slices(self.rows)
        mean = sum(self.block(rows).sum(axis=1, keepdims=True) for rows in parts) / self.rows * self.intercept
        return np.sqrt(sum(((self.block(rows) - mean) ** 2).sum(axis=1) for rows in parts) / max(self.rows - ddof, 1))

    def _refuse_dependent(self, degrees: list[int], l2: float) -> None:
        norms = np.linalg.norm(self.r, axis=0)
        weak = np.flatnonzero(np.diag(self.r) <= DEPENDENT * norms)
        if not len(weak):
            return
        term, first = self.terms[weak[0]], weak[0]
        for column, degree in enumerate(degrees):
            distinct, name = len(np.unique(self.x[:, column])), self.names[column]
            if distinct == 1 and self.rows > 1 and (self.intercept or not self.x[0, column]):
                raise Undetermined(f"'{name}' is constant in the training rows, so it has no slope. Leave it out.")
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
        shares = np.abs(np.linalg.solve(self.r[:first, :first], self.r[:first, first])) * norms[:first] / norms[first]
        involved = [self.terms[i][0] for i in np.flatnonzero(shares > 1e-5) if self.terms[i]] + [term[0]]
        raise Undetermined(
            f"The columns {listed(repr(self.names[c]) for c in involved)} are collinear, so they do not determine "
            f"the fit. Leave one out, or {cure}."
        )

    def to_user(self, weights: twofold.Pair) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of plain powers, found in rationals, and the matrix of that change in floats."""
        expanded: list[Any] = []  # for each column and power: the coefficients of 1, x, x², ...
        for factors in self.factors:
            powers = [[Fraction(1)]]
            for root, scale in factors:
                last, shift, gain = powers[-1], Fraction(root), Fraction(scale)
                powers.append([(a - shift * b) * gain for a, b in zip([0, *last], [*last, 0])])
            expanded.append(powers)
        index = {term: i for i, term in enumerate(self.terms)}
        totals, matrix = [Fraction(0)] * len(index), np.zeros((len(index), len(index)))
        for term, j in index.items():
            weight, columns = Fraction(weights[0][j]) + Fraction(weights[1][j]), list(dict.fromkeys(term))
            for parts in product(*(enumerate(expanded[c][term.count(c)]) for c in columns)):
                share: Any = math.prod(value for _, value in parts)
                if share:
                    i = index[tuple(c for c, (power, _) in zip(columns, parts) for _ in range(power))]
                    totals[i] += share * weight
                    matrix[i, j] = share
        return np.array(totals, float), matrix
