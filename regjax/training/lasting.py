"""Tells a run that stays near the optimum from one that only passes it.

A lane holds a level from step t if its score stays under it from t to 2t + 8. A comparison asks
that of every run, and a fit or a sweep asks it of a run on mini-batches.
"""

from typing import TypeVar

import numpy as np

from regjax.numerics.arrays import Flags, Indices, PerLane
from regjax.training.recorder import Scores
from regjax.training.trace import NEVER

Step = TypeVar("Step", int, Indices)


def held_until(step: Step) -> Step:
    """Return the step until which a stay that begins at this one must last."""
    return 2 * step + 8


class Lasting:
    """Follows each lane's stay, which is a run of steps with scores under its threshold."""

    def __init__(self, threshold: PerLane) -> None:
        self.threshold = threshold
        self.since = np.full(len(threshold), NEVER)  # the first step of its present stay
        self.held_from = np.full(len(threshold), NEVER)  # and of its first stay that lasted

    def note(self, lanes: Indices, steps: Indices, scores: Scores) -> Flags:
        """Take in scored steps, and say at which of them each lane's stay has lasted."""
        is_under = scores <= self.threshold[lanes]
        was_under = np.vstack([self.since[lanes] != NEVER, is_under[:-1]])
        entries = np.where(is_under & ~was_under, steps[:, None], self.since[lanes])
        since = np.where(is_under, np.maximum.accumulate(entries, axis=0), NEVER)
        self.since[lanes] = since[-1]

        has_lasted = is_under & (steps[:, None] >= held_until(since))
        is_first = has_lasted.any(axis=0) & (self.held_from[lanes] == NEVER)
        self.held_from[lanes[is_first]] = since[has_lasted.argmax(axis=0)[is_first], is_first]
        return has_lasted

    def is_in_doubt(self, lanes: Indices, budget: int) -> Flags:
        """Whether each lane is on a stay that began within the budget and has yet to last."""
        since = self.since[lanes]
        return (self.held_from[lanes] == NEVER) & (since != NEVER) & (since <= budget)
