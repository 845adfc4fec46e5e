"""Least squares plus any convex penalty, found by the penalty's proximal step alone.

The squared loss is a quadratic bowl around the least-squares solution β₀. So the problem is to
minimize ½ (β - β₀)ᵀ H (β - β₀) + penalty(β), whatever the number of rows. The alternating direction
method of multipliers (ADMM) solves that: it takes turns at the bowl, by a linear solve, and at the
penalty, by its proximal step.
"""

from collections.abc import Callable

import numpy as np

from regjax.exact.linear.design import Design
from regjax.exact.linear.squares import Solution, least_squares
from regjax.exact.linear.twofold import Pair
from regjax.numerics.arrays import Params, PerRow, Square

ProximalStep = Callable[[Params, float], Params]  # of the coefficients β and a step size

# ADMM gives up after this many iterations, and the certificate then shows how far it came.
_MOST_ITERATIONS = 100_000
# It ends once an iteration moves β by less than this share of its size.
_SETTLED = 1e-15
# Its weight is doubled or halved when one of its two residuals is this many times the other.
_IMBALANCE = 10
# The iterations between two changes of that weight.
_REWEIGHTED_EVERY = 25


def _admm(hessian: Square, centre: Params, proximal_step: ProximalStep) -> Params:
    """Minimize the bowl plus the penalty. ADMM's weight follows Boyd et al. (2011), 3.4.1."""
    curvatures, axes = np.linalg.eigh(hessian)
    weight = float(np.sqrt(abs(curvatures[0]) * curvatures[-1])) or float(curvatures[-1])
    pull = hessian @ centre
    beta, dual = np.zeros(len(centre)), np.zeros(len(centre))
    for iteration in range(1, _MOST_ITERATIONS):
        in_bowl = axes @ (axes.T @ (pull + weight * (beta - dual)) / (curvatures + weight))
        before, beta = beta, proximal_step(in_bowl + dual, 1 / weight)
        dual += in_bowl - beta
        apart, moved = np.linalg.norm(in_bowl - beta), np.linalg.norm(beta - before)
        if not max(apart, moved) > _SETTLED * (np.linalg.norm(beta) + np.linalg.norm(dual)):
            break
        is_lopsided = max(apart, moved) > _IMBALANCE * min(apart, moved)
        if is_lopsided and iteration % _REWEIGHTED_EVERY == 0:
            factor = 2.0 if apart > moved else 0.5
            weight, dual = weight * factor, dual / factor
    return beta


def _certificate(hessian: Square, centre: Params, beta: Params, step: ProximalStep) -> float:
    """Measure how far a proximal gradient step moves β, which is 0 at the optimum.

    The move is relative to the length of a plain gradient step from β = 0.
    """
    rate = 1 / np.linalg.norm(hessian, 2)
    moved = step(beta - rate * hessian @ (beta - centre), rate) - beta
    return float(np.linalg.norm(moved) / (np.linalg.norm(rate * hessian @ centre) or 1.0))


def penalized_least_squares(design: Design, y: PerRow, proximal_step: ProximalStep) -> Solution:
    """Find the fit that minimizes Σ w r² / Σ w, plus the design's ridge and this penalty."""
    plain = least_squares(design, y)
    free = int(design.has_intercept)  # the intercept comes first, and is not penalized
    r, spread = design.r, design.spread[free:]

    # The last rows of the factor give the bowl that is left when the intercept is at its best.
    root = r[free:, free:] / spread / np.sqrt(design.total_weight)
    hessian, centre = 2 * root.T @ root, plain.standardized[free:]
    beta = _admm(hessian, centre, proximal_step)

    change = np.zeros(len(r))
    change[free:] = (beta - centre) / spread
    if free:
        change[0] = -r[0] @ change / r[0, 0]
    shift = np.concatenate(design.each_block(lambda rows: change @ design.block(rows)))
    in_user_units, _ = design.powers.to_user(Pair(change, np.zeros(len(r))))
    return Solution(
        coefficients=plain.coefficients + in_user_units,
        level=plain.level,
        fitted=plain.fitted + shift,
        residuals=plain.residuals - shift,
        certificate=max(plain.certificate, _certificate(hessian, centre, beta, proximal_step)),
        standardized=np.concatenate([plain.standardized[:free], beta]),
    )
