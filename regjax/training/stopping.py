"""Decides when each lane of a fit or a sweep ends. A race of optimizers has its rules in `race`.

A lane ends at the very step at which its score meets its goal or blows up; or, with mini-batches,
at which its stay under the threshold has lasted. The other rules look at it between chunks.
Those end at multiples of powers of two, so a run meets the rules at the same steps whether it
trains alone or in a batch.
"""

from copy import deepcopy

import numpy as np

from regjax.core.geometry import Geometry
from regjax.core.loop import RecordedSteps
from regjax.numerics.arrays import Flags, Indices, PerLane
from regjax.training.lasting import Lasting
from regjax.training.method import Criterion, Method
from regjax.training.recorder import Recorder, Scores
from regjax.training.trace import NEVER, Stop

# A score of this many times the first has blown up.
BLOWN_UP = 1e12
# A converged lane that has not improved in the second half of its steps has met rounding. It is
# given this many steps first, since some optimizers pause. Under a kinked loss it is the last three
# quarters, which hold a whole cycle of restarts.
IDLE_FROM = 512
# Under a kinked loss a local optimum is no sure goal, so a lane that has not improved in the last
# three quarters of this many steps or more is over. That spans four cycles of restarts.
KINKED_IDLE_FROM = 8192
# The gap that a Gauss-Newton step promises at a level point: fitted values within 1e-12.
LEVEL = 1e-24
# The promise may stay above that for rounding. Without a line search, a lane that gains nothing
# may just be swinging, so it is over only under this.
NEARLY_LEVEL = 1e-20
NO_FALL = 1e-14  # of the loss, from one review to the next
NO_SHRINKING = 0.99  # of the promise, likewise
# Under a numeric tol a lane stops when it is this far inside it, and promises this share of it.
MARGIN, PROMISED_SHARE = 0.9, 0.01
# A start that closes less than this share of its distance to a finished one while its steps double
# is outrun. It is given this many reviews first.
CATCHING_UP, REVIEWS_BEFORE_OUTRUN = 0.01, 16
SAME_SCORE = 1e-9
# A lane may be running away if, while its steps double, a parameter grows by this factor and its
# score falls by less than this. Few that have an optimum are still going after these steps.
DRIFT, SETTLED_SCORE, RUNAWAY_FROM = 1.02, 0.01, 256


def is_power_of_two(step: int) -> bool:
    return step.bit_count() == 1


def promised_gain(geometry: Geometry) -> PerLane:
    """The share of the loss's unit that a Gauss-Newton step would gain."""
    reach = np.sqrt(np.einsum("lii->li", geometry.gram)) + 1e-150  # never 0
    slope = geometry.gradient / reach * (geometry.spread / geometry.unit / 2)[:, None]
    correlations = geometry.gram / reach[:, None] / reach[:, :, None]
    solvable = correlations + 1e-13 * np.eye(reach.shape[1])  # even if parameters are dependent
    return np.sum(slope * np.linalg.solve(solvable, slope[..., None])[..., 0], axis=1)


