"""What `in_tiles` runs on many small fits at once. Each lane has rows of its own."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.core.geometry import Function, Sample, row_slopes, weighted_loss
from regjax.core.loop import Chunk, Lanes, OptimizerState, Program, take_steps
from regjax.core.reweighting import LossShape, linearize, row_derivatives
from regjax.numerics.arrays import Indices, LaneParams, PerLane

Points = tuple[Array, Array, Array, Array | None]  # each lane's parameters, x, y and weights


class StackedFunctions(NamedTuple):
    model: Function
    loss: Function
    shape: LossShape


def evaluate(
    functions: StackedFunctions, points: Points, settings: Mapping[str, float]
) -> tuple[Array, Array]:
    """The predictions, and their losses."""

    def at(params: Array, *rows: np.ndarray) -> tuple[Array, Array]:
        own = Sample(rows[0], rows[1], rows[2], settings)
        prediction = functions.model(params, own.x)
        return prediction, weighted_loss(functions.loss, own, prediction)

    return jax.vmap(at)(*points)  # type: ignore[arg-type]


def flat_loss(functions: StackedFunctions, points: Points, settings: Mapping[str, float]) -> Array:
    """The loss of predicting one level for every row. The levels stand in for the parameters."""
    flat = functions._replace(model=lambda level, x: jnp.full(x.shape[-1], level))
    return evaluate(flat, points, settings)[1]


def expand(
    functions: StackedFunctions, points: Points, settings: Mapping[str, float]
) -> tuple[object, ...]:
    """The predictions and the Jacobian; a smooth loss's Hessian; and what a user's loss does."""
    model, loss, shape = functions

    def at(params: Array, *rows: np.ndarray) -> tuple[object, ...]:
        own = Sample(rows[0], rows[1], rows[2], settings)

        def predict(moved: Array) -> Array:
            return model(moved, own.x)

        prediction, jacobian = linearize(predict, params, np.eye(len(params)))
        hessian = None
        of_rows: tuple[Array, ...] = ()
        if shape is not LossShape.KINKED:
            hessian = jax.hessian(lambda moved: weighted_loss(loss, own, predict(moved)))(params)
        if shape is LossShape.UNKNOWN:
            derivatives = row_derivatives(partial(row_slopes, loss, own), prediction)
            of_rows = weighted_loss(loss, own, prediction), *derivatives
        return prediction, jacobian, hessian, *of_rows

    return jax.vmap(at)(*points)  # type: ignore[arg-type]


class Summary(NamedTuple):
    """A chunk of steps. A score is that of where a lane stood before a step."""

    params: LaneParams  # after them all
    state: OptimizerState
    gradient: LaneParams  # at the last step
    first_score: PerLane
    last_score: PerLane
    last_params: LaneParams
    best_score: PerLane
    best_params: LaneParams
    best_step: Indices


def summary(program: Program, lanes: Lanes, chunk: Chunk) -> Summary:
    """The loop, with only as much of its record as stopping needs."""
    found = take_steps(program, lanes, chunk)
    taken = found._replace(taken=program.span).steps(len(lanes.params))
    # The loop leaves off early only once no lane is finite.
    is_known = (jnp.arange(program.span) < found.taken)[:, None] & ~jnp.isnan(taken.scores)
    scores, last = jnp.where(is_known, taken.scores, jnp.inf), chunk.steps - 1
    best = scores.argmin(axis=0)
    best_params = jnp.take_along_axis(taken.params, best[None, :, None], axis=0)[0]
    last_params = taken.params[found.taken - 1]
    return Summary._make(
        [
            found.params,
            found.state,
            found.gradient,
            scores[0],
            scores[last],
            last_params,
            scores.min(axis=0),
            best_params,
            best,
        ]
    )
