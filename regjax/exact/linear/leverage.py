"""How each row bears on a least-squares fit: leverage, HC3 errors and the Breusch-Pagan test.

All of it comes from the orthonormal features Q and the residuals r. A weighted fit is the ordinary
fit of rows scaled by √w, so its Q is that of √w A, and its r is √w times the residuals.

The arrays may have a first axis more, for a stack of fits whose padding has zeros in Q and r.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from regjax.numerics.arrays import Features, Flags, Floats, Indices, Params, PerRow, Square
from regjax.numerics.blocks import matrix_root
from regjax.numerics.tolerances import NEGLIGIBLE

# Squared residuals that vary by less than this share of Σr⁴ are all equal, but for rounding.
EQUAL_SQUARES = 1e-12


class Influence(NamedTuple):
    """The leverages and sums of a least-squares fit that its standard errors are computed from."""

    leverage: PerRow
    unit_errors: Params  # √diag (XᵀWX)⁻¹: the standard errors per unit of noise at a weight of 1
    robust_errors: Params  # HC3; NaN for a coefficient that rests on a single row
    meat: Square  # HC3's covariance of the parameters of Q, over noise²
    noise: Floats
    unevenness: Floats  # Koenker's Breusch-Pagan statistic
    spans_constant: Flags  # whether some combination of the features, times √w, is constant

    @property
    def free(self) -> int:
        """How many parameters a single fit's rows determine: all but those on a bound."""
        return len(self.meat)

    @property
    def robust_root(self) -> Square:
        """A matrix root of HC3's covariance of the parameters of Q."""
        return self.noise[..., None, None] * matrix_root(self.meat)


def held_out(residuals: PerRow, leverage: PerRow) -> PerRow:
    """Return each row's residual in the fit without that row, which is r / (1 - leverage).

    It is NaN for a row without which the fit is not determined.
    """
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
    squares: Floats  # Σr²
    fourths: Floats  # Σr⁴
    of_squares: Params  # Qᵀr²
    of_ones: Params  # Qᵀ1

    @staticmethod
    def of_block(q: Features, r: PerRow) -> "InfluenceSums":
        """Compute the sums of one block of rows. This overwrites q."""
        product = np.dot if q.ndim == 2 else np.matmul  # see `blocks.each_of`
        squared, leverage = r * r, np.einsum("...ij,...ij->...j", q, q)
        of_squares = product(q, squared[..., None])[..., 0]
        of_ones = product(q, np.ones(r.shape[-1]))
        left_out = held_out(r, leverage)
        # The fit passes through a row of leverage 1, whose noise is therefore unknown.
        is_needed = np.isnan(left_out)
        rows = np.flatnonzero(np.atleast_2d(is_needed).any(axis=0))
        needed = q[..., rows] * is_needed[..., None, rows]
        left_out[is_needed] = 0.0
        q *= left_out[..., None, :]
        return InfluenceSums(
            leverage=leverage,
            meat=product(q, q.mT),
            pinned=needed @ needed.mT,
            squares=squared.sum(axis=-1),
            fourths=np.vecdot(squared, squared),
            of_squares=of_squares,
            of_ones=of_ones,
        )

    @staticmethod
    def total(blocks: Sequence["InfluenceSums"]) -> "InfluenceSums":
        """Add up the sums of several blocks."""
        leverages, *sums = zip(*blocks)
        return InfluenceSums._make([np.concatenate(leverages), *map(sum, sums)])

    def influence(
        self, root: Square, noise: Floats | float, counts: Indices | None = None
    ) -> Influence:
        """Turn the sums into an `Influence`. `noise` is the unit that the residuals were in.

        `root` takes the parameters of Q to coefficients, whose classical covariance is σ² root
        rootᵀ. HC3's covariance is root meat rootᵀ. `counts` are the rows of a stack's fits.
        """
        # Each row's size is kept apart, since its square can leave the range of float64.
        size = np.abs(root).max(axis=-1)
        root = root / np.where(size > 0, size, 1.0)[..., None]
        lengths, unit = np.sqrt(np.vecdot(root, root)), np.asarray(noise)
        robust_errors = (
            unit[..., None] * size * np.sqrt(np.abs(_sandwich_diagonal(root, self.meat)))
        )
        if self.pinned.any():
            is_pinned = _sandwich_diagonal(root, self.pinned) > NEGLIGIBLE * lengths**2
            robust_errors[is_pinned] = np.nan
        rows = len(self.leverage) if counts is None else counts
        unevenness, spans_constant = self._breusch_pagan(rows)
        return Influence(
            self.leverage,
            size * lengths,
            robust_errors,
            self.meat,
            unit,
            unevenness,
            spans_constant,
        )

    def _breusch_pagan(self, rows: Indices | int) -> tuple[Floats, Flags]:
        """Return n R² of r² regressed on a constant and Q, and whether Q spans a constant."""
        mean_square = np.asarray(self.squares / rows)
        centred = self.of_squares - mean_square[..., None] * self.of_ones  # Qᵀu, u = r² - mean r²
        total = self.fourths - self.squares * mean_square  # uᵀu
        # What Q leaves of the constant, c = 1 - QQᵀ1, is one more regressor, good for (cᵀu)² / cᵀc.
        left_over = rows - np.vecdot(self.of_ones, self.of_ones)
        spans_constant = left_over <= NEGLIGIBLE * rows
        by_constant = np.vecdot(self.of_ones, centred) ** 2
        explained = np.vecdot(centred, centred)
        explained += by_constant / np.where(spans_constant, np.inf, left_over)
        squares_vary = total > EQUAL_SQUARES * self.fourths
        return rows * explained / np.where(squares_vary, total, np.inf), spans_constant


def _sandwich_diagonal(bread: Square, meat: Square) -> Params:
    """Return the diagonal of bread meat breadᵀ."""
    return np.vecdot(bread @ meat, bread)


def influence(blocks: Iterable[tuple[Features, PerRow]], root: Square, noise: float) -> Influence:
    """Compute an `Influence` from blocks of Q and r, as `InfluenceSums.influence` describes."""
    sums = [InfluenceSums.of_block(q.copy(), residuals / noise) for q, residuals in blocks]
    return InfluenceSums.total(sums).influence(root, noise)
