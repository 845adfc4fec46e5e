"""A start for each group of a stack. A few are searched in full, and the rest try their answers."""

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

_ALL_IN_FULL, _PIONEERS = 128, 8  # groups
_TOGETHER = 64  # groups in a full search at once, since each holds a thousand guesses
_FINALISTS, _LONG = 4, 32  # the ends of a full search that go on, and for how many steps
_TIES = 8  # points that a group keeps of those with its least loss
_BORROWED = 2  # of the others' answers, which a group follows downhill
_TILE_ROWS, _WIDEST, _TILES = 4096, 128, 32  # rows of all lanes together; lanes; tiles in a call
# A misfit is unusual beyond Tukey's fence on the logarithms, or this many medians.
_FENCE, _MOST_MEDIANS = 1.5, 3.0
_POOR_FIT = 0.2  # of a flat line's loss: so much may hide a better optimum


def _landscape(
    prepared: PreparedGroups, given: Params, is_rowwise: bool, rng: np.random.Generator
) -> SearchSpace:
    (model, loss, shape), sample = prepared.functions, prepared.sample
    rows = min(sample.y.shape[1], MOST_ROWS) if is_rowwise else sample.y.shape[1]
    width = power_of_two_below(_TILE_ROWS / rows, most=_WIDEST)
    tiles = Tiles(width, _TILES, prepared.tiles.is_brief)
    bounds, units = prepared.problem.model.bounds, units_of(model, len(given), sample.x[0])
    whole = SearchSpace(SearchProgram(model, loss, shape), sample, bounds, units, tiles)
    return on_searched_rows(whole, given, rng) if is_rowwise else whole


def _least_ties(ends: Ends) -> tuple[Floats, PerGroup]:
    """Each group's ends of the least loss, filled up with NaN, and that loss."""
    best = ends.at(np.argsort(ends.losses, kind="stable")[:, :_TIES])
    least, tied = (
        best.losses[:, :1],
        np.full((len(ends.losses), _TIES, ends.points.shape[2]), np.nan),
    )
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
        tied, losses = _least_ties(ends)
        is_better = losses + TIED * np.abs(losses) < self.losses[groups]
        self.tied[groups[is_better]] = tied[is_better]
        self.losses[groups[is_better]] = losses[is_better]

    def in_full(self, groups: Indices) -> None:
        for first in range(0, len(groups), _TOGETHER):
            some, ends = groups[first : first + _TOGETHER], None
            guesser = guesser_for(
                self.squares.of(some), self.given, np.random.default_rng([self.seed, 5])
            )
            for landscape in filter(None, [self.squares, self.own]):
                landscape = landscape.of(some)
                explored = explore(landscape, guesser, ends)
                ends = explored.best(_FINALISTS).descended(landscape, _LONG)
            assert ends
            self._offer(some, ends.joined(explored))

    def borrow(self, lenders: Indices) -> None:
        """Every group tries their answers, with its own linear parameters."""
        answers = self.points[lenders[np.isfinite(self.losses[lenders])]]
        if not len(answers):
            return
        tried = np.broadcast_to(answers, (len(self.points), *answers.shape))
        ends = scored(self.squares, tried, np.zeros(answers.shape, int)).best(_BORROWED)
        for landscape in filter(None, [self.squares, self.own]):
            ends = ends.descended(landscape, SHORT)
        self._offer(np.arange(len(self.points)), ends)


def _usual_quartiles(misfits: PerGroup, pioneers: Indices) -> Floats:
    """Those of all the groups, unless most of them fit worse than the few that were searched."""
    of_all, of_pioneers = (
        np.quantile(each, [0.25, 0.5, 0.75]) for each in (misfits, misfits[pioneers])
    )
    return (
        of_all
        if of_all[1] <= misfits[pioneers].max() <= _MOST_MEDIANS * of_pioneers[1]
        else of_pioneers
    )


def _beyond_fence(misfits: PerGroup, pioneers: Indices) -> tuple[float, Flags, Flags]:
    """How widely the groups differ, which lie beyond Tukey's fence, and which far above most."""
    lower, median, upper = _usual_quartiles(misfits, pioneers)
    ratio = upper / lower if lower > 0 else np.inf
    return ratio, ~(misfits <= upper * ratio**_FENCE), misfits > _MOST_MEDIANS * median


def _is_doubtful(losses: PerGroup, scale: PerGroup, pioneers: Indices) -> Flags:
    """Groups may be alike in their noise, or in their R². Among many blanks, no fit is typical."""
    unexplained = losses * scale
    fences = [_beyond_fence(each, pioneers) for each in (losses, unexplained)]
    _, _, is_high = min(fences, key=lambda fence: fence[0])
    return fences[0][1] | fences[1][1] | is_high | (unexplained > _POOR_FIT)


def _spaced(count: int) -> Indices:
    return np.unique(np.linspace(0, count - 1, _PIONEERS).astype(int))


def search_groups(
    prepared: PreparedGroups, is_rowwise: bool, seed: int, has_optimum: HasOptimum
) -> Conventional:
    """NaN for a group at which no guess gave a finite loss."""
    given, loss, count = prepared.problem.model.init, prepared.problem.loss, len(prepared.scale)
    assert given is not None
    own = _landscape(prepared, given, is_rowwise, np.random.default_rng([seed, 3]))
    search = _Search(own, given, loss.is_quadratic, seed)
    # A user's loss has no zero from which to tell a poor fit.
    pioneers = _spaced(count) if count > _ALL_IN_FULL and loss.is_analytic else np.arange(count)
    search.in_full(pioneers)
    search.borrow(_spaced(count))
    if len(pioneers) < count:
        is_doubtful = _is_doubtful(search.losses, prepared.scale, pioneers)
        trusted = np.flatnonzero(~is_doubtful)
        if len(trusted):  # a borrowed answer may have led onto a plateau
            is_doubtful[trusted] = ~has_optimum(trusted, search.points[trusted])
        search.in_full(np.setdiff1d(np.flatnonzero(is_doubtful), pioneers))
    return conventional(search.squares, search.tied, ~np.isnan(given))
