"""Chooses the rows that the search reads, for one fit or for each of a stack of groups.

The rows are sorted, so that their order in the table changes nothing. Of many rows only a sample is
read. It is densest where a pilot fit misses most, so that it holds a narrow peak or a steep rise.
"""

from dataclasses import replace

import numpy as np

from regjax.core.geometry import Sample
from regjax.core.lanes import Tiles
from regjax.core.reweighting import LossShape
from regjax.numerics.arrays import Floats, Indices, Params, PerRow
from regjax.starts.descent import SearchSpace
from regjax.starts.explore import first_ends, guesser_for, least_squares

MOST_ROWS = 512  # this many rows show the shape of a curve; training still reads them all
_PILOT_GUESSES = 128  # the guesses of the pilot fit, for each guessed parameter
_ONE_AT_A_TIME = Tiles(1, 1, is_brief=True)


def _sorted(stack: Sample) -> Sample:
    """Sorts each group by x, y and weight. Padding comes last, and repeats the first rows."""
    x, y = np.asarray(stack.x), np.asarray(stack.y)
    weights = np.ones(y.shape) if stack.weights is None else np.asarray(stack.weights)
    first_x = np.where(weights > 0, x[:, 0], np.nan)
    order = np.argsort(first_x)
    if (np.diff(np.take_along_axis(first_x, order, 1)) == 0).any():  # the full sort is far slower
        order = np.lexsort([weights, y, *x.swapaxes(0, 1)[:0:-1], first_x])
    weights = np.take_along_axis(weights, order, 1)
    counts = np.count_nonzero(weights, axis=1, keepdims=True)
    order = np.take_along_axis(order, np.arange(y.shape[1]) % counts, 1)
    x, y = np.take_along_axis(x, order[:, None], 2), np.take_along_axis(y, order, 1)
    return Sample(x, y, weights, stack.loss_settings)


def _recalibrated(y: PerRow, weights: PerRow, fitted: PerRow) -> PerRow:
    """Regresses y on a pilot fit, which flattens one that followed only its own sample's noise."""
    shares = weights / weights.sum()
    shape = fitted - shares @ fitted
    slope = (shares * shape) @ (y - shares @ y) / (shares @ shape**2)
    return shares @ y + (slope * shape if np.isfinite(slope) else np.zeros(len(y)))


def _one_of_each_stratum(
    y: PerRow, weights: PerRow, fitted: PerRow, draws: Floats, averages: bool
) -> tuple[Indices, PerRow, PerRow]:
    """Returns sampled rows, their y, and weights under which their loss estimates that of all rows.

    A row's chance is half by its weight and half by its squared residual, and the sorted rows are
    cut into strata of equal chance. The row within a stratum is drawn at random, since evenly
    spaced rows would give a wave new aliases. If `averages`, it gets the stratum's mean residual,
    which has far less noise than its own.
    """
    if not weights[MOST_ROWS:].any():
        return np.arange(MOST_ROWS), y[:MOST_ROWS], weights[:MOST_ROWS]
    has_value = np.isfinite(fitted)
    fitted = _recalibrated(y, weights, np.where(has_value, fitted, y))
    misfits = weights * (y - fitted) ** 2
    kinds_of_chance = [weights, misfits, weights * ~has_value]
    chances = np.sum([each / each.sum() for each in kinds_of_chance if 0 < each.sum() < np.inf], 0)
    reached = np.cumsum(chances)
    width = reached[-1] / MOST_ROWS
    rows = np.searchsorted(reached, (np.arange(MOST_ROWS) + draws) * width)
    if not averages:
        return rows, y[rows], weights[rows] / chances[rows]

    def by_stratum(values: PerRow) -> Floats:
        return np.diff(np.interp(np.arange(MOST_ROWS + 1) * width, reached, values.cumsum(), 0))

    totals = by_stratum(weights)
    residuals = np.nan_to_num(by_stratum(weights * (y - fitted)) / totals)
    return rows, fitted[rows] + residuals, totals


def _sampled(stack: Sample, fitted: Floats, draws: Floats, averages: bool) -> Sample:
    """Draw a stratified sample of each group's rows, given a pilot fit's predictions."""
    assert stack.weights is not None
    groups = zip(stack.y, stack.weights, fitted)
    found = [_one_of_each_stratum(*group, draws, averages) for group in groups]
    rows, y, weights = map(np.array, zip(*found))
    return Sample(np.take_along_axis(stack.x, rows[:, None], 2), y, weights, stack.loss_settings)


def _with_rows(space: SearchSpace, stack: Sample) -> SearchSpace:
    """Put these rows, with weights of mean 1, into a search space for a stack or for one fit."""
    assert stack.weights is not None
    x, y, weights = stack.x, stack.y, stack.weights / stack.weights.mean(axis=1, keepdims=True)
    if space.is_stacked:
        return space.on(x=x, y=y, weights=weights)
    return space.on(x=x[0], y=y[0], weights=weights[0])


def on_searched_rows(whole: SearchSpace, given: Params, rng: np.random.Generator) -> SearchSpace:
    """Restrict a search space to its sorted rows, or to a sample of them if they are many.

    The model and the loss must treat each row alone. `given` is NaN where a start is missing.
    """
    x, y, weights, settings = stack = whole.sample
    if not whole.is_stacked:
        stack = Sample(x[None], y[None], None if weights is None else weights[None], settings)
    stack = _sorted(stack)
    if stack.y.shape[1] <= MOST_ROWS:
        return _with_rows(whole, stack)
    # Rows are neighbours only along a single x, and only a squared loss is decided by their mean.
    averages = stack.x.shape[1] == 1 and whole.program.shape is LossShape.QUADRATIC
    draws = rng.random(MOST_ROWS)
    flat = np.zeros(stack.y.shape)
    pilot = least_squares(
        _with_rows(whole, _sampled(stack, flat, draws, averages)), len(given), rng
    )
    ends = first_ends(pilot, guesser_for(pilot, given, rng), _PILOT_GUESSES)
    best = ends.best(1).points.reshape(-1, len(given))
    fitted = replace(whole, sample=stack, tiles=_ONE_AT_A_TIME).predict(best)
    return _with_rows(whole, _sampled(stack, fitted, draws, averages))
