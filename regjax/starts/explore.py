"""Explores the parameters: guesses, takes the best downhill, and guesses again around the best.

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

SHORT = 8  # the steps of a short descent, which are enough to tell basins apart
TIED = 1e-7  # losses that differ by less than this share belong to one optimum
_GUESSES = 512  # guesses in each later round, and in the first for each guessed parameter
_PARENTS = 8  # how many of the best ends the next round varies
_MOST_ROUNDS = 24
_MOST_VARIED = 4  # the most parameters that one guess varies
_NEW_KIND = 0.7  # the chance that a varied parameter also draws its kind anew
# A very high alias can win by fitting its own rounding error. So a loss is raised, as a share of
# itself, by this many times `SearchSpace.rounding`.
_DOUBT = 300


class Ends(NamedTuple):
    """The points at which some descents ended, with their losses."""

    points: Floats  # (..., ends, parameters)
    losses: Floats
    kinds: Indices  # the kind of guess that each parameter began as

    def at(self, chosen: Indices) -> "Ends":
        """Select ends by position: the same in every group, or each group's own."""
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

    def descended(self, space: SearchSpace, steps: int) -> "Ends":
        """Take the ends further downhill, and raise the loss of any that rounding moves much."""
        points, losses = space.descend(self.points, steps)
        doubt = _DOUBT * space.rounding(points)
        doubted = np.where(np.isinf(doubt), np.inf, losses * (1 + np.sign(losses) * doubt))
        return Ends(points, doubted, self.kinds)

    def best(self, count: int) -> "Ends":
        """Select up to `count` ends with the least distinct losses.

        Only one of each loss is kept, or a plateau would fill every lane. A group that has fewer
        than the others repeats its own.
        """
        order = np.argsort(self.losses, kind="stable")
        is_first = begins_tie(np.take_along_axis(self.losses, order, axis=-1))
        firsts = np.take_along_axis(order, np.argsort(~is_first, kind="stable"), axis=-1)
        distinct = is_first.sum(axis=-1, keepdims=True)
        ranks = np.arange(min(count, distinct.max())) % distinct
        return self.at(np.take_along_axis(firsts, ranks, axis=-1))


def begins_tie(rising: Floats) -> Flags:
    """Flag each of these sorted losses that differs from the one before. Infinite ones all tie."""
    is_apart = np.diff(rising) > TIED * np.abs(rising[..., :-1])
    return np.insert(is_apart, 0, True, axis=-1)


def scored(space: SearchSpace, points: Floats, kinds: Indices) -> Ends:
    """Solve for the linear parameters of each guess and compute its loss, without a step."""
    return Ends(*space.descend(points, steps=0), np.broadcast_to(kinds, points.shape))


def _varied(space: SearchSpace, guesser: Guesser, parents: Ends, drawn: Indices) -> Ends:
    """Make a new guess for each lane by drawing some parameters of one parent anew.

    Each lane tries several values and keeps its own best. If all guesses competed, those that
    change the least would win, and lead back to their parents.
    """
    rng, tries = guesser.rng, _GUESSES // LANES
    is_new = np.zeros((LANES, len(guesser.given)), bool)
    for lane in is_new:
        lane[rng.choice(drawn, rng.integers(1, _MOST_VARIED + 1))] = True
    is_new = np.repeat(is_new, tries, axis=0)
    chosen = parents.at(np.repeat(rng.integers(parents.losses.shape[-1], size=LANES), tries))
    changes_kind = is_new & (rng.random(is_new.shape) < _NEW_KIND)
    kinds = np.where(changes_kind, guesser.kinds(_GUESSES), chosen.kinds)
    tried = scored(space, np.where(is_new, guesser.points(kinds), chosen.points), kinds)
    by_lane = tried.losses.reshape(*tried.losses.shape[:-1], LANES, tries)
    return tried.at(by_lane.argmin(axis=-1) + tries * np.arange(LANES))


def _drawn(space: SearchSpace, guesser: Guesser) -> Indices:
    """List the parameters to guess: those that are neither given nor linear."""
    return np.setdiff1d(np.flatnonzero(np.isnan(guesser.given)), space.program.linear)


def first_ends(space: SearchSpace, guesser: Guesser, guesses: int = _GUESSES) -> Ends:
    """Make a first round of guesses, and take the best of them a short way downhill."""
    kinds = guesser.kinds(guesses * len(_drawn(space, guesser)) or 1)
    return scored(space, guesser.points(kinds), kinds).best(LANES).descended(space, SHORT)


def explore(space: SearchSpace, guesser: Guesser, known: Ends | None = None) -> Ends:
    """Run every round of guesses, and return all their ends, each after a short descent.

    `known` adds the ends of an earlier search to the first round.
    """
    drawn, ends = _drawn(space, guesser), first_ends(space, guesser)
    if known:
        ends = ends.joined(known.descended(space, SHORT))
    # The ways to go wrong grow with the pairs of parameters that must be right together.
    for _ in range(min(len(drawn) * (len(drawn) - 1) // 2, _MOST_ROUNDS)):
        varied = _varied(space, guesser, ends.best(_PARENTS), drawn)
        ends = ends.joined(varied.descended(space, SHORT))
    return ends


def guesser_for(space: SearchSpace, given: Floats, rng: np.random.Generator) -> Guesser:
    x, y = np.asarray(space.sample.x), np.asarray(space.sample.y)
    return Guesser(rng, x, y, space.bounds, space.units, given)


def least_squares(own: SearchSpace, size: int, rng: np.random.Generator) -> SearchSpace:
    """Make a search space with the same rows under a squared loss, and find its linear parameters.

    `size` is the number of parameters. In a stack, the group with the widest x is the one tested.
    """
    some = own.of(np.argsort(-np.ptp(own.sample.x, axis=-1).min(axis=-1), axis=None)[:1])
    anywhere = guesser_for(some, np.full(size, np.nan), rng)
    guesses = anywhere.points(anywhere.kinds(8 * LANES)).reshape(-1, size)
    linear = linear_parameters(some, guesses, rng)
    program = SearchProgram(own.program.model, mse, LossShape.QUADRATIC, linear)
    return replace(own, program=program, sample=own.sample._replace(loss_settings={}))
