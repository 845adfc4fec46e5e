"""Gathers the evidence on each run of a fit or a sweep, and turns it into a verdict.

The status and the cause come from the table in `causes.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regjax.config.settings import Settings
from regjax.numerics.arrays import Flags, Indices, LaneParams, PerLane
from regjax.numerics.stacks import take
from regjax.prepare.prepared import Prepared
from regjax.records.fit import Hold, Verdict
from regjax.records.runs import Symptoms
from regjax.status import Cause, Check, Status
from regjax.training.method import Method
from regjax.training.trace import NEVER, Course, Moment, Stop, Trace
from regjax.verdict.causes import Evidence, Stepper, diagnose, progress_of
from regjax.verdict.gradient import GradientCheck
from regjax.verdict.judge import Judge, Measurement


class Reported(NamedTuple):
    """The step of each lane that is its result: its last, or else its best."""

    is_best: Flags
    scores: PerLane
    params: LaneParams


def reports_best(trace: Trace, method: Method, has_reached: Flags, has_left: Flags) -> Flags:
    """Say which lanes have their best step as their result, rather than their last.

    Adam can leave an optimum that it has reached, and a kinked loss can rise in a step.
    `has_reached` says that the best step had converged, and `has_left` that the last is worse.
    """
    is_best = has_reached & has_left & (method.tol is None)
    if method.keeps_best:
        is_best |= trace.stop != Stop.BLOWN_UP
    is_best &= trace.stop != Stop.ARRIVED  # its last step is nearer than scores can tell
    return is_best & (trace.has_lasted | ~has_reached)  # one lucky mini-batch is no result


def steps_at(trace: Trace, is_best: Flags) -> Reported:
    """Pick the best step of some lanes, and the last step of the others."""
    scores = np.where(is_best, trace.best.score, trace.last.score)
    params = np.where(is_best[:, None], trace.best.params, trace.last.params)
    return Reported(is_best, scores, params)


def reported_steps(trace: Trace, method: Method, judge: Judge) -> Reported:
    """Choose the step that is the result of each lane of a fit or a sweep."""
    has_left = ~(trace.last.score < trace.best.score + judge.scale.rounding)
    has_reached = trace.best.score <= judge.criterion.threshold
    return steps_at(trace, reports_best(trace, method, has_reached, has_left))


def best_lanes(reported: Reported, judge: Judge, starts: int) -> Indices:
    """Return the lane of each run's best start."""
    firsts = np.arange(0, len(reported.scores), starts)
    if starts == 1:
        return firsts
    runs = (slice(first, first + starts) for first in firsts)
    best = [judge.best_start(reported.params[run], reported.scores[run]) for run in runs]
    return firsts + np.array(best, int)


class Outcome(NamedTuple):
    """The verdict on one run, with what it rests on. Only a failed run has symptoms."""

    lane: int
    verdict: Verdict
    measurement: Measurement
    symptoms: Symptoms | None


