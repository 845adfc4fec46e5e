"""Turns an optimizer's config into a factory that the loop can call with traced numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from regjax.config.groups import Choice, import_function
from regjax.core.behaviour import Behaviour, first_update, observe, searches
from regjax.core.functions import Keyed, fingerprint
from regjax.core.loop import Factory
from regjax.errors import InputError, first_line

USUAL_RATE = 0.1
SEARCH_RATE = 1.0  # a line search finds the length of its own step, so it starts from all of it


@dataclass(frozen=True)
class Optimizer:
    build: Keyed[optax.GradientTransformation]  # of learning_rate and the numeric settings
    searches: bool  # whether it tries points along a line before it steps
    default_lr: float
    is_elementwise: bool  # whether parameters that never move leave the others' steps as they are

    def behaviour(self, choice: Choice) -> Behaviour:
        """What it does at these settings."""
        with jax.enable_x64(True):
            return observe(self.build, tuple(numeric_settings(choice).items()))


def numeric_settings(choice: Choice) -> dict[str, float]:
    """The settings that can vary within one compile."""
    return {name: value for name, value in choice.settings if isinstance(value, float)}


def structure(choice: Choice) -> Choice:
    """The choice with its numeric settings blanked: equal for runs that share a compile."""
    blanked = (
        (name, 0.5 if isinstance(value, float) else value) for name, value in choice.settings
    )
    return choice._replace(settings=tuple(blanked))


def _build(
    factory: Factory,
    fixed: Mapping[str, object],
    learning_rate: Array,
    **numbers: Array,
) -> optax.GradientTransformation:
    return factory(learning_rate, **fixed, **numbers)


def _keyed(choice: Choice) -> Keyed[optax.GradientTransformation]:
    factory, numbers = import_function(choice.target), numeric_settings(choice)
    fixed = {name: value for name, value in choice.settings if name not in numbers}
    build = partial(_build, factory, fixed)
    if getattr(factory, "__module__", "").startswith("optax."):  # its code does not change
        return Keyed(build, (factory.__module__, factory.__name__, *fixed.items()))
    traced = dict.fromkeys(["learning_rate", *numbers], np.ones(()))
    return Keyed(build, fingerprint(partial(first_update, build, jnp.sum), np.ones(2), traced))


def make_optimizer(choice: Choice) -> Optimizer:
    """It is traced once here, so that it fails before any training."""
    try:
        with jax.enable_x64(True):
            build = _keyed(choice)
            has_search = searches(build, tuple(numeric_settings(choice)))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The optimizer {choice.name} failed ({first_line(error)}). "
            "Its factory gets the learning rate and its decimal settings as JAX scalars, "
            "and must return an optax.GradientTransformation."
        ) from error
    default_lr = choice.default_lr or (SEARCH_RATE if has_search else USUAL_RATE)
    return Optimizer(build, has_search, default_lr, choice.elementwise)
