"""Functions of a fit's coefficients, with their errors by the delta method."""

import re
from collections.abc import Sequence

import numpy as np

from regjax.arrays import Params
from regjax.errors import InputError, listed, unknown
from regjax.formula import Formula, parse
from regjax.records import Estimates, FitRecord
from regjax.results.errors import coefficient_root, trusted_kind

_NAME_CHARACTER = r"[\w.\]`]"


def _plain_names(terms: Sequence[str]) -> list[str]:
    return [term.strip("`") if term.strip("`") not in terms else term for term in terms]


def read_formula(text: str, terms: Sequence[str]) -> Formula:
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


def derive(record: FitRecord, texts: Sequence[str], level: float) -> Estimates:
    """At the exact coefficients, which the errors belong to."""
    reference, fixed = record.reference, record.model.curve.fixed
    terms, at = [*record.terms, *fixed], np.array([*reference.coefficients, *fixed.values()])
    formulas = [read_formula(text, terms) for text in texts]
    by_all = [_value_and_gradient(each, _plain_names(terms), at) for each in formulas]
    found = [(value, slopes[: len(record.terms)]) for value, slopes in by_all]
    values = np.array([value for value, _ in found])
    errors, multiplier = np.full(len(values), np.nan), np.nan
    if uncertainty := reference.uncertainty:
        root = coefficient_root(record)
        # A coefficient that has no error spoils only the formulas that use it.
        errors = np.array(
            [np.linalg.norm(slopes[slopes != 0] @ root[slopes != 0]) for _, slopes in found]
        )
        multiplier = uncertainty.multiplier(trusted_kind(record, uncertainty), level)
    return Estimates(values, errors, values - multiplier * errors, values + multiplier * errors)
