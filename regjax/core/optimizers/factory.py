"""Turns an optimizer's config into a factory that the loop can call with traced numbers."""

from dataclasses import dataclass
from functools import lru_cache, partial

import jax
import numpy as np
import optax
from jax import Array

from regjax.config.groups import (
    Choice,
    bound,
    function_name,
    import_function,
    is_library_code,
    signature,
)
from regjax.core.functions import Keyed, fingerprint
from regjax.core.loop import SEARCH_COUNT, Factory, OptimizerState, first_shapes
from regjax.core.optimizers.behaviour import Behaviour, calls, first_update, observe
from regjax.errors import InputError, first_line, listed

USUAL_RATE = 0.1  # the default learning rate, unless the optimizer has its own
SEARCH_RATE = 1.0  # the default under a line search, which finds the length of its own step
_NAMES_OF_THE_RATE = ("learning_rate", "step_size")  # what optax calls the learning rate


@dataclass(frozen=True)
class Optimizer:
    """An optimizer's factory, with what the engine needs to know of it."""

    build: Keyed[optax.GradientTransformation]  # takes learning_rate and the numeric settings
    judged_at: Keyed[Array] | None  # maps its state and its iterate to the parameters to score
    searches: bool  # whether it evaluates the loss at points of its own
    uses_curvature: bool  # whether it asks for the Gauss-Newton matrix, and so needs no scaling
    is_counted: bool  # whether it is known how many gradients a step costs
    default_lr: float
    is_elementwise: bool  # whether parameters that never move leave the others' steps as they are

    def behaviour(self, choice: Choice) -> Behaviour:
        """Probe what the optimizer does at the numeric settings of `choice`."""
        with jax.enable_x64(True):
            return observe(self.build, tuple(numeric_settings(choice).items()))


def numeric_settings(choice: Choice) -> dict[str, float]:
    """Return the settings that are floats. They are traced, so they can vary within one compile."""
    return {name: value for name, value in choice.settings if isinstance(value, float)}


def structure(choice: Choice) -> Choice:
    """Set every numeric setting to one placeholder, so that choices sharing a compile are equal."""
    blanked = (
        (name, 0.5 if isinstance(value, float) else value) for name, value in choice.settings
    )
    return choice._replace(settings=tuple(blanked))


def _build(
    factory: Factory,
    learning_rate: Array,
    **numbers: Array,
) -> optax.GradientTransformation:
    return factory(learning_rate, **numbers)


def _keyed(choice: Choice) -> Keyed[optax.GradientTransformation]:
    """Bind the settings that are not numeric to the factory, and give it a key for compiling.

    An optax factory is keyed by its name. A user's code may change, so it is keyed by its trace.
    """
    factory, numbers = import_function(choice.target), numeric_settings(choice)
    fixed = {name: value for name, value in choice.settings if name not in numbers}
    build = partial(_build, bound(choice._replace(settings=tuple(fixed.items()))))
    if getattr(factory, "__module__", "").startswith("optax."):  # its code does not change
        return Keyed(build, (factory.__module__, factory.__name__, *fixed.items()))
    traced = dict.fromkeys(["learning_rate", *numbers], np.ones(()))
    return Keyed(build, fingerprint(partial(first_update, build, {}), np.ones(2), traced))


def _refuse_incomplete(choice: Choice) -> None:
    """Refuse a wrapper, a mere part of an optimizer, or a choice that lacks a required setting."""
    parameters = signature(choice)
    if parameters and "GradientTransformation" in str(parameters[0].annotation):
        raise InputError(
            f"{choice.name} wraps another optimizer, its {parameters[0].name}. "
            "Write a factory of the learning rate that gives it one."
        )
    is_of_optax = function_name(import_function(choice.target)).startswith("optax.")
    if is_of_optax and not (parameters and parameters[0].name.endswith(_NAMES_OF_THE_RATE)):
        raise InputError(
            f"{choice.name} takes no learning rate first, so it is only a part of an optimizer. "
            "Write a factory that chains it with optax.scale_by_learning_rate."
        )
    needed = [each.name for each in parameters[1:] if each.default is each.empty]
    if missing := [name for name in needed if name not in dict(choice.settings)]:
        raise InputError(f"{choice.name} needs {listed(f'optimizer.{name}' for name in missing)}.")


def _judged_at(choice: Choice, state: OptimizerState) -> Keyed[Array] | None:
    """Find the function that gives the parameters to score, if they are not the iterate.

    The config or an attribute of the factory may name it. Optax's schedule-free optimizers are
    recognized by their state.
    """
    given = choice.judged_at or getattr(import_function(choice.target), "judged_at", None)
    if given is None and isinstance(state, optax.contrib.ScheduleFreeState):
        given = optax.contrib.schedule_free_eval_params
    if given is None:
        return None
    function, params = import_function(given), np.ones(2)
    if getattr(jax.eval_shape(function, state, params), "shape", None) != params.shape:
        raise InputError(f"The judged_at of {choice.name} must return an array like its params.")
    return Keyed(function, fingerprint(function, state, params))


def _default_lr(choice: Choice, has_search: bool) -> float:
    """Return the default rate from the optimizer's config file, or else choose one.

    That is 1 for an optimizer that sizes its own steps, as a line search or a default of 1 in its
    signature shows. Any other gets `USUAL_RATE`.
    """
    parameters = signature(choice)
    sizes_own_steps = has_search or bool(parameters and parameters[0].default == SEARCH_RATE)
    return choice.default_lr or (SEARCH_RATE if sizes_own_steps else USUAL_RATE)


def _optimizer(choice: Choice) -> Optimizer:
    build, names = _keyed(choice), tuple(numeric_settings(choice))
    has_search = calls(build, names, "value_fn")
    state = first_shapes(build, 2, ("learning_rate", *names))
    return Optimizer(
        build=build,
        judged_at=_judged_at(choice, state),
        searches=has_search,
        uses_curvature=has_search and calls(build, names, "gauss_newton_fn"),
        is_counted=not has_search or optax.tree.get(state, SEARCH_COUNT) is not None,
        default_lr=_default_lr(choice, has_search),
        is_elementwise=choice.elementwise,
    )


def _checked(choice: Choice) -> Optimizer:
    """Build and trace an optimizer, and turn any failure into an `InputError`."""
    _refuse_incomplete(choice)
    try:
        with jax.enable_x64(True):
            return _optimizer(choice)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The optimizer {choice.name} failed ({first_line(error)}). "
            "Its factory gets the learning rate and its decimal settings as JAX scalars, "
            "and must return an optax.GradientTransformation."
        ) from error


_checked_once = lru_cache(maxsize=256)(_checked)


def make_optimizer(choice: Choice) -> Optimizer:
    """Build the optimizer that `choice` names, and trace it so that it fails before any training.

    A library's optimizers are cached. A user's are traced each time, since their code may change.
    """
    is_fixed = is_library_code(choice.target) and not choice.judged_at
    return _checked_once(choice) if is_fixed else _checked(choice)
