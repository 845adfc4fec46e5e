"""Descriptive statistics of numeric columns."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np


def fences(q1: float, q3: float) -> tuple[float, float]:
    """Tukey's fences: 1.5 interquartile ranges beyond the quartiles."""
    return q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)


def summarize_column(
    values: np.ndarray, ddof: int, percentiles: Sequence[float], rank_of: Sequence[float]
) -> dict[str, Any]:
    """Quantiles interpolate linearly. The mode is the least of the commonest values, if any value repeats."""
    ordered = np.sort(values[~np.isnan(values)])
    count = len(ordered)
    ordered = ordered if count else np.array([np.nan])
    low, q1, median, q3, high, *asked = np.percentile(ordered, [0, 25, 50, 75, 100, *percentiles])
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf, append=np.inf))
    repeats = np.diff(starts)
    variance = np.var(ordered - median, ddof=ddof) if count > ddof else np.nan
    lower, upper = fences(q1, q3)
    return {
        "count": count,
        "missing": len(values) - count,
        "mean": low if low == high else ordered.mean(),
        "median": median,
        "mode": ordered[starts[repeats.argmax()]] if repeats.max() > 1 else np.nan,
        "variance": variance,
        "std": np.sqrt(variance),
        "min": low,
        "q1": q1,
        "q3": q3,
        "max": high,
        "iqr": q3 - q1,
        "lower_fence": lower,
        "upper_fence": upper,
        "outliers": int(np.sum((ordered < lower) | (ordered > upper))),
        **{f"p{share:g}": value for share, value in zip(percentiles, asked)},
        **{
            f"rank_of_{value:g}": 100 * np.searchsorted(ordered, value) / max(count, 1)
            for value in rank_of
        },
    }


def _pearson(columns: np.ndarray) -> np.ndarray:
    columns = columns - columns[:, :1]  # so that a constant column is exactly zero
    columns -= columns.mean(axis=1, keepdims=True)
    products = columns @ columns.T
    norms = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), np.nan))
    return np.clip(products / np.outer(norms, norms), -1, 1)


def correlations(columns: np.ndarray) -> np.ndarray:
    """Pearson's r for (columns, rows), each pair on the rows that have both."""
    present = ~np.isnan(columns)
    matrix, gaps = _pearson(columns), ~present.all(axis=1)
    for pair in [*combinations(range(len(columns)), 2), *((i, i) for i in range(len(columns)))]:
        if gaps[list(pair)].any() and (both := present[pair[0]] & present[pair[1]]).any():
            matrix[pair] = matrix[pair[::-1]] = _pearson(
                np.stack([columns[i][both] for i in pair])
            )[0, 1]
    return matrix
