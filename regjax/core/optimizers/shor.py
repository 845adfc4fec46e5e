"""Shor's r-algorithm, as an optax transformation: descent for losses with kinks.

Across a kink the gradient jumps, so plain descent zigzags along it. This walks in a straight line
until the slope turns uphill, and then shrinks space in the direction of the jump. Later steps
therefore run along the kinks, and get shorter by themselves. It takes one gradient a step, whose
size does not matter, and a matrix of parameters² numbers.

N. Z. Shor, Minimization Methods for Non-Differentiable Functions (1985), section 3.6.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

_PATIENCE = 3  # after this many steps along one line, the steps lengthen
# A direction that has shrunk to this share of the widest has lost its digits, so the space is reset
# to the identity.
_COLLAPSED = 1e-13


class ShorState(NamedTuple):
    """What `shor` carries from one step to the next."""

    space: Array  # Shor's B: maps dilated coordinates to parameters; its largest entry is 1
    length: Array  # the step length, in the dilated coordinates
    direction: Array  # the direction of the present line; zeros before the first
    gradient: Array  # the gradient where that line began
    steps: Array  # how many steps were taken along it


def _unit(vector: Array) -> Array:
    size = jnp.linalg.norm(vector)
    return vector / jnp.where(size > 0, size, 1.0)


def shor(
    learning_rate: float | Array = 1.0, dilation: float | Array = 3.0, growth: float | Array = 1.5
) -> optax.GradientTransformation:
    """Make Shor's r-algorithm, whose first step has the length `learning_rate`.

    Each turn shrinks space by the factor `dilation`. On a long line, each further step is `growth`
    times as long as the one before.
    """

    def init(params: Array) -> ShorState:
        zeros = jnp.zeros_like(params)
        length = jnp.asarray(learning_rate, params.dtype)
        return ShorState(jnp.eye(len(params)), length, zeros, zeros, jnp.zeros((), int))

    def go_on(state: ShorState) -> ShorState:
        length = jnp.where(state.steps >= _PATIENCE, growth * state.length, state.length)
        return state._replace(length=length, steps=state.steps + 1)

    def turn(state: ShorState, gradient: Array) -> ShorState:
        """Dilate space along the jump in the gradient, and start a new line downhill.

        With ξ the unit vector along Bᵀ (gradient - previous gradient), B becomes B (I - (1 - 1 /
        dilation) ξ ξᵀ). The new direction is -B Bᵀ gradient / |Bᵀ gradient|.
        """
        jump = _unit((gradient - state.gradient) @ state.space) * (state.steps > 0)
        space = state.space - (1 - 1 / dilation) * jnp.outer(state.space @ jump, jump)
        widest = jnp.abs(space).max()
        space, length = space / widest, state.length * widest
        has_collapsed = jnp.linalg.norm(_unit(gradient) @ space) < _COLLAPSED
        space = jnp.where(has_collapsed, jnp.eye(len(space)), space)
        direction = -space @ _unit(gradient @ space)
        return ShorState(space, length, direction, gradient, jnp.ones((), int))

    def update(gradient: Array, state: ShorState, params: object = None) -> tuple[Array, ShorState]:
        is_downhill = gradient @ state.direction < 0
        state = jax.lax.cond(is_downhill, go_on, lambda old: turn(old, gradient), state)
        return state.length * state.direction, state

    return optax.GradientTransformation(init, update)
