"""Schedules: the share of the learning rate that each step uses."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import optax

from regjax.arrays import Floats, Indices, PerStep
from regjax.config.groups import Choice, build, import_function
from regjax.errors import InputError, first_line

# Optax's schedules compile for each shape, so they are always asked for this many steps.
CHUNK = 4096

FIRST_CYCLE = 500  # steps


def exponential(transition_steps: int, end: float) -> optax.Schedule:
    return optax.exponential_decay(1.0, transition_steps, decay_rate=end)


def halving(half_life: float | Floats) -> Callable[[Indices], Floats]:
    return lambda step: np.exp2(-step / half_life)


def restarts() -> Callable[[Indices], PerStep]:
    """A subgradient does not shrink near the optimum, so the rate must.

    It falls by 14 decades in each cycle, with most steps in the first three, where the travelling
    is done. The cycles double, because the travel needed is not known beforehand.
    """

    def share(step: Indices) -> PerStep:
        length = FIRST_CYCLE * 2.0 ** np.floor(np.log2(step / FIRST_CYCLE + 1))
        done = (step + FIRST_CYCLE - length) / length
        return 10.0 ** -(3 * done**2 + 11 * done**10)

    return share


@dataclass(frozen=True)
class Schedule:
    name: str
    share: Callable[[Indices], object]  # of an array of steps
    budget: int  # the steps that it is spread over

    def chunk(self, first: int) -> PerStep:
        """The shares of `CHUNK` steps from this one on."""
        steps = np.minimum(np.arange(first, first + CHUNK), self.budget)
        return np.broadcast_to(np.asarray(self.share(steps), float), CHUNK)

    def continued_to(self, budget: int) -> "Schedule":
        """For more steps, which keep its last share."""
        return Schedule(self.name, lambda steps: self.share(np.minimum(steps, self.budget)), budget)

    @cached_property
    def is_constant(self) -> bool:
        start = self.chunk(0)
        return bool((start == start[0]).all() and self.chunk(self.budget)[0] == start[0])


def make_schedule(choice: Choice, budget: int) -> Schedule:
    """Unless its file says otherwise, a schedule peaks at 1 and lasts for the whole budget."""
    usual = {"value": 1.0, "init_value": 1.0, "peak_value": 1.0}
    usual |= dict.fromkeys(["decay_steps", "transition_steps"], max(budget, 1))
    takes = inspect.signature(import_function(choice.target)).parameters
    share = build(choice, **{name: value for name, value in usual.items() if name in takes})
    schedule = Schedule(choice.name, share, budget)
    try:
        finite = np.isfinite(schedule.chunk(0)).all()
    except Exception as error:
        raise InputError(
            f"The schedule {choice.name} failed ({first_line(error)}). "
            "It must take an array of steps, and give the share of lr for each."
        ) from error
    if not finite:
        raise InputError(f"The schedule {choice.name} gives NaN or infinity.")
    return schedule
