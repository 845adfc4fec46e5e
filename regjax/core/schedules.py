"""Builds and checks learning-rate schedules.

A schedule gives each step a share: the multiplier of the learning rate. The shares are computed
outside the compiled loop and passed in as data, so a new schedule needs no new compile.
"""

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

_FEW_STEPS = 5  # a schedule whose shares add up to less than this is spent early
FIRST_CYCLE = 500  # the steps in the first cycle of `restarts`
_NAMES_OF_THE_STEP = ("step", "count")  # what optax calls a schedule's argument

Shares = Callable[[Indices], Floats]  # maps an array of steps to their shares


def constant() -> Shares:
    return lambda step: np.ones(len(step))


def exponential(transition_steps: int, end: float) -> optax.Schedule:
    """Make a schedule that decays exponentially, from 1 to `end` in `transition_steps` steps."""
    return optax.exponential_decay(1.0, transition_steps, decay_rate=end)


def halving(half_life: float | Floats) -> Shares:
    """Make a schedule that halves every `half_life` steps."""
    return lambda step: np.exp2(-step / half_life)


def restarts() -> Shares:
    """Make a schedule that decays and restarts in cycles, each twice as long as the last.

    A subgradient does not shrink near the optimum, so the rate must. When a fraction t of a cycle
    is done, the share is 10^-(3 t² + 11 t¹⁰). So it falls by 14 decades, but spends most steps in
    the first three, where the parameters travel. The cycles double because the distance to travel
    is not known beforehand.
    """

    def share(step: Indices) -> PerStep:
        length = FIRST_CYCLE * 2.0 ** np.floor(np.log2(step / FIRST_CYCLE + 1))
        done = (step + FIRST_CYCLE - length) / length
        return 10.0 ** -(3 * done**2 + 11 * done**10)

    return share


def warmed_up(share: Shares, warmup: int) -> Shares:
    """Delay a schedule by `warmup` steps, which rise linearly from 0 to its first share."""
    if not warmup:
        return share
    return lambda step: np.minimum(step / warmup, 1) * share(np.maximum(step - warmup, 0))


@dataclass(frozen=True)
class Schedule:
    """A schedule for a budget of steps. Steps beyond the budget keep its last share."""

    name: str
    share: Shares
    budget: int  # the steps that it is spread over
    warmup: int = 0  # how many of those steps are a warm-up, which `share` includes

    def window(self, first: int) -> PerStep:
        """Return the shares of `WINDOW` steps, from step `first` on."""
        if first == 0:
            return self._first_window
        return self._of_window(np.arange(first, first + WINDOW))

    def at(self, steps: Indices) -> PerStep:
        """Return the shares of any steps."""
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
        """Extend the schedule to a larger budget. The added steps keep its last share."""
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
        return bool(
            self.sample[: min(self.budget, WINDOW)].sum() + later < _FEW_STEPS < self.budget / 10
        )


def _over_steps(schedule: Callable[..., object]) -> Shares:
    """Turn a function of one step into a function of an array of steps.

    Optax's schedules take one step, and some give a wrong answer for an array of them.
    """

    def share(steps: Indices) -> PerStep:
        try:
            shares = np.asarray(jax.vmap(schedule)(steps), float)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):  # it is plain Python or NumPy
            shares = np.array([schedule(step) for step in steps.tolist()], float)
        return shares.reshape(len(steps))

    return share


def _built(choice: Choice, steps: int) -> Callable[..., object]:
    """Return the function of the step that `choice` names, or that its factory makes.

    A target with one required argument, which no setting gives, is the function itself. The
    exception is a factory, known by its config file or a name that ends in `_schedule`, whose
    argument is not named like a step. Unless the settings say otherwise, a factory's schedule peaks
    at 1 and lasts for `steps` steps.
    """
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
    """Build a schedule with its warm-up, and refuse one whose shares are negative or not finite."""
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
    """Build the schedule that `choice` names, and try it so that it fails before any training.

    A library's schedules are cached. A user's are built each time, since their code may change.
    """
    is_plain = all(isinstance(value, int | float) for _, value in choice.settings)
    is_fixed = is_plain and is_library_code(choice.target)
    return (_checked_once if is_fixed else _checked)(choice, budget)
