"""Damped Gauss-Newton steps, after Levenberg and Marquardt, as an optax transformation.

A step solves (H + damping × D) step = -gradient, for the Gauss-Newton matrix H. It is taken if the
loss falls, and the damping follows how well H foretold that. D holds each parameter back by its own
size and not by its effect, or one that hardly matters yet would leap onto a plateau.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from regjax.core.reweighting import GaussNewton
from regjax.core.rows import Bounds

_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1.0, 1e-18, 1e18
_FASTEST_EASING = 5  # times less damping after a step that went as foretold
_LEAST_SIZE = 0.1  # of a parameter's size at the start
_MOST_SIZE = 100  # times the move that could mend the misfit, or an offset would feel no damping
# A gain under this share of the loss may be lost in its rounding, so the slopes must tell it.
_UNSEEN = 1e-7
_STRAIGHT = 1.5  # times the foretold gain: a straight loss gives twice that of a parabola
_UNROLLED = 8  # parameters, up to which the solver is written out


class LMState(NamedTuple):
    damping: Array
    growth: Array  # of the damping, if the next step fails
    start: Array
    reach: Array  # times the damped step, that the next one goes
    longest: Array  # the reach of the next long step
    promised: Array  # the gain that seemed to be left before the last step
    # What a step costs beyond its own gradient: a column of the Jacobian is as dear as one, and so
    # is the point that it tries.
    num_linesearch_steps: Array


def solve(matrix: Array, vector: Array) -> Array:
    """For a positive definite matrix, by Gauss and Jordan. On small ones that beats LAPACK."""
    size = len(vector)

    def eliminate(index: Array, table: Array) -> Array:
        pivot_row = table[index] / table[index, index]
        is_pivot = (jnp.arange(size) == index)[:, None]
        return jnp.where(is_pivot, pivot_row[None], table - jnp.outer(table[:, index], pivot_row))

    table = jnp.column_stack([matrix, vector])
    return jax.lax.fori_loop(0, size, eliminate, table, unroll=size <= _UNROLLED)[:, -1]


def _restraints(found: GaussNewton, params: Array, start: Array) -> Array:
    """D. A parameter that starts at 0 has no size of its own, and takes one from its effect."""
    useful = jnp.sqrt(found.distance / found.effects)
    least = jnp.fmin(useful, jnp.where(start == 0, jnp.inf, _LEAST_SIZE * jnp.abs(start)))
    sizes = jnp.fmin(jnp.maximum(jnp.abs(params), least), _MOST_SIZE * useful)
    return jnp.where(sizes > 0, found.misfit / sizes**2, 0.0)


def _damped_step(
    found: GaussNewton, gradient: Array, params: Array, state: LMState, bounds: Bounds | None
) -> Array:
    damped = found.matrix + jnp.diag(state.damping * _restraints(found, params, state.start))
    is_free = jnp.diag(damped) > 0
    if bounds:
        is_free &= ~bounds.holds_back(params, gradient)
    damped = jnp.where(jnp.outer(is_free, is_free), damped, jnp.eye(len(params)))
    return -solve(damped, jnp.where(is_free, gradient, 0.0))


def _adapted(state: LMState, is_taken: Array, share_gained: Array) -> LMState:
    """Nielsen's rule, from the share of the foretold gain that a step made."""
    easing = 1 - (2 * jnp.minimum(share_gained, 1) - 1) ** 3
    factor = jnp.where(is_taken, jnp.maximum(easing, 1 / _FASTEST_EASING), state.growth)
    damping = jnp.maximum(state.damping * factor, _LEAST_DAMPING)
    # At a kink a short step may fail where a long one would not, so the damping comes round.
    is_stuck = damping > _MOST_DAMPING
    return state._replace(
        damping=jnp.where(is_stuck, _LEAST_DAMPING, damping),
        growth=jnp.where(is_taken | is_stuck, 2.0, 2 * state.growth),
    )


def _with_reach(before: LMState, after: LMState, was_straight: Array) -> LMState:
    """Between kinks the loss is straight, and parabolas in its place would only crawl along it.

    So every other step is longer, while that pays. The plain ones put rows back on their kinks.
    """
    was_long = before.reach > 1
    longest = jnp.where(was_straight, 4 * before.longest, jnp.maximum(before.longest / 4, 2.0))
    after_long = before._replace(reach=jnp.ones(()), longest=longest)
    after_plain = after._replace(reach=jnp.where(was_straight, before.longest, 1.0))
    return jax.tree.map(partial(jnp.where, was_long), after_long, after_plain)


def lm(learning_rate: float | Array = 1.0) -> optax.GradientTransformationExtraArgs:
    """`learning_rate` is the share of each damped step that is tried."""

    def init(params: Array) -> LMState:
        cost = jnp.asarray(len(params) + 1)
        one, two = jnp.asarray(1.0), jnp.asarray(2.0)
        return LMState(jnp.asarray(_FIRST_DAMPING), two, jnp.asarray(params), one, two, one, cost)

    def update(
        gradient: Array,
        state: LMState,
        params: Array,
        *,
        value: Array,
        value_fn: Callable[[Array], Array],
        gauss_newton_fn: Callable[[Array], GaussNewton],
        is_smooth: bool = True,
        bounds: Bounds | None = None,
        **others: object,
    ) -> tuple[Array, LMState]:
        found = gauss_newton_fn(params)
        share = learning_rate * state.reach
        tried = params + share * _damped_step(found, gradient, params, state, bounds)
        step = (bounds.clip(tried) if bounds else tried) - params
        foretold = -step @ (gradient + found.matrix @ step / (2 * state.reach))

        new_value, new_slope = jax.jvp(value_fn, (params + step,), (step,))
        gain, unseen = value - new_value, _UNSEEN * jnp.abs(value)
        if is_smooth:
            by_slopes = -(gradient @ step + new_slope) / 2
            gain = jnp.where((foretold < unseen) & (gain > -unseen), by_slopes, gain)
        is_taken = (gain > 0) & (foretold > 0) & jnp.isfinite(new_slope)

        adapted = _adapted(state, is_taken, gain / foretold)
        if not is_smooth:
            adapted = _with_reach(state, adapted, is_taken & (gain > _STRAIGHT * foretold))
        # Damping may hold a parameter back from a gain that it could make alone.
        alone = jnp.where(gradient == 0, 0.0, gradient**2 / (2 * jnp.diag(found.matrix)))
        promised = jnp.maximum(jnp.abs(foretold), alone.max())
        return jnp.where(is_taken, step, 0.0), adapted._replace(promised=promised)

    return optax.GradientTransformationExtraArgs(init, update)
