"""Schedules: the share of the learning rate that each step uses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import cast

import jax
import numpy as np
import optax

from regjax.config.groups import (
    Choice,
    bound,
    build,
    function_name,
    is_library_code,
    signature,
)
from regjax.errors import InputError, first_line, listed
from regjax.numerics.arrays import Floats, Indices, PerStep

# Optax's schedules compile for each shape, so they are always asked for this many steps.
WINDOW = 4096

_FEW = 5  # steps
FIRST_CYCLE = 500  # steps
_NAMES_OF_THE_STEP = ("step", "count")  # in optax

Shares = Callable[[Indices], Floats]  # of the learning rate, for an array of steps


def constant() -> Shares:
    return lambda step: np.ones(len(step))


def exponential(transition_steps: int, end: float) -> optax.Schedule:
    return optax.exponential_decay(1.0, transition_steps, decay_rate=end)


def halving(half_life: float | Floats) -> Shares:
    return lambda step: np.exp2(-step / half_life)


def restarts() -> Shares:
    """A subgradient does not shrink near the optimum, so the rate must.

    It falls by 14 decades in each cycle, with most steps in the first three, where the travelling
    is done. The cycles double, because the travel needed is not known beforehand.
    """

    def share(step: Indices) -> PerStep:
        length = FIRST_CYCLE * 2.0 ** np.floor(np.log2(step / FIRST_CYCLE + 1))
        done = (step + FIRST_CYCLE - length) / length
        return 10.0 ** -(3 * done**2 + 11 * done**10)

    return share


def warmed_up(share: Shares, warmup: int) -> Shares:
    """A straight rise from 0 to the schedule's first share, and then the schedule."""
    if not warmup:
        return share
    return lambda step: np.minimum(step / warmup, 1) * share(np.maximum(step - warmup, 0))


@dataclass(frozen=True)
class Schedule:
    name: str
    share: Shares
    budget: int  # the steps that it is spread over
    warmup: int = 0  # the first of those steps, which `share` has in it

    def window(self, first: int) -> PerStep:
        """The shares of `WINDOW` steps from this one on."""
        if first == 0:
            return self._first_window
        return self._of_window(np.arange(first, first + WINDOW))

    def at(self, steps: Indices) -> PerStep:
        if steps.max(initial=0) < WINDOW:
            return self._first_window[steps]
        windows = np.pad(steps, (0, -len(steps) % WINDOW)).reshape(-1, WINDOW)
        return np.concatenate([self._of_window(window) for window in windows])[: len(steps)]

    def _of_window(self, steps: Indices) -> PerStep:
        return np.asarray(self.share(np.minimum(steps, self.budget)), float)

    @cached_property
    def _first_window(self) -> PerStep:
        return self._of_window(np.arange(WINDOW))

    @cached_property
    def sample(self) -> PerStep:
        """The shares of the first steps, and of some from all over the budget."""
        spread_out = self.at(np.linspace(0, self.budget, WINDOW).astype(int))
        return np.append(self._first_window, spread_out)

    def continued_to(self, budget: int) -> "Schedule":
        """For more steps, which keep its last share."""
        share, last = self.share, self.budget
        return replace(self, share=lambda steps: share(np.minimum(steps, last)), budget=budget)

    @cached_property
    def is_constant(self) -> bool:
        """Whether every step has the whole rate."""
        return bool((self.sample == 1).all())

    @cached_property
    def is_spent_early(self) -> bool:
        """Whether all its steps together go less far than a few at the whole rate."""
        later = self.sample[WINDOW + 1 :].mean() * max(self.budget - WINDOW, 0)
        return bool(self.sample[: min(self.budget, WINDOW)].sum() + later < _FEW < self.budget / 10)


def _over_steps(schedule: Callable[..., object]) -> Shares:
    """Optax's schedules take one step, and some give a wrong answer for an array of them."""

    def share(steps: Indices) -> PerStep:
        try:
            shares = np.asarray(jax.vmap(schedule)(steps), float)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):  # it is plain Python or NumPy
            shares = np.array([schedule(step) for step in steps.tolist()], float)
        return shares.reshape(len(steps))

    return share


def _built(choice: Choice, steps: int) -> Callable[..., object]:
    """Unless its settings say otherwise, a schedule peaks at 1 and lasts for all the steps."""
    parameters = signature(choice)
    takes = {each.name for each in parameters}
    usual = {"value": 1.0, "peak_value": 1.0, "init_value": 0.0 if "peak_value" in takes else 1.0}
    usual |= dict.fromkeys(["decay_steps", "transition_steps"], max(steps, 1))
    usual = {name: value for name, value in usual.items() if name in takes}

    needed = [each.name for each in parameters if each.default is each.empty]
    missing = [name for name in needed if name not in usual | dict(choice.settings)]
    is_factory = choice.has_file or function_name(choice.target).endswith("_schedule")
    is_named_as_step = bool(missing) and missing[0] in _NAMES_OF_THE_STEP
    if len(needed) == len(missing) == 1 and (is_named_as_step or not is_factory):
        return bound(choice)
    if missing:
        keys = listed(f"schedule.{name}" for name in missing)
        raise InputError(f"The schedule {choice.name} needs {keys}.")
    return build(choice, **usual)


def _checked(choice: Choice, budget: int) -> Schedule:
    """From a function of the step, or from a factory of such functions."""
    settings, warmup = dict(choice.settings), 0
    if "warmup" not in (each.name for each in signature(choice)):
        warmup = settings.pop("warmup", 0)
    function = _built(choice._replace(settings=tuple(settings.items())), budget - warmup)
    takes_arrays = function_name(function).startswith(f"{__name__}.")
    share = cast(Shares, function) if takes_arrays else _over_steps(function)
    schedule = Schedule(choice.name, warmed_up(share, warmup), budget, warmup)
    try:
        shares = schedule.sample
    except Exception as error:
        raise InputError(
            f"The schedule {choice.name} failed ({first_line(error)}). "
            "It must take a step, and give the share of lr there."
        ) from error
    if not np.isfinite(shares).all():
        raise InputError(f"The schedule {choice.name} gives NaN or infinity.")
    if shares.min() < 0:
        raise InputError(f"The schedule {choice.name} gives a negative rate.")
    return schedule


_checked_once = lru_cache(maxsize=64)(_checked)


def make_schedule(choice: Choice, budget: int) -> Schedule:
    """It is tried here, so that it fails before any training."""
    is_plain = all(isinstance(value, int | float) for _, value in choice.settings)
    is_fixed = is_plain and is_library_code(choice.target)
    return (_checked_once if is_fixed else _checked)(choice, budget)
