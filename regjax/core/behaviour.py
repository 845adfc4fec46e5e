"""What an optimizer does, found by showing it a few gradients. Its name decides nothing."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from regjax.core.compiled import compiled

_STEPS = 6
_WARM_UP = 10_000  # the steps that an optimizer may take before it first moves


class Behaviour(NamedTuple):
    searches: bool = False  # whether it tries points along a line before it steps
    moves: bool = True  # whether a gradient makes it step at all
    ascends: bool = False  # whether it steps along the gradient, as when a minus sign is missing
    decays: bool = False  # whether it pulls the parameters even where the gradient is 0
    momentum: float = (
        0.0  # the share of a step that the next one repeats, where steps are linear in gradients
    )
    stable_limit: float | None = None  # and then the largest stable rate × curvature

    @property
    def settles(self) -> bool:
        """Whether its steps shrink with the gradient, so that a constant rate arrives and stays."""
        return self.searches or self.stable_limit is not None


class _Searched(Exception):
    """Ends a trace at the first call of `value_fn`."""


def first_update(
    build: Callable[..., Any], value_fn: Callable[..., Any], params: Any, numbers: dict[str, Any]
) -> Any:
    optimizer = optax.with_extra_args_support(build(**numbers))
    return optimizer.update(
        params, optimizer.init(params), params, value=params.sum(), grad=params, value_fn=value_fn
    )


@lru_cache(maxsize=256)
def searches(build: Callable[..., Any], settings: tuple[str, ...]) -> bool:
    def value_fn(*_: Any, **__: Any) -> None:
        raise _Searched

    numbers = dict.fromkeys(["learning_rate", *settings], np.ones(()))
    try:
        jax.eval_shape(
            lambda *arguments: first_update(build, value_fn, *arguments), np.ones(2), numbers
        )
    except _Searched:
        return True
    return False


@compiled(static=1)
def _updates(
    build: Callable[..., Any], numbers: dict[str, Any], params: Any, gradients: Any
) -> jax.Array:
    optimizer = optax.with_extra_args_support(build(**numbers))

    def step(state: Any, gradient: jax.Array) -> tuple[Any, jax.Array]:
        update, state = optimizer.update(
            gradient, state, params, value=gradient @ gradient, grad=gradient
        )
        return state, update[0]

    return jax.lax.scan(step, optimizer.init(params), gradients)[1]


@lru_cache(maxsize=1024)
def observe(build: Callable[..., Any], settings: tuple[tuple[str, float], ...]) -> Behaviour:
    if searches(build, tuple(dict(settings))):
        return Behaviour(searches=True)

    def response(
        gradient: float, delay: int = 0, rate: float = 1.0, params: float = 0.0
    ) -> np.ndarray:
        """The steps downhill after a single gradient."""
        gradients = np.zeros((_STEPS, 2))
        gradients[delay] = gradient
        return -np.asarray(
            _updates(
                build, {"learning_rate": rate, **dict(settings)}, np.full(2, params), gradients
            )
        )

    def ever_moves() -> bool:
        numbers, gradients = {"learning_rate": 1.0, **dict(settings)}, np.ones((_WARM_UP, 2))
        return any(
            np.asarray(_updates(build, numbers, np.ones(2), sign * gradients)).any()
            for sign in (1, -1)
        )

    def same(first: np.ndarray, second: np.ndarray) -> bool:
        return np.allclose(first, second, rtol=1e-12, atol=0)

    impulse = response(1.0)
    found = Behaviour(
        moves=bool(impulse.any()) or ever_moves(),
        ascends=bool(impulse[0] < 0),
        decays=not same(response(0.0, params=1.0), response(0.0)),
    )
    momentum = impulse[2] / impulse[1] if impulse[1] else 0.0
    linear = (
        same(response(1e9), 1e9 * impulse)
        and same(response(1.0, rate=1e-3), 1e-3 * impulse)
        and same(response(1.0, delay=1)[1:], impulse[:-1])
        and same(impulse[2:], momentum * impulse[1:-1])
    )
    if not (linear and 0 <= momentum < 1 and 0 <= impulse[1] < impulse[0] and not found.decays):
        return found
    # At the limit the error flips its sign at each step, so the responses add with alternating signs.
    alternating = impulse[0] - impulse[1] / (1 + momentum)
    return found._replace(momentum=float(momentum), stable_limit=float(2 / alternating))
