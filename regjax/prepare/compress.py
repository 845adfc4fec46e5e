"""A linear model under a squared loss needs only p + 1 rows.

The R factor of [X y] has the same loss and gradient as the data. The same model, loss and
`jax.grad` run on those rows, so a step's cost does not depend on the row count.
"""

import numpy as np

from regjax.core.rows import Rows
from regjax.prepare.factor import Projection
from regjax.prepare.whiten import Coordinates


def compress(coordinates: Coordinates, y: Projection, size: int, scale: float) -> Rows:
    """Build the p + 1 rows whose loss is `scale` times that of the projected y.

    Zeros fill them up to `size` parameters, so that smaller models share a compile.
    """
    factor, terms = coordinates.factor, len(y.weights)
    x, values = np.zeros((size, size + 1)), np.zeros(size + 1)
    x[:terms, :terms] = coordinates.metric.T
    uncentred = y.weights + (factor.centre - coordinates.offset) * coordinates.intercept
    values[:terms] = factor.r @ uncentred
    values[terms] = np.sqrt(y.remainder)
    penalty = coordinates.penalty_terms(size, scale, with_ridge=False)
    return Rows(x[None], values[None], scale * (size + 1), penalty=penalty)


def curvature(coordinates: Coordinates, multiple: float) -> tuple[float, float]:
    """Return the least and largest eigenvalue of the Hessian of multiple × mean (r / scale)²."""
    sizes = np.linalg.svd(coordinates.factor.r @ coordinates.mix, compute_uv=False)
    return float(2 * multiple * sizes[-1] ** 2), float(2 * multiple * sizes[0] ** 2)
