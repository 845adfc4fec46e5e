"""The rules that decide when each lane of a fit, a sweep or a stack of groups ends.

A lane ends at the very step at which its score meets its goal or blows up. With mini-batches it
also ends at the step at which it has stayed under its threshold for long enough. The other rules
review the lanes between chunks. Chunks end at multiples of powers of two, so a run meets the rules
at the same steps whether it trains alone, in a batch or as a group.

Each rule says what evidence it needs. A single fit knows an optimum beforehand, which gives it a
`Goals`. Groups in general do not, so they ask the reference about the lanes that a rule suspects.
The last two rules are shortcuts for groups, which only save steps. A race of optimizers has its own
rule, in `tuning/race.py`.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from regjax.core.geometry import Geometry
from regjax.core.loop import RecordedSteps
from regjax.numerics.arrays import Flags, Indices, LaneParams, PerLane
from regjax.numerics.tolerances import BLOWN_UP, NO_FALL
from regjax.training.lasting import Lasting
from regjax.training.method import Criterion, Method
from regjax.training.recorder import Recorder, Scores
from regjax.training.trace import NEVER, Moment, Stop

# A converged lane that has not improved in the second half of its steps has met rounding. It is
# given this many steps first, since some optimizers pause. Under a kinked loss it must be idle for
# the last three quarters of its steps, which hold a whole cycle of restarts.
_IDLE_FROM = 512
# Under a kinked loss a local optimum is no sure goal, so any lane ends that has not improved in the
# last three quarters of this many steps or more. That spans four cycles of restarts.
_KINKED_IDLE_FROM = 8192
# At a constant rate there are no cycles to wait for, so from this step on a group under a kinked
# loss need only be idle for the second half of its steps.
_EARLY_IDLE_FROM = 256

# A point is level if a Gauss-Newton step promises this gap, which moves the fitted values by 1e-12.
_LEVEL = 1e-24
# Rounding may keep the promise above that. Without a line search, a lane that gains nothing may
# just be swinging, so it ends only if the promise is under this.
_NEARLY_LEVEL = 1e-20
# A lane of `lm` is level one step after it promises this little, since it converges so fast.
_LEVEL_AFTER_NEXT_STEP = 1e-21
# A promise that is above this share of the one at the last review has not shrunk.
_NO_SHRINKING = 0.99

# Under a numeric tol, a lane stops when its score is under this share of the tol.
_MARGIN = 0.9
# If the loss is smooth, the gain that its gradient promises must also be under this share.
_PROMISED_SHARE = 0.01

# A start is outrun if, while its steps double, it closes less than this share of its distance to a
# start that has finished.
_CATCHING_UP = 0.01
# It is given this many reviews first.
_REVIEWS_BEFORE_OUTRUN = 16
# Starts whose scores differ by less than this are equally good.
_SAME_SCORE = 1e-9

# A lane may be running away if a parameter grows by this factor while its steps double,
_DRIFT = 1.02
# and its score changes by less than this meanwhile.
_SETTLED_SCORE = 0.01
# Few lanes that have an optimum are still going after this many steps.
_RUNAWAY_FROM = 256


class Goals(NamedTuple):
    """What each lane knows of its optimum beforehand. `Criterion` explains the fields."""

    baseline: PerLane
    threshold: PerLane
    goal: PerLane
    arrival: PerLane


class Doublings(NamedTuple):
    """Where all lanes stood at a quarter of their steps and at half of them, and stand now."""

    quarter: Moment
    half: Moment
    now: Moment


class Questions(NamedTuple):
    """What the rules may ask the reference about some lanes."""

    runs_away: Callable[[Indices, Doublings], Flags]  # whether their valleys have no optimum
    # Whether they have converged at these parameters. None if their thresholds already tell.
    has_converged: Callable[[Indices, LaneParams], Flags] | None = None


def from_criteria(criteria: list[Criterion]) -> tuple[Goals, Questions]:
    """Gather the evidence for the rules from one criterion for each lane."""

    def runs_away(lanes: Indices, path: Doublings) -> Flags:
        tests = ((criteria[lane].runs_away, path.now.params[lane]) for lane in lanes)
        return np.array([bool(test and test(params)) for test, params in tests])

    numbers = [(each.baseline, each.threshold, each.goal, each.arrival) for each in criteria]
    return Goals._make(map(np.array, zip(*numbers))), Questions(runs_away)


def is_power_of_two(step: int) -> bool:
    return step.bit_count() == 1


def promised_gain(geometry: Geometry) -> PerLane:
    """Return the share of the loss's unit that a Gauss-Newton step would gain."""
    effects = np.sqrt(np.einsum("lii->li", geometry.gram)) + 1e-150  # never 0
    slope = geometry.gradient / effects * (geometry.spread / geometry.unit / 2)[:, None]
    correlations = geometry.gram / effects[:, None] / effects[:, :, None]
    solvable = correlations + 1e-13 * np.eye(effects.shape[1])  # even if parameters are dependent
    return np.sum(slope * np.linalg.solve(solvable, slope[..., None])[..., 0], axis=1)


