"""The search: guess, take the best guesses downhill, and guess again around the best ends."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np

from regjax.arrays import Indices, LaneParams, Params, PerLane
from regjax.core.geometry import Sample
from regjax.core.losses.squared import mse
from regjax.core.reweighting import Shape
from regjax.errors import Undetermined
from regjax.prepare.pad import padded
from regjax.prepare.surface import trial_functions
from regjax.problem import Problem
from regjax.search.convention import conventional
from regjax.search.descent import LANES, Landscape, Program
from regjax.search.draws import Guesser
from regjax.search.linear import linear_parameters

_MOST_ROWS = 512  # show the shape of a curve; training reads them all
_GUESSES = 512  # at first for each parameter that is guessed, and then in each round
_SHORT, _LONG = 8, 200  # steps: to tell the basins apart, and to reach their floors
_PARENTS = 8  # the best ends, which later guesses vary
_MOST_ROUNDS = 24
_MOST_VARIED = 4  # parameters at once
_NEW_KIND = 0.7  # the chance that a parameter is guessed anew as any kind, and not as its own
_TIED = 1e-7  # losses that differ by less than this share belong to one optimum
# A very high alias can win by fitting its own rounding, so that counts against a loss, this often.
_DOUBT = 300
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


class _Ends(NamedTuple):
    points: LaneParams
    losses: PerLane
    kinds: Indices  # of the guesses that each began as

    def at(self, chosen: Indices) -> "_Ends":
        return _Ends(self.points[chosen], self.losses[chosen], self.kinds[chosen])

    def joined(self, other: "_Ends") -> "_Ends":
        points = np.vstack([self.points, other.points])
        losses = np.concatenate([self.losses, other.losses])
        return _Ends(points, losses, np.vstack([self.kinds, other.kinds]))

    def descended(self, landscape: Landscape, steps: int) -> "_Ends":
        points, losses = landscape.descend(self.points, steps)
        doubt = _DOUBT * landscape.rounding(points)
        return _Ends(points, losses * (1 + np.sign(losses) * doubt), self.kinds)

    def best(self, count: int) -> "_Ends":
        """One of each loss, or a plateau would fill every lane."""
        return self.at(np.array([group[0] for group in _ties(self.losses)[:count]]))


def _ties(losses: PerLane) -> list[Indices]:
    """Positions in groups of equal loss, the least first. Infinite losses make one group."""
    order = np.argsort(losses, kind="stable")
    is_apart = np.diff(losses[order]) > _TIED * np.abs(losses[order][:-1])
    edges = [0, *(np.flatnonzero(is_apart) + 1), len(order)]
    return [order[first:last] for first, last in pairwise(edges)]


def _scored(landscape: Landscape, guesser: Guesser, count: int) -> _Ends:
    kinds = guesser.kinds(count)
    return _Ends(*landscape.descend(guesser.points(kinds), steps=0), kinds)


def _varied(landscape: Landscape, guesser: Guesser, parents: _Ends, drawn: Indices) -> _Ends:
    """Each lane guesses some parameters of one parent anew, several times, and keeps its best.

    If all guesses competed, those that change the least would win, and lead back to their parents.
    """
    rng, tries = guesser.rng, _GUESSES // LANES
    is_new = np.zeros((LANES, len(guesser.given)), bool)
    for lane in is_new:
        lane[rng.choice(drawn, rng.integers(1, _MOST_VARIED + 1))] = True
    is_new = np.repeat(is_new, tries, axis=0)
    chosen = parents.at(np.repeat(rng.integers(len(parents.points), size=LANES), tries))
    changes_kind = is_new & (rng.random(is_new.shape) < _NEW_KIND)
    kinds = np.where(changes_kind, guesser.kinds(_GUESSES), chosen.kinds)
    points = np.where(is_new, guesser.points(kinds), chosen.points)
    scored = _Ends(*landscape.descend(points, steps=0), kinds)
    return scored.at(scored.losses.reshape(LANES, tries).argmin(axis=1) + tries * np.arange(LANES))


def _explore(landscape: Landscape, guesser: Guesser, known: _Ends | None = None) -> _Ends:
    drawn = np.setdiff1d(np.flatnonzero(np.isnan(guesser.given)), landscape.program.linear)
    guesses = _scored(landscape, guesser, _GUESSES * len(drawn) or 1)
    ends = guesses.best(LANES).descended(landscape, _SHORT)
    if known:
        ends = ends.joined(known.descended(landscape, _SHORT))
    # The ways to go wrong grow with the pairs of parameters that must be right together.
    for _ in range(min(len(drawn) * (len(drawn) - 1) // 2, _MOST_ROUNDS)):
        varied = _varied(landscape, guesser, ends.best(_PARENTS), drawn)
        ends = ends.joined(varied.descended(landscape, _SHORT))
    return ends.best(LANES).descended(landscape, _LONG)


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
    data, rows = problem.data, np.sort(rng.choice(problem.count, _MOST_ROWS, replace=False))
    weights = None if problem.weights is None else problem.weights[rows]
    return Sample(data.x[rows].T, data.y[rows], weights, {})


def _landscape(problem: Problem, near: Params, rng: np.random.Generator) -> Landscape:
    (model, loss, sample), is_rowwise = trial_functions(problem, near)
    if is_rowwise and problem.count > _MOST_ROWS:
        sample = padded(_some_rows(problem, rng))._replace(loss_settings=sample.loss_settings)
    if sample.weights is not None:  # so that the loss is the sum of each row's times its share
        sample = sample._replace(weights=np.asarray(sample.weights) / np.mean(sample.weights))
    program = Program(model, loss, problem.loss.shape)
    return Landscape(program, jax.device_put(sample), problem.model.bounds)


def _search(problem: Problem, given: Params, rng: np.random.Generator) -> Found:
    own = _landscape(problem, np.where(np.isnan(given), 1.0, given), rng)
    x, y = np.asarray(own.sample.x), np.asarray(own.sample.y)
    guesser = Guesser(rng, x, y, own.bounds, given)
    anywhere = replace(guesser, given=np.full(len(given), np.nan))
    linear = linear_parameters(own, anywhere.points(anywhere.kinds(8 * LANES)), rng)
    program = Program(own.program.model, mse, Shape.QUADRATIC, linear)
    squares = Landscape(program, own.sample._replace(loss_settings={}), own.bounds)

    if problem.loss.is_quadratic:
        return _found(squares, squares, _explore(squares, guesser), given)
    # The predictions need not even be in y's units, so least squares only gives hints.
    return _found(own, squares, _explore(own, guesser, _explore(squares, guesser)), given)


def _found(final: Landscape, squares: Landscape, ends: _Ends, given: Params) -> Found:
    """The distinct ends on the `final` landscape, the best in their conventional form."""
    groups = [group for group in _ties(ends.losses) if np.isfinite(ends.losses[group[0]])]
    if not groups:
        raise NoStart(
            "No starting values were found at which the model and the loss are finite on every "
            "row. Check the model against the range of x, or give an init."
        )
    distinct = ends.at(np.array([group[0] for group in groups]))
    for index, group in enumerate(groups[:_CONVENTIONAL]):
        distinct.points[index] = conventional(squares, ends.points[group], ~np.isnan(given))
    # A folded alias is only near its floor, and may turn out to be another of these.
    shown = distinct.at(np.arange(len(groups))[:_CONVENTIONAL]).descended(final, _SHORT)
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
