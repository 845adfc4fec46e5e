"""Generates the built-in data sets of conf/data/, each as a dict of named columns."""

import numpy as np

from regjax.errors import InputError
from regjax.numerics.arrays import Floats, PerRow

_MOST_CELLS = 200_000_000  # rows × features of `spectrum`, which is 1.6 GB of float64
_TRACE_TOLERANCE = 1e-9  # the rounding error allowed in a sum of up to a thousand eigenvalues


def synthetic(rows: int, noise: float, seed: int) -> dict[str, PerRow]:
    """Draws y = 1 - 2x + 0.5x² + 0.8x³ + Gaussian noise, with x uniform from -3 to 3."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, rows)
    cubic = 1 + x * (-2 + x * (0.5 + 0.8 * x))
    return {"x": x, "y": cubic + noise * rng.standard_normal(rows)}


def _eigenvalues(count: int, condition: float, shape: str) -> Floats:
    """Returns descending eigenvalues with a mean of 1, as a correlation matrix has.

    The largest is `condition` times the smallest.
    """
    spectra = {
        "log": np.geomspace(condition, 1, count),
        "linear": np.linspace(condition, 1, count),
        "spiked": np.append(condition, np.ones(count - 1)),
    }
    return spectra[shape] / spectra[shape].mean()


def spectrum(
    rows: int, features: int, condition: float, shape: str, noise: float, seed: int
) -> dict[str, PerRow]:
    """Draws a plane plus Gaussian noise, over z-scored columns with a given condition number.

    `shape` says how the eigenvalues of the columns' correlation matrix are spaced.
    The intercept's eigenvalue of 1 lies within the spectrum, so a linear model has this condition
    number under scaling=standard and scaling=none alike.
    """
    from scipy.stats import random_correlation

    if rows <= features or rows * features > _MOST_CELLS:
        raise InputError(f"data.rows must be from {features + 1:,} to {_MOST_CELLS // features:,}.")
    rng = np.random.default_rng(seed)
    eigenvalues = _eigenvalues(features, condition, shape)
    correlations = random_correlation.rvs(
        eigenvalues, rng, tol=_TRACE_TOLERANCE, diag_tol=_TRACE_TOLERANCE
    )
    directions = np.linalg.eigh(correlations).eigenvectors[:, ::-1]
    draws = rng.standard_normal((rows, features))
    whitened = np.linalg.qr(draws - draws.mean(axis=0)).Q * np.sqrt(rows)
    x = whitened * np.sqrt(eigenvalues) @ directions.T
    # Each direction, steep or flat, has an equal share of y, so none can be left unlearned.
    y = 1 + whitened @ rng.choice([-1.0, 1.0], features) + noise * rng.standard_normal(rows)
    return {f"x{index + 1}": column for index, column in enumerate(x.T)} | {"y": y}


def house() -> dict[str, list[int]]:
    """Returns the size in square feet and the price of five homes."""
    return {
        "size": [1000, 1500, 2000, 1200, 1300],
        "price": [50000, 80000, 120000, 55000, 65000],
    }
