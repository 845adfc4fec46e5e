"""The table that gives each run its status and, if it failed, its cause.

A fit, a sweep and groups are all judged here. Each gathers `Evidence`, which has one entry for each
lane, and `diagnose` reads it. In each of the two tables, the first row that holds decides.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from regjax.config.options import Scaling
from regjax.core.optimizers.behaviour import Behaviour
from regjax.numerics.arrays import Flags, Indices, PerLane
from regjax.numerics.stacks import take
from regjax.problem import Problem
from regjax.records.groups import Words
from regjax.status import Cause, Status
from regjax.training.method import Method
from regjax.training.trace import Stop, Trace

# The least and the largest eigenvalue of the Hessian in training's coordinates, if it is constant.
Curvature = tuple[float, float] | None

# A run has diverged if its gap is this many times its first one, or this large.
DIVERGED = 1e6
# It has also diverged at this many times its first gap, if the gap is still rising.
_DIVERGING = 2.0
# A run is still improving if its best gap is at most this share of the best in the first half of
# its steps. One that has left its best point again must have made the clear fall.
_ANY_FALL = 1 - 1e-13
_CLEAR_FALL = 0.5
# A gap this small cannot fall further in float64.
_AT_ROUNDING = 1e-28

# A condition number above this is blamed for a slow run.
_ILL_CONDITIONED = 1e3
# If rate × steps × least curvature is above this, full batches would have reached the optimum.
_AMPLE_TRAVEL = 10
# This stands in for the least curvature where the Hessian is not constant.
_UNKNOWN_CURVATURE = 0.1
# A rate above this share of the stable limit is too large.
_AT_THE_LIMIT = 0.999
# A rate is small under this share of the stable limit.
_SMALL_OF_LIMIT = 1 / 25
# Where no limit is known, it is small under this share of the optimizer's default rate.
_SMALL_OF_DEFAULT = 1 / 3
# At a lower rate than this a run looks stalled, though it is only slow.
_FROZEN_RATE = 1e-9
# Steps that always lower the loss are stopped by rounding if they stall under this gap.
_ROUNDING_GAP = 1e-10
# Any other steps are stopped by rounding if they stall under this one.
_TINY_GAP = 1e-20
# A run has not moved if its gap has changed by less than this share.
_UNMOVED = 1e-6


class Progress(NamedTuple):
    """How each lane's training went. The scores are gaps, as training measured them."""

    start: PerLane
    reported: PerLane  # at the step that stands for the lane
    best: PerLane
    halfway: PerLane  # the best in the first half of the budget
    worst: PerLane
    steps: Indices
    has_blown_up: Flags
    has_lasted: Flags  # False if mini-batches did not keep it under its threshold
    is_noisy: Flags  # whether its scores scatter by more than they fall


def progress_of(
    trace: Trace, reported: PerLane, as_gaps: Callable[[PerLane], PerLane] = np.asarray
) -> Progress:
    """Read a trace. `as_gaps` converts its scores, if they are not gaps already."""
    scores = (trace.start, reported, trace.best.score, trace.halfway, trace.worst)
    has_blown_up = trace.stop == Stop.BLOWN_UP
    return Progress._make(
        [*map(as_gaps, scores), trace.last.step, has_blown_up, trace.has_lasted, trace.is_noisy]
    )


class Evidence(NamedTuple):
    """What training did in each lane, and what the reference found there."""

    progress: Progress
    gap: PerLane  # of the reported step, as the reference measures it
    start_gap: PerLane
    threshold: PerLane  # the gap that counts as converged
    has_optimum: Flags  # whether the reference vouches for the point that gaps are measured from
    is_weak: Flags  # whether the data leave a parameter undetermined at that point
    runs_away: Flags  # whether the loss falls for ever as a parameter grows

    @property
    def has_converged(self) -> Flags:
        return (self.gap <= self.threshold) & self.has_optimum & self.progress.has_lasted

    @property
    def is_noisy(self) -> Flags:
        """Whether a lane's scores scatter, or it met its threshold only by a lucky mini-batch."""
        is_lucky = (self.gap <= self.threshold) & ~self.progress.has_lasted
        return self.progress.is_noisy | is_lucky


class Stepper(NamedTuple):
    """A run's learning rate, and what its optimizer does at the run's settings."""

    lr: float
    behaviour: Behaviour


class _Steppers(NamedTuple):
    """The same facts as arrays. `Behaviour` says what each means."""

    lr: PerLane
    stable_rate: PerLane  # NaN where it is not known
    searches: Flags
    moves: Flags
    ascends: Flags
    decays: Flags
    has_momentum: Flags


def condition_number(curvature: Curvature) -> float | None:
    """Return the Hessian's condition number in training's coordinates, if it is constant."""
    if not curvature:
        return None
    least, largest = curvature
    return largest / max(least, largest * 1e-200)


def stable_rate(optimizer: Behaviour, curvature: Curvature) -> float | None:
    """Return the rate above which full-batch descent on a quadratic diverges, if it is known."""
    return optimizer.stable_limit / curvature[1] if curvature and optimizer.stable_limit else None


def _as_arrays(steppers: Sequence[Stepper], curvature: Curvature) -> _Steppers:
    rows = []
    for lr, does in steppers:
        flags = (does.searches, does.moves, does.ascends, does.decays, bool(does.momentum))
        rows.append((lr, stable_rate(does, curvature) or np.nan, *flags))
    return _Steppers._make(map(np.array, zip(*rows)))


