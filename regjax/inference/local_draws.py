"""Solves the bootstrap's draws of a custom model or loss.

The draws are a stack of fits that share their rows and differ in their weights. The reference
polishes them side by side from the optimum, as it does groups, but only to a small part of a
standard error.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regjax.config.groups import function_name
from regjax.config.options import Scaling
from regjax.core import stacked
from regjax.core.compiled import compiled
from regjax.core.geometry import Sample
from regjax.core.lanes import in_lanes
from regjax.errors import InputError
from regjax.exact.bounds import Box
from regjax.exact.kinked.reweighted import DrawWeights
from regjax.exact.local.effort import Effort, Precision
from regjax.exact.local.polish import polish
from regjax.exact.local.sizes import y_sizes
from regjax.exact.local.stack import Expansion, Objectives
from regjax.exact.losses import exact_form
from regjax.models.curve import Curve
from regjax.numerics.arrays import Floats, Indices, LaneParams, PerLane
from regjax.numerics.spread import typical_size
from regjax.numerics.stacks import take
from regjax.numerics.tolerances import EPS
from regjax.prepare.factor import factor
from regjax.prepare.surface import LossSurface, make_surface
from regjax.prepare.whiten import coordinates
from regjax.problem import Problem

# A handful of steps are usual, so a draw that needs more than these is running away.
_EFFORT = Effort(steps=100, halvings=30, corrections=2)
_SHORT_MOVE = 1e-3  # in standard errors: a move this short does not matter
_LEAST_GAIN = 1e-5  # of a typical row's loss, where a step of one standard error gains about 1
_PREDICTION_ERROR = 100 * EPS  # of the sizes summed in a prediction


@compiled(static=2)
def _on_shared_rows(
    program: Callable[..., Any],
    functions: stacked.StackedFunctions,
    sample: Sample,
    params: Floats,
    weights: DrawWeights,
) -> Any:
    """Run a program of `stacked` with the same x and y in every lane."""
    x, y = (jnp.broadcast_to(each, (len(params), *each.shape)) for each in (sample.x, sample.y))
    return program(functions, (params, x, y, weights), sample.loss_settings)


def _linearize(*arguments: Any) -> tuple[object, ...]:
    """Give only the predictions and the Jacobian, which leads to Gauss and Newton's steps.

    A draw starts a standard error from its optimum. From there Newton's step can leap over a pole.
    """
    return stacked.expand(*arguments)[:2]


def _objectives(problem: Problem, surface: LossSurface, weights: DrawWeights) -> Objectives:
    """Describe a batch of draws to the reference."""
    (model, loss_function, sample), (draws, count) = surface.fast, weights.shape
    functions = stacked.StackedFunctions(model, loss_function, problem.loss.shape)
    loss = exact_form(problem.loss)
    padded = np.pad(weights, ((0, 0), (0, len(sample.y) - count)))

    def by_jax(program: Callable[..., Any], fits: Indices, params: Floats) -> Any:
        """Every call is as wide as the batch, so that one compile serves."""

        def call(lanes: tuple[Floats, DrawWeights]) -> Any:
            return _on_shared_rows(program, functions, sample, *lanes)

        return in_lanes(call, (params, padded[fits]), draws)

    def evaluate(fits: Indices, params: LaneParams) -> tuple[Floats, PerLane]:
        fitted, losses = by_jax(stacked.evaluate, fits, params)
        return fitted[:, :count], losses

    def expand(fits: Indices, params: LaneParams) -> Expansion:
        found = Expansion(*by_jax(_linearize if loss else stacked.expand, fits, params))
        by_row = found._replace(hessian=None, loss=None)
        unpadded: Expansion = jax.tree.map(lambda each: each[..., :count], by_row)
        return unpadded._replace(hessian=found.hessian, loss=found.loss)

    y, even = problem.data.y[None], np.full((1, count), 1 / count)
    return Objectives(
        y=np.broadcast_to(y, weights.shape),
        shares=weights / weights.sum(axis=1, keepdims=True),
        even_shares=np.broadcast_to(even, weights.shape),
        evaluate=evaluate,
        expand=expand,
        flat_loss=lambda fits, levels: by_jax(stacked.flat_loss, fits, levels),
        loss=loss,
        # No draw is judged by its gap, so the sizes of the unweighted rows serve them all.
        y_sizes=loss and take(y_sizes(loss, y, even, even), np.zeros(draws, np.intp)),
        box=Box.open(len(surface.init)),  # draws may cross a bound; the intervals are cut off there
        is_linear=surface.is_linear,
    )


def _precision(problem: Problem, surface: LossSurface) -> Precision:
    """Work out how small a gain and a move are negligible beside the standard errors."""
    optimum, count = surface.init, surface.count
    fitted, jacobian = surface.predict(optimum), surface.jacobian(optimum)
    summed_sizes = np.abs(fitted) + np.abs(jacobian) @ np.abs(optimum)
    rounding = _PREDICTION_ERROR * float(np.mean(summed_sizes))
    # The noise is how far a typical row pulls its prediction.
    if loss := exact_form(problem.loss):
        noise = typical_size(problem.data.y - fitted, rounding) or rounding
        typical_loss = loss.mean(np.array([-noise, noise]))
    else:
        _, _, slopes, curvatures = surface.derivatives(optimum)
        noise = float(np.abs(slopes).mean() / curvatures.mean()) or rounding
        typical_loss = float(curvatures.mean()) * noise**2 / 2
    # A move of one standard error shifts the predictions by a vector as long as the noise.
    metric = np.linalg.qr(jacobian, mode="r") / (_SHORT_MOVE * noise + rounding * np.sqrt(count))
    return Precision(_LEAST_GAIN * typical_loss / count, metric)


def local_solver(problem: Problem, curve: Curve) -> Callable[[DrawWeights], LaneParams]:
    """Make the function that gives each draw's distance from `curve.exact`.

    That is NaN for a draw whose optimum is not confirmed. JAX must be in float64.
    """
    linear = coordinates(factor(problem), Scaling.WHITEN) if curve.basis else None
    optimum = linear.of_weights(curve.exact) if linear else curve.exact
    surface = make_surface(problem, linear, optimum, from_zeros=False)
    if not (surface.is_rowwise or problem.loss.is_analytic):
        raise InputError(
            f"The bootstrap weighs rows, so {function_name(problem.loss.function)} must be a mean "
            "of one loss a row, and neither it nor the model may mix rows. Use bootstrap=0."
        )
    to_weights = linear.scale * linear.mix.T if linear else np.eye(len(optimum))
    with np.errstate(all="ignore"):  # a loss without curvature has no noise to measure
        effort = _EFFORT._replace(precision=_precision(problem, surface))

    def solve(weights: DrawWeights) -> LaneParams:
        draws, starts = np.arange(len(weights)), np.tile(optimum, (len(weights), 1))
        optima = polish(_objectives(problem, surface, weights), draws, starts, effort).optima
        return np.where(optima.is_confirmed[:, None], optima.params - optimum, np.nan) @ to_weights

    return solve
