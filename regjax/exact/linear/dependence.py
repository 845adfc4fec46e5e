"""Explains why the data do not determine a linear model, and what the user can do about it."""

from collections.abc import Sequence

import numpy as np

from regjax.errors import listed
from regjax.exact.linear.powers import Powers
from regjax.numerics.arrays import Inputs, Square

# A feature that makes up less than this share of a dependent one is there by rounding alone.
_LEAST_SHARE = 1e-5
# The remedy that every message offers.
RIDGE = "a ridge penalty such as l2=0.001"


def explain_dependence(
    x: Inputs, names: Sequence[str], powers: Powers, r: Square, dependent: int, has_ridge: bool
) -> str:
    """Give the plainest reason why the term at `dependent` is a combination of earlier ones."""
    if fault := _column_with_too_few_values(x, names, powers, has_ridge):
        return fault
    terms = powers.terms
    cure = "raise l2" if has_ridge else f"add {RIDGE}"
    if len(x) < len(terms) and not has_ridge:
        return (
            f"Too few rows: {len(x)} cannot determine {len(terms)} coefficients. "
            f"Use more rows or fewer terms, or {cure}."
        )
    term = terms[dependent]
    if len(term) > 1:
        raised = listed(repr(names[column]) for column in dict.fromkeys(term))
        return (
            f"The powers of {raised} are dependent on the other terms: the highest degree that "
            f"the data determine is {len(term) - 1}. Use that, or {cure}."
        )
    involved = [terms[position] for position in _ingredients(r, dependent)] + [term]
    collinear = listed(repr(names[each[0]]) for each in involved if each)
    return (
        f"The columns {collinear} are collinear, so they do not determine the fit. "
        f"Leave one out, or {cure}."
    )


def _column_with_too_few_values(
    x: Inputs, names: Sequence[str], powers: Powers, has_ridge: bool
) -> str | None:
    """Describe the first column that is constant, or has too few values for its degree."""
    has_intercept = powers.terms[0] == ()
    for column, name, factors in zip(x.T, names, powers.factors):
        degree = len(factors)
        distinct = len(np.unique(column))
        is_constant = distinct == 1 and len(column) > 1
        if is_constant and (has_intercept or column[0] == 0):
            return (
                f"'{name}' is constant in the training rows, so it has no slope. Leave it out or, "
                "if it is a rare level of a text column, merge that level with another."
            )
        if has_intercept and 1 < distinct <= degree and not has_ridge:
            return (
                f"'{name}' has {distinct} distinct values, so the highest degree that the data "
                f"determine is {distinct - 1}. Use model.degree={distinct - 1}, or {RIDGE}."
            )
    return None


def _ingredients(r: Square, dependent: int) -> list[int]:
    """Find the earlier features that the dependent one is a combination of."""
    norms = np.linalg.norm(r, axis=0)
    combination = np.linalg.solve(r[:dependent, :dependent], r[:dependent, dependent])
    shares = np.abs(combination) * norms[:dependent] / norms[dependent]
    return np.flatnonzero(shares > _LEAST_SHARE).tolist()
