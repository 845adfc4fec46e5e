"""Which rows train: the test split, the folds, and outlier removal."""

from typing import NamedTuple

import numpy as np

from regjax.data.dataset import Dataset
from regjax.data.statistics import fences
from regjax.errors import InputError
from regjax.settings import Settings


class Split(NamedTuple):
    """Indices into a dataset's rows."""

    train: np.ndarray
    held_out: np.ndarray
    outliers: np.ndarray


def _split(data: Dataset, pool: np.ndarray, held_out: np.ndarray, outliers: str) -> Split:
    outside = np.zeros(len(pool), bool)
    if outliers == "iqr":
        indicators = data.indicators
        for index, column in enumerate([*data.x.T, data.y]):
            values = column[pool]
            low, high = fences(*np.quantile(values, [0.25, 0.75]))
            # In a column of two values, fences would drop the whole of the rarer one.
            if index not in indicators and not np.isin(values, [values.min(), values.max()]).all():
                outside |= (values < low) | (values > high)
    return Split(pool[~outside], held_out, pool[outside])


def make_splits(data: Dataset, run: Settings) -> list[Split]:
    """The run's own split, and then one for each fold. Each finds its fences on its own training rows."""
    rows = len(data.y)
    held = int(np.ceil(round(run.test_size * rows, 9)))
    if held >= rows or run.folds > rows - held:
        raise InputError(f"Too few rows: {rows} cannot serve test_size={run.test_size:g} and folds={run.folds}.")
    if not held and not run.folds:
        return [_split(data, np.arange(rows), np.arange(0), run.outliers)]
    order = np.random.default_rng(run.seed).permutation(rows)
    pool = np.sort(order[held:])
    folds = [np.sort(fold) for fold in np.array_split(order[held:], run.folds)] if run.folds else []
    return [
        _split(data, pool, np.sort(order[:held]), run.outliers),
        *(_split(data, np.setdiff1d(pool, fold, assume_unique=True), fold, run.outliers) for fold in folds),
    ]
