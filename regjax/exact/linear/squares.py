"""Solves least squares as exactly as float64 input allows, by iterative refinement.

The parameters p of the design's features A solve AᵀW(y - A p) = penalty² p. The triangular factor
gives a first solution, which is then corrected from residuals computed in extended precision.
"""

import math
from typing import NamedTuple

import numpy as np

from regjax.exact.linear import twofold
from regjax.exact.linear.design import Design
from regjax.exact.linear.leverage import Influence, InfluenceSums, held_out, influence
from regjax.exact.linear.twofold import Pair
from regjax.numerics.arrays import Params, PerRow, Square
from regjax.numerics.blocks import MANY_VALUES

__all__ = ["Influence", "Solution", "held_out", "influence", "least_squares"]

# The leading bits of each array, whose products BLAS sums without error in float64's 52.
FEATURE_BITS = 20
PARAM_BITS = 22  # 20 + 22 leave 10 bits, for up to 1,024 terms
RESIDUAL_BITS = 19  # 20 + 19 leave 13 bits, for a block's 8,192 rows
# The power of two above this is 1, which no feature exceeds.
FEATURE_BOUND = 0.5

# The relative rounding error of float64, roughly.
_UNIT_ROUNDOFF = 1e-16
# The error to refine to, as a share of the largest parameter. It is far under float64's, because
# the change to the user's units cancels digits.
REFINED = 1e-24
# The most passes of refinement. Each gains two digits or more on any design that is accepted.
MOST_PASSES = 8
# The refinement's own rounding, with 52 + 20 bits. A coefficient under this share of the terms
# that it is the sum of is a zero.
ZERO = 2.0**-70
# Fitted values that are right to this share of y are as near as training can come.
_LAST_DIGITS = 3e-14
# Residuals of at least this share of y put every standard error far above rounding.
_NOISY = 1e-5


class Solution(NamedTuple):
    """A reference solver's fit of a linear model, with coefficients in the user's units."""

    coefficients: Params
    level: float  # a typical y, kept apart so that nothing cancels against it
    fitted: PerRow  # less the level
    residuals: PerRow  # in y's units, whatever the weights
    certificate: float  # how far the optimality conditions are from holding, without units
    # With a penalty, the coefficients of the standardized features.
    standardized: Params = np.zeros(0)
    influence: Influence | None = None
    is_unique: bool = True  # whether no other fit has as little loss


class _Refined(NamedTuple):
    params: Pair
    last_step: Params
    residuals: PerRow  # from before the last step, which the next pass over the rows takes off


class _Checked(NamedTuple):
    residuals: PerRow
    imbalance: Params  # AᵀW r - penalty² p
    sums: InfluenceSums
    noise: float  # the unit of the residuals in those sums


def _check(design: Design, params: Params, before: PerRow, step: Params, noise: float) -> _Checked:
    """Apply a last step to the residuals, and gather their imbalance and influence in one pass."""
    residuals = np.empty(len(before))

    def of_block(rows: slice) -> tuple[Params, InfluenceSums]:
        block = design.block(rows)
        r = np.subtract(before[rows], step @ block, out=residuals[rows])
        orthonormal = design.root_weighted(design.inverse.T @ block, rows)
        sums = InfluenceSums.of_block(orthonormal, design.root_weighted(r, rows) / noise)
        return block.dot(design.weighted(r, rows)), sums

    pulls, sums = zip(*design.each_block(of_block))
    imbalance = np.sum(pulls, axis=0) - design.ridge_rows**2 * params
    return _Checked(residuals, imbalance, InfluenceSums.total(sums), noise)


def _in_float64(
    design: Design, about_level: PerRow, first: Params
) -> tuple[Params, _Checked] | None:
    """Refine a first solution in plain float64, or return None if that is not exact enough.

    Extended precision would double the time. It adds nothing where noise dwarfs rounding.
    """
    size = float(np.linalg.norm(design.root_weighted(about_level))) or 1.0
    checked = _check(design, first, about_level, first, size)
    step = _solve_normal(design, checked.imbalance)
    is_right = np.linalg.norm(design.r @ step) <= _LAST_DIGITS * size
    return (step, checked) if is_right and checked.sums.squares > _NOISY**2 else None


