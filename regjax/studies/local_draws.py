"""The bootstrap's draws of a custom model or loss, which descend side by side from the optimum."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import numpy as np
from jax import Array

from regjax.arrays import Flags, Floats, LaneParams, Params, PerLane, Square
from regjax.config.groups import function_name
from regjax.config.options import Scaling
from regjax.core.compiled import compiled
from regjax.core.geometry import Function, Sample
from regjax.core.loop import mean_loss
from regjax.errors import InputError
from regjax.exact.design import DEPENDENT
from regjax.exact.losses import ExactLoss
from regjax.exact.plateaus import FLAT
from regjax.exact.point import EPS, whitening
from regjax.exact.reweighted import DrawWeights, linearized_steps
from regjax.models.curve import Curve
from regjax.prepare.factor import factor
from regjax.prepare.surface import Surface, make_surface
from regjax.prepare.whiten import coordinates
from regjax.problem import Problem
from regjax.spread import typical_size

_MOST_STEPS = 100  # a handful are usual, so a draw that needs more is running away
_HALVINGS = 30
_SETTLED = 1e-3  # in standard errors: a step this short is the last
_KINKED_SETTLED = 1e-4  # and one that promises this share of a typical row's loss
_ROUNDING = 100 * EPS  # of the sizes summed in a prediction


def _loss_of_draw(model: Function, loss: Function, sample: Sample) -> Function:
    def value(params: Array, weights: Array) -> Array:
        return mean_loss(loss, model(params, sample.x), sample.y, weights, sample.loss_settings)

    return value


@compiled(static=2)
def _losses(
    model: Function, loss: Function, sample: Sample, points: LaneParams, weights: DrawWeights
) -> Array:
    return jax.vmap(_loss_of_draw(model, loss, sample))(points, weights)


@compiled(static=2)
def _derivatives(
    model: Function, loss: Function, sample: Sample, points: LaneParams, weights: DrawWeights
) -> tuple[Array, Array]:
    gradient = jax.grad(_loss_of_draw(model, loss, sample))
    return jax.vmap(gradient)(points, weights), jax.vmap(jax.jacfwd(gradient))(points, weights)


@compiled(static=1)
def _linearize(model: Function, x: Floats, points: LaneParams) -> tuple[Array, Array]:
    return jax.vmap(lambda at: (model(at, x), jax.jacfwd(model)(at, x)))(points)


class _Proposal(NamedTuple):
    """For the draws that are still moving."""

    steps: LaneParams  # NaN where there is none
    is_last: Flags


def _finite_or_zero(matrices: Annotated[Floats, "draws m n"]) -> Floats:
    return np.where(np.isfinite(matrices).all(axis=(1, 2), keepdims=True), matrices, 0.0)


@dataclass(frozen=True)
class _Descent:
    surface: Surface  # whose `init` is the optimum
    kinked: ExactLoss | None  # the loss, if it has kinks
    frame: Square  # a step of 1 in it moves the predictions by a root mean square of 1
    noise: float  # how far a typical row pulls its prediction
    rounding: float  # of a prediction

    def __call__(self, weights: DrawWeights) -> LaneParams:
        """Each draw's distance from the optimum; NaN if it does not settle."""
        padding = len(self.surface.fast.sample.y) - self.surface.count
        weights = np.pad(weights, ((0, 0), (0, padding)))
        points = np.tile(self.surface.init, (len(weights), 1))
        ends = np.full_like(points, np.nan)
        is_moving = np.ones(len(points), bool)
        propose = self._linear_programs if self.kinked else self._newton
        for _ in range(_MOST_STEPS):
            steps, is_last = np.zeros_like(points), np.zeros_like(is_moving)
            steps[is_moving], is_last[is_moving] = propose(points, weights, is_moving)
            ends[is_last] = points[is_last] + steps[is_last]
            is_moving &= ~is_last & np.isfinite(steps).all(axis=1)
            points, is_moving = self._line_search(points, steps, weights, is_moving)
            if not is_moving.any():
                break
        return ends - self.surface.init

    def _losses(self, points: LaneParams, weights: DrawWeights) -> PerLane:
        return np.asarray(_losses(*self.surface.fast, points, weights))

    def _line_search(
        self, points: LaneParams, steps: LaneParams, weights: DrawWeights, is_moving: Flags
    ) -> tuple[LaneParams, Flags]:
        """Halve each step until the loss falls. Gives the new points, and which have moved."""
        before, is_waiting = self._losses(points, weights), is_moving
        for halvings in range(_HALVINGS):
            if not is_waiting.any():
                break
            tried = points + steps / 2**halvings
            has_fallen = is_waiting & (self._losses(tried, weights) <= before)
            points = np.where(has_fallen[:, None], tried, points)
            is_waiting = is_waiting & ~has_fallen
        return points, is_moving & ~is_waiting

    def _newton(self, points: LaneParams, weights: DrawWeights, is_moving: Flags) -> _Proposal:
        """Where the loss curves downwards, the curvature's size makes the step go downhill."""
        found = _derivatives(*self.surface.fast, points, weights)
        gradients, hessians = (np.asarray(each)[is_moving] for each in found)
        curvatures, axes = np.linalg.eigh(_finite_or_zero(self.frame.T @ hessians @ self.frame))
        slopes = np.vecmat(gradients @ self.frame, axes)
        steps = -np.matvec(axes, slopes / np.abs(curvatures))
        is_minimum = curvatures[:, 0] > FLAT * curvatures[:, -1]
        negligible = _SETTLED * self.noise / np.sqrt(self.surface.count) + self.rounding
        is_short = np.linalg.norm(steps, axis=1) <= negligible
        return _Proposal(steps @ self.frame.T, is_minimum & is_short)

    def _linear_programs(
        self, points: LaneParams, weights: DrawWeights, is_moving: Flags
    ) -> _Proposal:
        """Gauss-Newton: the exact fit of each draw's linearized model."""
        assert self.kinked
        loss, (model, _, sample), rows = self.kinked, self.surface.fast, self.surface.count
        found = (*_linearize(model, sample.x, points), weights)
        fitted, jacobians, weights = (np.asarray(each)[is_moving, :rows] for each in found)
        r = self.surface.written.sample.y - fitted
        q = _finite_or_zero(self.frame.T @ jacobians.mT)
        squares = np.linalg.eigvalsh(q @ q.mT)
        is_determined = squares[:, 0] > DEPENDENT**2 * squares[:, -1]

        steps = np.full(q.shape[:2], np.nan)
        if is_determined.any():
            steps[is_determined] = linearized_steps(
                q[is_determined], r[is_determined], loss, weights[is_determined], self.noise
            )
        promised = np.vecdot(weights, loss.each(r) - loss.each(r - np.vecmat(steps, q)))
        typical = loss.mean(np.array([-self.noise, self.noise]))
        is_last = promised <= _KINKED_SETTLED * typical
        is_last |= np.linalg.norm(steps, axis=1) <= self.rounding
        # Where the fit is all but tied, a step that promises nothing can still be a long one.
        steps[is_last] = 0.0
        return _Proposal(steps @ self.frame.T, is_last)