@dataclass(frozen=True)
class TrainedBatch:
    """A batch after training, which can be asked for each run's outcome and history."""

    prepared: Prepared
    method: Method
    judge: Judge
    trace: Trace
    reported: Reported

    @cached_property
    def _gradient_check(self) -> GradientCheck:
        assert self.trace.probe
        return self.judge.check_gradient(self.trace.probe)

    def _end(self, lane: int, status: Status) -> Moment:
        """Return the moment at which a run counts as having ended.

        One that converged at its best step ended there, unless it had to take every step.
        """
        is_best = self.reported.is_best[lane] and self.method.stops_early
        return self.trace.best if is_best and status is Status.CONVERGED else self.trace.last

    def _gaps(self, scores: PerLane, found: Measurement) -> PerLane:
        """Convert scores to gaps from the optimum that judges the run.

        That may be a better optimum than the one that the scores were measured from.
        """
        scale, optimum = self.judge.scale, found.optimum
        return (scores + (scale.least_loss - optimum.loss) / scale.unit) * (
            scale.unit / optimum.unit
        )

    def _evidence(self, lanes: Indices, measured: Sequence[Measurement]) -> Evidence:
        optima, starts = [found.optimum for found in measured], self.trace.start[lanes]
        return Evidence(
            progress=take(progress_of(self.trace, self.reported.scores), lanes),
            gap=np.array([found.gap for found in measured]),
            start_gap=np.array(list(map(self._gaps, starts, measured))),
            threshold=np.array([found.threshold for found in measured]),
            has_optimum=np.array([bool(each.is_confirmed or each.is_global) for each in optima]),
            is_weak=np.array([bool(each.weak) for each in optima]),
            runs_away=np.array([bool(each.runaway) for each in optima]),
        )

    def _symptoms(self, found: Measurement, start_gap: float, is_noisy: bool) -> Symptoms:
        return Symptoms(
            start_gap=start_gap,
            budget=self.method.budget,
            is_noisy=is_noisy,
            curvature=self.prepared.curvature,
            weak=found.optimum.weak,
            is_confirmed=found.optimum.is_confirmed,
            runaway=found.optimum.runaway,
            unit=found.optimum.unit,
        )

    def _verdict(
        self, lane: int, found: Measurement, status: Status, cause: Cause | None
    ) -> Verdict:
        passed = {Check.GRADIENT: self._gradient_check.passed, Check.OPTIMUM: found.is_consistent}
        steps, best_step = int(self._end(lane, status).step[lane]), int(self.trace.best.step[lane])
        return Verdict(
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

    def outcomes(self, runs: Sequence[Settings]) -> list[Outcome]:
        """Judge each of the batch's runs by its best start."""
        lanes = best_lanes(self.reported, self.judge, self.method.starts)
        measured = self.judge.measure(self.reported.params[lanes], self.reported.scores[lanes])
        evidence, behaviour = self._evidence(lanes, measured), self.method.optimizer.behaviour

        def steppers_of(failed: Indices) -> list[Stepper]:
            return [Stepper(runs[at].lr, behaviour(runs[at].optimizer)) for at in failed]

        statuses, causes = diagnose(
            self.prepared.problem, self.method, self.prepared.curvature, evidence, steppers_of
        )
        outcomes, is_noisy = [], evidence.is_noisy.tolist()
        for at, (lane, found) in enumerate(zip(lanes.tolist(), measured)):
            cause, symptoms = Cause(causes[at]) if causes[at] else None, None
            if cause:
                symptoms = self._symptoms(found, float(evidence.start_gap[at]), is_noisy[at])
            verdict = self._verdict(lane, found, Status(statuses[at]), cause)
            outcomes.append(Outcome(lane, verdict, found, symptoms))
        return outcomes

    def converged_at(self, outcome: Outcome) -> int | None:
        """Return the step at which a run converged, or None if it did not.

        A run that must take every step may have converged, or met its target, long before its end.
        """
        if outcome.verdict.status is not Status.CONVERGED:
            return None
        if self.trace.held_from is not None:
            return int(self.trace.held_from[outcome.lane])
        hit = int(self.trace.first_hit[outcome.lane])
        return outcome.verdict.steps if self.method.stops_early or hit == NEVER else hit

    def hold(self, lane: int) -> Hold | None:
        """Say when a lane first met its target and from when it stayed there, if it has one."""
        if not self.method.target:
            return None
        hit, settled = int(self.trace.first_hit[lane]), int(self.trace.settled[lane])
        if settled == NEVER:
            return Hold(None if hit == NEVER else hit, None, None)
        return Hold(hit, settled, int(self.trace.evaluations[lane]))

    def course(self, outcome: Outcome) -> Course:
        """Return a run's kept steps. Their scores are the gaps to the optimum that judged it."""
        lane, verdict, found, _ = outcome
        course = self.trace.course(lane, self._end(lane, verdict.status))
        gaps = self._gaps(course.scores, found)
        reported = verdict.steps if verdict.reported_step is None else verdict.reported_step
        gaps[course.steps == reported] = verdict.gap
        return course._replace(scores=gaps)
