"""Compiled functions for the values and derivatives of a fit that has no closed form.

Training builds its preconditioner from `survey`. The local reference uses the rest.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from regjax.core.compiled import brief_if_small, compiled
from regjax.core.loop import mean_loss
from regjax.core.reweighting import LossShape, reweighted, row_derivatives
from regjax.core.rows import Numbers
from regjax.numerics.arrays import Floats, Indices, LaneParams, Params, PerLane, PerRow

Function = Callable[..., Array]


class Sample(NamedTuple):
    """The rows of a fit in one block. With a first axis more, it holds a stack of groups."""

    x: Annotated[Floats, "columns rows"]
    y: PerRow
    weights: PerRow | None  # 0 for padding; None if all are 1
    loss_settings: Mapping[str, float]

    def of(self, groups: Indices) -> "Sample":
        """Select these groups from a stack."""
        weights = None if self.weights is None else self.weights[groups]
        return Sample(self.x[groups], self.y[groups], weights, self.loss_settings)

    @property
    def shares(self) -> Array:
        """Each row's share of a mean."""
        weights = jnp.ones(len(self.y)) if self.weights is None else jnp.asarray(self.weights)
        return weights / weights.sum()


def weighted_loss(loss: Function, sample: Sample, prediction: Numbers) -> Array:
    """The mean loss of these predictions, weighted by the rows' weights."""
    mean = mean_loss(loss, prediction, sample.y, sample.weights, sample.loss_settings)
    return mean if sample.weights is None else mean / jnp.mean(sample.weights)


def row_slopes(loss: Function, sample: Sample, prediction: Array) -> Array:
    """The derivative of each row's own loss by its prediction; 0 for padding."""
    shares = sample.shares
    of_mean = jax.grad(lambda moved: weighted_loss(loss, sample, moved))(prediction)
    return of_mean / jnp.where(shares > 0, shares, 1.0)


@compiled(static=2, options=brief_if_small)
def evaluate(
    model: Function, loss: Function, params: Params, sample: Sample
) -> tuple[Array, Array]:
    """The predictions, and their loss."""
    prediction = model(params, sample.x)
    return prediction, weighted_loss(loss, sample, prediction)


@compiled(static=2, options=brief_if_small)
def gradient_of(model: Function, loss: Function, params: Params, sample: Sample) -> Array:
    return jax.grad(lambda at: weighted_loss(loss, sample, model(at, sample.x)))(params)


@compiled(static=1, options=brief_if_small)
def loss_of(loss: Function, prediction: PerRow, sample: Sample) -> Array:
    return weighted_loss(loss, sample, prediction)


@compiled(static=1, options=brief_if_small)
def jacobian(model: Function, params: Params, x: Floats) -> Array:
    return jax.jacfwd(model)(params, x)


@compiled(static=2, options=brief_if_small)
def derivatives(
    model: Function, loss: Function, params: Params, sample: Sample
) -> tuple[Array, Array, Array, Array]:
    """The gradient and the Hessian by the parameters, and each row's slope and curvature."""

    def gradient_twice(at: Array) -> tuple[Array, Array]:
        gradient = jax.grad(lambda inner: weighted_loss(loss, sample, model(inner, sample.x)))(at)
        return gradient, gradient

    hessian, gradient = jax.jacfwd(gradient_twice, has_aux=True)(params)
    return (
        gradient,
        hessian,
        *row_derivatives(partial(row_slopes, loss, sample), model(params, sample.x)),
    )


class LossSizes(NamedTuple):
    """The sizes that an analytic loss takes from y."""

    spread: float  # of the predictions
    unit: float  # the loss of moving the fit by that much


class Geometry(NamedTuple):
    """The shape of the loss near each lane's point.

    The Hessian there is about `gram` × 2 `unit` / `spread`².
    """

    gradient: LaneParams
    gram: Annotated[Floats, "lanes parameters parameters"]  # JᵀJ, by each row's share of curvature
    misfit: PerLane  # the mean squared distance of the predictions from where the loss pulls them
    spread: PerLane
    unit: PerLane


@compiled(static=2)
def survey(
    model: Function, loss: Function, points: LaneParams, sample: Sample, sizes: LossSizes | None
) -> Geometry:
    """Measure the gradient and the Gauss-Newton curvature of the loss at each lane's point.

    An analytic loss is given its `sizes`. For any other they are measured afresh at each point.
    """

    def at(params: Array) -> tuple[Numbers | float, ...]:
        prediction = model(params, sample.x)
        slopes_by_params = jax.jacfwd(model)(params, sample.x)
        shares = sample.shares
        gradient = (
            jax.grad(lambda moved: weighted_loss(loss, sample, moved))(prediction)
            @ slopes_by_params
        )

        def gram(shares: Array) -> Array:
            return (slopes_by_params * shares[:, None]).T @ slopes_by_params

        if sizes:
            return gradient, gram(shares), shares @ (sample.y - prediction) ** 2, *sizes
        slopes_at = partial(row_slopes, loss, sample)
        slopes, curvatures = reweighted(
            LossShape.UNKNOWN, slopes_at, prediction, jnp.asarray(sample.y)
        )
        curvature = shares @ curvatures
        misfit = shares @ (slopes / curvature) ** 2
        shares = shares * curvatures / curvature
        variance = shares @ (prediction - shares @ prediction) ** 2 + misfit
        return gradient, gram(shares), misfit, jnp.sqrt(variance), curvature * variance / 2

    return Geometry(*jax.vmap(at)(points))  # type: ignore[arg-type]
