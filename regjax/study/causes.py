"""Why a run failed."""

import math
from typing import NamedTuple

from regjax.config.settings import Settings
from regjax.core.behaviour import Behaviour

TOO_LARGE, TOO_SMALL, TOO_FEW = "rate too large", "rate too small", "too few steps"
NOISE, CONDITION, ROUNDING = "noise floor of mini-batches", "condition number", "rounding"
WEAK, LOCAL, UNCONFIRMED = "parameters not determined", "worse local optimum", "no optimum found"
MOMENTUM, DECAY, STILL = "too much momentum", "weight decay", "the run does not move"
UPHILL = "steps uphill"


class Symptoms(NamedTuple):
    """What was seen of a run that did not converge."""

    status: str
    gap: float
    start_gap: float
    steps: int  # that it was allowed
    noisy: bool  # whether its gap scatters by more than it falls
    curvature: (
        tuple[float, float] | None
    )  # the Hessian's least and largest eigenvalue, if it is constant
    weak: tuple[str, ...]  # parameters that the data do not determine
    confirmed: bool  # whether the reference found an optimum


def condition_number(curvature: tuple[float, float] | None) -> float | None:
    """Of the Hessian, in the training basis."""
    return curvature and curvature[1] / max(curvature[0], curvature[1] * 1e-200)


def stable_rate(optimizer: Behaviour, curvature: tuple[float, float] | None) -> float | None:
    """The rate above which full-batch descent on a quadratic diverges."""
    return optimizer.stable_limit / curvature[1] if curvature and optimizer.stable_limit else None


def find_cause(run: Settings, optimizer: Behaviour, seen: Symptoms) -> str:
    if optimizer.ascends:
        return UPHILL
    if seen.status == "diverged":
        return TOO_LARGE
    if not optimizer.moves and math.isclose(seen.gap, seen.start_gap, rel_tol=1e-6):
        return STILL
    if seen.weak or not seen.confirmed:
        return WEAK if seen.weak else UNCONFIRMED
    if (
        run.custom
        and seen.status == "stalled"
        and optimizer.searches
        and run.smooth
        and not run.batch_size
    ):
        return LOCAL if seen.gap > 1e-10 else ROUNDING
    if optimizer.decays:
        return DECAY
    limit, least = (
        stable_rate(optimizer, seen.curvature),
        seen.curvature[0] if seen.curvature else 0.1,
    )
    if run.batch_size and (seen.noisy or run.lr * seen.steps * least > 10):
        return NOISE
    if limit and run.lr > 0.999 * limit:
        return TOO_LARGE
    if run.scaling != "whiten" and (condition_number(seen.curvature) or math.inf) > 1e3:
        return CONDITION
    if seen.status == "stalled" and run.lr > 1e-9:
        if (
            limit and run.schedule_name == "constant"
        ):  # a stable rate on a quadratic always gains, in exact arithmetic
            return MOMENTUM if optimizer.momentum and seen.gap > 1e-10 else ROUNDING
        return ROUNDING if seen.gap < 1e-20 else TOO_LARGE
    return (
        TOO_SMALL if run.lr < (limit / 25 if limit else run.optimizer.default_lr / 3) else TOO_FEW
    )
