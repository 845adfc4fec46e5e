"""Sums up the steps that the loop records, chunk by chunk, into a `Trace`."""

from typing import Annotated

import numpy as np

from regjax.core.loop import RecordedSteps
from regjax.numerics.arrays import Flags, Floats, Indices, PerLane
from regjax.numerics.spacing import is_evenly_spaced
from regjax.training.trace import NEVER, Kept, Moment, Probe, Trace

Scores = Annotated[Floats, "steps lanes"]
At = tuple[Indices, Indices]  # the rows and the columns of some scores

# A history keeps every one of the first steps.
_KEPT_IN_FULL = 1024
# After them it keeps this many each time that the steps double.
_KEPT_PER_DOUBLING = 256
# Noise is judged only if each of the last two quarters of the budget has this many scores.
_FEWEST_FOR_NOISE = 8
# A smaller standard deviation of the log scores than this is no noise.
_LEAST_SCATTER = 1e-3


def _no_moment(lanes: int, size: int) -> Moment:
    return Moment(
        np.zeros(lanes, int), np.full(lanes, np.inf), np.zeros(lanes), np.zeros((lanes, size))
    )


def _move(moment: Moment, lanes: Indices, steps: Indices, taken: RecordedSteps, at: At) -> None:
    """Set the moment of these lanes to the recorded steps `at`."""
    moment.step[lanes] = steps[at[0]]
    moment.score[lanes] = taken.scores[at]
    moment.gradient_norm[lanes] = taken.gradient_norms[at]
    moment.params[lanes] = taken.params[at]


class Holding:
    """Follows when each lane first gets under a level, and from when it stays there."""

    def __init__(self, level: PerLane) -> None:
        self.level = level
        self.first_hit = np.full(len(level), NEVER)
        self.settled = np.full(len(level), NEVER)
        self.evaluations = np.zeros(len(level))
        self._searched = np.zeros(len(level))

    def note_hits(self, lanes: Indices, steps: Indices, scores: Scores) -> None:
        """Note the first step at which each lane's score is at or under its level."""
        under = scores <= self.level[lanes]
        is_first = (self.first_hit[lanes] == NEVER) & under.any(axis=0)
        self.first_hit[lanes[is_first]] = steps[under.argmax(axis=0)[is_first]]

    def count_searches(self, lanes: Indices, searched: Scores) -> Scores:
        """Return how many gradients line searches had evaluated before each step."""
        so_far = self._searched[lanes] + np.cumsum(searched, axis=0)
        self._searched[lanes] = so_far[-1]
        return so_far - searched

    def note_stays(
        self, lanes: Indices, steps: Indices, scores: Scores, ends: Indices, searched: Scores
    ) -> None:
        """Note the step from which each lane has stayed under its level, and its cost by then.

        `ends` is the position of each lane's last step among these.
        """
        missed = ~(scores <= self.level[lanes]) & (np.arange(len(steps))[:, None] <= ends)
        since = np.where(missed.any(axis=0), len(steps) - missed[::-1].argmax(axis=0), 0)
        self.settled[lanes[since > ends]] = NEVER
        anew = (since <= ends) & ((since > 0) | (self.settled[lanes] == NEVER))
        self.settled[lanes[anew]] = steps[since[anew]]
        self.evaluations[lanes[anew]] = steps[since[anew]] + searched[since[anew], anew]


