"""The shape of a custom fit's loss about a point, from which training takes its coordinates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.core.compiled import compiled
from regjax.core.loop import mean_loss

_GROWTH = 4.0  # of the distance at which the slopes are tried
_MAX_TRIES = 64  # which covers 38 decades


class Sample(NamedTuple):
    """The rows of a custom fit, perhaps with copies of the last as padding."""

    x: Any  # (columns, rows)
    y: Any
    mask: Any  # False for padding; None if there is none
    loss_settings: dict[str, float]

    @property
    def shares(self) -> Array:
        """Each row's share of a mean."""
        counted = jnp.ones(len(self.y)) if self.mask is None else 1.0 * self.mask
        return counted / counted.sum()


def sample_loss(loss: Callable[..., Array], sample: Sample, prediction: Array) -> Array:
    """The mean over the real rows."""
    padded = mean_loss(loss, prediction, sample.y, sample.mask, **sample.loss_settings)
    return padded if sample.mask is None else padded / jnp.mean(sample.mask, dtype=float)


def row_derivatives(
    loss: Callable[..., Array], sample: Sample, prediction: Array
) -> tuple[Array, Array]:
    """The slope of each row's loss by its prediction, and the size of its curvature.

    Random signs pick out the Hessian's diagonal, even from a loss that ties its rows together.
    """
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(prediction))
    gradient = jax.grad(lambda at: sample_loss(loss, sample, at))
    slopes, curvatures = jax.jvp(gradient, (prediction,), (signs,))
    rows = 1 / sample.shares[0]
    return rows * slopes, rows * jnp.abs(curvatures)


def _secants(loss: Callable[..., Array], sample: Sample, prediction: Array, slopes: Array) -> Array:
    """Each row's mean curvature over the distance that halves its slope.

    Far from the data a robust loss is straight, and its curvature on the spot calls for an endless step.
    """
    gradient = jax.grad(lambda at: sample_loss(loss, sample, at) / sample.shares[0])

    def further(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        tries, distance, halved_at = state
        left = gradient(prediction - jnp.sign(slopes) * distance) / slopes
        halved_at = jnp.where(left > 0.5, halved_at, jnp.minimum(halved_at, distance))
        return tries + 1, distance * _GROWTH, halved_at

    sizes = jnp.array([jnp.abs(prediction).mean(), jnp.abs(sample.y).mean(), 1.0])
    nearest = 1e-3 * jnp.min(
        jnp.where(sizes > 0, sizes, 1.0)
    )  # under any likely unit of the predictions
    start = (jnp.zeros((), int), nearest, jnp.full_like(slopes, jnp.inf))
    halved_at = jax.lax.while_loop(
        lambda state: (state[0] < _MAX_TRIES) & jnp.isinf(state[2]).any(), further, start
    )[2]
    return jnp.abs(slopes) / (2 * halved_at)


class Geometry(NamedTuple):
    """Near the point, the loss's Hessian is about `gram` × 2 `unit` / `spread`²."""

    gradient: Any
    gram: Any  # the mean of JᵀJ over the rows, each weighted by its share of the curvature
    misfit: Any  # the mean squared distance of the predictions from where the loss pulls them
    spread: Any  # of the predictions
    unit: Any  # the loss of moving the fit by that much


@compiled(static=2)
def survey(
    model: Callable[..., Array],
    loss: Callable[..., Array],
    points: Any,
    sample: Sample,
    sizes: tuple[float, float] | None,
) -> Geometry:
    """At each of the (runs, parameters) points. A loss of the residual has `sizes`: its spread and unit."""

    def at(params: Array) -> Geometry:
        prediction, jacobian = model(params, sample.x), jax.jacfwd(model)(params, sample.x)
        shares = sample.shares
        gradient = jax.grad(lambda moved: sample_loss(loss, sample, moved))(prediction) @ jacobian
        if sizes:
            misfit = shares @ (sample.y - prediction) ** 2
            return Geometry(gradient, (jacobian * shares[:, None]).T @ jacobian, misfit, *sizes)
        slopes, curvatures = row_derivatives(loss, sample, prediction)
        curvatures = jnp.fmax(curvatures, _secants(loss, sample, prediction, slopes))
        curvature = shares @ curvatures
        misfit, shares = shares @ (slopes / curvature) ** 2, shares * curvatures / curvature
        variance = shares @ (prediction - shares @ prediction) ** 2 + misfit
        gram = (jacobian * shares[:, None]).T @ jacobian
        return Geometry(gradient, gram, misfit, jnp.sqrt(variance), curvature * variance / 2)

    return jax.vmap(at)(points)
