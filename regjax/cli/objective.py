"""Computes the number that a job returns to a sweeper such as Optuna's. Less is better.

It orders runs just as a sweep does when it chooses its best.
"""

import math
import sys
from collections.abc import Collection
from enum import StrEnum

from regjax.config.options import MAX_STEPS
from regjax.config.roles import Role, role_of
from regjax.errors import InputError, unknown
from regjax.records.fit import FitRecord, History
from regjax.records.studies import RankingRecord
from regjax.results import Fit, Ranking
from regjax.status import Status

# More than any count of steps, even with the logarithm of the least gap added.
_UNCONVERGED = 2.0 * MAX_STEPS


class SweeperObjective(StrEnum):
    STEPS = "steps"  # to tune how one model trains
    HELD_OUT = "held_out"  # to choose between models


def named_objective(name: str | None) -> SweeperObjective:
    try:
        return SweeperObjective(name or SweeperObjective.STEPS)
    except ValueError:
        raise unknown("objective", name, list(SweeperObjective)) from None


def fitting_objective(swept: Collection[str]) -> SweeperObjective:
    """Choose the objective that ranks runs which differ in these keys."""
    for key in sorted(swept):
        if role_of(key) in (Role.PROBLEM, Role.SEED):
            raise InputError(
                f"The best {key} would only be the easiest. "
                "To search it all the same, give objective=steps or objective=held_out."
            )
    return (
        SweeperObjective.HELD_OUT if Role.MODEL in map(role_of, swept) else SweeperObjective.STEPS
    )


def _steps(record: FitRecord, history: History) -> float:
    """Return the steps to converge. Other runs score above any count of steps, by their gap."""
    verdict = record.verdict
    if verdict.status is not Status.CONVERGED:
        return _UNCONVERGED + math.log10(max(verdict.gap, sys.float_info.min))
    if record.settings["tol"] == 0:  # it took every step, needed or not
        return min(history.step[history.gap <= verdict.threshold], default=verdict.steps)
    return verdict.steps


def _held_out_loss(record: FitRecord) -> float:
    held_out = record.held_out
    if held_out.cv:
        return held_out.cv.mean
    if not held_out.loo:
        raise InputError("This model and loss have no loo_loss to choose by. Add folds=5.")
    # Leaving one out scores the exact fit, so it is a run's own score only if it converged.
    return held_out.loo.mean if record.verdict.status is Status.CONVERGED else math.inf


def _fit_objective(record: FitRecord, history: History, objective: SweeperObjective) -> float:
    """Return a fit's objective. A failure is infinite and never NaN, which would end a study."""
    if record.verdict.status is Status.DIVERGED or record.verdict.failed_checks:
        return math.inf
    value = (
        _steps(record, history) if objective is SweeperObjective.STEPS else _held_out_loss(record)
    )
    return float(value) if math.isfinite(value) else math.inf


def _ranking_objective(record: RankingRecord) -> float:
    """Return the number of gradients that the winner needs."""
    costs = (entry.evaluations for entry in record.entries if entry.evaluations is not None)
    return float(min(costs, default=math.inf))


def objective_of(result: object, name: str | None) -> float | None:
    if isinstance(result, Fit):
        return _fit_objective(result.typed, result._history, named_objective(name))
    return _ranking_objective(result.typed) if isinstance(result, Ranking) else None
