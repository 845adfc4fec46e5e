"""The search for one fit's starting values, in distinct basins."""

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

_LONG = 200  # steps, to reach the floor of a basin
_CONVENTIONAL = 4  # the best optima, which may be shown
# An optimum rivals the best if its loss is within this many rows' worth: two standard errors.
_RIVAL_ROWS = 4
_ROUNDED = 1e-3  # the share of their spread by which rounding a start may move the predictions


class NoStart(Undetermined):
    """No guess gave a finite loss."""


class FoundStarts(NamedTuple):
    """Distinct basins, the best first."""

    starts: LaneParams
    floors: LaneParams  # the lowest point that was found in each
    rivals: int  # how many after the first fit about as well
    twin: Params  # other values that give the same curve as the best; NaN if none were found


def _ties(losses: PerLane) -> list[Indices]:
    """Positions in groups of equal loss, the least first."""
    order = np.argsort(losses, kind="stable")
    return np.split(order, np.flatnonzero(begins_tie(losses[order]))[1:])


def _rounded(landscape: SearchSpace, points: LaneParams) -> LaneParams:
    """In the fewest digits that keep each fit in its basin. The rest is for training to find."""
    fitted, rounded = landscape.predict(points), points.copy()
    is_left = np.ones(len(points), bool)
    for digits in range(2, 16):
        short = np.array([[float(f"{value:.{digits}g}") for value in point] for point in points])
        short = landscape.clip(short)
        shifts = np.sqrt(np.mean((landscape.predict(short) - fitted) ** 2, axis=1))
        is_near = is_left & (shifts <= _ROUNDED * fitted.std(axis=1))
        rounded[is_near] = short[is_near]
        is_left &= ~is_near
        if not is_left.any():
            break
    return rounded


def _landscape(problem: Problem, given: Params, rng: np.random.Generator) -> SearchSpace:
    near = np.where(np.isnan(given), 1.0, given)
    functions, is_rowwise = trial_functions(problem, near)
    model, loss, sample = functions
    sample = jax.tree.map(np.asarray, sample)
    program, units = (
        SearchProgram(model, loss, problem.loss.shape),
        units_of(model, len(given), sample.x),
    )
    landscape = SearchSpace(program, sample, problem.model.bounds, units)
    is_formula = isinstance(getattr(problem.model.predict, "function", None), FormulaFunction)
    if is_rowwise and (is_formula or ignores_other_rows(functions, near, problem.count)):
        landscape = on_searched_rows(landscape, given, rng)
    elif sample.weights is not None:  # so that the loss is the sum of each row's times its share
        landscape = landscape.on(weights=sample.weights / sample.weights.mean())
    return replace(landscape, sample=jax.device_put(landscape.sample))


def _search(problem: Problem, given: Params, rng: np.random.Generator) -> FoundStarts:
    own = _landscape(problem, given, rng)
    guesser, squares = guesser_for(own, given, rng), least_squares(own, len(given), rng)
    ends = explore(squares, guesser).best(LANES).descended(squares, _LONG)
    if problem.loss.is_quadratic:
        return _found(squares, squares, ends, given)
    # The predictions need not even be in y's units, so least squares only gives hints.
    ends = explore(own, guesser, ends).best(LANES).descended(own, _LONG)
    return _found(own, squares, ends, given)


def _found(final: SearchSpace, squares: SearchSpace, ends: Ends, given: Params) -> FoundStarts:
    """The distinct ends on the `final` landscape, the best in their conventional form."""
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
    # A folded alias is only near its floor, and may turn out to be another of these.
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
    """`given` has NaN for each parameter to guess. The others begin as given, and move too."""
    with jax.enable_x64(True), np.errstate(all="ignore"):
        return _search(problem, given, np.random.default_rng([seed, 4]))
