"""How each row bears on a least-squares fit: leverage, HC3 errors and the Breusch-Pagan test.

All of it comes from the orthonormal features Q and the residuals r. A weighted fit is the ordinary
fit of rows scaled by √w, so its Q is that of √w A, and its r is √w times the residuals.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from regjax.arrays import Features, Params, PerRow, Square
from regjax.blocks import matrix_root

# A share of a sum of squares that is under this is rounding: the sums carry errors near 1e-16,
# which an ill-conditioned design magnifies.
NEGLIGIBLE = 1e-10
# Squared residuals that vary by less than this share of Σr⁴ are all equal, but for rounding.
EQUAL_SQUARES = 1e-12


class Influence(NamedTuple):
    """What uncertainty is worked out from."""

    leverage: PerRow
    unit_errors: Params  # √diag (XᵀWX)⁻¹: the standard errors per unit of noise at a weight of 1
    robust_errors: Params  # HC3; NaN for a coefficient that rests on a single row
    robust_root: Square  # of HC3's covariance of the parameters of Q
    unevenness: float  # Koenker's Breusch-Pagan statistic
    spans_constant: bool  # whether some combination of the features, times √w, is constant

    @property
    def free(self) -> int:
        """How many parameters the rows determine: all but those on a bound."""
        return len(self.robust_root)


def held_out(residuals: PerRow, leverage: PerRow) -> PerRow:
    """r / (1 - leverage): each row's residual when it is left out. NaN where the fit needs it."""
    left = 1 - leverage
    left[~(left > NEGLIGIBLE)] = np.nan
    return np.divide(residuals, left, out=left)


class InfluenceSums(NamedTuple):
    """The sums over rows that make an `Influence`. Those of blocks of rows add up.

    They count residuals in units of a typical one, which keeps fourth powers within float64.
    """

    leverage: PerRow
    meat: Square  # of HC3's sandwich: Σ q qᵀ held_out²
    pinned: Square  # Σ q qᵀ over the rows of leverage 1
    squares: float  # Σr²
    fourths: float  # Σr⁴
    of_squares: Params  # Qᵀr²
    of_ones: Params  # Qᵀ1

    @staticmethod
    def of_block(q: Features, r: PerRow) -> "InfluenceSums":
        """It overwrites q."""
        squared, leverage = r * r, np.einsum("ij,ij->j", q, q)
        of_squares, of_ones = q.dot(squared), q.dot(np.ones(len(r)))
        left_out = held_out(r, leverage)
        # The fit passes through a row of leverage 1, whose noise is therefore unknown.
        needed = np.flatnonzero(np.isnan(left_out))
        pinned = q[:, needed] @ q[:, needed].T
        left_out[needed] = 0.0
        q *= left_out
        fourths = float(squared @ squared)
        return InfluenceSums(
            leverage, q.dot(q.T), pinned, squared.sum(), fourths, of_squares, of_ones
        )

    @staticmethod
    def total(blocks: Sequence["InfluenceSums"]) -> "InfluenceSums":
        leverages, *sums = zip(*blocks)
        return InfluenceSums._make([np.concatenate(leverages), *map(sum, sums)])

    @property
    def rows(self) -> int:
        return len(self.leverage)

    def influence(self, root: Square, noise: float) -> Influence:
        """`root` takes the parameters of Q to coefficients, whose covariance is σ² root rootᵀ.

        HC3's covariance is root meat rootᵀ.
        """
        # Each row's size is kept apart, since its square can leave the range of float64.
        size = np.abs(root).max(axis=1)
        root = root / size[:, None]
        lengths = np.linalg.norm(root, axis=1)
        robust_errors = noise * size * np.sqrt(np.abs(_sandwich_diagonal(root, self.meat)))
        if self.pinned.any():
            is_pinned = _sandwich_diagonal(root, self.pinned) > NEGLIGIBLE * lengths**2
            robust_errors[is_pinned] = np.nan
        unevenness, spans_constant = self._breusch_pagan()
        robust_root = noise * matrix_root(self.meat)
        return Influence(
            self.leverage, size * lengths, robust_errors, robust_root, unevenness, spans_constant
        )

    def _breusch_pagan(self) -> tuple[float, bool]:
        """n R² of r² on a constant and Q, and whether Q spans a constant."""
        centred = self.of_squares - self.squares / self.rows * self.of_ones  # Qᵀu, u = r² - mean r²
        explained = centred @ centred
        total = self.fourths - self.squares**2 / self.rows  # uᵀu
        # What Q leaves of the constant, c = 1 - QQᵀ1, is one more regressor, good for (cᵀu)² / cᵀc.
        left_over = self.rows - self.of_ones @ self.of_ones
        spans_constant = bool(left_over <= NEGLIGIBLE * self.rows)
        if not spans_constant:
            explained += (self.of_ones @ centred) ** 2 / left_over
        squares_vary = total > EQUAL_SQUARES * self.fourths
        statistic = float(self.rows * explained / total) if squares_vary else 0.0
        return statistic, spans_constant


def _sandwich_diagonal(bread: Square, meat: Square) -> Params:
    """diag(bread meat breadᵀ)."""
    return np.sum(bread @ meat * bread, axis=1)


def influence(blocks: Iterable[tuple[Features, PerRow]], root: Square, noise: float) -> Influence:
    """From blocks of Q and r. `root` takes Q's parameters to coefficients; `noise` is r's size."""
    sums = [InfluenceSums.of_block(q.copy(), residuals / noise) for q, residuals in blocks]
    return InfluenceSums.total(sums).influence(root, noise)
