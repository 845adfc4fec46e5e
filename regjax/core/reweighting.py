"""Approximates any loss near a point by a weighted sum of squares.

Each row's loss is replaced by a parabola with the same slope, as in iteratively reweighted least
squares (IRLS). The parabolas' curvatures are the weights of the Gauss-Newton matrix.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.numerics.arrays import Floats

# A function from the predictions to the derivative of each row's own loss, which is 0 for padding.
Slopes = Callable[[Array], Array]

_GROWTH = 4.0  # each distance that `_secants` tries is this many times the last
_MAX_TRIES = 64  # that many distances cover 38 decades
_NEAREST = 1e-3  # the first distance, as a share of the smallest plausible size of a prediction
_TOUCHING = 1e-13  # a residual counts as at least this share of the mean absolute residual


class LossShape(Enum):
    """What is known of a loss, which decides how a row's curvature is found."""

    QUADRATIC = auto()
    KINKED = auto()  # a function of the residual that is straight far from 0
    UNKNOWN = auto()  # any other loss, which must be smooth


def row_derivatives(slopes_at: Slopes, prediction: Array) -> tuple[Array, Array]:
    """Compute each row's slope, and the absolute value of its curvature.

    The curvatures come from one product of the Hessian with random signs, as in Hutchinson's
    estimate of a diagonal. That is exact if each row's loss depends on its own prediction alone,
    and is still an estimate of the diagonal for a loss that ties its rows together.
    """
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(prediction))
    slopes, curvatures = jax.jvp(slopes_at, (prediction,), (signs,))
    return slopes, jnp.abs(curvatures)


def _secants(slopes_at: Slopes, prediction: Array, y: Array, slopes: Array) -> Array:
    """Estimate each row's mean curvature over the distance downhill that halves its slope.

    That is |slope| / (2 × distance), and the distance is found by trying ever longer ones. Far from
    the data a robust loss is straight, and its true curvature there would call for an endless step.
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
    """Compute each row's slope, and the curvature of a parabola that can stand for its loss.

    A quadratic loss has its own curvature. A kinked one gets the IRLS weight |slope| / |residual|.
    Any other gets the larger of its own curvature and that of a secant.
    """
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
    """The Gauss-Newton matrix, with the sums that size the damping of a step.

    Each field is a sum over rows, weighted by each row's share of the loss, so the values of blocks
    of rows add up. J is the Jacobian of the predictions.
    """

    matrix: Array  # Jᵀ curvature J, which stands for the Hessian
    misfit: Array  # slope² / curvature: twice what a perfect fit would gain
    distance: Array  # (slope / curvature)²: the squared distance to each parabola's minimum
    effects: Array  # J², for each parameter: how strongly it moves the predictions


def linearize(
    predict: Callable[[Array], Array], params: Array, along: Floats
) -> tuple[Array, Array]:
    """Compute the predictions, and their derivative along each row of `along`.

    The derivatives have the shape (directions, rows). An optimization barrier keeps XLA from
    computing both again at each use.
    """

    def slope(direction: Floats) -> tuple[Array, Array]:
        return jax.jvp(predict, (params,), (direction,))

    return jax.lax.optimization_barrier(jax.vmap(slope, out_axes=(None, 0))(along))


def gauss_newton(
    shape: LossShape,
    prediction: Array,
    jacobian: Array,
    loss_of: Callable[[Array], Array],
    y: Array,
    shares: Array,
) -> GaussNewton:
    """Build the Gauss-Newton matrix from the predictions and their Jacobian (parameters, rows).

    `loss_of(prediction)` must be the sum of each row's loss times its entry in `shares`.
    """

    def slopes_at(prediction: Array) -> Array:
        return jax.grad(loss_of)(prediction) / jnp.where(shares > 0, shares, 1.0)

    slopes, curvatures = reweighted(shape, slopes_at, prediction, y)
    newton_steps = jnp.where(curvatures > 0, slopes / curvatures, 0.0)
    return GaussNewton(
        matrix=(jacobian * (shares * curvatures)[None]) @ jacobian.T,
        misfit=jnp.sum(shares * slopes * newton_steps),
        distance=jnp.sum(shares * newton_steps**2),
        effects=jacobian**2 @ shares,
    )