class Scatter:
    """Finds out whether scores in the last half of the budget scatter by more than they fall."""

    def __init__(self, lanes: int, budget: int) -> None:
        self.budget = budget
        # For the third and the fourth quarter: the count, sum and sum of squares of log scores.
        self.counts, self.sums, self.squares = np.zeros((3, 2, lanes))

    def note(self, lanes: Indices, steps: Indices, scores: Scores) -> None:
        quarters = 4 * steps // (self.budget + 1)
        for index, quarter in enumerate((2, 3)):
            logs = np.log(np.maximum(scores[quarters == quarter], np.finfo(float).tiny))
            self.counts[index, lanes] += len(logs)
            self.sums[index, lanes] += logs.sum(axis=0)
            self.squares[index, lanes] += np.sum(logs**2, axis=0)

    def is_noisy(self) -> Flags:
        """Say whether each lane's log scores scatter by more than they fall.

        The fall is from the third quarter of the budget to the fourth. In a steady descent it is
        3.5 times the scatter within a quarter.
        """
        counts = np.maximum(self.counts, 1)
        means = self.sums / counts
        scatter = np.sqrt(np.maximum(np.mean(self.squares / counts - means**2, axis=0), 0))
        enough = self.counts.min(axis=0) >= _FEWEST_FOR_NOISE
        return enough & (scatter > np.maximum(means[0] - means[1], _LEAST_SCATTER))


class Recorder:
    """Keeps each lane's first, best, worst and last step, and a sample of the others."""

    def __init__(
        self,
        size: int,
        budget: int,
        level: PerLane,
        has_target: bool,
        is_random: bool,
        keeps_steps: bool = True,
    ) -> None:
        """Start an empty record for lanes with `size` parameters.

        `level` is each lane's target, or else its threshold. `is_random` says that the lanes train
        on mini-batches. Without `keeps_steps`, the trace will have no histories.
        """
        self.keeps_steps = keeps_steps
        lanes = len(level)
        self.budget, self.has_target, self.is_random = budget, has_target, is_random
        self.best = _no_moment(lanes, size)
        self.last = _no_moment(lanes, size)
        self.start = np.zeros(lanes)
        self.worst = np.full(lanes, -np.inf)
        self.halfway = np.full(lanes, np.inf)
        self.holding = Holding(level)
        self.scatter = Scatter(lanes, budget)
        self.kept: list[Kept] = []

    def record(
        self, lanes: Indices, steps: Indices, taken: RecordedSteps, ends: Indices, counted: Scores
    ) -> None:
        """Take in scored steps. `ends` is the position among them of each lane's last.

        `counted` has the scores, with infinity for any that has blown up or is after its end.
        """
        columns = np.arange(len(lanes))
        _move(self.last, lanes, steps, taken, (ends, columns))
        self.worst[lanes] = np.fmax(self.worst[lanes], taken.scores.max(axis=0))

        lowest = counted.argmin(axis=0)
        better = counted[lowest, columns] < self.best.score[lanes]
        _move(self.best, lanes[better], steps, taken, (lowest[better], columns[better]))
        if early := np.searchsorted(steps, self.budget // 2, "right"):
            self.halfway[lanes] = np.minimum(self.halfway[lanes], counted[:early].min(axis=0))

        self.holding.note_hits(lanes, steps, counted)
        if self.has_target:
            self.holding.note_stays(lanes, steps, counted, ends, taken.searched)
        if self.is_random:
            self.scatter.note(lanes, steps, counted)
        if not self.keeps_steps:
            return
        kept = (steps < _KEPT_IN_FULL) | is_evenly_spaced(steps, _KEPT_PER_DOUBLING)
        if kept.any():
            recorded = (taken.scores, taken.gradient_norms, taken.params)
            self.kept.append(Kept(lanes, steps[kept], *(each[kept] for each in recorded)))

    def trace(
        self,
        stop: Indices,
        held_from: Indices | None,
        seconds: float,
        compiling: float,
        probe: Probe | None,
    ) -> Trace:
        return Trace(
            stop=stop,
            best=self.best,
            last=self.last,
            start=self.start,
            worst=self.worst,
            halfway=self.halfway,
            is_noisy=self.scatter.is_noisy() if self.is_random else np.zeros(len(stop), bool),
            first_hit=self.holding.first_hit,
            settled=self.holding.settled,
            evaluations=self.holding.evaluations,
            held_from=held_from,
            kept=tuple(self.kept),
            seconds=seconds,
            compile_seconds=compiling,
            probe=probe,
        )
