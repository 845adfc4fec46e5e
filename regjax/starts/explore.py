"""Guess, take the best guesses downhill, and guess again around the best ends.

Arrays may have a first axis of groups, each with rows of its own. They share the random draws.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regjax.core.losses.squared import mse
from regjax.core.reweighting import LossShape
from regjax.numerics.arrays import Flags, Floats, Indices
from regjax.starts.descent import LANES, SearchProgram, SearchSpace
from regjax.starts.draws import Guesser
from regjax.starts.linear import linear_parameters

SHORT = 8  # steps, which tell the basins apart
TIED = 1e-7  # losses that differ by less than this share belong to one optimum
_GUESSES = 512  # at first for each parameter that is guessed, and then in each round
_PARENTS = 8  # the best ends, which later guesses vary
_MOST_ROUNDS = 24
_MOST_VARIED = 4  # parameters at once
_NEW_KIND = 0.7  # the chance that a parameter is guessed anew as any kind, and not as its own
# A very high alias can win by fitting its own rounding, so that counts against a loss, this often.
_DOUBT = 300


class Ends(NamedTuple):
    points: Floats  # (..., ends, parameters)
    losses: Floats
    kinds: Indices  # of the guesses that each began as

    def at(self, chosen: Indices) -> "Ends":
        chosen = np.broadcast_to(chosen, (*self.losses.shape[:-1], chosen.shape[-1]))
        return Ends(
            np.take_along_axis(self.points, chosen[..., None], axis=-2),
            np.take_along_axis(self.losses, chosen, axis=-1),
            np.take_along_axis(self.kinds, chosen[..., None], axis=-2),
        )

    def joined(self, other: "Ends") -> "Ends":
        return Ends(
            np.concatenate([self.points, other.points], axis=-2),
            np.concatenate([self.losses, other.losses], axis=-1),
            np.concatenate([self.kinds, other.kinds], axis=-2),
        )

    def descended(self, landscape: SearchSpace, steps: int) -> "Ends":
        points, losses = landscape.descend(self.points, steps)
        doubt = _DOUBT * landscape.rounding(points)
        doubted = np.where(np.isinf(doubt), np.inf, losses * (1 + np.sign(losses) * doubt))
        return Ends(points, doubted, self.kinds)

    def best(self, count: int) -> "Ends":
        """One of each loss, or a plateau would fill every lane. Too few of them come again."""
        order = np.argsort(self.losses, kind="stable")
        is_first = begins_tie(np.take_along_axis(self.losses, order, axis=-1))
        firsts = np.take_along_axis(order, np.argsort(~is_first, kind="stable"), axis=-1)
        distinct = is_first.sum(axis=-1, keepdims=True)
        ranks = np.arange(min(count, distinct.max())) % distinct
        return self.at(np.take_along_axis(firsts, ranks, axis=-1))


def begins_tie(rising: Floats) -> Flags:
    """Which of these losses differ from the one before. Infinite ones are all alike."""
    is_apart = np.diff(rising) > TIED * np.abs(rising[..., :-1])
    return np.insert(is_apart, 0, True, axis=-1)


def scored(landscape: SearchSpace, points: Floats, kinds: Indices) -> Ends:
    return Ends(*landscape.descend(points, steps=0), np.broadcast_to(kinds, points.shape))


def _varied(landscape: SearchSpace, guesser: Guesser, parents: Ends, drawn: Indices) -> Ends:
    """Each lane guesses some parameters of one parent anew, several times, and keeps its best.

    If all guesses competed, those that change the least would win, and lead back to their parents.
    """
    rng, tries = guesser.rng, _GUESSES // LANES
    is_new = np.zeros((LANES, len(guesser.given)), bool)
    for lane in is_new:
        lane[rng.choice(drawn, rng.integers(1, _MOST_VARIED + 1))] = True
    is_new = np.repeat(is_new, tries, axis=0)
    chosen = parents.at(np.repeat(rng.integers(parents.losses.shape[-1], size=LANES), tries))
    changes_kind = is_new & (rng.random(is_new.shape) < _NEW_KIND)
    kinds = np.where(changes_kind, guesser.kinds(_GUESSES), chosen.kinds)
    tried = scored(landscape, np.where(is_new, guesser.points(kinds), chosen.points), kinds)
    by_lane = tried.losses.reshape(*tried.losses.shape[:-1], LANES, tries)
    return tried.at(by_lane.argmin(axis=-1) + tries * np.arange(LANES))


def _drawn(landscape: SearchSpace, guesser: Guesser) -> Indices:
    """The parameters that are neither given nor solved for."""
    return np.setdiff1d(np.flatnonzero(np.isnan(guesser.given)), landscape.program.linear)


def first_ends(landscape: SearchSpace, guesser: Guesser, guesses: int = _GUESSES) -> Ends:
    """The best of a first round of guesses, some way down their basins."""
    kinds = guesser.kinds(guesses * len(_drawn(landscape, guesser)) or 1)
    return scored(landscape, guesser.points(kinds), kinds).best(LANES).descended(landscape, SHORT)


def explore(landscape: SearchSpace, guesser: Guesser, known: Ends | None = None) -> Ends:
    """Ends that are some way down their basins."""
    drawn, ends = _drawn(landscape, guesser), first_ends(landscape, guesser)
    if known:
        ends = ends.joined(known.descended(landscape, SHORT))
    # The ways to go wrong grow with the pairs of parameters that must be right together.
    for _ in range(min(len(drawn) * (len(drawn) - 1) // 2, _MOST_ROUNDS)):
        varied = _varied(landscape, guesser, ends.best(_PARENTS), drawn)
        ends = ends.joined(varied.descended(landscape, SHORT))
    return ends


def guesser_for(landscape: SearchSpace, given: Floats, rng: np.random.Generator) -> Guesser:
    x, y = np.asarray(landscape.sample.x), np.asarray(landscape.sample.y)
    return Guesser(rng, x, y, landscape.bounds, landscape.units, given)


def least_squares(own: SearchSpace, size: int, rng: np.random.Generator) -> SearchSpace:
    """The same rows under a squared loss, where the linear parameters can be solved for."""
    some = own.of(np.argsort(-np.ptp(own.sample.x, axis=-1).min(axis=-1), axis=None)[:1])
    anywhere = guesser_for(some, np.full(size, np.nan), rng)
    guesses = anywhere.points(anywhere.kinds(8 * LANES)).reshape(-1, size)
    linear = linear_parameters(some, guesses, rng)
    program = SearchProgram(own.program.model, mse, LossShape.QUADRATIC, linear)
    return replace(own, program=program, sample=own.sample._replace(loss_settings={}))
