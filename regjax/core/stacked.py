"""Values and derivatives of many small fits at once, compiled. Each lane has rows of its own."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.arrays import LaneParams
from regjax.core.compiled import compiled
from regjax.core.geometry import Function, Sample, row_slopes, weighted_loss
from regjax.core.reweighting import Shape, linearize, row_derivatives

_OWN_ROWS = Sample(0, 0, 0, None)  # type: ignore[arg-type]


class Functions(NamedTuple):
    """What a compile depends on."""

    model: Function
    loss: Function
    shape: Shape
    is_brief: bool  # whether there is too little work to pay for optimizing the programs


def _is_brief(functions: Functions, *arrays: object) -> bool:
    return functions.is_brief


@compiled(static=1, is_brief=_is_brief)
def evaluate(functions: Functions, points: LaneParams, sample: Sample) -> tuple[Array, Array]:
    """The predictions, and their losses."""

    def at(params: Array, own: Sample) -> tuple[Array, Array]:
        prediction = functions.model(params, own.x)
        return prediction, weighted_loss(functions.loss, own, prediction)

    return jax.vmap(at, (0, _OWN_ROWS))(jnp.asarray(points), sample)


@compiled(static=1, is_brief=_is_brief)
def expand(functions: Functions, points: LaneParams, sample: Sample) -> tuple[object, ...]:
    """The predictions and the Jacobian; a smooth loss's Hessian; and what a user's loss does."""
    model, loss, shape, _ = functions

    def at(params: Array, own: Sample) -> tuple[object, ...]:
        def predict(moved: Array) -> Array:
            return model(moved, own.x)

        prediction, jacobian = linearize(predict, params, np.eye(len(params)))
        hessian = of_rows = None
        if shape is not Shape.KINKED:
            hessian = jax.hessian(lambda moved: weighted_loss(loss, own, predict(moved)))(params)
        if shape is Shape.UNKNOWN:
            derivatives = row_derivatives(partial(row_slopes, loss, own), prediction)
            of_rows = weighted_loss(loss, own, prediction), *derivatives
        return prediction, jacobian, hessian, of_rows

    return jax.vmap(at, (0, _OWN_ROWS))(jnp.asarray(points), sample)
