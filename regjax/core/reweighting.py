"""Any loss as a weighted sum of squares near a point: each row's slope, and a curvature for it."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.numerics.arrays import Floats

Slopes = Callable[[Array], Array]  # of each row's own loss, by its prediction; 0 for padding

_GROWTH = 4.0  # of the distance at which the slopes are tried
_MAX_TRIES = 64  # which covers 38 decades
_NEAREST = 1e-3  # the first distance, as a share of the least likely unit of the predictions
_TOUCHING = 1e-13  # a residual counts as at least this share of their mean size


class LossShape(Enum):
    """What is known of a loss."""

    QUADRATIC = auto()
    KINKED = auto()  # and a function of the residual
    UNKNOWN = auto()  # but smooth


def row_derivatives(slopes_at: Slopes, prediction: Array) -> tuple[Array, Array]:
    """Each row's slope, and the size of its curvature.

    Random signs pick out the Hessian's diagonal, even from a loss that ties its rows together.
    """
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(prediction))
    slopes, curvatures = jax.jvp(slopes_at, (prediction,), (signs,))
    return slopes, jnp.abs(curvatures)


def _secants(slopes_at: Slopes, prediction: Array, y: Array, slopes: Array) -> Array:
    """Each row's mean curvature over the distance that halves its slope.

    Far from the data a robust loss is straight, and its curvature there calls for an endless step.
    """

    def is_unfinished(state: tuple[Array, Array, Array]) -> Array:
        tries, _, halved_at = state
        return (tries < _MAX_TRIES) & jnp.isinf(halved_at).any()

    def go_further(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        tries, distance, halved_at = state
        share_left = slopes_at(prediction - jnp.sign(slopes) * distance) / slopes
        halved_at = jnp.where(share_left > 0.5, halved_at, jnp.minimum(halved_at, distance))
        return tries + 1, distance * _GROWTH, halved_at

    likely_units = jnp.array([jnp.abs(prediction).mean(), jnp.abs(y).mean(), 1.0])
    nearest = _NEAREST * jnp.min(jnp.where(likely_units > 0, likely_units, 1.0))
    start = (jnp.zeros((), int), nearest, jnp.full_like(slopes, jnp.inf))
    _, _, halved_at = jax.lax.while_loop(is_unfinished, go_further, start)
    return jnp.abs(slopes) / (2 * halved_at)


def reweighted(
    shape: LossShape, slopes_at: Slopes, prediction: Array, y: Array
) -> tuple[Array, Array]:
    """Each row's slope, and the curvature of a parabola that may stand for its loss."""
    if shape is LossShape.KINKED:  # the parabola with its vertex at a residual of 0
        sizes = jnp.abs(y - prediction)
        least = _TOUCHING * sizes.mean() + jnp.finfo(float).tiny
        slopes, beside = slopes_at(prediction), slopes_at(y + least)
        at_zero = jnp.abs(beside) / least
        return slopes, jnp.where(sizes > least, jnp.abs(slopes) / sizes, at_zero)
    slopes, curvatures = row_derivatives(slopes_at, prediction)
    if shape is LossShape.QUADRATIC:
        return slopes, curvatures
    return slopes, jnp.fmax(curvatures, _secants(slopes_at, prediction, y, slopes))


class GaussNewton(NamedTuple):
    """Sums over rows, each by its share of the loss. Those of blocks of rows add up."""

    matrix: Array  # Jᵀ curvature J, which stands for the Hessian
    misfit: Array  # slope² / curvature: twice what a perfect fit would gain
    distance: Array  # (slope / curvature)²: how far each prediction is pulled
    effects: Array  # J², for each parameter


def linearize(
    predict: Callable[[Array], Array], params: Array, along: Floats
) -> tuple[Array, Array]:
    """The predictions and their slopes, behind a barrier, or XLA works them out at each use."""

    def slope(direction: Floats) -> tuple[Array, Array]:
        return jax.jvp(predict, (params,), (direction,))

    return jax.lax.optimization_barrier(jax.vmap(slope, out_axes=(None, 0))(along))


def gauss_newton(
    shape: LossShape,
    prediction: Array,
    by_parameter: Array,
    loss_of: Callable[[Array], Array],
    y: Array,
    shares: Array,
) -> GaussNewton:
    """`loss_of` the predictions is the sum of each row's loss times its share."""

    def slopes_at(prediction: Array) -> Array:
        return jax.grad(loss_of)(prediction) / jnp.where(shares > 0, shares, 1.0)

    slopes, curvatures = reweighted(shape, slopes_at, prediction, y)
    pulls = jnp.where(curvatures > 0, slopes / curvatures, 0.0)
    return GaussNewton(
        matrix=(by_parameter * (shares * curvatures)[None]) @ by_parameter.T,
        misfit=jnp.sum(shares * slopes * pulls),
        distance=jnp.sum(shares * pulls**2),
        effects=by_parameter**2 @ shares,
    )
