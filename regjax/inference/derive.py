"""Estimates functions of a fit's coefficients, such as Vmax/Km.

A function f has the standard error √(∇fᵀ C ∇f), where C is the coefficients' covariance. That is
the delta method. After a bootstrap, the interval is from the percentiles of f over the draws.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regjax.errors import InputError, listed, unknown
from regjax.inference.intervals import Estimates, percentile_ends
from regjax.inference.propagation import covariance_root, trusted_kind
from regjax.inference.uncertainty import Uncertainty
from regjax.models.curve import Curve
from regjax.models.formula import Formula, parse
from regjax.numerics.arrays import Floats, Params

_NAME_CHARACTER = r"[\w.\]`]"
_GRID = 1001  # points across a parameter's interval, between which a formula is taken not to turn


class Coefficients(NamedTuple):
    """The exact coefficients of a fit, with all that is known of their errors."""

    terms: Sequence[str]
    values: Params
    curve: Curve  # holds the fixed parameters, the bounds and any bootstrap's draws
    uncertainty: Uncertainty | None


def _plain_names(terms: Sequence[str]) -> list[str]:
    """Strip the backquotes from each term's name, unless that gives another term's name."""
    return [term.strip("`") if term.strip("`") not in terms else term for term in terms]


def read_formula(text: str, terms: Sequence[str]) -> Formula:
    """Parse a formula of the coefficients, and refuse a name that is unknown or ambiguous."""
    unquoted = re.sub(r"`[^`]*`", "`", text.replace("**", "^")).replace(" ", "")
    for term in terms:
        alone = f"(?<!{_NAME_CHARACTER}){re.escape(term)}(?!{_NAME_CHARACTER})"
        if re.search(r"[-+*/^(]", re.sub(r"\[.*?\]", "", term)) and re.search(alone, unquoted):
            raise InputError(
                f"In derive={text}, {term} may be that term's coefficient, or arithmetic. "
                f"Write `{term}` for the coefficient; for arithmetic, put a name in brackets."
            )
    names = _plain_names(terms)
    formula = parse(text, "derive").among(names)
    for name in formula.names:
        if name not in names:
            choices = f"The coefficients are {listed(names)}. Put an odd name in backquotes."
            raise unknown("coefficient", name, names, choices)
    return formula


def _value_and_gradient(formula: Formula, names: list[str], at: Params) -> tuple[float, Params]:
    import jax
    import jax.numpy as jnp

    def function(coefficients: jax.Array) -> jax.Array:
        return formula.evaluate(
            {name: coefficients[names.index(name)] for name in formula.names}, jnp
        )

    with jax.enable_x64(True):
        value, gradient = jax.value_and_grad(function)(jnp.asarray(at))
    return float(value), np.asarray(gradient)


def _at_points(formula: Formula, fit: Coefficients, points: Floats) -> Floats:
    """Evaluate the formula at each row of coefficients."""
    fixed = fit.curve.fixed
    columns = [*points.T, *map(np.float64, fixed.values())]
    values = dict(zip(_plain_names([*fit.terms, *fixed]), columns))
    with np.errstate(all="ignore"):
        return np.broadcast_to(formula.evaluate(values, np), len(points))


def _within_bounds(formula: Formula, fit: Coefficients, ends: Floats, margins: Params) -> Floats:
    """Return the formula's interval, allowing for a bound on its parameter.

    If the formula is of one parameter, and a bound cuts that parameter's interval, this is the
    formula's range over what is left. Otherwise it is `ends`. `margins` are the half-widths of the
    parameters' intervals.
    """
    exact = fit.values
    reach = margins * np.isin(_plain_names(fit.terms), formula.names)
    unbounded = np.linspace(exact - reach, exact + reach, _GRID)
    points = fit.curve.bounded(unbounded)
    if np.count_nonzero(reach) != 1 or np.array_equal(points, unbounded):
        return ends
    values = _at_points(formula, fit, points)
    return np.array([np.fmin.reduce(values), np.fmax.reduce(values)])


def derive(fit: Coefficients, texts: Sequence[str], level: float) -> Estimates:
    """Estimate each formula at the exact coefficients, which are what the errors belong to."""
    fixed = fit.curve.fixed
    terms, at = [*fit.terms, *fixed], np.array([*fit.values, *fixed.values()])
    formulas = [read_formula(text, terms) for text in texts]
    by_all = [_value_and_gradient(each, _plain_names(terms), at) for each in formulas]
    found = [(value, slopes[: len(fit.terms)]) for value, slopes in by_all]
    values = np.array([value for value, _ in found])
    if (uncertainty := fit.uncertainty) is None:
        return Estimates(values, *np.full((3, len(values)), np.nan))
    root, kind = covariance_root(fit.curve, uncertainty), trusted_kind(fit.curve, uncertainty)
    # A coefficient that has no error spoils only the formulas that use it.
    errors = np.array(
        [np.linalg.norm(slopes[slopes != 0] @ root[slopes != 0]) for _, slopes in found]
    )
    if fit.curve.draws is not None:
        draws = fit.curve.drawn_coefficients(fit.values)
        ends = [percentile_ends(_at_points(each, fit, draws), level) for each in formulas]
    else:
        multiplier = uncertainty.multiplier(kind, level)
        margins = multiplier * np.nan_to_num(uncertainty.errors[kind].stderr)
        symmetric = values[:, None] + multiplier * np.outer(errors, [-1, 1])
        ends = [_within_bounds(each, fit, own, margins) for each, own in zip(formulas, symmetric)]
    return Estimates(values, errors, *np.reshape(ends, (-1, 2)).T)
