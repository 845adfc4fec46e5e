"""The bootstrap's draws of a custom model or loss, which descend side by side from the optimum."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import numpy as np
from jax import Array

from regjax.config.groups import function_name
from regjax.config.options import Scaling
from regjax.core.compiled import compiled
from regjax.core.geometry import Function, Sample
from regjax.core.loop import mean_loss
from regjax.errors import InputError
from regjax.exact.kinked.reweighted import DrawWeights, linearized_steps
from regjax.exact.local.plateaus import FLAT
from regjax.exact.local.point import EPS, whitening
from regjax.exact.losses import ExactLoss, exact_form
from regjax.models.curve import Curve
from regjax.numerics.arrays import Flags, Floats, LaneParams, Params, PerLane, Square
from regjax.numerics.spread import typical_size
from regjax.numerics.stacks import DEPENDENT
from regjax.prepare.factor import factor
from regjax.prepare.surface import LossSurface, make_surface
from regjax.prepare.whiten import coordinates
from regjax.problem import Problem

_MOST_STEPS = 100  # a handful are usual, so a draw that needs more is running away
_HALVINGS = 30
_SETTLED = 1e-3  # in standard errors: a step this short is the last
_LEAST_PROMISE = 1e-5  # of a typical row's loss, where a step of one standard error gains about 1
_CORRECTIONS = 2  # each about squares the distance from the floor of a curved valley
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


@compiled(static=1)
def _extrapolate(model: Function, x: Floats, points: LaneParams, steps: LaneParams) -> Array:
    """The predictions after the steps, if the model were linear."""
    fitted, shifts = jax.jvp(jax.vmap(lambda at: model(at, x)), (points,), (steps,))
    return fitted + shifts


class _Proposal(NamedTuple):
    """For the draws that are still moving."""

    steps: LaneParams  # NaN where there is none
    is_last: Flags


class _Linearized(NamedTuple):
    """A step of s @ frame moves each draw's predictions by s @ q."""

    fitted: Annotated[Floats, "draws rows"]
    q: Annotated[Floats, "draws parameters rows"]  # orthogonal, and of mean square 1
    frame: Annotated[Floats, "draws parameters parameters"]  # NaN if the data do not determine them


def _finite_or_zero(matrices: Annotated[Floats, "draws m n"]) -> Floats:
    return np.where(np.isfinite(matrices).all(axis=(1, 2), keepdims=True), matrices, 0.0)


def _linearized(surface: LossSurface, points: LaneParams, chosen: Flags) -> _Linearized:
    """At the chosen points. All are evaluated, so that one compile serves."""
    model, _, sample = surface.fast
    found = _linearize(model, sample.x, points)
    fitted, jacobians = (np.asarray(each)[chosen, : surface.count] for each in found)
    q, triangles = np.linalg.qr(_finite_or_zero(jacobians))
    distances = np.abs(np.linalg.diagonal(triangles))  # of each column from the earlier ones' span
    is_determined = (distances > DEPENDENT * np.linalg.norm(triangles, axis=1)).all(axis=1)
    frame = np.full_like(triangles, np.nan)
    frame[is_determined] = np.linalg.inv(triangles[is_determined]).mT
    root = np.sqrt(surface.count)
    return _Linearized(fitted, root * q.mT, root * frame)


def _stepped(
    surface: LossSurface, points: LaneParams, steps: LaneParams, chosen: Flags
) -> LaneParams:
    """The chosen points take their steps, bent so that the predictions move in a straight line.

    A straight step would climb out of a curved valley, and have to be far shorter.
    """
    moved = np.where(chosen[:, None], points + steps, points)
    if surface.is_linear:
        return moved
    aim = np.asarray(_extrapolate(surface.fast.model, surface.fast.sample.x, points, steps))
    for _ in range(_CORRECTIONS):
        fitted, q, frame = _linearized(surface, moved, chosen)
        misses = aim[chosen, : surface.count] - fitted
        moved[chosen] += np.vecmat(np.matvec(q, misses) / surface.count, frame)
    return moved


