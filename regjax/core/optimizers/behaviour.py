"""Finds out how an optimizer behaves by feeding it a few gradients. Its name decides nothing.

The main probe is the impulse response: the steps that follow one gradient, when all others are 0.
If the optimizer is a linear filter, as SGD with momentum is, that gives its momentum and the
largest rate at which it is stable.
"""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from regjax.core.compiled import compiled
from regjax.core.loop import Factory, OptimizerState, ignoring_extras
from regjax.core.reweighting import GaussNewton
from regjax.core.rows import Numbers
from regjax.numerics.arrays import Floats, PerStep

NamedNumbers = tuple[tuple[str, float], ...]

_STEPS = 6  # the length of an impulse response
_SAME_STEP = 1e-12  # steps that differ by less than this count as equal
_WARM_UP = 10_000  # the steps that an optimizer may take before it first moves


class Behaviour(NamedTuple):
    """What an optimizer was seen to do at some settings."""

    searches: bool = False  # whether it tries points along a line before it steps
    moves: bool = True  # whether a gradient makes it step at all
    ascends: bool = False  # whether it steps along the gradient, as when a minus sign is missing
    decays: bool = False  # whether it pulls the parameters even where the gradient is 0
    # These two are known only if its steps are linear in the gradients.
    momentum: float = 0.0  # the share of a step that the next one repeats
    stable_limit: float | None = None  # the largest stable rate × curvature

    @property
    def settles(self) -> bool:
        """Whether its steps shrink with the gradient, so that a constant rate arrives and stays."""
        return self.searches or self.stable_limit is not None


class _Asked(Exception):
    """Ends a trace at the first call of a function that the loop offers."""


def _placeholder_gauss_newton(params: Array) -> GaussNewton:
    """Stand in for the loop's `gauss_newton_fn`, with the identity as the matrix."""
    return GaussNewton(jnp.eye(len(params)), params.sum(), params.sum(), jnp.ones_like(params))


def first_update(
    build: Factory, offers: Mapping[str, object], params: Array, numbers: Mapping[str, Array]
) -> tuple[optax.Updates, OptimizerState]:
    """Build an optimizer and make its first update, so that the caller can trace it.

    It gets placeholders for the loop's extra arguments, except for those given in `offers`.
    """
    optimizer = optax.with_extra_args_support(build(**numbers))
    offered: dict[str, Any] = {"value": params.sum(), "grad": params, "value_fn": jnp.sum}
    offered |= {"gauss_newton_fn": _placeholder_gauss_newton, **offers}
    offered["value_fn"] = ignoring_extras(offered["value_fn"])
    return optimizer.update(params, optimizer.init(params), params, **offered)


@lru_cache(maxsize=512)
def calls(build: Factory, settings: tuple[str, ...], offered: str) -> bool:
    """Whether the optimizer calls the function that the loop passes under the name `offered`."""

    def function(*args: object, **kwargs: object) -> None:
        raise _Asked

    numbers = dict.fromkeys(["learning_rate", *settings], np.ones(()))
    try:
        jax.eval_shape(partial(first_update, build, {offered: function}), np.ones(2), numbers)
    except _Asked:
        return True
    return False


@compiled(static=1)
def _updates(
    build: Factory, numbers: Mapping[str, float], params: Numbers, gradients: Floats
) -> Array:
    """Feed an optimizer each gradient in turn, and return its updates to the first parameter.

    The updates are never applied, so the parameters stay where they are.
    """
    optimizer = optax.with_extra_args_support(build(**numbers))

    def step(state: OptimizerState, gradient: Numbers) -> tuple[OptimizerState, Array]:
        offered = {"value": gradient @ gradient, "grad": gradient}
        update, state = optimizer.update(gradient, state, params, **offered)
        return state, update[0]

    return jax.lax.scan(step, optimizer.init(params), gradients)[1]


def _impulse_response(
    build: Factory,
    settings: NamedNumbers,
    gradient: float,
    delay: int = 0,
    rate: float = 1.0,
    params: float = 0.0,
) -> PerStep:
    """Return the impulse response: the steps when the only nonzero gradient is at step `delay`.

    A step against a positive gradient counts as positive.
    """
    gradients = np.zeros((_STEPS, 2))
    gradients[delay] = gradient
    numbers = {"learning_rate": rate, **dict(settings)}
    return -np.asarray(_updates(build, numbers, np.full(2, params), gradients))


def _ever_moves(build: Factory, settings: NamedNumbers) -> bool:
    """Whether a constant gradient of either sign makes the optimizer move within its warm-up."""
    numbers = {"learning_rate": 1.0, **dict(settings)}
    gradients = np.ones((_WARM_UP, 2))
    updates = (_updates(build, numbers, np.ones(2), sign * gradients) for sign in (1, -1))
    return any(np.asarray(each).any() for each in updates)


def _same(first: PerStep, second: PerStep) -> bool:
    return np.allclose(first, second, rtol=_SAME_STEP, atol=0)


@lru_cache(maxsize=1024)
def observe(build: Factory, settings: NamedNumbers) -> Behaviour:
    """Probe an optimizer at these numeric settings, and say how it behaves.

    Its steps count as linear if the impulse response h is proportional to the gradient and to the
    rate, is the same after a delay, and decays geometrically from h[1] on, by the momentum m. On a
    quadratic such an optimizer is stable while

        rate × curvature < 2 / (h[0] - h[1] + h[2] - ...) = 2 / (h[0] - h[1] / (1 + m))
    """
    if calls(build, tuple(dict(settings)), "value_fn"):
        return Behaviour(searches=True)
    response = partial(_impulse_response, build, settings)
    impulse = response(1.0)
    found = Behaviour(
        moves=bool(impulse.any()) or _ever_moves(build, settings),
        ascends=bool(impulse[0] < 0),
        decays=bool(np.abs(response(0.0, params=1.0) - response(0.0)).max() > _SAME_STEP),
    )
    momentum = impulse[2] / impulse[1] if impulse[1] else 0.0
    is_linear = (
        _same(response(1e9), 1e9 * impulse)
        and _same(response(1.0, rate=1e-3), 1e-3 * impulse)
        and _same(response(1.0, delay=1)[1:], impulse[:-1])
        and _same(impulse[2:], momentum * impulse[1:-1])
    )
    dies_away = 0 <= momentum < 1 and 0 <= impulse[1] < impulse[0]
    if found.decays or not (is_linear and dies_away):
        return found
    # At the limit the error flips its sign at each step, so the responses alternate as they add.
    alternating = impulse[0] - impulse[1] / (1 + momentum)
    return found._replace(momentum=float(momentum), stable_limit=float(2 / alternating))