class Stopping:
    def __init__(self, method: Method, criteria: list[Criterion], recorder: Recorder) -> None:
        """`criteria` has one for each lane."""
        self.method, self.recorder = method, recorder
        self.baseline = np.array([each.baseline for each in criteria])
        self.threshold = np.array([each.threshold for each in criteria])
        self.goal = np.array([each.goal for each in criteria])
        self.arrival = np.array([each.arrival for each in criteria])
        self.reason = np.full(len(criteria), Stop.NOT_YET)
        # What each lane promised and scored at the last review, and when its steps last doubled.
        self._promised, self._score, self._at_doubling = np.full((3, len(criteria)), np.inf)
        self._runs_away = [each.runs_away for each in criteria]
        self._halfway = deepcopy(recorder.last)  # where each lane was at half its steps
        self.lasting = Lasting(self.threshold) if method.batch_size else None
        # A lane on mini-batches ends once it has lasted, unless it is to go on to rounding.
        self._ends_on_lasting = method.stops_early & (self.goal == -np.inf)

    def is_going(self, lanes: Indices) -> Flags:
        return self.reason[lanes] == Stop.NOT_YET

    def _end(self, lanes: Indices, where: Flags, reason: Stop) -> None:
        self.reason[lanes[where & self.is_going(lanes)]] = reason

    def within_chunk(
        self, lanes: Indices, steps: Indices, taken: RecordedSteps
    ) -> tuple[Indices, Scores]:
        """The position of each lane's last step among these, and the scores that count."""
        scores = taken.scores
        is_sane = scores < BLOWN_UP * np.maximum(self.recorder.start[lanes], 1)
        has_arrived = taken.distances < self.arrival[lanes]
        is_over = ~is_sane | (scores <= self.goal[lanes]) | has_arrived
        if self.lasting:
            # A lane that goes on in a call only for its neighbours' sake is over all the same.
            in_time = np.where(np.cumsum(is_over, axis=0) > is_over, np.inf, scores)
            has_lasted = self.lasting.note(lanes, steps, in_time)
            is_beyond = scores < -self.threshold[lanes]  # on its way to a better optimum
            is_over |= has_lasted & ~is_beyond & self._ends_on_lasting[lanes]
        has_ended = np.asarray(is_over.any(axis=0))
        ends = np.where(has_ended, is_over.argmax(axis=0), len(scores) - 1)
        if not has_ended.any():
            return ends, scores
        at_ends = ends, np.arange(len(lanes))
        self._end(lanes, ~is_sane[at_ends], Stop.BLOWN_UP)
        self._end(lanes, has_arrived[at_ends], Stop.ARRIVED)
        self._end(lanes, has_ended, Stop.AT_GOAL)
        return ends, np.where(is_sane & (np.arange(len(scores))[:, None] <= ends), scores, np.inf)

    def review_idle(self, lanes: Indices, step: int, is_kinked: bool) -> None:
        if self.method.tol is None and step >= IDLE_FROM and is_power_of_two(step):
            best = self.recorder.best
            has_converged = best.score[lanes] <= self.threshold[lanes]
            if self.lasting:
                has_converged &= self.lasting.held_from[lanes] != NEVER
            is_idle = best.step[lanes] < step // (4 if is_kinked else 2)
            self._end(lanes, has_converged & is_idle, Stop.NO_GAIN)

    def review_by_gradient(self, lanes: Indices, geometry: Geometry) -> None:
        """A smooth loss on all rows: its optimum may be a better one than the reference knows."""
        promised, score = promised_gain(geometry), self.recorder.last.score[lanes]
        self._end(lanes, promised <= LEVEL, Stop.LEVEL)
        if tol := self.method.tol:
            is_near = (promised <= PROMISED_SHARE * tol) & (score <= MARGIN * self.threshold[lanes])
            self._end(lanes, is_near, Stop.AT_GOAL)

        has_fallen = self._score[lanes] - score > NO_FALL * np.abs(score + self.baseline[lanes])
        has_shrunk = promised < NO_SHRINKING * self._promised[lanes]
        would_show = self.method.optimizer.searches | (promised <= NEARLY_LEVEL)
        self._end(lanes, ~has_fallen & ~has_shrunk & would_show, Stop.NO_GAIN)
        self._promised[lanes], self._score[lanes] = promised, score

    def review_descent(self, lanes: Indices) -> None:
        """Steps that never raise the loss, and are soon at an optimum once they are near one."""
        score = self.recorder.last.score[lanes]
        if self.method.tol:
            self._end(lanes, np.abs(score) <= MARGIN * self.threshold[lanes], Stop.AT_GOAL)
        has_fallen = self._score[lanes] - score > NO_FALL * np.abs(score + self.baseline[lanes])
        self._end(lanes, ~has_fallen, Stop.NO_GAIN)
        self._score[lanes] = score

    def review_drift(self, lanes: Indices, step: int) -> None:
        """A long valley looks like an endless one, so the criterion is asked which it is.

        That is dear, so of a run's starts the best answers for all that drift as it does.
        """
        if not is_power_of_two(step):
            return
        now, before = self.recorder.last, self._halfway
        self._halfway = deepcopy(now)
        if step < RUNAWAY_FROM:
            return
        drifts = np.sign(now.params) * (np.abs(now.params) > DRIFT * np.abs(before.params))
        has_settled = np.abs(before.score[lanes] - now.score[lanes]) < SETTLED_SCORE
        may_lead = now.score[lanes] <= self._best_finished(lanes)
        suspects = lanes[has_settled & may_lead & drifts[lanes].any(axis=1) & self.is_going(lanes)]
        runs = suspects // self.method.starts
        for starts in (suspects[runs == run] for run in np.unique(runs)):
            best = starts[now.score[starts].argmin()]
            runs_away = self._runs_away[best]
            if runs_away and runs_away(now.params[best]):
                self._end(starts, (drifts[starts] == drifts[best]).all(axis=1), Stop.RUNAWAY)

    def review_by_score(self, lanes: Indices, step: int, is_kinked: bool) -> None:
        """A subgradient says nothing of the distance left, so the score must."""
        best = self.recorder.best
        scores = (best if is_kinked else self.recorder.last).score[lanes]
        if self.method.tol:
            self._end(lanes, np.abs(scores) <= MARGIN * self.threshold[lanes], Stop.AT_GOAL)
            return
        self.review_idle(lanes, step, is_kinked)
        if step >= KINKED_IDLE_FROM:
            self._end(lanes, best.step[lanes] < step // 4, Stop.NO_GAIN)

    def _best_finished(self, lanes: Indices) -> PerLane:
        """The least score among the finished starts of each lane's run."""
        finished = np.where(self.reason == Stop.NOT_YET, np.inf, self.recorder.best.score)
        return finished.reshape(-1, self.method.starts).min(axis=1)[lanes // self.method.starts]

    def review_starts(self, lanes: Indices, step: int, reviews: int) -> None:
        if not is_power_of_two(step) or reviews < REVIEWS_BEFORE_OUTRUN:
            return
        scores, best_finished = self.recorder.best.score, self._best_finished(lanes)
        gained = self._at_doubling[lanes] - scores[lanes]
        self._at_doubling[lanes] = scores[lanes]
        behind = scores[lanes] - best_finished - SAME_SCORE
        self._end(lanes, gained < CATCHING_UP * behind, Stop.OUTRUN)

    def held_from(self) -> Indices | None:
        """For mini-batches, the step from which each lane stayed converged, or NEVER.

        A lane that ended at the level of rounding did not get there by luck, so it counts.
        """
        if not self.lasting:
            return None
        held_from = self.lasting.held_from
        is_exact = np.isin(self.reason, (Stop.AT_GOAL, Stop.ARRIVED)) & (held_from == NEVER)
        held_from = np.where(is_exact, self.recorder.last.step, held_from)
        return np.where(held_from <= self.method.budget, held_from, NEVER)

    def reasons(self) -> Indices:
        """Once the budget is spent."""
        return np.where(self.reason == Stop.NOT_YET, Stop.OUT_OF_STEPS, self.reason)
