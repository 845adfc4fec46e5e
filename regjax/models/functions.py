"""The built-in models. Each is a weighted sum of products of the x columns."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement, count, groupby
from math import comb
from typing import Any

import numpy as np

Array = Any  # a NumPy or a JAX array
Terms = tuple[
    tuple[int, ...], ...
]  # the columns that each term multiplies: () is the intercept, (0, 0) is x0²


def count_terms(columns: int, degree: int, interactions: bool) -> int:
    """How many terms a polynomial has, with the intercept."""
    return comb(columns + degree, degree) if interactions else 1 + columns * degree


def make_terms(
    columns: int,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    flat: Sequence[int] = (),
) -> Terms:
    """The terms in order of degree. Columns in `flat` are indicators: they get no powers or cross terms."""
    curved = [column for column in range(columns) if column not in flat]
    terms: list[tuple[int, ...]] = [()] * intercept + [(column,) for column in range(columns)]
    for power in range(2, degree + 1):
        terms += (
            combinations_with_replacement(curved, power)
            if interactions
            else [(c,) * power for c in curved]
        )
    return tuple(terms)


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with a number on each that repeats an earlier one: a, a (2)."""
    taken, seen, result = set(names), set(), []
    for name in names:
        if name in seen:
            name = next(numbered for n in count(2) if (numbered := f"{name} ({n})") not in taken)
            taken.add(name)
        seen.add(name)
        result.append(name)
    return result


def term_names(terms: Terms, names: Sequence[str]) -> list[str]:
    """A different name for each term. A column that is named like another term gets backquotes."""

    def spelled(columns: Sequence[str]) -> list[str]:
        def factor(column: int, power: int) -> str:
            return columns[column] if power == 1 else f"{columns[column]}^{power}"

        return [
            "*".join(factor(c, term.count(c)) for c in dict.fromkeys(term)) if term else "intercept"
            for term in terms
        ]

    columns = distinct(names)
    uses = Counter(spelled(columns))
    return distinct(spelled([f"`{name}`" if uses[name] > 1 else name for name in columns]))


@lru_cache(maxsize=256)
def _levels(terms: Terms) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each degree: its terms' parents in the degree below, their last column, and its power before."""
    below: dict[tuple[int, ...], int] = {(): 0}
    levels = []
    for _, group in groupby(filter(None, terms), len):
        level = list(group)
        parents, columns, powers = np.array(
            [(below[t[:-1]], t[-1], t.count(t[-1]) - 1) for t in level], np.int32
        ).T
        levels.append((parents, columns, powers))
        below = {term: index for index, term in enumerate(level)}
    return levels


def features(x: Array, terms: Terms, nodes: Array = None, scales: Array = None) -> Array:
    """The (terms, rows) features of x. The k-th factor of a column is (x - nodes[k]) / scales[k], or just x."""
    if x.ndim not in (1, 2):
        raise ValueError(f"x must have shape (rows,) or (rows, columns), not {x.shape}")
    xp = x.__array_namespace__()
    x = 1.0 * x[None, :] if x.ndim == 1 else x.T
    levels = [xp.ones((1, x.shape[1]))]
    for parents, columns, powers in _levels(terms):
        factor = x[columns] * 1.0 if nodes is None else x[columns]
        if nodes is not None:
            factor -= nodes[columns, powers, None]
            factor /= scales[columns, powers, None]
        levels.append(factor if len(levels) == 1 else levels[-1][parents] * factor)
    return xp.concat(levels if terms[0] == () else levels[1:])


def combine(params: Array, rows: Array) -> Array:
    """The weighted sum of (terms, rows) features: what the training loop differentiates."""
    if params.shape != rows.shape[:1]:
        raise ValueError(
            f"the model has {rows.shape[0]} coefficients, but params has shape {params.shape}"
        )
    return params @ rows


def polynomial(params: Array, x: Array, terms: Terms) -> Array:
    return combine(params, features(x, terms))


def _columns(x: Array) -> int:
    return 1 if x.ndim == 1 else x.shape[-1]


def linear(params: Array, x: Array) -> Array:
    """params[0] + params[1] x0 + params[2] x1 + ..., for x of shape (n,) or (n, k)."""
    return polynomial(params, x, make_terms(_columns(x)))


def origin(params: Array, x: Array) -> Array:
    """params[0] x0 + params[1] x1 + ...: y = mx, with no intercept."""
    return polynomial(params, x, make_terms(_columns(x), intercept=False))


def poly(params: Array, x: Array, interactions: bool = False) -> Array:
    """params[0] + params[1] x + params[2] x² + ..., of the degree that the length of params implies.

    With several columns the terms go by degree: 1, a, b, a², (ab,) b², ...
    """
    degree = next(d for d in count(1) if count_terms(_columns(x), d, interactions) >= len(params))
    return polynomial(params, x, make_terms(_columns(x), degree, interactions))
