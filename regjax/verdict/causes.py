"""Why a run failed."""

import math

from regjax.config.options import Scaling
from regjax.core.optimizers.behaviour import Behaviour
from regjax.problem import Problem
from regjax.records.fit import Symptoms
from regjax.status import Cause, Status
from regjax.training.method import Method

ILL_CONDITIONED = 1e3
# Beyond this rate × steps × least curvature, full batches would have arrived.
_AMPLE_TRAVEL = 10
_UNKNOWN_CURVATURE = 0.1  # stands in for the least where the Hessian is not constant
_AT_THE_LIMIT = 0.999  # of the stable rate
# A rate is small under this share of the stable one or, where that is unknown, of the default.
_SMALL_OF_LIMIT, _SMALL_OF_DEFAULT = 1 / 25, 1 / 3
_FROZEN_RATE = 1e-9  # a run at a lower rate looks stalled, and is only slow
# Gaps under which a stall is rounding: for steps that surely gain, and for any others.
ROUNDING_GAP, _TINY_GAP = 1e-10, 1e-20


def condition_number(curvature: tuple[float, float] | None) -> float | None:
    """Of the Hessian, in the training basis."""
    if not curvature:
        return None
    least, largest = curvature
    return largest / max(least, largest * 1e-200)


def stable_rate(optimizer: Behaviour, curvature: tuple[float, float] | None) -> float | None:
    """The rate above which full-batch descent on a quadratic diverges."""
    return optimizer.stable_limit / curvature[1] if curvature and optimizer.stable_limit else None


def find_cause(
    problem: Problem,
    method: Method,
    lr: float,
    optimizer: Behaviour,
    status: Status,
    gap: float,
    seen: Symptoms,
) -> Cause:
    """The first that fits, from the plainest down."""
    is_stalled, limit = status is Status.STALLED, stable_rate(optimizer, seen.curvature)
    if optimizer.ascends:
        return Cause.UPHILL
    if status is Status.DIVERGED:
        return Cause.TOO_LARGE
    if not optimizer.moves and math.isclose(gap, seen.start_gap, rel_tol=1e-6):
        return Cause.STILL
    if seen.runaway:
        return Cause.RUNAWAY
    if method.schedule.is_spent_early:
        return Cause.TOO_SMALL
    if seen.weak:
        return Cause.WEAK
    if not seen.is_confirmed and not problem.is_analytic:
        return Cause.UNCONFIRMED
    surely_descends = optimizer.searches and not (problem.loss.is_kinked or method.batch_size)
    if is_stalled and surely_descends and not problem.is_analytic:
        return Cause.LOCAL if gap > ROUNDING_GAP else Cause.ROUNDING
    if optimizer.decays:
        return Cause.DECAY
    least_curvature = seen.curvature[0] if seen.curvature else _UNKNOWN_CURVATURE
    if method.batch_size and (seen.is_noisy or lr * seen.budget * least_curvature > _AMPLE_TRAVEL):
        return Cause.NOISE
    if limit and lr > _AT_THE_LIMIT * limit:
        return Cause.TOO_LARGE
    condition = condition_number(seen.curvature) or math.inf
    if method.scaling is not Scaling.WHITEN and condition > ILL_CONDITIONED:
        return Cause.CONDITION
    if is_stalled and lr > _FROZEN_RATE:
        if limit and method.schedule.is_constant:  # in exact arithmetic, that always gains
            return Cause.MOMENTUM if optimizer.momentum and gap > ROUNDING_GAP else Cause.ROUNDING
        return Cause.ROUNDING if gap < _TINY_GAP else Cause.TOO_LARGE
    small = _SMALL_OF_LIMIT * limit if limit else _SMALL_OF_DEFAULT * method.optimizer.default_lr
    return Cause.TOO_SMALL if lr < small else Cause.TOO_FEW
