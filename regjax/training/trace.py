"""Defines `Trace`, the record of where each lane stood in training and why it stopped."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from regjax.core.rows import Rows
from regjax.numerics.arrays import (
    Flags,
    Floats,
    Indices,
    LaneParams,
    Params,
    Path,
    PerLane,
    PerStep,
)

NEVER = -1  # in place of a step


class Stop(IntEnum):
    """The reason why a lane ended."""

    NOT_YET = 0
    OUT_OF_STEPS = 1
    AT_GOAL = 2  # its score is low enough
    BLOWN_UP = 3
    NO_GAIN = 4  # it has ceased to improve
    LEVEL = 5  # its gradient promises next to nothing
    OUTRUN = 6  # another start has done far better
    ARRIVED = 7  # it stands at the optimum
    RUNAWAY = 8  # its valley has no optimum


class Moment(NamedTuple):
    """One step of each lane, such as its best or its last."""

    step: Annotated[Indices, "lanes"]
    score: PerLane
    gradient_norm: PerLane
    params: LaneParams


class Kept(NamedTuple):
    """The steps of one chunk that were kept for the histories of some lanes."""

    lanes: Indices
    steps: Indices
    scores: Annotated[Floats, "steps lanes"]
    gradient_norms: Annotated[Floats, "steps lanes"]
    params: Annotated[Floats, "steps lanes parameters"]


class Course(NamedTuple):
    """The kept steps of one lane, in order."""

    steps: Indices
    scores: PerStep
    gradient_norms: PerStep
    params: Path

    def at(self, kept: Flags) -> "Course":
        return Course._make(each[kept] for each in self)


class Probe(NamedTuple):
    """The gradient that the compiled loop found at a point, on these rows."""

    params: Params
    gradient: Params
    rows: Rows


@dataclass(frozen=True)
class Trace:
    """What training did in each lane of a batch."""

    stop: Annotated[Indices, "lanes"]  # each a Stop
    best: Moment
    last: Moment
    start: PerLane  # the first score
    worst: PerLane
    halfway: PerLane  # the least score in the first half of the budget
    is_noisy: Annotated[Flags, "lanes"]  # whether the score scatters by more than it falls
    first_hit: Annotated[Indices, "lanes"]  # the first step at or under the target, or threshold
    settled: Annotated[Indices, "lanes"]  # the step from which it stayed under the target
    evaluations: PerLane  # the gradients that it had evaluated by then
    held_from: Indices | None  # with mini-batches: the step from which it stayed converged
    kept: tuple[Kept, ...]
    seconds: float
    compile_seconds: float
    probe: Probe | None

    @property
    def step_seconds(self) -> float:
        """The mean time of one step of one lane."""
        return self.seconds / float((self.last.step + 1).sum())

    @property
    def has_lasted(self) -> Flags:
        """Whether each lane stayed under its threshold for long enough to count.

        Only mini-batches can get there by luck, so on all rows this is always true.
        """
        return np.ones(len(self.stop), bool) if self.held_from is None else self.held_from != NEVER

    def course(self, lane: int, end: Moment) -> Course:
        """Return a lane's kept steps, up to and including the moment `end`."""
        pieces = []
        for kept in self.kept:
            for column in np.flatnonzero(kept.lanes == lane):
                before = slice(np.searchsorted(kept.steps, end.step[lane]))
                of_lanes = (kept.scores, kept.gradient_norms, kept.params)
                pieces.append((kept.steps[before], *(each[before, column] for each in of_lanes)))
        pieces.append(tuple(each[lane, None] for each in end))
        return Course(*map(np.concatenate, zip(*pieces)))
