"""Prepares a problem for the training loop, and converts its parameters to the user's units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import numpy as np

from regjax.config.options import Scaling
from regjax.core.geometry import Function
from regjax.core.penalties import PenaltyTerms
from regjax.core.rows import Rows
from regjax.models.curve import Curve
from regjax.models.user import FlatModel
from regjax.numerics.arrays import Floats, Params, PerRow, Square
from regjax.numerics.blocks import slices
from regjax.prepare import compress, pad
from regjax.prepare.factor import Factor, Projection, factor
from regjax.prepare.scales import loss_scale
from regjax.prepare.surface import LossSurface, make_surface, refuse_mini_batches
from regjax.prepare.tracing import trace_penalty
from regjax.prepare.whiten import Coordinates, coordinates
from regjax.problem import Problem


class Pool(NamedTuple):
    """The rows that mini-batches are drawn from. Each is contiguous, so a draw is one fetch."""

    x: Annotated[Floats, "rows features"]
    y: PerRow
    scale: float  # what the loss is multiplied by
    weights: PerRow | None
    penalty: PenaltyTerms | None = None
    is_rowwise: bool = True  # whether a weight of 0 can leave a row out


class Factored(NamedTuple):
    """The work on a linear model's rows that is the same under every scaling."""

    factor: Factor
    y: Projection | None  # y's least-squares fit, under a squared loss


@dataclass(frozen=True)
class Prepared:
    """A problem in the form that the loop trains on: its functions, rows and coordinates."""

    problem: Problem
    model: Function
    loss: Function
    loss_settings: Mapping[str, float]
    size: int  # of the parameter vector; any beyond the model's are padding
    rows: Rows
    pool: Pool | None  # with mini-batches
    coordinates: Coordinates | None  # of a linear model
    surface: LossSurface | None = None  # of a problem that is not analytic
    curvature: tuple[float, float] | None = None  # the Hessian's extreme eigenvalues, if constant
    penalty: Function | None = None  # any that is more than a ridge, as a function of β

    @property
    def is_compressed(self) -> bool:
        return self.problem.is_analytic and self.problem.loss.is_quadratic

    def unpadded(self, params: Floats) -> Floats:
        return params[..., : len(self.problem.model.names)]

    @property
    def metric(self) -> Square:
        """A linear model's `Coordinates.metric`, extended by the identity over any padding."""
        assert self.coordinates
        metric, terms = np.eye(self.size), len(self.coordinates.mix)
        metric[:terms, :terms] = self.coordinates.metric
        return metric

    def start(self, coefficients: Params | None) -> Params:
        """Return the training parameters to start from, given any coefficients of the user's."""
        if self.surface:
            return self.surface.init
        assert self.coordinates
        params = np.zeros(self.size)
        if coefficients is not None:
            params[: len(coefficients)] = self.coordinates.params(coefficients)
        return params

    def coefficients(self, params: Floats) -> Floats:
        """Convert training parameters, which lie along the last axis, to the user's units."""
        params = self.unpadded(params)
        return self.coordinates.coefficients(params) if self.coordinates else params

    def penalty_at(self, params: Params) -> float:
        """Return the penalty's part of the loss at these parameters, in the user's units."""
        if self.coordinates is None or self.coordinates.factor.deviations is None:
            return 0.0
        with np.errstate(all="ignore"):  # a run may have diverged
            beta = self.coordinates.factor.deviations * self.curve(params).weights
            penalty = self.problem.penalty.value(self.problem.penalized(beta))
        return self.problem.loss.multiple * penalty

    def curve(self, params: Params) -> Curve:
        """Make the curve of these parameters. Until it is judged, it is its own exact fit."""
        if self.coordinates:
            found = self.coordinates.factor
            weights = self.coordinates.weights(self.unpadded(params))
            return Curve(weights, weights, found.centre, found.basis)
        model = self.problem.model.predict
        assert isinstance(model, FlatModel)
        return Curve(params, params, shapes=model.shapes, function=model.function)


def factor_rows(problem: Problem) -> Factored | None:
    """Make the passes over a linear model's rows that all scalings share. Others need none."""
    if problem.model.terms is None:
        return None
    found = factor(problem)
    return Factored(found, found.project_y() if problem.loss.is_quadratic else None)


def _pool(found: Coordinates, scale: float) -> Pool:
    problem = found.factor.problem
    x = np.empty((problem.count, len(found.mix)))
    for rows in slices(*x.shape):
        x[rows] = found.features(problem.data.x[rows]).T
    penalty = found.penalty_terms(len(found.mix), scale, with_ridge=True)
    return Pool(x, problem.data.y - found.offset, scale, problem.weights, penalty)


def _analytic(found: Coordinates, y: Projection | None, in_batches: bool, size: int) -> Prepared:
    """Prepare an analytic problem: compressed under a squared loss, and otherwise in blocks."""
    problem = found.factor.problem
    model, loss = problem.model, problem.loss
    scale = 1.0 if found.is_raw else float(loss_scale(loss, found.scale))
    size, curvature = max(size, len(model.names)), None
    if y:
        rows = compress.compress(found, y, size, scale)
        if problem.penalty.is_quadratic:
            curvature = compress.curvature(found, loss.multiple)
    else:
        rows = pad.blocks(found, problem.data.y - found.offset, size, scale)
    pool = _pool(found, scale) if in_batches else None
    return Prepared(
        problem,
        model.predict,
        loss.function,
        loss.settings,
        size,
        rows,
        pool,
        found,
        None,
        curvature,
        trace_penalty(problem),
    )


def _general(
    problem: Problem,
    coords: Coordinates | None,
    scaling: Scaling,
    batch_size: int | None,
    start: Params | None,
) -> Prepared:
    """Prepare a problem whose model is nonlinear, or whose loss has no `Slope`."""
    if coords and start is not None:
        start = coords.params(start)
    surface = make_surface(problem, coords, start, from_zeros=scaling is not Scaling.WHITEN)
    model, loss, sample = surface.fast
    x, y = np.asarray(sample.x), np.asarray(sample.y)
    weights = None if sample.weights is None else np.asarray(sample.weights)[None]
    # Preconditioning scales the loss to about 1. Half the squared error must keep half the slope.
    scale = 1.0 if scaling is Scaling.NONE else problem.loss.multiple
    rows, pool = Rows(x[None], y[None], scale * len(y) / problem.count, weights), None
    if batch_size:
        refuse_mini_batches(surface, batch_size)
        by_row = np.ascontiguousarray(x.T[: problem.count])
        pool = Pool(by_row, problem.data.y, scale, problem.weights, None, surface.is_rowwise)
    settings = surface.written.sample.loss_settings
    return Prepared(problem, model, loss, settings, len(surface.init), rows, pool, coords, surface)


def prepare(
    problem: Problem,
    scaling: Scaling = Scaling.WHITEN,
    batch_size: int | None = None,
    start: Params | None = None,
    size: int = 0,
    factored: Factored | None = None,
) -> Prepared:
    """Prepare a problem for training.

    `start`, in the user's units, is where the loss surface of a problem that is not analytic is
    measured. An analytic problem has no use for it. `size` pads an analytic problem's parameters,
    so that models of several sizes share a compile. `factored` spares the passes of `factor_rows`.
    """
    factored = factored or factor_rows(problem)
    coords = coordinates(factored.factor, scaling) if factored else None
    if factored and coords and problem.is_analytic:
        return _analytic(coords, factored.y, bool(batch_size), size)
    start = problem.model.init if start is None else start
    with jax.enable_x64(True):
        return _general(problem, coords, scaling, batch_size, start)
