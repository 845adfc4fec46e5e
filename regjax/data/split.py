"""Divides a dataset's rows into training rows, test rows and folds, and removes outliers."""

from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regjax.config.settings import Settings
from regjax.data.dataset import Dataset
from regjax.data.kinds import Kind
from regjax.data.statistics import fences
from regjax.errors import InputError
from regjax.numerics.arrays import Floats, Indices

Levels = Annotated[NDArray[np.uint8], "rows"]  # each row's level of one category

_POSSIBLE_LEVELS = 256  # that a byte can hold
_SHARE_DIGITS = 9  # so that 0.1 * 30, which is 3.0000000000000004, holds out 3 rows and not 4


class Split(NamedTuple):
    """The indices of the rows that train, that are scored, and that are dropped as outliers."""

    train: Indices
    held_out: Indices
    outliers: Indices


def _is_two_valued(values: Floats) -> bool:
    return bool(np.isin(values, [values.min(), values.max()]).all())


def _split(data: Dataset, pool: Indices, held_out: Indices, outliers: str) -> Split:
    """Makes a split that trains on `pool`, less any rows outside its Tukey fences if asked."""
    if outliers == "keep":
        return Split(pool, held_out, outliers=pool[:0])
    outside = np.zeros(len(pool), bool)
    indicators = data.indicators
    for index, column in enumerate([*data.x.T, data.y]):
        values = column[pool]
        # In a column of two values, fences would drop the whole of the rarer one.
        if index in indicators or _is_two_valued(values):
            continue
        low, high = fences(*np.quantile(values, [0.25, 0.75]))
        outside |= (values < low) | (values > high)
    return Split(pool[~outside], held_out, pool[outside])


def _categories(data: Dataset) -> list[Levels]:
    """Returns each row's level in every text column, and in every x that has just two values."""
    categories = []
    first = 0
    for variable in data.inputs:
        width = len(variable.names)
        columns = data.x[:, first : first + width]
        first += width
        if variable.kind == Kind.LABEL:
            categories.append((columns @ np.arange(1, width + 1)).astype(np.uint8))
        elif _is_two_valued(columns):
            categories.append((columns[:, 0] == columns.max()).astype(np.uint8))
    return categories


def _count_levels(levels: Levels) -> Indices:
    return np.bincount(levels, minlength=_POSSIBLE_LEVELS)


def _dates(data: Dataset) -> Floats | None:
    """Returns the first x column that holds dates, or None."""
    kinds = [variable.kind for variable in data.inputs for _ in variable.names]
    return data.x[:, kinds.index(Kind.DATE)] if Kind.DATE in kinds else None


def time_order(data: Dataset) -> Indices:
    """Returns the row indices sorted by date, or in their own order if no x is a date."""
    dates = _dates(data)
    return np.arange(len(data.y)) if dates is None else np.argsort(dates, kind="stable")


class Splits:
    """A sequence of splits: first the run's own, and then one for each cross-validation fold.

    Each is made only when it is asked for, since it holds an index for every row.
    """

    def __init__(self, data: Dataset, run: Settings) -> None:
        rows = len(data.y)
        test_rows = int(np.ceil(round(run.test_size * rows, _SHARE_DIGITS)))
        if test_rows >= rows or run.folds > rows - test_rows:
            message = (
                f"Too few rows: {rows} cannot serve test_size={run.test_size:g} "
                f"and folds={run.folds}."
            )
            raise InputError(" ".join([message, *data.notes]))
        self.data = data
        self.outliers = run.outliers
        self.pool: Indices = np.arange(rows)  # all but the test rows
        self.test: Indices = np.arange(0)
        self.folds: list[Indices] = []
        self.unscored: list[int] = []  # rows that always train, because their level has no other
        self.is_ordered = run.split == "ordered" or (
            run.split == "auto" and _dates(data) is not None
        )
        self._earlier: list[Indices] = []  # if the rows are ordered, those before each fold
        if self.is_ordered and (test_rows or run.folds):
            self._hold_out_last(time_order(data), test_rows, run.folds)
        elif test_rows or run.folds:
            shuffled = np.random.default_rng(run.seed).permutation(rows)
            self._hold_out(shuffled, test_rows, run.folds)

    def _hold_out(self, shuffled: Indices, test_rows: int, folds: int) -> None:
        """Takes the test rows from the front of a shuffled order, and cuts the rest into folds."""
        categories = _categories(self.data)
        self.test = self._scorable(np.sort(shuffled[:test_rows]), categories)
        self.pool = np.delete(self.pool, self.test)
        if not folds:
            return
        for fold in np.array_split(shuffled[test_rows:], folds):
            scorable = self._scorable(np.sort(fold), categories)
            if len(scorable):
                self.folds.append(scorable)

    def _hold_out_last(self, order: Indices, test_rows: int, folds: int) -> None:
        """Holds out the last rows, and makes folds that each train on all the rows before them.

        The rows of one date stay together.
        """
        dates = _dates(self.data)
        times = order if dates is None else dates[order]

        def cut(place: int) -> int:
            return int(np.searchsorted(times, times[place])) if place < len(order) else place

        end = cut(len(order) - test_rows)
        cuts = [cut(end * part // (folds + 1)) for part in range(1, folds + 1)] + [end]
        has_empty_part = len({0, *cuts}) <= len(cuts)
        if has_empty_part:
            raise InputError(
                f"Too few rows or dates to hold out the last and validate forwards in {folds} "
                "folds. Use fewer, or split=random."
            )
        self.test = self._scorable(np.sort(order[end:]), _categories(self.data))
        self.pool = np.delete(self.pool, self.test)
        self.folds = [np.sort(order[first:last]) for first, last in pairwise(cuts)]
        self._earlier = [np.sort(order[:first]) for first in cuts[:-1]]

    def _scorable(self, held_out: Indices, categories: list[Levels]) -> Indices:
        """Returns the held-out rows, less one for each level that training would otherwise lack.

        No fit could predict such a level. The rows that are given back are recorded in `unscored`.
        """
        for levels in categories:
            left_to_train = _count_levels(levels[self.pool]) - _count_levels(levels[held_out])
            present, firsts = np.unique(levels[held_out], return_index=True)
            needed = firsts[left_to_train[present] == 0]
            self.unscored += held_out[needed].tolist()
            held_out = np.delete(held_out, needed)
        return held_out

    def __len__(self) -> int:
        return 1 + len(self.folds)

    def __getitem__(self, index: int) -> Split:
        """Makes one split. Its outliers are found from its own training rows."""
        if index == 0:
            return _split(self.data, self.pool, self.test, self.outliers)
        fold = self.folds[index - 1]
        if self.is_ordered:
            return _split(self.data, self._earlier[index - 1], fold, self.outliers)
        rest = np.delete(self.pool, np.searchsorted(self.pool, fold))
        return _split(self.data, rest, fold, self.outliers)