@dataclass(frozen=True)
class _Descent:
    surface: LossSurface  # whose `init` is the optimum
    loss: ExactLoss | None  # if it is one of the residual
    frame: Square  # there, a step of 1 in it moves the predictions by a root mean square of 1
    noise: float  # how far a typical row pulls its prediction
    rounding: float  # of a prediction

    def __call__(self, weights: DrawWeights) -> LaneParams:
        """Each draw's distance from the optimum; NaN if it does not settle."""
        padding = len(self.surface.fast.sample.y) - self.surface.count
        weights = np.pad(weights, ((0, 0), (0, padding)))
        points = np.tile(self.surface.init, (len(weights), 1))
        ends = np.full_like(points, np.nan)
        is_moving = np.ones(len(points), bool)
        propose = self._gauss_newton if self.loss else self._newton
        for _ in range(_MOST_STEPS):
            steps, is_last = np.zeros_like(points), np.zeros_like(is_moving)
            steps[is_moving], is_last[is_moving] = propose(points, weights, is_moving)
            ends[is_last] = points[is_last] + steps[is_last]
            is_moving &= ~is_last & np.isfinite(steps).all(axis=1)
            moved, is_moving = self._line_search(points, steps, weights, is_moving)
            if self.loss:  # at an optimum between kinks, steps stay long and only halving ends them
                has_settled = is_moving & self._is_negligible(moved - points)
                ends[has_settled] = moved[has_settled]
                is_moving &= ~has_settled
            points = moved
            if not is_moving.any():
                break
        return ends - self.surface.init

    def _is_negligible(self, steps: LaneParams) -> Flags:
        lengths = np.linalg.norm(np.linalg.solve(self.frame, steps.T), axis=0)
        return lengths <= _SETTLED * self.noise / np.sqrt(self.surface.count) + self.rounding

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
            tried = _stepped(self.surface, points, steps / 2**halvings, is_waiting)
            has_fallen = is_waiting & (self._losses(tried, weights) < before)
            points = np.where(has_fallen[:, None], tried, points)
            is_waiting = is_waiting & ~has_fallen
        return points, is_moving & ~is_waiting

    def _newton(self, points: LaneParams, weights: DrawWeights, is_moving: Flags) -> _Proposal:
        """Where the loss curves downwards, the curvature's size makes the step go downhill."""
        found = _derivatives(*self.surface.fast, points, weights)
        gradients, hessians = (np.asarray(each)[is_moving] for each in found)
        curvatures, axes = np.linalg.eigh(_finite_or_zero(self.frame.T @ hessians @ self.frame))
        slopes = np.vecmat(gradients @ self.frame, axes)
        steps = -np.matvec(axes, slopes / np.abs(curvatures)) @ self.frame.T
        is_minimum = curvatures[:, 0] > FLAT * curvatures[:, -1]
        return _Proposal(steps, is_minimum & self._is_negligible(steps))

    def _gauss_newton(
        self, points: LaneParams, weights: DrawWeights, is_moving: Flags
    ) -> _Proposal:
        """The exact fit of each draw's linearized model."""
        assert self.loss
        loss, weights = self.loss, weights[is_moving, : self.surface.count]
        fitted, q, frame = _linearized(self.surface, points, is_moving)
        r = self.surface.written.sample.y - fitted
        steps = linearized_steps(q, r, loss, weights, self.noise)
        promised = np.vecdot(weights, loss.each(r) - loss.each(r - np.vecmat(steps, q)))
        is_last = promised <= _LEAST_PROMISE * loss.mean(np.array([-self.noise, self.noise]))
        is_last |= np.linalg.norm(steps, axis=1) <= self.rounding
        # Where the fit is all but tied, a step that promises nothing can still be a long one.
        steps[is_last] = 0.0
        return _Proposal(np.vecmat(steps, frame), is_last)


def _descent(problem: Problem, surface: LossSurface) -> _Descent:
    optimum: Params = surface.init
    fitted, jacobian = surface.predict(optimum), surface.jacobian(optimum)
    rounding = _ROUNDING * float(np.mean(np.abs(fitted) + np.abs(jacobian) @ np.abs(optimum)))
    loss = exact_form(problem.loss)
    if loss:
        noise = typical_size(problem.data.y - fitted, rounding)
    else:
        _, _, slopes, curvatures = surface.derivatives(optimum)
        noise = float(np.abs(slopes).mean() / curvatures.mean())
    return _Descent(surface, loss, whitening(jacobian), noise or rounding, rounding)


def local_solver(problem: Problem, curve: Curve) -> Callable[[DrawWeights], LaneParams]:
    """It gives each draw's distance from `curve.exact`, or NaN. JAX must be in float64."""
    linear = coordinates(factor(problem), Scaling.WHITEN) if curve.basis else None
    optimum = linear.of_weights(curve.exact) if linear else curve.exact
    surface = make_surface(problem, linear, optimum, from_zeros=False)
    if not (surface.is_rowwise or problem.loss.is_analytic):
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