def _descent(problem: Problem, surface: Surface) -> _Descent:
    optimum: Params = surface.init
    fitted, jacobian = surface.predict(optimum), surface.jacobian(optimum)
    rounding = _ROUNDING * float(np.mean(np.abs(fitted) + np.abs(jacobian) @ np.abs(optimum)))
    kinked = None
    if slope := problem.loss.slope:
        noise = typical_size(problem.data.y - fitted, rounding)
        kinked = ExactLoss(*slope) if problem.loss.is_kinked else None
    else:
        _, _, slopes, curvatures = surface.derivatives(optimum)
        noise = float(np.abs(slopes).mean() / curvatures.mean())
    return _Descent(surface, kinked, whitening(jacobian), noise or rounding, rounding)


def local_solver(problem: Problem, curve: Curve) -> Callable[[DrawWeights], LaneParams]:
    """It gives each draw's distance from `curve.exact`, or NaN. JAX must be in float64."""
    linear = coordinates(factor(problem), Scaling.WHITEN) if curve.basis else None
    optimum = linear.of_weights(curve.exact) if linear else curve.exact
    surface = make_surface(problem, linear, optimum, from_zeros=False)
    if not (surface.is_rowwise or problem.loss.slope):
        raise InputError(
            f"The bootstrap weighs rows, so {function_name(problem.loss.function)} must be a mean "
            "of one loss a row, and neither it nor the model may mix rows. Use bootstrap=0."
        )
    to_weights = linear.scale * linear.mix.T if linear else np.eye(len(optimum))

    def solve(weights: DrawWeights) -> LaneParams:
        with np.errstate(all="ignore"):  # a draw may go where the functions have no value
            return descend(weights) @ to_weights

    with np.errstate(all="ignore"):
        try:
            descend = _descent(problem, surface)
        except np.linalg.LinAlgError:  # a parameter has no effect, so no draw is determined
            return lambda weights: np.full((len(weights), len(optimum)), np.nan)
    return solve
