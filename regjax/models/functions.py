"""The built-in linear models, and the terms that they are made of.

A term is a product of columns of x, and a model is a weighted sum of its terms.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement, groupby
from math import comb
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from regjax.models.names import distinct
from regjax.numerics.arrays import Floats

if TYPE_CHECKING:
    import jax

Array = TypeVar("Array", Floats, "jax.Array")  # the models work on either kind
Term = tuple[int, ...]  # the columns that it multiplies: () is the intercept, (0, 0) is x0²
Terms = tuple[Term, ...]  # in order of degree
PerFactor = Annotated[Floats, "columns degree"]


def count_terms(columns: int, degree: int, interactions: bool) -> int:
    """Count the terms of a polynomial, including the intercept."""
    return comb(columns + degree, degree) if interactions else 1 + columns * degree


def make_terms(
    columns: int,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    flat: Sequence[int] = (),
) -> Terms:
    """List a polynomial's terms. The columns in `flat` are indicators, and stay at degree 1."""
    terms: list[Term] = [()] if intercept else []
    terms += [(column,) for column in range(columns)]
    curved = [column for column in range(columns) if column not in flat]
    for power in range(2, degree + 1):
        if interactions:
            terms += combinations_with_replacement(curved, power)
        else:
            terms += [(column,) * power for column in curved]
    return tuple(terms)


def term_names(terms: Terms, names: Sequence[str]) -> list[str]:
    """Give each term a name of its own. A column that is named like a term gets backquotes."""
    columns = distinct(names)
    uses = Counter(_term_name(term, columns) for term in terms)
    quoted = [f"`{name}`" if uses[name] > 1 else name for name in columns]
    return distinct([_term_name(term, quoted) for term in terms])


def _term_name(term: Term, names: Sequence[str]) -> str:
    """Write a term as text, such as a^2*b."""
    if not term:
        return "intercept"
    factors = [
        names[column] if power == 1 else f"{names[column]}^{power}"
        for column, power in Counter(term).items()
    ]
    return "*".join(factors)


class _Level(NamedTuple):
    """The terms of one degree. Each is a term of the degree below, times a factor of one column."""

    parents: NDArray[np.int32]  # positions in the degree below
    columns: NDArray[np.int32]
    powers: NDArray[np.int32]  # of that column in the parent


@lru_cache(maxsize=256)  # every block of rows asks again, and a sweep has fewer models than this
def _levels(terms: Terms) -> list[_Level]:
    """Sort the terms into degrees, so that each degree can be computed from the one below."""
    levels = []
    below: dict[Term, int] = {(): 0}
    for _, of_degree in groupby(filter(None, terms), len):
        level = list(of_degree)
        parents = np.array([below[term[:-1]] for term in level], np.int32)
        columns = np.array([term[-1] for term in level], np.int32)
        powers = np.array([term.count(term[-1]) - 1 for term in level], np.int32)
        levels.append(_Level(parents, columns, powers))
        below = {term: position for position, term in enumerate(level)}
    return levels


def features(
    x: Array, terms: Terms, nodes: PerFactor | None = None, scales: PerFactor | None = None
) -> Array:
    """Evaluate the terms at the rows of x, as an array of shape (terms, rows).

    The k-th factor of a column is (x - nodes[k]) / scales[k], or just x if there are no nodes.
    """
    if x.ndim not in (1, 2):
        raise ValueError(f"x must have shape (rows,) or (rows, columns), not {x.shape}")
    # Multiplying by 1.0 turns whole numbers into floats, in NumPy and in JAX.
    return products(1.0 * x[None, :] if x.ndim == 1 else x.T, terms, nodes, scales)


def products(
    by_column: Array, terms: Terms, nodes: PerFactor | None, scales: PerFactor | None
) -> Array:
    """Multiply out the terms from x of shape (columns, rows), a degree at a time.

    A stack of groups has x of shape (columns, groups, rows), and nodes and scales of shape
    (columns, degree, groups).
    """
    xp = by_column.__array_namespace__()
    by_degree = [xp.ones((1, *by_column.shape[1:]))]
    for parents, columns, powers in _levels(terms):
        if nodes is None or scales is None:
            factors = 1.0 * by_column[columns]
        else:
            factors = by_column[columns]  # a copy, so it may change in place
            factors -= nodes[columns, powers, ..., None]
            factors /= scales[columns, powers, ..., None]
        is_linear = len(by_degree) == 1
        by_degree.append(factors if is_linear else by_degree[-1][parents] * factors)
    has_intercept = terms[0] == ()
    return xp.concat(by_degree if has_intercept else by_degree[1:])


def combine(params: Array, rows: Array) -> Array:
    """Sum (terms, rows) features, each times its parameter. Training differentiates this."""
    if params.shape != rows.shape[:1]:
        raise ValueError(
            f"the model has {rows.shape[0]} coefficients, but params has shape {params.shape}"
        )
    return params @ rows


def polynomial(params: Array, x: Array, terms: Terms) -> Array:
    """Sum these terms of x, each times its parameter."""
    return combine(params, features(x, terms))


def _count_columns(x: Array) -> int:
    return 1 if x.ndim == 1 else x.shape[-1]


def linear(params: Array, x: Array) -> Array:
    """params[0] + params[1] x0 + params[2] x1 + ..., for x of shape (n,) or (n, k)."""
    return polynomial(params, x, make_terms(_count_columns(x)))


def origin(params: Array, x: Array) -> Array:
    """params[0] x0 + params[1] x1 + ...: y = mx, with no intercept."""
    return polynomial(params, x, make_terms(_count_columns(x), intercept=False))


def poly(params: Array, x: Array, interactions: bool = False) -> Array:
    """params[0] + params[1] x + params[2] x² + ..., of the degree that params' length implies.

    With several columns the terms go by degree: 1, a, b, a², (ab,) b², ...
    """
    columns = _count_columns(x)
    degree = 1
    while count_terms(columns, degree, interactions) < len(params):
        degree += 1
    return polynomial(params, x, make_terms(columns, degree, interactions))
