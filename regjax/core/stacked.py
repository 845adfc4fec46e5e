"""What `in_tiles` runs on many small fits at once. Each lane has rows of its own."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.core import geometry
from regjax.core.geometry import Function, Geometry, LossSizes, Sample, row_slopes, weighted_loss
from regjax.core.loop import Chunk, Lanes, Program, take_steps
from regjax.core.reweighting import LossShape, linearize, row_derivatives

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
    """Return the fields of the reference's `Expansion` at each point, in their order.

    They are the predictions, the Jacobian, and the Hessian, which is None under a kinked loss. A
    loss without a `Slope` adds its value, and each row's slope and curvature.
    """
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


def survey(
    functions: StackedFunctions,
    lanes: tuple[Points, LossSizes | None],
    settings: Mapping[str, float],
) -> Geometry:
    """Measure the geometry of each lane's loss at its own point, as a single fit does."""

    traceable = inspect.unwrap(geometry.survey)  # since this is compiled as a whole

    def at(point: Points, sizes: LossSizes | None) -> Geometry:
        own = Sample._make([*point[1:], settings])
        found = traceable(functions.model, functions.loss, point[0][None], own, sizes)
        return Geometry._make(each[0] for each in found)

    return jax.vmap(at)(*lanes)


def steps_by_lane(program: Program, lanes: Lanes, chunk: Chunk) -> tuple[object, ...]:
    """Run the loop. Return the fields of `Advanced` after `taken`, each with the lane first.

    The loop leaves off early only once no lane is finite, so `taken` is not needed.
    """
    found = take_steps(program, lanes, chunk)
    return found.params, found.state, found.gradient, found.is_going, found.record.swapaxes(0, 1)
