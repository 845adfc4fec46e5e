"""Describes how a batch of runs is trained, and what training is told of the optimum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regjax.config.options import Scaling
from regjax.core.optimizers.factory import Optimizer
from regjax.core.rows import Anchor, Rows
from regjax.core.schedules import Schedule
from regjax.numerics.arrays import Params
from regjax.prepare.prepared import Prepared


@dataclass(frozen=True)
class Method:
    """The training settings that all the runs of a batch share."""

    optimizer: Optimizer
    schedule: Schedule
    tol: float | None = None  # the gap to stop at; None goes on to rounding, and 0 takes every step
    target: float | None = None  # a gap whose reaching and holding is recorded
    scaling: Scaling = Scaling.WHITEN
    batch_size: int | None = None
    seed: int | None = 0  # of the shuffles; None takes the rows in their order
    starts: int = 1
    keeps_best: bool = False  # whether a run's result is its best step, and not its last

    @property
    def budget(self) -> int:
        return self.schedule.budget

    @property
    def stops_early(self) -> bool:
        return self.tol != 0


@dataclass(frozen=True)
class Criterion:
    """Says how a lane is scored, and which scores are good enough.

    This is all that training hears of the reference. It may tell a run when to stop, but never
    where to step.
    """

    rows: Rows  # the score is the loss on these, less the baseline
    baseline: float = 0.0
    threshold: float = -np.inf  # the score that counts as converged
    goal: float = -np.inf  # the score at which a lane stops; -inf if a better optimum may exist
    # The optimum's parameters, for a loss whose rounding hides the last digits of a fit.
    optimum: Anchor | None = None
    arrival: float = 0.0  # the distance from `optimum` at which a lane stops
    runs_away: Callable[[Params], bool] | None = None  # whether a point's valley has no optimum


def own_loss(prepared: Prepared) -> Criterion:
    """Return a criterion that needs no reference.

    Its score is the training loss, and no score is known to be good enough.
    """
    return Criterion(prepared.rows)