def _solve(design: Design, y: PerRow, level: float) -> tuple[Pair, _Checked]:
    """Solve the normal equations, and refine the solution as far as it needs."""
    about_level, constant = y - level, level * np.eye(len(design.r))[0]
    first = _solve_normal(
        design,
        design.summed(
            lambda rows: design.block(rows).dot(design.weighted(about_level[rows], rows))
        ),
    )
    params = twofold.add(constant, first)
    if len(y) * len(first) >= MANY_VALUES and (found := _in_float64(design, about_level, first)):
        step, checked = found
        return twofold.add(params.high, params.low + step), checked
    params, last_step, residuals = _refine(design, y, params)
    noise = np.abs(design.root_weighted(residuals)).max() or 1.0
    return params, _check(design, params.high, residuals, last_step, noise)


def least_squares(design: Design, y: PerRow) -> Solution:
    """Find the fit that minimizes Σ w r² / Σ w, plus the design's ridge penalty."""
    level = y[len(y) // 2] if design.has_intercept else 0.0
    params, (residuals, imbalance, sums, noise) = _solve(design, y, level)
    coefficients, change = _coefficients(design, params)
    found = sums.influence(change @ design.inverse, noise)
    root = math.sqrt(design.weight_unit)  # back to the weights as they were given
    found = found._replace(unit_errors=found.unit_errors / root, noise=found.noise * root)

    y_norm = np.linalg.norm(design.root_weighted(y)) or 1.0
    return Solution(
        coefficients=coefficients,
        level=level,
        fitted=(y - level) - residuals,
        residuals=residuals,
        certificate=float(np.linalg.norm(design.inverse.T @ imbalance) / y_norm),
        standardized=design.spread * params.high,
        influence=found,
    )


def _solve_normal(design: Design, moments: Params) -> Params:
    """Solve the normal equations RᵀR p = moments."""
    return design.inverse @ (design.inverse.T @ moments)


def _refine(design: Design, y: PerRow, params: Pair) -> _Refined:
    """Correct the parameters from their precise residuals, until the error left is negligible."""
    # Each pass shrinks the error by about eps × condition², so a well-conditioned design needs one.
    norms = np.linalg.norm(design.r, axis=0)
    shrink = _UNIT_ROUNDOFF * np.sum((design.inverse * norms[:, None]) ** 2)
    for _ in range(MOST_PASSES):
        residuals, imbalance = _precise_imbalance(design, y, params)
        step = _solve_normal(design, imbalance)
        params = twofold.add(params.high, params.low + step)
        if np.abs(step).max() * shrink <= REFINED * np.abs(params.high).max():
            break
    return _Refined(params, step, residuals)


def _precise_imbalance(design: Design, y: PerRow, params: Pair) -> tuple[PerRow, Params]:
    """Compute r = y - A p and AᵀW r - penalty² p, with 20 bits more than float64.

    Each array is split into a head of leading bits and a small tail. The products of heads are
    exact, and those with a tail are too small for their rounding to matter.
    """
    params_head = twofold.leading(params.high, PARAM_BITS, np.abs(params.high).max())
    params_tail = (params.high - params_head) + params.low
    residuals = np.empty(len(y))
    summands = [-(design.ridge_rows**2) * params.high]
    for rows in design.parts:
        block, block_tail = design.powers.precise_features(design.x[rows])
        block_head = twofold.leading(block, FEATURE_BITS, FEATURE_BOUND)
        block_tail += block - block_head

        high, low = twofold.add(y[rows], -(params_head @ block_head))
        low -= params_head @ block_tail + params_tail @ block
        residuals[rows] = high + low

        pull = residuals[rows]  # w r
        if design.weights is not None:
            weights = Pair(design.weights[rows], np.zeros(len(high)))
            high, low = twofold.multiply(twofold.add(high, low), weights)
            pull = high + low
        pull_head = twofold.leading(pull, RESIDUAL_BITS, np.abs(pull).max())
        pull_tail = (high - pull_head) + low
        summands.append(block_head @ pull_head)
        summands.append(block_head @ pull_tail + block_tail @ pull)
    return residuals, np.array([math.fsum(of_term) for of_term in np.transpose(summands)])


def _coefficients(design: Design, params: Pair) -> tuple[Params, Square]:
    """Return the coefficients in the user's units, and the matrix that takes params to them."""
    coefficients, change = design.powers.to_user(params)
    rounding = ZERO * (np.abs(change) @ np.abs(params.high))
    coefficients[np.abs(coefficients) < rounding] = 0.0
    return coefficients, change
