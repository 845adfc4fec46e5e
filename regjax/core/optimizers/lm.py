"""The Levenberg-Marquardt method, as an optax transformation.

Each step solves

    (H + damping × D) step = -gradient

where H is the Gauss-Newton matrix and D is diagonal. The step is taken if the loss falls. The
damping then follows the gain ratio, which is the actual fall over the one that H predicted.

D restrains each parameter relative to its own size. Marquardt's D = diag(H) would let a parameter
that hardly matters yet leap onto a plateau.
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

_FIRST_DAMPING = 1.0
_LEAST_DAMPING = 1e-18
_MOST_DAMPING = 1e18  # beyond this the damping starts again from its least value
_FASTEST_EASING = 5  # the most by which one good step divides the damping
_LEAST_SIZE = 0.1  # in D, a parameter that shrinks keeps this share of its size at the start
# In D, a parameter's size is at most this many times the move with which it could remove the
# misfit. Otherwise a large offset would feel no damping.
_MOST_SIZE = 100
# A gain under this share of the loss may be lost in rounding, so it is estimated from the slopes.
_LOST_IN_ROUNDING = 1e-7
# A gain ratio above this shows that the loss is straight along the step. A parabola gives 1, and a
# straight line 2.
_STRAIGHT = 1.5
_UNROLLED = 8  # `solve` unrolls its loop for up to this many parameters


class LMState(NamedTuple):
    """What `lm` carries from one step to the next."""

    damping: Array
    growth: Array  # multiplies the damping if the next step fails
    start: Array  # the parameters at the start
    reach: Array  # multiplies the next step; above 1 only for a long step under a kinked loss
    longest: Array  # the reach of the next long step
    promised: Array  # the gain that seemed to be left before the last step
    # What a step costs beyond its own gradient, under optax's name for it. Each column of the
    # Jacobian counts as one gradient, and so does the trial point.
    num_linesearch_steps: Array


def solve(matrix: Array, vector: Array) -> Array:
    """Solve a positive definite system by Gauss-Jordan elimination, without pivoting.

    On small matrices that is faster than a call of LAPACK.
    """
    size = len(vector)

    def eliminate(index: Array, table: Array) -> Array:
        pivot_row = table[index] / table[index, index]
        is_pivot = (jnp.arange(size) == index)[:, None]
        return jnp.where(is_pivot, pivot_row[None], table - jnp.outer(table[:, index], pivot_row))

    table = jnp.column_stack([matrix, vector])
    return jax.lax.fori_loop(0, size, eliminate, table, unroll=size <= _UNROLLED)[:, -1]


def _damping_diagonal(found: GaussNewton, params: Array, start: Array) -> Array:
    """Compute the diagonal of D, which is misfit / size² for each parameter.

    A parameter's size is its magnitude, within the limits that `_LEAST_SIZE` and `_MOST_SIZE` set.
    One that starts at 0 has no size of its own. Its least size is then `useful`: the move with
    which it would shift the predictions by as much as they are off.
    """
    useful = jnp.sqrt(found.distance / found.effects)
    least = jnp.fmin(useful, jnp.where(start == 0, jnp.inf, _LEAST_SIZE * jnp.abs(start)))
    sizes = jnp.fmin(jnp.maximum(jnp.abs(params), least), _MOST_SIZE * useful)
    return jnp.where(sizes > 0, found.misfit / sizes**2, 0.0)


def _damped_step(
    found: GaussNewton, gradient: Array, params: Array, state: LMState, bounds: Bounds | None
) -> Array:
    """Solve the damped system for the step.

    A parameter stays where it is if it has no effect, or if descent presses it against a bound.
    """
    damped = found.matrix + jnp.diag(state.damping * _damping_diagonal(found, params, state.start))
    is_free = jnp.diag(damped) > 0
    if bounds:
        is_free &= ~bounds.holds_back(params, gradient)
    damped = jnp.where(jnp.outer(is_free, is_free), damped, jnp.eye(len(params)))
    return -solve(damped, jnp.where(is_free, gradient, 0.0))


def _adapted(state: LMState, is_taken: Array, gain_ratio: Array) -> LMState:
    """Update the damping from the gain ratio ρ, by Nielsen's rule.

    A step that is taken multiplies it by 1 - (2ρ - 1)³, but by no less than 1 / `_FASTEST_EASING`.
    Failures in a row multiply it by 2, 4, 8 and so on.
    """
    easing = 1 - (2 * jnp.minimum(gain_ratio, 1) - 1) ** 3
    factor = jnp.where(is_taken, jnp.maximum(easing, 1 / _FASTEST_EASING), state.growth)
    damping = jnp.maximum(state.damping * factor, _LEAST_DAMPING)
    # At a kink a short step may fail where a long one would not, so the damping wraps around.
    is_stuck = damping > _MOST_DAMPING
    return state._replace(
        damping=jnp.where(is_stuck, _LEAST_DAMPING, damping),
        growth=jnp.where(is_taken | is_stuck, 2.0, 2 * state.growth),
    )


def _with_reach(before: LMState, after: LMState, was_straight: Array) -> LMState:
    """Under a kinked loss, alternate plain and long steps while the loss is straight.

    Between kinks the loss is straight, and steps to the minimum of a parabola would only crawl
    along it. So a plain step that finds it straight is followed by a long one, whose multiplier
    grows or shrinks fourfold with its own outcome and which leaves the damping as it was. The plain
    steps put rows back on their kinks.
    """
    was_long = before.reach > 1
    longest = jnp.where(was_straight, 4 * before.longest, jnp.maximum(before.longest / 4, 2.0))
    after_long = before._replace(reach=jnp.ones(()), longest=longest)
    after_plain = after._replace(reach=jnp.where(was_straight, before.longest, 1.0))
    return jax.tree.map(partial(jnp.where, was_long), after_long, after_plain)


def lm(learning_rate: float | Array = 1.0) -> optax.GradientTransformationExtraArgs:
    """Make the Levenberg-Marquardt optimizer, which tries `learning_rate` times each damped step.

    Its update needs `value`, `value_fn` and `gauss_newton_fn`, which regjax's loop provides.
    """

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
        predicted_gain = -step @ (gradient + found.matrix @ step / (2 * state.reach))

        new_value, new_slope = jax.jvp(value_fn, (params + step,), (step,))
        gain, rounding = value - new_value, _LOST_IN_ROUNDING * jnp.abs(value)
        if is_smooth:
            by_slopes = -(gradient @ step + new_slope) / 2  # the trapezoidal rule
            gain = jnp.where((predicted_gain < rounding) & (gain > -rounding), by_slopes, gain)
        is_taken = (gain > 0) & (predicted_gain > 0) & jnp.isfinite(new_slope)

        adapted = _adapted(state, is_taken, gain / predicted_gain)
        if not is_smooth:
            adapted = _with_reach(state, adapted, is_taken & (gain > _STRAIGHT * predicted_gain))
        # Damping may hold a parameter back from a gain that it could make alone.
        gain_alone = jnp.where(gradient == 0, 0.0, gradient**2 / (2 * jnp.diag(found.matrix)))
        promised = jnp.maximum(jnp.abs(predicted_gain), gain_alone.max())
        return jnp.where(is_taken, step, 0.0), adapted._replace(promised=promised)

    return optax.GradientTransformationExtraArgs(init, update)
