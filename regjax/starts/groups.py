"""Finds a start for each group of a stack.

With many groups, only a few, the pioneers, get a full search. Every group then tries their answers
as starts, and any group whose fit looks poor gets a full search of its own.
"""

import numpy as np

from regjax.core.lanes import Tiles
from regjax.numerics.arrays import Flags, Floats, Indices, Params, PerGroup
from regjax.numerics.spacing import power_of_two_below
from regjax.prepare.groups import HasOptimum, PreparedGroups
from regjax.starts.convention import Conventional, conventional
from regjax.starts.descent import SearchProgram, SearchSpace
from regjax.starts.explore import SHORT, TIED, Ends, explore, guesser_for, least_squares, scored
from regjax.starts.sample import MOST_ROWS, on_searched_rows
from regjax.starts.units import units_of

_ALL_IN_FULL = 128  # with up to this many groups, every one gets a full search
_PIONEERS = 8  # how many groups lend their answers to the rest
_TOGETHER = 64  # the most groups in one full search, since each holds a thousand guesses
_FINALISTS = 4  # how many ends of a full search go on to a long descent
_LONG = 32  # the steps of that descent
_TIES = 8  # the most points of equal, least loss that a group keeps
_BORROWED = 2  # how many of the borrowed answers a group follows downhill
_TILE_ROWS = 4096  # the rows of all the lanes in a tile together
_WIDEST = 128  # the most lanes in a tile
_TILES = 32  # the most tiles in a call
_FENCE = 1.5  # Tukey's fence for an outlying loss, in interquartile ranges of the logarithms
_MOST_MEDIANS = 3.0  # a loss above this many times the median is unusual too
_POOR_FIT = 0.2  # a loss above this share of a flat line's may hide a better optimum


def _search_space(
    prepared: PreparedGroups, given: Params, is_rowwise: bool, rng: np.random.Generator
) -> SearchSpace:
    """Make the search space of a stack of groups, on a sample of the rows if that is possible."""
    (model, loss, shape), sample = prepared.functions, prepared.sample
    rows = min(sample.y.shape[1], MOST_ROWS) if is_rowwise else sample.y.shape[1]
    width = power_of_two_below(_TILE_ROWS / rows, most=_WIDEST)
    tiles = Tiles(width, _TILES, prepared.tiles.is_brief)
    bounds, units = prepared.problem.model.bounds, units_of(model, len(given), sample.x[0])
    whole = SearchSpace(SearchProgram(model, loss, shape), sample, bounds, units, tiles)
    return on_searched_rows(whole, given, rng) if is_rowwise else whole


def _least_ties(ends: Ends) -> tuple[Floats, PerGroup]:
    """Return each group's ends that tie for the least loss, padded with NaN, and that loss."""
    best = ends.at(np.argsort(ends.losses, kind="stable")[:, :_TIES])
    least = best.losses[:, :1]
    tied = np.full((len(ends.losses), _TIES, ends.points.shape[2]), np.nan)
    is_tied = best.losses <= least + TIED * np.abs(least)
    tied[:, : is_tied.shape[1]] = np.where(is_tied[..., None], best.points, np.nan)
    return tied, least[:, 0]


class _Search:
    """Keeps the best points that each group has been offered."""

    def __init__(self, own: SearchSpace, given: Params, is_quadratic: bool, seed: int) -> None:
        self.given, self.seed, count = given, seed, len(own.sample.y)
        self.squares = least_squares(own, len(given), np.random.default_rng([seed, 4]))
        self.own = None if is_quadratic else own
        self.tied = np.full((count, _TIES, len(given)), np.nan)
        self.losses = np.full(count, np.inf)

    @property
    def points(self) -> Floats:
        return self.tied[:, 0]

    def _offer(self, groups: Indices, ends: Ends) -> None:
        """Keep the best of these ends for each group in which they beat its best so far."""
        tied, losses = _least_ties(ends)
        is_better = losses + TIED * np.abs(losses) < self.losses[groups]
        self.tied[groups[is_better]] = tied[is_better]
        self.losses[groups[is_better]] = losses[is_better]

    def in_full(self, groups: Indices) -> None:
        """Give these groups a full search: under a squared loss, and then under any other."""
        for first in range(0, len(groups), _TOGETHER):
            some, ends = groups[first : first + _TOGETHER], None
            guesser = guesser_for(
                self.squares.of(some), self.given, np.random.default_rng([self.seed, 5])
            )
            for space in filter(None, [self.squares, self.own]):
                space = space.of(some)
                explored = explore(space, guesser, ends)
                ends = explored.best(_FINALISTS).descended(space, _LONG)
            assert ends
            self._offer(some, ends.joined(explored))

    def borrow(self, lenders: Indices) -> None:
        """Let every group start from the lenders' answers, with its own linear parameters."""
        answers = self.points[lenders[np.isfinite(self.losses[lenders])]]
        if not len(answers):
            return
        tried = np.broadcast_to(answers, (len(self.points), *answers.shape))
        ends = scored(self.squares, tried, np.zeros(answers.shape, int)).best(_BORROWED)
        for space in filter(None, [self.squares, self.own]):
            ends = ends.descended(space, SHORT)
        self._offer(np.arange(len(self.points)), ends)


