"""Searches for one fit's starting values, and returns one start in each basin that it finds."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from regjax.errors import Undetermined
from regjax.models.formula_function import FormulaFunction
from regjax.numerics.arrays import Indices, LaneParams, Params, PerLane
from regjax.prepare.surface import ignores_other_rows, trial_functions
from regjax.problem import Problem
from regjax.starts.convention import conventional
from regjax.starts.descent import LANES, SearchProgram, SearchSpace
from regjax.starts.explore import SHORT, Ends, begins_tie, explore, guesser_for, least_squares
from regjax.starts.sample import on_searched_rows
from regjax.starts.units import units_of

_LONG = 200  # the steps of a long descent, which reaches the bottom of a basin
_CONVENTIONAL = 4  # how many of the best optima are put in their usual form, to be shown
# An optimum rivals the best if its loss is higher by at most this many times the best loss per
# degree of freedom. Under least squares that is two standard errors.
_RIVAL_ROWS = 4
_ROUNDED = 1e-3  # the share of their spread by which rounding a start may move the predictions


class NoStart(Undetermined):
    """No guess gave a finite loss."""


class FoundStarts(NamedTuple):
    """The basins that a search found, the best first."""

    starts: LaneParams  # each basin's floor, rounded to a few digits
    floors: LaneParams  # the lowest point that was found in each
    rivals: int  # how many after the first fit about as well
    twin: Params  # other values that give the same curve as the best; NaN if none were found


def _ties(losses: PerLane) -> list[Indices]:
    """Group the positions of equal losses, the least loss first."""
    order = np.argsort(losses, kind="stable")
    return np.split(order, np.flatnonzero(begins_tie(losses[order]))[1:])


def _rounded(space: SearchSpace, points: LaneParams) -> LaneParams:
    """Round each point to the fewest digits that barely move its predictions.

    That keeps it in its basin, and leaves the other digits for training to find.
    """
    fitted, rounded = space.predict(points), points.copy()
    is_left = np.ones(len(points), bool)
    for digits in range(2, 16):
        short = np.array([[float(f"{value:.{digits}g}") for value in point] for point in points])
        short = space.clip(short)
        shifts = np.sqrt(np.mean((space.predict(short) - fitted) ** 2, axis=1))
        is_near = is_left & (shifts <= _ROUNDED * fitted.std(axis=1))
        rounded[is_near] = short[is_near]
        is_left &= ~is_near
        if not is_left.any():
            break
    return rounded


def _search_space(problem: Problem, given: Params, rng: np.random.Generator) -> SearchSpace:
    """Make the search space of a problem, on a sample of the rows if that is possible."""
    near = np.where(np.isnan(given), 1.0, given)
    functions, is_rowwise = trial_functions(problem, near)
    model, loss, sample = functions
    sample = jax.tree.map(np.asarray, sample)
    program = SearchProgram(model, loss, problem.loss.shape)
    units = units_of(model, len(given), sample.x)
    space = SearchSpace(program, sample, problem.model.bounds, units)
    is_formula = isinstance(getattr(problem.model.predict, "function", None), FormulaFunction)
    if is_rowwise and (is_formula or ignores_other_rows(functions, near, problem.count)):
        space = on_searched_rows(space, given, rng)
    elif sample.weights is not None:  # so that the loss is the sum of each row's times its share
        space = space.on(weights=sample.weights / sample.weights.mean())
    return replace(space, sample=jax.device_put(space.sample))


def _search(problem: Problem, given: Params, rng: np.random.Generator) -> FoundStarts:
    """Search under a squared loss, and then under the problem's own loss if that is another."""
    own = _search_space(problem, given, rng)
    guesser, squares = guesser_for(own, given, rng), least_squares(own, len(given), rng)
    ends = explore(squares, guesser).best(LANES).descended(squares, _LONG)
    if problem.loss.is_quadratic:
        return _distinct_starts(squares, squares, ends, given)
    # The predictions need not even be in y's units, so least squares only gives hints.
    ends = explore(own, guesser, ends).best(LANES).descended(own, _LONG)
    return _distinct_starts(own, squares, ends, given)


def _distinct_starts(
    final: SearchSpace, squares: SearchSpace, ends: Ends, given: Params
) -> FoundStarts:
    """Reduce the ends to one for each optimum of `final`, with the best in their usual form."""
    groups = [group for group in _ties(ends.losses) if np.isfinite(ends.losses[group[0]])]
    if not groups:
        raise NoStart(
            "No starting values were found at which the model and the loss are finite on every "
            "row. Check the model against the range of x, or give an init."
        )
    distinct = ends.at(np.array([group[0] for group in groups]))
    is_given = ~np.isnan(given)
    for index, group in enumerate(groups[:_CONVENTIONAL]):
        tied = ends.points[None, group]
        distinct.points[index] = conventional(squares, tied, is_given, seeks_twins=False).points[0]
    # A point moved to its lowest alias is only near an optimum, which may be another of these.
    shown = distinct.at(np.arange(len(groups))[:_CONVENTIONAL]).descended(final, SHORT)
    shown = shown.best(_CONVENTIONAL)
    best, twins = conventional(squares, shown.points[None, :1], is_given)
    floors = np.vstack([best, shown.points[1:], distinct.points[_CONVENTIONAL:]])
    least, *others = shown.losses
    y, weights = final.sample.y, final.sample.weights
    rows = len(y) if weights is None else np.count_nonzero(np.asarray(weights))
    margin = abs(least) * _RIVAL_ROWS / max(rows - len(given), 1)
    rivals = sum(bool(loss <= least + margin) for loss in others)
    return FoundStarts(_rounded(squares, floors), floors, rivals, twins[0])


def search(problem: Problem, given: Params, seed: int) -> FoundStarts:
    """Find starting values for a problem, or raise `NoStart`.

    `given` has NaN for each parameter to guess. The others begin as given, and move too.
    """
    with jax.enable_x64(True), np.errstate(all="ignore"):
        return _search(problem, given, np.random.default_rng([seed, 4]))
