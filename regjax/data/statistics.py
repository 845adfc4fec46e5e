"""Computes descriptive statistics of numeric columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import combinations_with_replacement
from typing import Annotated

import numpy as np

from regjax.numerics.arrays import Flags, Floats, PerRow

Columns = Annotated[Floats, "columns rows"]
Correlations = Annotated[Floats, "columns columns"]

FENCE_DISTANCE = 1.5  # how far Tukey's fences lie beyond the quartiles, in interquartile ranges


@dataclass(frozen=True)
class ColumnSummary:
    """The statistics of one column. Its quantiles are interpolated linearly."""

    name: str
    count: int
    missing: int
    mean: float
    median: float
    mode: float  # the least of the commonest values, if any value repeats
    variance: float
    std: float
    min: float
    q1: float
    q3: float
    max: float
    iqr: float
    lower_fence: float
    upper_fence: float
    outliers: int
    percentiles: Mapping[str, float]  # those asked for, by names such as p10
    ranks: Mapping[str, float]  # the percentage of values below, by names such as rank_of_3

    def statistics(self) -> dict[str, float]:
        """Returns every number by its name, in the order that tables show them."""
        always = {name: getattr(self, name) for name in STATISTICS}
        return {**always, **self.percentiles, **self.ranks}

    def is_outlier(self, values: PerRow) -> Annotated[Flags, "rows"]:
        return (values < self.lower_fence) | (values > self.upper_fence)


# The names of the statistics that every column has.
STATISTICS = tuple(field.name for field in fields(ColumnSummary) if field.type in (int, float))


def fences(q1: float, q3: float) -> tuple[float, float]:
    """Returns Tukey's lower and upper fences, beyond which a value is an outlier."""
    reach = FENCE_DISTANCE * (q3 - q1)
    return q1 - reach, q3 + reach


def _mode(ordered: PerRow) -> float:
    """Returns the least of the commonest sorted values, or NaN if none repeats."""
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf, append=np.inf))
    repeats = np.diff(starts)
    return float(ordered[starts[repeats.argmax()]]) if repeats.max() > 1 else np.nan


def summarize_column(
    name: str, values: PerRow, ddof: int, percentiles: Sequence[float], rank_of: Sequence[float]
) -> ColumnSummary:
    """Computes the statistics of the values that are not NaN."""
    ordered = np.sort(values[~np.isnan(values)])
    count = len(ordered)
    if not count:
        ordered = np.array([np.nan])
    quantiles = np.percentile(ordered, [0, 25, 50, 75, 100, *percentiles]).tolist()
    low, q1, median, q3, high, *asked = quantiles
    variance = float(np.var(ordered - median, ddof=ddof)) if count > ddof else np.nan
    lower_fence, upper_fence = fences(q1, q3)
    return ColumnSummary(
        name=name,
        count=count,
        missing=len(values) - count,
        mean=low if low == high else float(ordered.mean()),
        median=median,
        mode=_mode(ordered),
        variance=variance,
        std=float(np.sqrt(variance)),
        min=low,
        q1=q1,
        q3=q3,
        max=high,
        iqr=q3 - q1,
        lower_fence=lower_fence,
        upper_fence=upper_fence,
        outliers=int(np.sum((ordered < lower_fence) | (ordered > upper_fence))),
        percentiles={f"p{share:g}": value for share, value in zip(percentiles, asked)},
        ranks={
            f"rank_of_{value:g}": 100 * int(np.searchsorted(ordered, value)) / max(count, 1)
            for value in rank_of
        },
    )


def _pearson(columns: Columns) -> Correlations:
    """Returns the correlation matrix, with NaN for a column that is constant or has gaps."""
    columns = columns - columns[:, :1]  # so that a constant column is exactly zero
    columns -= columns.mean(axis=1, keepdims=True)
    products = columns @ columns.T
    norms = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), np.nan))
    return np.clip(products / np.outer(norms, norms), -1, 1)


def correlations(columns: Columns) -> Correlations:
    """Returns Pearson's r for each pair of columns, on the rows where both have a value."""
    matrix = _pearson(columns)
    present = ~np.isnan(columns)
    is_complete = [column.all() for column in present]
    for i, j in combinations_with_replacement(range(len(columns)), 2):
        if is_complete[i] and is_complete[j]:
            continue
        both = present[i] & present[j]
        if both.any():
            pair = np.stack([columns[i][both], columns[j][both]])
            matrix[i, j] = matrix[j, i] = _pearson(pair)[0, 1]
    return matrix