class Stopping:
    """Applies the rules to what a `Recorder` has seen, and keeps the reason why each lane ended.

    Each method takes the positions of the lanes that it is to look at.
    """

    def __init__(
        self, method: Method, recorder: Recorder, goals: Goals, questions: Questions
    ) -> None:
        self.method, self.recorder, self._questions = method, recorder, questions
        self.baseline, self.threshold, self.goal, self.arrival = goals
        count = len(self.goal)
        self.reason = np.full(count, Stop.NOT_YET)
        # What each lane promised and scored at the last review, and when its steps last doubled.
        self._promised, self._score, self._at_doubling = np.full((3, count), np.inf)
        # The best score and its step, counting only falls of more than rounding.
        self._clear_best, self._clear_gain_at = np.full(count, np.inf), np.zeros(count, int)
        self._asked_at = np.full(count, NEVER)  # the best step that the reference last refused
        at_start = deepcopy(recorder.last)
        self._doublings = Doublings(at_start, at_start, at_start)
        self.lasting = Lasting(self.threshold) if method.batch_size else None
        # A lane on mini-batches ends once it has lasted, unless it is to go on to rounding.
        self._ends_on_lasting = method.stops_early & (self.goal == -np.inf)

    def is_going(self, lanes: Indices) -> Flags:
        return self.reason[lanes] == Stop.NOT_YET

    def _end(self, lanes: Indices, where: Flags, reason: Stop) -> None:
        self.reason[lanes[where & self.is_going(lanes)]] = reason

    def take_in(self, lanes: Indices, steps: Indices, taken: RecordedSteps) -> None:
        """Record a chunk's scored steps, up to the one at which each lane ends, if it does."""
        if steps[0] == 0:
            self.recorder.start[lanes] = taken.scores[0]
        self.recorder.record(lanes, steps, taken, *self._within_chunk(lanes, steps, taken))

    def _within_chunk(
        self, lanes: Indices, steps: Indices, taken: RecordedSteps
    ) -> tuple[Indices, Scores]:
        """Return the position of each lane's last step among these, and the scores that count."""
        scores = taken.scores
        is_sane = scores < BLOWN_UP * np.maximum(np.abs(self.recorder.start[lanes]), 1)
        has_arrived = taken.distances < self.arrival[lanes]
        is_over = ~is_sane | (scores <= self.goal[lanes]) | has_arrived
        if self.lasting:
            # A lane that goes on in a call only for its neighbours' sake is over all the same.
            in_time = np.where(np.cumsum(is_over, axis=0) > is_over, np.inf, scores)
            has_lasted = self.lasting.note(lanes, steps, in_time)
            is_beyond = scores < -self.threshold[lanes]  # on its way to a better optimum
            is_over |= has_lasted & ~is_beyond & self._ends_on_lasting[lanes]
        has_ended = np.asarray(is_over.any(axis=0))
        if not has_ended.any():
            return np.full(len(lanes), len(scores) - 1), scores
        ends = np.where(has_ended, is_over.argmax(axis=0), len(scores) - 1)
        at_ends = ends, np.arange(len(lanes))
        self._end(lanes, ~is_sane[at_ends], Stop.BLOWN_UP)
        self._end(lanes, has_arrived[at_ends], Stop.ARRIVED)
        self._end(lanes, has_ended, Stop.AT_GOAL)
        return ends, np.where(is_sane & (np.arange(len(scores))[:, None] <= ends), scores, np.inf)

    def _end_if_converged(self, lanes: Indices) -> None:
        """End those of some idle lanes that had converged at their best step."""
        best, ask = self.recorder.best, self._questions.has_converged
        if ask:
            lanes = lanes[self.is_going(lanes) & (self._asked_at[lanes] != best.step[lanes])]
            self._asked_at[lanes] = best.step[lanes]
        if not len(lanes):
            return
        has_converged = best.score[lanes] <= self.threshold[lanes]
        if ask:
            has_converged = ask(lanes, best.params[lanes])
        if self.lasting:
            has_converged &= self.lasting.held_from[lanes] != NEVER
        self._end(lanes, has_converged, Stop.NO_GAIN)

    def review_idle(self, lanes: Indices, step: int, is_kinked: bool) -> None:
        """End converged lanes that have ceased to improve. Needs to know which have converged."""
        if self.method.tol is None and step >= _IDLE_FROM and is_power_of_two(step):
            is_idle = self.recorder.best.step[lanes] < step // (4 if is_kinked else 2)
            self._end_if_converged(lanes[is_idle])

    def _has_fallen(self, lanes: Indices) -> Flags:
        """Say whether each score has fallen since this was last asked."""
        before, score = self._score[lanes], self.recorder.last.score[lanes]
        self._score[lanes] = score
        return before - score > NO_FALL * np.abs(score + self.baseline[lanes])

    def review_by_gradient(self, lanes: Indices, geometry: Geometry) -> None:
        """End lanes that are level. Needs a smooth loss on all rows, and its geometry.

        The score cannot tell, since a lane may be nearing a better optimum than the reference's.
        """
        promised, score = promised_gain(geometry), self.recorder.last.score[lanes]
        self._end(lanes, promised <= _LEVEL, Stop.LEVEL)
        if tol := self.method.tol:
            is_inside = score <= _MARGIN * self.threshold[lanes]
            self._end(lanes, is_inside & (promised <= _PROMISED_SHARE * tol), Stop.AT_GOAL)

        has_shrunk = promised < _NO_SHRINKING * self._promised[lanes]
        would_show = self.method.optimizer.searches | (promised <= _NEARLY_LEVEL)
        self._end(lanes, ~self._has_fallen(lanes) & ~has_shrunk & would_show, Stop.NO_GAIN)
        self._promised[lanes] = promised

    def review_descent(self, lanes: Indices) -> None:
        """End lanes whose score has ceased to fall.

        Needs an optimizer that never raises the loss, and soon reaches an optimum that it is near.
        """
        if self.method.tol:
            score = self.recorder.last.score[lanes]
            self._end(lanes, np.abs(score) <= _MARGIN * self.threshold[lanes], Stop.AT_GOAL)
        self._end(lanes, ~self._has_fallen(lanes), Stop.NO_GAIN)

    def review_drift(self, lanes: Indices, step: int) -> None:
        """End lanes whose parameters run away. Needs the reference to say which do.

        From within, a long valley looks like an endless one. Asking is slow, so only the best of a
        run's starts is asked about, and the answer holds for all that drift the same way.
        """
        if not is_power_of_two(step) or 4 * step < _RUNAWAY_FROM:
            return
        _, quarter, half = self._doublings
        now = deepcopy(self.recorder.last)
        self._doublings = Doublings(quarter, half, now)
        if step < _RUNAWAY_FROM:
            return
        drifts = np.sign(now.params) * (np.abs(now.params) > _DRIFT * np.abs(half.params))
        has_settled = np.abs(half.score[lanes] - now.score[lanes]) < _SETTLED_SCORE
        may_lead = now.score[lanes] <= self._best_finished(lanes)
        suspects = lanes[has_settled & may_lead & drifts[lanes].any(axis=1) & self.is_going(lanes)]
        if not len(suspects):
            return
        suspects = suspects[np.argsort(now.score[suspects], kind="stable")]
        runs = suspects // self.method.starts
        _, firsts, own_run = np.unique(runs, return_index=True, return_inverse=True)
        leaders = suspects[firsts]
        is_endless = self._questions.runs_away(leaders, self._doublings)
        follows_leader = (drifts[suspects] == drifts[leaders[own_run]]).all(axis=1)
        self._end(suspects, is_endless[own_run] & follows_leader, Stop.RUNAWAY)

    def review_by_score(self, lanes: Indices, step: int, is_kinked: bool) -> None:
        """End lanes by their scores alone, for a kinked loss or for bounded parameters.

        There the size of the gradient says nothing of the distance that is left.
        """
        best = self.recorder.best
        scores = (best if is_kinked else self.recorder.last).score[lanes]
        if self.method.tol:
            self._end(lanes, np.abs(scores) <= _MARGIN * self.threshold[lanes], Stop.AT_GOAL)
            return
        self.review_idle(lanes, step, is_kinked)
        if step >= _KINKED_IDLE_FROM:
            self._end(lanes, best.step[lanes] < step // 4, Stop.NO_GAIN)

    def _best_finished(self, lanes: Indices) -> PerLane:
        """Return the least score among the finished starts of each lane's run."""
        finished = np.where(self.reason == Stop.NOT_YET, np.inf, self.recorder.best.score)
        return finished.reshape(-1, self.method.starts).min(axis=1)[lanes // self.method.starts]

    def review_starts(self, lanes: Indices, step: int, reviews: int) -> None:
        """End the starts of a run that are not catching up with one that has finished."""
        if not is_power_of_two(step) or reviews < _REVIEWS_BEFORE_OUTRUN:
            return
        scores, best_finished = self.recorder.best.score, self._best_finished(lanes)
        gained = self._at_doubling[lanes] - scores[lanes]
        self._at_doubling[lanes] = scores[lanes]
        behind = scores[lanes] - best_finished - _SAME_SCORE
        self._end(lanes, gained < _CATCHING_UP * behind, Stop.OUTRUN)

    def review_promise(self, lanes: Indices, promised: PerLane) -> Flags:
        """End lanes of `lm` that promise next to nothing, and say which. Needs a smooth loss.

        A single fit ends as it arrives at its known optimum. Without this shortcut, a group would
        wait for `review_descent`, which takes several times as many steps to the same point.
        """
        is_level = (promised <= _LEVEL_AFTER_NEXT_STEP) & self.is_going(lanes)
        self._end(lanes, is_level, Stop.LEVEL)
        return is_level

    def review_idle_early(self, lanes: Indices, step: int) -> None:
        """Do as `review_idle` does, but sooner. Needs a kinked loss and a constant rate.

        This shortcut also stands in for the arrival that a group cannot see.
        """
        best = self.recorder.best
        score = best.score[lanes]
        gainers = lanes[score + NO_FALL * np.abs(score) < self._clear_best[lanes]]
        self._clear_best[gainers] = best.score[gainers]
        self._clear_gain_at[gainers] = best.step[gainers]
        if step >= _EARLY_IDLE_FROM and is_power_of_two(step):
            self._end_if_converged(lanes[self._clear_gain_at[lanes] < step // 2])

    def held_from(self) -> Indices | None:
        """With mini-batches, return the step from which each lane stayed converged, or NEVER.

        A lane that ended at the level of rounding did not get there by luck, so it counts.
        """
        if not self.lasting:
            return None
        held_from = self.lasting.held_from
        is_exact = np.isin(self.reason, (Stop.AT_GOAL, Stop.ARRIVED)) & (held_from == NEVER)
        held_from = np.where(is_exact, self.recorder.last.step, held_from)
        return np.where(held_from <= self.method.budget, held_from, NEVER)

    def reasons(self) -> Indices:
        """Return why each lane ended, once training is over."""
        return np.where(self.reason == Stop.NOT_YET, Stop.OUT_OF_STEPS, self.reason)
