"""Gives each run of a trained batch its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regjax.config.settings import Settings
from regjax.numerics.arrays import Flags, Indices, LaneParams, PerLane
from regjax.prepare.prepared import Prepared
from regjax.records.fit import Hold, Symptoms, Verdict
from regjax.status import Check, Status
from regjax.training.method import Method
from regjax.training.trace import NEVER, Course, Moment, Stop, Trace
from regjax.verdict.causes import find_cause, stable_rate
from regjax.verdict.gradient import GradientCheck
from regjax.verdict.judge import Judge, Measurement

# A run has diverged at this many times its first gap; or at this many, if it is still rising.
DIVERGED, DIVERGING = 1e6, 2.0
_ANY_FALL = 1 - 1e-13  # from the first half of the steps to the second
_AT_ROUNDING = 1e-28  # a gap that cannot fall further


class Reported(NamedTuple):
    """The step of each lane that stands for it."""

    is_best: Flags  # rather than the last
    scores: PerLane
    params: LaneParams


def reported_steps(trace: Trace, method: Method, judge: Judge) -> Reported:
    """Adam can leave an optimum that it has reached, and a kinked loss can rise in a step."""
    has_left = ~(trace.last.score < trace.best.score + judge.scale.rounding)
    has_reached = trace.best.score <= judge.criterion.threshold
    is_best = has_reached & has_left & (method.tol is None)
    if method.keeps_best:
        is_best |= trace.stop != Stop.BLOWN_UP
    is_best &= trace.stop != Stop.ARRIVED  # nearer than scores can tell
    is_best &= trace.has_lasted | ~has_reached  # one lucky mini-batch does not stand for a run
    scores = np.where(is_best, trace.best.score, trace.last.score)
    params = np.where(is_best[:, None], trace.best.params, trace.last.params)
    return Reported(is_best, scores, params)


def best_lanes(reported: Reported, judge: Judge, starts: int) -> Indices:
    """For each run, the lane of the start that stands for it."""
    firsts = np.arange(0, len(reported.scores), starts)
    if starts == 1:
        return firsts
    runs = (slice(first, first + starts) for first in firsts)
    best = [judge.best_start(reported.params[run], reported.scores[run]) for run in runs]
    return firsts + np.array(best, int)


class Outcome(NamedTuple):
    """One run, judged."""

    lane: int
    verdict: Verdict
    measurement: Measurement
    symptoms: Symptoms | None


@dataclass(frozen=True)
class TrainedBatch:
    prepared: Prepared
    method: Method
    judge: Judge
    trace: Trace
    reported: Reported

    @cached_property
    def _gradient_check(self) -> GradientCheck:
        assert self.trace.probe
        return self.judge.check_gradient(self.trace.probe)

    @cached_property
    def _has_lasted(self) -> Flags:
        return self.trace.has_lasted

    def _has_diverged(self, run: Settings, lane: int) -> bool:
        trace, method, score = self.trace, self.method, self.reported.scores[lane]
        start, has_risen = max(trace.start[lane], 1.0), score > trace.best.score[lane]
        if trace.stop[lane] == Stop.BLOWN_UP or not score < DIVERGED * start:
            return True
        if has_risen and score >= trace.worst[lane] and score > DIVERGING * start:
            return True
        if not (has_risen and self.prepared.curvature) or method.batch_size:
            return False
        limit = stable_rate(method.optimizer.behaviour(run.optimizer), self.prepared.curvature)
        return bool(limit and run.lr > limit and method.schedule.is_constant)

    def _is_improving(self, lane: int, found: Measurement) -> bool:
        trace = self.trace
        if trace.last.step[lane] < self.method.budget or found.optimum.weak or trace.is_noisy[lane]:
            return False
        if self.method.budget == 0:
            return True
        best, halfway = trace.best.score[lane], trace.halfway[lane]
        ends_at_best = self.reported.scores[lane] <= best
        has_fallen = best < halfway * (_ANY_FALL if ends_at_best else 0.5)
        return bool(has_fallen and found.gap > _AT_ROUNDING)

    def _status(self, run: Settings, lane: int, found: Measurement) -> Status:
        optimum = found.optimum
        is_there = found.gap <= found.threshold and (optimum.is_confirmed or optimum.is_global)
        if is_there and self._has_lasted[lane]:
            return Status.CONVERGED
        if self._has_diverged(run, lane):
            return Status.DIVERGED
        return Status.UNFINISHED if self._is_improving(lane, found) else Status.STALLED

    def _end(self, lane: int, status: Status) -> Moment:
        """A run that converged at its best step ended there, unless it had to take them all."""
        is_best = self.reported.is_best[lane] and self.method.stops_early
        return self.trace.best if is_best and status is Status.CONVERGED else self.trace.last

    def _gaps(self, scores: PerLane, found: Measurement) -> PerLane:
        """The optimum that judges a run may be a better one than its scores were measured from."""
        scale, optimum = self.judge.scale, found.optimum
        return (scores + (scale.least_loss - optimum.loss) / scale.unit) * (
            scale.unit / optimum.unit
        )

    def _symptoms(self, lane: int, found: Measurement) -> Symptoms:
        is_lucky = found.gap <= found.threshold and not self._has_lasted[lane]
        return Symptoms(
            start_gap=float(self._gaps(self.trace.start[lane], found)),
            budget=self.method.budget,
            is_noisy=bool(self.trace.is_noisy[lane] or is_lucky),
            curvature=self.prepared.curvature,
            weak=found.optimum.weak,
            is_confirmed=found.optimum.is_confirmed,
            runaway=found.optimum.runaway,
            unit=found.optimum.unit,
        )

    def _outcome(self, run: Settings, lane: int, found: Measurement) -> Outcome:
        status, symptoms, cause = self._status(run, lane, found), None, None
        if status is not Status.CONVERGED:
            symptoms = self._symptoms(lane, found)
            optimizer = self.method.optimizer.behaviour(run.optimizer)
            problem = self.prepared.problem
            cause = find_cause(problem, self.method, run.lr, optimizer, status, found.gap, symptoms)
        passed = {Check.GRADIENT: self._gradient_check.passed, Check.OPTIMUM: found.is_consistent}
        steps, best_step = int(self._end(lane, status).step[lane]), int(self.trace.best.step[lane])
        verdict = Verdict(
            status=status,
            steps=steps,
            loss=found.loss,
            gap=found.gap,
            threshold=found.threshold,
            gradient_error=self._gradient_check.error,
            failed_checks=tuple(check for check in passed if not passed[check]),
            cause=cause,
            apart=found.apart,
            reported_step=best_step if self.reported.is_best[lane] and best_step != steps else None,
        )
        return Outcome(lane, verdict, found, symptoms)

    def outcomes(self, runs: Sequence[Settings]) -> list[Outcome]:
        lanes = best_lanes(self.reported, self.judge, self.method.starts)
        measured = self.judge.measure(self.reported.params[lanes], self.reported.scores[lanes])
        return list(map(self._outcome, runs, lanes.tolist(), measured))

    def converged_at(self, outcome: Outcome) -> int | None:
        """A run that must take every step may have converged, or met its target, long before."""
        if outcome.verdict.status is not Status.CONVERGED:
            return None
        if self.trace.held_from is not None:
            return int(self.trace.held_from[outcome.lane])
        hit = int(self.trace.first_hit[outcome.lane])
        return outcome.verdict.steps if self.method.stops_early or hit == NEVER else hit

    def hold(self, lane: int) -> Hold | None:
        if not self.method.target:
            return None
        hit, settled = int(self.trace.first_hit[lane]), int(self.trace.settled[lane])
        if settled == NEVER:
            return Hold(None if hit == NEVER else hit, None, None)
        return Hold(hit, settled, int(self.trace.evaluations[lane]))

    def course(self, outcome: Outcome) -> Course:
        """With the gaps to the optimum that judged it as its scores."""
        lane, verdict, found, _ = outcome
        course = self.trace.course(lane, self._end(lane, verdict.status))
        gaps = self._gaps(course.scores, found)
        reported = verdict.steps if verdict.reported_step is None else verdict.reported_step
        gaps[course.steps == reported] = verdict.gap
        return course._replace(scores=gaps)
