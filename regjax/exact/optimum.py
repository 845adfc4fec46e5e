"""The `Optimum` that every reference solver returns, and the steps that linear models share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from regjax.errors import InputError
from regjax.exact.bounds import Runaway
from regjax.exact.linear.design import Design
from regjax.exact.linear.powers import highest_powers
from regjax.exact.linear.squares import Influence, Solution
from regjax.exact.losses import analytic_form
from regjax.numerics.arrays import Floats, Params, PerRow, Square

if TYPE_CHECKING:
    from regjax.problem import Problem

# How nearly an exact solution must meet its optimality conditions to judge a run.
_CERTIFIED = 1e-8
# Without an intercept nothing is centred, so rounding is relative to y itself, and a gap cannot be
# measured against less than this share of y's mean square.
_LEAST_VARIANCE = 1e-12
# How many powers of ten x's highest power may lie from 1, since its square must fit in float64.
_X_DECADES = 140
# The same limit for y, whose residuals are raised to the fourth power.
_Y_DECADES = 70


@dataclass(frozen=True)
class Optimum:
    """The reference's answer to a problem, in the user's units."""

    coefficients: Params
    loss: float
    unit: float  # the loss that is a gap of 1
    level: float  # a typical y, kept apart so that nothing cancels against it
    fitted: PerRow  # less the level
    residuals: PerRow
    is_global: bool
    is_confirmed: bool  # whether it meets its optimality conditions
    is_unique: bool = True  # False if other fits are known to tie with it
    influence: Influence | None = None  # for least squares
    # With a penalty, the coefficients of the standardized features.
    standardized: Floats | None = None
    weak: tuple[str, ...] = ()  # parameters that the data do not determine here
    params: Params | None = None  # a local optimum, in the parameters that it was sought in
    root: Square | None = None  # a point's leverage is |its Jacobian by `params` @ root|²
    on_bounds: Mapping[str, str] = field(default_factory=dict)  # "lower" or "upper", by parameter
    runaway: Runaway | None = None


def refuse_extremes(problem: "Problem") -> None:
    """Refuse a linear model whose terms or y are too large or small to square in float64."""
    data, terms = problem.data, problem.model.terms
    if terms is None:
        return

    def refuse(name: str, low: float, high: float, degree: int, decades: int) -> None:
        size = max(high, -low)
        if size and degree * abs(np.log10(size)) > decades:
            raise InputError(
                f"'{name}' reaches {size:.3g}, too extreme for its power {degree} in float64. "
                "Rescale it."
            )

    names, (lows, highs, _) = problem.column_names, problem.column_extremes
    for name, low, high, degree in zip(names, lows, highs, highest_powers(terms, len(names))):
        refuse(name, low, high, degree, _X_DECADES)
    refuse("y", data.y.min(), data.y.max(), 1, _Y_DECADES)


def design_of(problem: "Problem") -> Design:
    """Factor the reference's features. Raises Undetermined if the data do not determine them."""
    terms, penalty = problem.model.terms, problem.penalty
    assert terms is not None
    return Design(
        problem.columns,
        terms,
        problem.column_names,
        ridge=penalty.ridge,
        ddof=problem.ddof,
        weights=problem.weights,
        ends=problem.column_extremes,
        is_penalized=penalty.is_active,
    )


def as_global_optimum(problem: "Problem", solution: Solution) -> Optimum:
    """Add to an analytic problem's solution its loss, and the unit that gaps are measured in."""
    loss, y, weights = analytic_form(problem.loss), problem.data.y, problem.weights
    least = loss.mean(solution.residuals, weights)
    unit = loss.gap_unit(y, solution.residuals, weights)
    standardized = solution.standardized if problem.penalty.is_active else None
    if standardized is not None:
        least += problem.loss.multiple * problem.penalty.value(problem.penalized(standardized))
    if loss.is_quadratic and not problem.model.has_intercept:
        unit = max(unit, _LEAST_VARIANCE * loss.mean(y, weights))
    return Optimum(
        coefficients=solution.coefficients,
        loss=least,
        unit=unit,
        level=solution.level,
        fitted=solution.fitted,
        residuals=solution.residuals,
        is_global=True,
        is_confirmed=solution.certificate <= _CERTIFIED,
        is_unique=solution.is_unique,
        influence=solution.influence,
        standardized=standardized,
    )
