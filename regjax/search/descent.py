"""Takes many points downhill side by side, by damped Gauss-Newton steps.

Parameters that enter linearly are solved for at every point, which is variable projection (Golub
and Pereyra, 1973). They need no draw, and the curved valleys that they make with the others vanish.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.arrays import Floats, LaneParams, PerLane
from regjax.core.compiled import compiled
from regjax.core.geometry import Function, Sample
from regjax.core.lm import LMState, lm, solve
from regjax.core.loop import mean_loss
from regjax.core.reweighting import GaussNewton, Shape, gauss_newton
from regjax.core.rows import Bounds, Numbers

LANES = 32  # points in one call, always, so that one compile serves the whole search
_LAST_DIGITS = 4 * np.finfo(float).eps
_RIDGE = 1e-14  # keeps the solution finite where two linear parameters have the same effect
# A descent ends once its least loss has not fallen by this share for this many steps.
_PROGRESS, _PATIENCE = 1e-9, 5


class Program(NamedTuple):
    """What a compile depends on."""

    model: Function
    loss: Function
    shape: Shape
    linear: tuple[int, ...] = ()  # the parameters to solve for, under a squared loss


class _State(NamedTuple):
    points: Array
    losses: Array
    damping: LMState
    step: Array
    last_gain: Array  # the step at which the least loss last fell


def _loss(program: Program, sample: Sample, prediction: Array) -> Array:
    return mean_loss(program.loss, prediction, sample.y, sample.weights, sample.loss_settings)


def _linearized(program: Program, x: Floats, params: Array, along: Floats) -> tuple[Array, Array]:
    """The predictions and their slopes, behind a barrier, or XLA works them out at each use."""

    def slope(direction: Numbers) -> tuple[Array, Array]:
        return jax.jvp(lambda at: program.model(at, x), (params,), (direction,))

    return jax.lax.optimization_barrier(jax.vmap(slope, out_axes=(None, 0))(along))


def _projected(
    program: Program, sample: Sample, bounds: Bounds | None, params: Array
) -> tuple[Array, Array]:
    """The point with its linear parameters solved for, and its loss."""
    if not program.linear:
        return params, _loss(program, sample, program.model(params, sample.x))
    directions = np.eye(len(params))[list(program.linear)]
    others = jnp.where(directions.any(axis=0), 0.0, params)
    rest, columns = _linearized(program, sample.x, others, directions)
    weighted = columns * sample.shares[None]
    gram, pull = weighted @ columns.T, weighted @ (sample.y - rest)
    identity = np.eye(len(directions))
    gram = gram * (1 + _RIDGE * identity) + np.finfo(float).tiny * identity
    values = solve(gram, pull)
    if bounds:  # those that cross a bound stay on it, and the rest make up for that
        low, high = (jnp.asarray(side)[np.array(program.linear)] for side in bounds)
        clipped = jnp.clip(values, low, high)
        is_free = clipped == values
        free_gram = jnp.where(jnp.outer(is_free, is_free), gram, identity)
        mend = solve(free_gram, jnp.where(is_free, pull - gram @ clipped, 0.0))
        values = jnp.clip(clipped + mend, low, high)
    return others + values @ directions, _loss(program, sample, rest + values @ columns)


def _step(
    program: Program,
    sample: Sample,
    bounds: Bounds | None,
    params: Array,
    value: Array,
    state: LMState,
) -> tuple[Array, Any]:
    loss_of = partial(_loss, program, sample)
    is_linear = np.isin(np.arange(len(params)), program.linear)
    prediction, slopes = _linearized(program, sample.x, params, np.eye(len(params)))

    def tangent(at: Array) -> Array:
        return prediction + (at - params) @ slopes

    def undamped(at: Array) -> GaussNewton:
        y = jnp.asarray(sample.y)
        found = gauss_newton(program.shape, tangent, loss_of, at, y, sample.shares)
        # With an endless effect a parameter feels no damping, as befits one that is solved for.
        return found._replace(effects=jnp.where(is_linear, jnp.inf, found.effects))

    step, after = lm().update(
        slopes @ jax.grad(loss_of)(prediction),
        state,
        params,
        value=value,
        value_fn=lambda at: _projected(program, sample, bounds, jax.lax.stop_gradient(at))[1],
        gauss_newton_fn=undamped,
        is_smooth=False,  # the last digits are left to training, so no slopes are needed
        bounds=bounds,
    )
    return params + step, after


@compiled(static=1, is_brief=lambda *arguments: True)
def _descend(
    program: Program, points: Floats, sample: Sample, bounds: Bounds | None, steps: int
) -> tuple[Array, Array]:
    project = jax.vmap(partial(_projected, program, sample, bounds))
    step_all = jax.vmap(partial(_step, program, sample, bounds))

    def is_unfinished(state: _State) -> Array:
        return (state.step <= steps) & (state.step - state.last_gain <= _PATIENCE)

    def advance(state: _State) -> _State:
        # The first pass only projects, so that the program holds that code once.
        moved, damping = jax.lax.cond(
            state.step > 0,
            lambda: step_all(state.points, state.losses, state.damping),
            lambda: (state.points, state.damping),
        )
        moved, losses = project(moved)
        losses = jnp.where(jnp.isfinite(losses), losses, jnp.inf)
        has_gained = losses.min() + _PROGRESS * jnp.abs(losses.min()) < state.losses.min()
        last_gain = jnp.where(has_gained, state.step, state.last_gain)
        return _State(moved, losses, damping, state.step + 1, last_gain)

    zero, unknown = jnp.zeros((), int), jnp.full(len(points), jnp.inf)
    damping: Any = jax.vmap(lm().init)(points)
    first = _State(jnp.asarray(points), unknown, damping, zero, zero)
    last = jax.lax.while_loop(is_unfinished, advance, first)
    return last.points, last.losses


@compiled(static=1)
def _predict(model: Function, points: Floats, x: Floats) -> tuple[Array]:
    return (jax.vmap(model, (0, None))(points, x),)


def _in_lanes(call: Callable[[Floats], tuple[Array, ...]], points: LaneParams) -> list[Floats]:
    count, size = points.shape
    filled = np.resize(points, (count + -count % LANES, size))
    outputs = [call(lanes) for lanes in filled.reshape(-1, LANES, size)]
    return [np.concatenate(parts)[:count] for parts in zip(*outputs)]


@dataclass(frozen=True)
class Landscape:
    """A loss over the parameters, on the rows that the search reads."""

    program: Program
    sample: Sample
    bounds: Bounds | None

    def descend(self, points: LaneParams, steps: int) -> tuple[LaneParams, PerLane]:
        """Where the points end, and their losses; infinite where there is none."""
        ended, losses = _in_lanes(
            lambda lanes: _descend(self.program, lanes, self.sample, self.bounds, steps), points
        )
        return ended, losses

    def predict(self, points: LaneParams, x: Floats | None = None) -> Floats:
        """(points, rows)"""
        at = self.sample.x if x is None else x
        return _in_lanes(lambda lanes: _predict(self.program.model, lanes, at), points)[0]

    def rounding(self, points: LaneParams) -> PerLane:
        """How far each point's last digits move its predictions, as a share of their spread."""
        fitted = self.predict(points)
        shifts = self.predict(points * (1 + _LAST_DIGITS)) - fitted
        return np.nan_to_num(shifts.std(axis=1) / fitted.std(axis=1), posinf=0.0)

    def clip(self, points: LaneParams) -> LaneParams:
        return np.clip(points, *self.bounds) if self.bounds else points
