"""Turns an optimizer's config into a factory that the loop can call with traced numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.config.groups import Choice, import_function, shipped
from regjax.core.behaviour import Behaviour, first_update, observe, searches
from regjax.core.functions import Keyed, fingerprint
from regjax.errors import InputError

_TESTED = [
    "sgd",
    "adam",
    "adamw",
    "nadam",
    "amsgrad",
    "adamax",
    "adabelief",
    "rmsprop",
    "adagrad",
    "lion",
    "lbfgs",
]


def numeric_settings(choice: Choice) -> dict[str, float]:
    """The settings that can vary within one compile."""
    return {key: value for key, value in choice.settings if isinstance(value, float)}


def structure(choice: Choice) -> Choice:
    """The choice with its numeric settings blanked: equal for runs that share a compile."""
    return choice._replace(
        settings=tuple((k, 0.5 if isinstance(v, float) else v) for k, v in choice.settings)
    )


def is_shipped(choice: Choice) -> bool:
    """Whether it is one of the tested ones. A file added to conf/optimizer/ is treated as the user's own."""
    return (
        choice.given in shipped("optimizer")
        and str(choice.factory).removeprefix("optax.") in _TESTED
    )


def _build(
    factory: Callable[..., Any], fixed: dict[str, Any], learning_rate: Array, **numbers: Array
) -> Any:
    return factory(learning_rate, **fixed, **numbers)


def has_line_search(optimizer: Keyed, choice: Choice) -> bool:
    return searches(optimizer, tuple(numeric_settings(choice)))


def with_default_rate(choice: Choice) -> Choice:
    """A line search finds the length of its own step, so it starts from the whole of it."""
    if choice.default_lr:
        return choice
    with jax.enable_x64(True):
        return choice._replace(
            default_lr=1.0 if has_line_search(make_optimizer(choice), choice) else 0.1
        )


def behaviour(optimizer: Keyed, choice: Choice) -> Behaviour:
    with jax.enable_x64(True):
        return observe(optimizer, tuple(numeric_settings(choice).items()))


def make_optimizer(choice: Choice) -> Keyed:
    """The factory. A user's own is traced once here, so that it fails before any training."""
    numbers = numeric_settings(choice)
    fixed = {key: value for key, value in choice.settings if key not in numbers}
    build = partial(_build, import_function(choice.factory), fixed)
    if is_shipped(choice):
        return Keyed(build, (choice.factory, *fixed.items()))
    try:
        traced = dict.fromkeys(["learning_rate", *numbers], np.ones(()))
        return Keyed(build, fingerprint(partial(first_update, build, jnp.sum), np.ones(2), traced))
    except Exception as error:
        raise InputError(
            f"The optimizer {choice.name} failed ({type(error).__name__}: {str(error).splitlines()[0]}). "
            "Its factory gets the learning rate and its decimal settings as JAX scalars, "
            "and must return an optax.GradientTransformation."
        ) from error
