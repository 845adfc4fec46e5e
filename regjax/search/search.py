"""The search for one fit's starting values, in distinct basins."""

from typing import NamedTuple

import jax
import numpy as np

from regjax.arrays import Indices, LaneParams, Params, PerLane
from regjax.core.geometry import Sample
from regjax.errors import Undetermined
from regjax.prepare.pad import padded
from regjax.prepare.surface import trial_functions
from regjax.problem import Problem
from regjax.search.convention import conventional, most_usual
from regjax.search.descent import LANES, Landscape, Program
from regjax.search.explore import SHORT, Ends, begins_tie, explore, guesser_for, least_squares

MOST_ROWS = 512  # show the shape of a curve; training reads them all
_LONG = 200  # steps, to reach the floor of a basin
_CONVENTIONAL = 4  # the best optima, which may be shown
# An optimum rivals the best if its loss is within this many rows' worth: two standard errors.
_RIVAL_ROWS = 4
_ROUNDED = 1e-3  # the share of their spread by which rounding a start may move the predictions


class NoStart(Undetermined):
    """No guess gave a finite loss."""


class Found(NamedTuple):
    """Distinct basins, the best first."""

    starts: LaneParams
    floors: LaneParams  # the lowest point that was found in each
    rivals: int  # how many after the first fit about as well


def _ties(losses: PerLane) -> list[Indices]:
    """Positions in groups of equal loss, the least first."""
    order = np.argsort(losses, kind="stable")
    return np.split(order, np.flatnonzero(begins_tie(losses[order]))[1:])


def _rounded(landscape: Landscape, points: LaneParams) -> LaneParams:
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


def _some_rows(problem: Problem, rng: np.random.Generator) -> Sample:
    """At random, since evenly spaced rows would give a wave new aliases."""
    data, rows = problem.data, np.sort(rng.choice(problem.count, MOST_ROWS, replace=False))
    weights = None if problem.weights is None else problem.weights[rows]
    return Sample(data.x[rows].T, data.y[rows], weights, {})


def _landscape(problem: Problem, near: Params, rng: np.random.Generator) -> Landscape:
    (model, loss, sample), is_rowwise = trial_functions(problem, near)
    if is_rowwise and problem.count > MOST_ROWS:
        sample = padded(_some_rows(problem, rng))._replace(loss_settings=sample.loss_settings)
    if sample.weights is not None:  # so that the loss is the sum of each row's times its share
        sample = sample._replace(weights=np.asarray(sample.weights) / np.mean(sample.weights))
    program = Program(model, loss, problem.loss.shape)
    return Landscape(program, jax.device_put(sample), problem.model.bounds)


def _search(problem: Problem, given: Params, rng: np.random.Generator) -> Found:
    own = _landscape(problem, np.where(np.isnan(given), 1.0, given), rng)
    guesser, squares = guesser_for(own, given, rng), least_squares(own, len(given), rng)
    ends = explore(squares, guesser).best(LANES).descended(squares, _LONG)
    if problem.loss.is_quadratic:
        return _found(squares, squares, ends, given)
    # The predictions need not even be in y's units, so least squares only gives hints.
    ends = explore(own, guesser, ends).best(LANES).descended(own, _LONG)
    return _found(own, squares, ends, given)


def _conventional(squares: Landscape, tied: LaneParams, given: Params) -> Params:
    """From points of equal loss."""
    if len(tied) > 1 and np.isnan(given).all():
        tied = tied[most_usual(squares, tied, np.zeros(len(tied), int))]
    return conventional(squares, tied[:1], ~np.isnan(given))[0]


def _found(final: Landscape, squares: Landscape, ends: Ends, given: Params) -> Found:
    """The distinct ends on the `final` landscape, the best in their conventional form."""
    groups = [group for group in _ties(ends.losses) if np.isfinite(ends.losses[group[0]])]
    if not groups:
        raise NoStart(
            "No starting values were found at which the model and the loss are finite on every "
            "row. Check the model against the range of x, or give an init."
        )
    distinct = ends.at(np.array([group[0] for group in groups]))
    for index, group in enumerate(groups[:_CONVENTIONAL]):
        distinct.points[index] = _conventional(squares, ends.points[group], given)
    # A folded alias is only near its floor, and may turn out to be another of these.
    shown = distinct.at(np.arange(len(groups))[:_CONVENTIONAL]).descended(final, SHORT)
    shown = shown.best(_CONVENTIONAL)
    floors = np.vstack([shown.points, distinct.points[_CONVENTIONAL:]])
    least, *others = shown.losses
    y, weights = final.sample.y, final.sample.weights
    rows = len(y) if weights is None else np.count_nonzero(np.asarray(weights))
    margin = abs(least) * _RIVAL_ROWS / max(rows - len(given), 1)
    rivals = sum(bool(loss <= least + margin) for loss in others)
    return Found(_rounded(squares, floors), floors, rivals)


def search(problem: Problem, given: Params, seed: int) -> Found:
    """`given` has NaN for each parameter to guess. The others begin as given, and move too."""
    with jax.enable_x64(True), np.errstate(all="ignore"):
        return _search(problem, given, np.random.default_rng([seed, 4]))
