"""Residuals that follow one another: a test for that, and Newey and West's errors."""

import math
from typing import NamedTuple

import numpy as np

from regjax.arrays import Features, PerRow, Square

# With fewer rows, the correlation says more of the model's terms than of the noise.
FEWEST_ROWS = 20
_STRONGEST = 0.97  # correlation that the number of lags is worked out from, as Andrews advises


class Autocorrelation(NamedTuple):
    correlation: float  # of each residual with the next
    p: float  # of one so high, for independent noise
    lags: int  # that Newey-West errors should span


def autocorrelation(residuals: PerRow) -> Autocorrelation | None:
    """Of weighted residuals, in their order. The lags are Andrews' (1991) for Bartlett's kernel."""
    count, size = len(residuals), max(residuals.max(), -residuals.min())
    if count < FEWEST_ROWS or not size:
        return None
    r = residuals / size
    products, squares = r[1:] * r[:-1], float(r @ r)
    correlation = float(products.sum()) / squares
    # Not 1 / √n, which noise of uneven size would understate.
    deviation = math.sqrt(products @ products) / squares
    p = math.erfc(correlation / deviation / math.sqrt(2)) / 2 if deviation else 1.0
    rho = min(abs(correlation), _STRONGEST)
    bandwidth = 1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * count) ** (1 / 3)
    return Autocorrelation(correlation, p, max(1, min(round(bandwidth), count // 4)))


def newey_west_meat(scores: Features, lags: int) -> Square:
    """Σ over pairs of rows of (1 - their distance / (lags + 1)) × the product of their scores.

    That is the sum of squares of the scores' moving sums, so it costs the same for any lags.
    """
    running = np.cumsum(np.pad(scores, ((0, 0), (lags + 1, lags))), axis=1)
    windows = running[:, lags + 1 :] - running[:, : -lags - 1]
    return windows @ windows.T / (lags + 1)
