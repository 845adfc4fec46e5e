"""Least squares to the limit of float64 input: a factorization, then refinement in extended precision."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from regjax.exact import twofold
from regjax.exact.design import Design

# A share of a sum of squares that is under this is rounding: the sums carry errors near 1e-16,
# which an ill-conditioned design magnifies.
_NEGLIGIBLE = 1e-10


class Influence(NamedTuple):
    """What uncertainty is worked out from."""

    leverage: np.ndarray
    unit_errors: np.ndarray  # the coefficients' standard errors per unit of noise
    robust_errors: np.ndarray  # HC3; NaN for a coefficient that rests on a single row
    unevenness: float  # Koenker's Breusch-Pagan statistic
    spans_constant: bool  # whether some combination of the features is constant


class Solution(NamedTuple):
    coefficients: np.ndarray
    level: float  # a typical y, kept apart so that nothing cancels against it
    fitted: np.ndarray  # less the level
    residuals: np.ndarray
    certificate: float  # how far the optimality conditions are from holding, without units
    penalized: np.ndarray = np.zeros(
        0
    )  # with a ridge: the coefficients of the standardized features
    influence: Influence | None = None


def _normal_residual(
    design: Design, y: np.ndarray, weights: twofold.Pair
) -> tuple[np.ndarray, np.ndarray]:
    """r = y - A w and Aᵀr, with 20 bits more than float64.

    Each array is split into leading bits, whose products BLAS sums without error, and a small rest.
    The bits are 20 + 22 + 10 for up to 1,024 terms, and 20 + 19 + 13 for a block's 8,192 rows.
    """
    w1 = twofold.leading(weights[0], 22, np.abs(weights[0]).max())
    w2 = (weights[0] - w1) + weights[1]
    residuals, sums = np.empty(len(y)), [-(design.penalty**2) * weights[0]]
    for rows in design.parts:
        a, a2 = design.precise_block(rows)
        a1 = twofold.leading(a, 20, 0.5)
        a2 += a - a1
        high, low = twofold.add(y[rows], -(w1 @ a1))
        low -= w1 @ a2 + w2 @ a
        residuals[rows] = r = high + low
        r1 = twofold.leading(r, 19, np.abs(r).max())
        sums += [a1 @ r1, a1 @ ((high - r1) + low) + a2 @ r]
    return residuals, np.array([math.fsum(parts) for parts in np.transpose(sums)])


def least_squares(design: Design, y: np.ndarray) -> Solution:
    inverse, parts = design.inverse, design.parts
    level = np.zeros(len(inverse))
    level[0] = y[len(y) // 2] * design.intercept
    moments = sum(design.block(rows) @ (y[rows] - level[0]) for rows in parts)
    weights = twofold.add(level, inverse @ (inverse.T @ moments))
    # Each pass shrinks the error by about eps × condition², so a well-conditioned design needs one.
    shrink = 1e-16 * np.sum((inverse * np.linalg.norm(design.r, axis=0)[:, None]) ** 2)
    for _ in range(8):
        residuals, normal = _normal_residual(design, y, weights)
        step = inverse @ (inverse.T @ normal)
        weights = twofold.add(weights[0], weights[1] + step)
        if np.abs(step).max() * shrink <= 1e-24 * np.abs(weights[0]).max():
            break

    balance = -(design.penalty**2) * weights[0]

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows in parts:
            block = design.block(rows)
            residuals[rows] -= step @ block
            balance[:] += block @ residuals[rows]
            yield inverse.T @ block, residuals[rows]

    coefficients, change = design.to_user(weights)
    # What lies under the refinement's own rounding is a zero.
    coefficients[np.abs(coefficients) < 2.0**-70 * (np.abs(change) @ np.abs(weights[0]))] = 0.0
    found = influence(blocks(), change @ inverse, np.abs(residuals).max() or 1.0)
    certificate = float(np.linalg.norm(inverse.T @ balance) / (np.linalg.norm(y) or 1.0))
    fitted = (y - level[0]) - residuals
    return Solution(
        coefficients, level[0], fitted, residuals, certificate, design.spread * weights[0], found
    )


def influence(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], root: np.ndarray, noise: float
) -> Influence:
    """From blocks of orthonormal features and their residuals. `root` takes their weights to coefficients."""
    leverages, moments = [], np.zeros((2, len(root)))
    meat, pinned = np.zeros_like(root), np.zeros_like(root)
    rows, squares, fourths = 0, 0.0, 0.0
    for q, residuals in blocks:
        r = residuals / noise
        r2 = r * r
        leverages.append(np.einsum("ij,ij->j", q, q))
        moments += [q @ r2, q.sum(axis=1)]
        rows, squares, fourths = rows + len(r), squares + r2.sum(), fourths + r2 @ r2
        # The fit passes through a row of leverage 1, whose noise is therefore unknown.
        left_out = held_out(r, leverages[-1])
        if (needed := np.isnan(left_out)).any():
            pinned += q[:, needed] @ q[:, needed].T
            left_out[needed] = 0.0
        q = q * left_out
        meat += q @ q.T
    size = np.abs(root).max(axis=1)  # kept apart, since its square can leave the range of float64
    root = root / size[:, None]
    lengths = np.linalg.norm(root, axis=1)
    robust = noise * size * np.sqrt(np.abs(np.sum(root @ meat * root, axis=1)))
    if pinned.any():
        robust[np.sum(root @ pinned * root, axis=1) > _NEGLIGIBLE * lengths**2] = np.nan
    unevenness, spans_constant = _breusch_pagan(moments[0], moments[1], rows, squares, fourths)
    return Influence(np.concatenate(leverages), size * lengths, robust, unevenness, spans_constant)


def _breusch_pagan(
    of_squares: np.ndarray, of_ones: np.ndarray, rows: int, squares: float, fourths: float
) -> tuple[float, bool]:
    """n R² of r² on a constant and the orthonormal features Q, and whether Q spans a constant.

    The arguments are Qᵀr², Qᵀ1, n, Σr² and Σr⁴.
    """
    centred = of_squares - squares / rows * of_ones  # Qᵀu, for u = r² - mean r²
    explained, total = centred @ centred, fourths - squares**2 / rows
    # What Q leaves of the constant, c = 1 - QQᵀ1, is one more regressor. It explains (cᵀu)² / cᵀc.
    left_over = rows - of_ones @ of_ones
    spans_constant = bool(left_over <= _NEGLIGIBLE * rows)
    if not spans_constant:
        explained += (of_ones @ centred) ** 2 / left_over
    return rows * explained / total if total > 1e-12 * fourths else 0.0, spans_constant


def held_out(residuals: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """Each row's residual when it is left out of the fit; NaN where the fit needs that row."""
    return residuals / np.where(leverage < 1 - _NEGLIGIBLE, 1 - leverage, np.nan)