def _usual_quartiles(misfits: PerGroup, pioneers: Indices) -> Floats:
    """Return the quartiles of the misfit of a group that was fitted well.

    They are those of all the groups, if the pioneers fit about alike and the median group fits no
    worse than the worst of them. Otherwise they are the pioneers' own.
    """
    of_all, of_pioneers = (
        np.quantile(each, [0.25, 0.5, 0.75]) for each in (misfits, misfits[pioneers])
    )
    median, worst_pioneer, median_pioneer = of_all[1], misfits[pioneers].max(), of_pioneers[1]
    return of_all if median <= worst_pioneer <= _MOST_MEDIANS * median_pioneer else of_pioneers


def _beyond_fence(misfits: PerGroup, pioneers: Indices) -> tuple[float, Flags, Flags]:
    """Find the groups whose misfit is an outlier.

    The results are the ratio of the upper quartile to the lower, the groups beyond Tukey's fence,
    and the groups far above the median.
    """
    lower, median, upper = _usual_quartiles(misfits, pioneers)
    ratio = upper / lower if lower > 0 else np.inf
    return ratio, ~(misfits <= upper * ratio**_FENCE), misfits > _MOST_MEDIANS * median


def _is_doubtful(losses: PerGroup, scale: PerGroup, pioneers: Indices) -> Flags:
    """Flag the groups whose fit is poor enough to deserve a full search.

    Groups may be alike in their noise or in their R², so both the loss and its share of a flat
    line's loss are tested for outliers. A large share is doubtful by itself, since where many
    groups hold no signal, a failed fit would look typical.
    """
    unexplained = losses * scale
    fences = [_beyond_fence(each, pioneers) for each in (losses, unexplained)]
    _, _, is_high = min(fences, key=lambda fence: fence[0])
    return fences[0][1] | fences[1][1] | is_high | (unexplained > _POOR_FIT)


def _pioneers(count: int) -> Indices:
    """Choose the pioneers, evenly spaced among `count` groups."""
    return np.unique(np.linspace(0, count - 1, _PIONEERS).astype(int))


def search_groups(
    prepared: PreparedGroups, is_rowwise: bool, seed: int, has_optimum: HasOptimum
) -> Conventional:
    """Find each group's starting values. They are NaN where no guess gave a finite loss."""
    given, loss, count = prepared.problem.model.init, prepared.problem.loss, len(prepared.scale)
    assert given is not None
    own = _search_space(prepared, given, is_rowwise, np.random.default_rng([seed, 3]))
    search = _Search(own, given, loss.is_quadratic, seed)
    # A user's loss has no zero from which to tell a poor fit.
    pioneers = _pioneers(count) if count > _ALL_IN_FULL and loss.is_analytic else np.arange(count)
    search.in_full(pioneers)
    search.borrow(_pioneers(count))
    if len(pioneers) < count:
        is_doubtful = _is_doubtful(search.losses, prepared.scale, pioneers)
        trusted = np.flatnonzero(~is_doubtful)
        if len(trusted):  # a borrowed answer may have led onto a plateau
            is_doubtful[trusted] = ~has_optimum(trusted, search.points[trusted])
        search.in_full(np.setdiff1d(np.flatnonzero(is_doubtful), pioneers))
    return conventional(search.squares, search.tied, ~np.isnan(given))
