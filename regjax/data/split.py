"""Which rows train: the test split, the folds, and outlier removal."""

from typing import NamedTuple

import numpy as np

from regjax.config.settings import Settings
from regjax.data.dataset import Dataset
from regjax.data.statistics import fences
from regjax.errors import InputError


class Split(NamedTuple):
    """Indices into a dataset's rows."""

    train: np.ndarray
    held_out: np.ndarray
    outliers: np.ndarray


def _split(data: Dataset, pool: np.ndarray, held_out: np.ndarray, outliers: str) -> Split:
    if outliers == "keep":
        return Split(pool, held_out, pool[:0])
    outside, indicators = np.zeros(len(pool), bool), data.indicators
    for index, column in enumerate([*data.x.T, data.y]):
        values = column[pool]
        low, high = fences(*np.quantile(values, [0.25, 0.75]))
        # In a column of two values, fences would drop the whole of the rarer one.
        if index not in indicators and not np.isin(values, [values.min(), values.max()]).all():
            outside |= (values < low) | (values > high)
    return Split(pool[~outside], held_out, pool[outside])


def _categories(data: Dataset) -> list[np.ndarray]:
    """Each row's level, for every text column and every column of just two numbers."""
    found, first = [], 0
    for variable in data.inputs:
        columns = data.x[:, first : first + len(variable.names)]
        first += len(variable.names)
        if variable.kind == "label":
            found.append((columns @ np.arange(1, columns.shape[1] + 1)).astype(np.uint8))
        elif np.isin(columns, [columns.min(), columns.max()]).all():
            found.append((columns[:, 0] == columns.max()).astype(np.uint8))
    return found


class Splits:
    """The run's own split, and then one for each fold. Each is made when asked for, since it holds every row."""

    def __init__(self, data: Dataset, run: Settings) -> None:
        self.data, self.outliers, rows = data, run.outliers, len(data.y)
        held = int(np.ceil(round(run.test_size * rows, 9)))
        if held >= rows or run.folds > rows - held:
            raise InputError(
                f"Too few rows: {rows} cannot serve test_size={run.test_size:g} and folds={run.folds}."
            )
        self.pool, self.test, self.folds = np.arange(rows), np.arange(0), []
        self.unscored: list[int] = []  # rows that always train, because their level has no other
        if held or run.folds:
            order, categories = np.random.default_rng(run.seed).permutation(rows), _categories(data)
            self.test = self._scorable(np.sort(order[:held]), categories)
            self.pool = np.delete(self.pool, self.test)
            folds = np.array_split(order[held:], run.folds) if run.folds else []
            self.folds = [
                kept for fold in folds if len(kept := self._scorable(np.sort(fold), categories))
            ]

    def _scorable(self, held_out: np.ndarray, categories: list[np.ndarray]) -> np.ndarray:
        """These rows, less one of each level that the rest of the pool lacks: no fit could predict that level."""
        for levels in categories:
            left = np.bincount(levels[self.pool], minlength=256) - np.bincount(
                levels[held_out], minlength=256
            )
            present, firsts = np.unique(levels[held_out], return_index=True)
            needed = firsts[left[present] == 0]
            self.unscored += held_out[needed].tolist()
            held_out = np.delete(held_out, needed)
        return held_out

    def __len__(self) -> int:
        return 1 + len(self.folds)

    def __getitem__(self, index: int) -> Split:
        """Each finds its fences on its own training rows."""
        if index == 0:
            return _split(self.data, self.pool, self.test, self.outliers)
        fold = self.folds[index - 1]
        return _split(
            self.data, np.delete(self.pool, np.searchsorted(self.pool, fold)), fold, self.outliers
        )