def _first_that_holds(table: Sequence[tuple[str, Flags | bool]], otherwise: str) -> Words:
    words, conditions = zip(*table)
    rows = np.select(np.broadcast_arrays(*conditions), range(len(table)), len(table))
    return np.array([*map(str, words), str(otherwise)])[rows]


def _has_diverged(method: Method, seen: Progress, steppers: _Steppers) -> Flags:
    start, has_risen = np.maximum(seen.start, 1.0), seen.reported > seen.best
    is_huge = seen.has_blown_up | ~(seen.reported < DIVERGED * start)
    is_rising = (seen.reported >= seen.worst) & (seen.reported > _DIVERGING * start)
    theory_applies = method.schedule.is_constant and not method.batch_size
    is_unstable = theory_applies & (steppers.lr > steppers.stable_rate)
    return is_huge | (has_risen & (is_rising | is_unstable))


def _is_improving(method: Method, evidence: Evidence) -> Flags:
    seen = evidence.progress
    fall = np.where(seen.reported <= seen.best, _ANY_FALL, _CLEAR_FALL)
    has_fallen = (seen.best < fall * seen.halfway) & (evidence.gap > _AT_ROUNDING)
    is_cut_short = (seen.steps >= method.budget) & ~evidence.is_weak & ~seen.is_noisy
    return is_cut_short & (has_fallen | (method.budget == 0))


def _failed_status(method: Method, evidence: Evidence, steppers: _Steppers) -> Words:
    table = [
        (Status.DIVERGED, _has_diverged(method, evidence.progress, steppers)),
        (Status.UNFINISHED, _is_improving(method, evidence)),
    ]
    return _first_that_holds(table, Status.STALLED)


def _cause(
    problem: Problem,
    method: Method,
    curvature: Curvature,
    evidence: Evidence,
    steppers: _Steppers,
    status: Words,
) -> Words:
    gap, lr, limit = evidence.gap, steppers.lr, steppers.stable_rate
    is_stalled, in_batches = status == Status.STALLED, bool(method.batch_size)
    is_unmoved = np.abs(gap - evidence.start_gap) <= _UNMOVED * np.fmax(gap, evidence.start_gap)
    # A line search on a smooth loss always descends, so it stalls only at a local optimum.
    may_be_trapped = not (problem.is_analytic or problem.loss.is_kinked or in_batches)
    is_trapped = is_stalled & steppers.searches & may_be_trapped
    travel = lr * method.budget * (curvature[0] if curvature else _UNKNOWN_CURVATURE)
    condition = condition_number(curvature) or np.inf
    is_stuck = is_stalled & (lr > _FROZEN_RATE)
    # In exact arithmetic, a constant rate under the stable limit always gains.
    should_gain = is_stuck & ~np.isnan(limit) & method.schedule.is_constant
    small_rate = np.where(
        np.isnan(limit), _SMALL_OF_DEFAULT * method.optimizer.default_lr, _SMALL_OF_LIMIT * limit
    )
    table: list[tuple[str, Flags | bool]] = [
        (Cause.UPHILL, steppers.ascends),
        (Cause.TOO_LARGE, status == Status.DIVERGED),
        (Cause.STILL, ~steppers.moves & is_unmoved),
        (Cause.RUNAWAY, evidence.runs_away),
        (Cause.TOO_SMALL, method.schedule.is_spent_early),
        (Cause.WEAK, evidence.is_weak),
        (Cause.UNCONFIRMED, ~evidence.has_optimum),
        (Cause.LOCAL, is_trapped & (gap > _ROUNDING_GAP)),
        (Cause.ROUNDING, is_trapped),
        (Cause.DECAY, steppers.decays),
        (Cause.NOISE, in_batches & (evidence.is_noisy | (travel > _AMPLE_TRAVEL))),
        (Cause.TOO_LARGE, lr > _AT_THE_LIMIT * limit),
        (Cause.CONDITION, method.scaling is not Scaling.WHITEN and condition > _ILL_CONDITIONED),
        (Cause.MOMENTUM, should_gain & steppers.has_momentum & (gap > _ROUNDING_GAP)),
        (Cause.ROUNDING, should_gain | (is_stuck & (gap < _TINY_GAP))),
        (Cause.TOO_LARGE, is_stuck),
        (Cause.TOO_SMALL, lr < small_rate),
    ]
    return _first_that_holds(table, Cause.TOO_FEW)


def diagnose(
    problem: Problem,
    method: Method,
    curvature: Curvature,
    evidence: Evidence,
    steppers_of: Callable[[Indices], Sequence[Stepper]],
) -> tuple[Words, Words]:
    """Return each lane's status, and its cause, which is empty if it converged.

    `steppers_of` gives a `Stepper` for each of some lanes, or one for them all. It is asked only
    about lanes that failed, since observing an optimizer costs a compile.
    """
    count, failed = len(evidence.gap), np.flatnonzero(~evidence.has_converged)
    status = np.full(count, str(Status.CONVERGED), np.array(list(Status)).dtype)
    cause = np.full(count, "", np.array(list(Cause)).dtype)
    if len(failed):
        evidence, steppers = take(evidence, failed), _as_arrays(steppers_of(failed), curvature)
        status[failed] = _failed_status(method, evidence, steppers)
        cause[failed] = _cause(problem, method, curvature, evidence, steppers, status[failed])
    return status, cause
