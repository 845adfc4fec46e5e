"""Preconditions a problem that is not analytic, so that one learning rate suits any units.

Each lane steps in coordinates of its own, which come from the model's Jacobian at its point. They
are renewed as the lane moves. Measuring the Jacobian and the loss for that is called a survey.
"""

from typing import Annotated

import numpy as np

from regjax.config.options import Scaling
from regjax.core.geometry import Geometry
from regjax.core.loop import Chunk, Lanes, Preconditioner
from regjax.core.rows import Bounds
from regjax.numerics.arrays import Floats, LaneParams, Params
from regjax.prepare.prepared import Prepared
from regjax.prepare.surface import LossSurface
from regjax.problem import Problem
from regjax.training.method import Method
from regjax.training.stopping import is_power_of_two

Matrices = Annotated[Floats, "lanes parameters parameters"]

# The steps between reviews. These and the damping were chosen on NIST's nonlinear problems.
_INTERVAL = 64
_INTERVAL_WITH_SEARCH = 8  # for an optimizer with a line search
_INTERVAL_OF_STARTS = 16  # for many starts of one that uses curvature, most of which end soon
# The multiple of the misfit that is added to each eigenvalue of the scaled Gram matrix.
_DAMPING = 0.3
# A parameter that is this many spreads in size feels no damping. A larger size, such as an
# offset's, would only drown the other parameters in the rounding of the eigenvalues.
_UNDAMPED = 1e4
# A parameter's size is at least this share of its size at the start.
_LEAST_SIZE = 0.1
# Lanes are surveyed this many at a time, if their Jacobians are small.
_SURVEYED_AT_ONCE = 64
_SMALL_JACOBIAN = 10**5  # numbers
# Under a line search, a whitened squared gradient this small is rounding.
_AT_REST = 1e-27


def interval(method: Method) -> int:
    """Return the number of steps between two reviews of a problem that is not analytic."""
    if method.optimizer.uses_curvature:
        return _INTERVAL if method.starts == 1 else _INTERVAL_OF_STARTS
    return _INTERVAL_WITH_SEARCH if method.optimizer.searches else _INTERVAL


def resting_gradient(method: Method) -> float | None:
    """Return the squared gradient that the loop is to treat as zero, if there is one."""
    has_line_search = method.optimizer.searches and not method.optimizer.uses_curvature
    return _AT_REST if has_line_search and method.scaling is Scaling.WHITEN else None


def is_due(method: Method, step: int) -> bool:
    """Say whether the preconditioner is renewed at this review.

    That restarts the optimizer. A line search loses nothing by it, but others do, so they are
    restarted ever less often. One that uses curvature needs no preconditioner.
    """
    if method.optimizer.uses_curvature:
        return False
    if method.scaling is not Scaling.WHITEN:
        return step == 0
    return step == 0 or method.optimizer.searches or is_power_of_two(step)


def _finite(array: Floats) -> Floats:
    return np.nan_to_num(array, posinf=0, neginf=0)


def survey(surface: LossSurface, points: LaneParams, lanes_in_all: int) -> Geometry:
    """Measure the geometry of the loss at each of these points of a batch's lanes."""
    together = lanes_in_all > 1 and surface.count * points.shape[1] < _SMALL_JACOBIAN
    width = _SURVEYED_AT_ONCE if together else 1
    filled = np.pad(points, ((0, -len(points) % width), (0, 0)), mode="edge")
    parts = map(surface.survey, np.split(filled, len(filled) // width))
    return usable(Geometry(*(np.concatenate(arrays)[: len(points)] for arrays in zip(*parts))))


def usable(found: Geometry) -> Geometry:
    """Replace values that are not finite by 0, and sizes that could not be measured by 1."""
    found = Geometry(*map(_finite, found))
    has_sizes = (found.spread > 0) & (found.unit > 0)  # a perfect flat fit, for one, shows none
    return found._replace(
        spread=np.where(has_sizes, found.spread, 1.0), unit=np.where(has_sizes, found.unit, 1.0)
    )


def _parameter_sizes(
    is_linear: bool, init: Floats, points: LaneParams, found: Geometry
) -> LaneParams:
    """Return how far each parameter may be trusted to move, which is about its own size.

    A parameter near zero has no size, so it takes one from its effect on the fit.
    """
    effects = np.sqrt(np.einsum("lii->li", found.gram))
    per_effect = 1 / np.maximum(effects, 1e-150)
    useful = np.sqrt(found.misfit)[:, None] * per_effect  # the move that could mend the misfit
    most = _UNDAMPED * np.maximum(useful, found.spread[:, None] * per_effect)
    if is_linear:  # the Jacobian holds for a step of any length
        return np.where(effects > 0, most, 0.0)
    from_start = np.where(init == 0, np.inf, _LEAST_SIZE * np.abs(init))
    return np.where(effects > 0, np.clip(np.abs(points), np.minimum(useful, from_start), most), 0.0)


def _whitening(sizes: LaneParams, found: Geometry) -> Matrices:
    """Return matrices that whiten each lane's Jacobian, with Levenberg and Marquardt's damping.

    While the fit is poor, the damping keeps a step within the parameters' sizes.
    """
    squares, directions = np.linalg.eigh(_finite(found.gram * sizes[:, None] * sizes[:, :, None]))
    rounding = 1e-15 * squares[:, -1:] + 1e-300
    damped = np.maximum(squares, 0) + _DAMPING * found.misfit[:, None] + rounding
    lengths = found.spread[:, None] / np.sqrt(2 * damped)
    return sizes[:, :, None] * directions * lengths[:, None]


def precondition(
    lanes: Lanes, prepared: Prepared, scaling: Scaling, points: LaneParams, found: Geometry
) -> Lanes:
    """Do as `precondition_lanes` does, for lanes that all train on one prepared problem."""
    assert prepared.surface
    init = prepared.surface.init
    return precondition_lanes(lanes, prepared.problem, init, scaling, points, found)


def precondition_lanes(
    lanes: Lanes,
    problem: Problem,
    init: Floats,
    scaling: Scaling,
    points: LaneParams,
    found: Geometry,
) -> Lanes:
    """Centre each lane's coordinates on where it is. A unit step moves the fit by its spread.

    The loss then falls by about 1 as the fit goes from flat to perfect, whatever its units.
    `found` is the survey at `points`, and `init` is the start of all lanes, or of each.
    """
    here, bounds = lanes.params, problem.model.bounds
    if lanes.preconditioner:
        here = lanes.preconditioner.origin + np.einsum(
            "lij,lj->li", lanes.preconditioner.matrix, lanes.params
        )
    identity = np.eye(here.shape[1])
    if scaling is Scaling.NONE:
        preconditioner = Preconditioner(
            here, np.broadcast_to(identity, found.gram.shape), np.ones(len(here))
        )
    elif scaling is Scaling.STANDARD or bounds:  # which stay a box only if no parameters mix
        effects, spread = np.sqrt(np.einsum("lii->li", found.gram)), found.spread[:, None]
        lengths = spread / np.where(effects > 0, effects, spread)
        preconditioner = Preconditioner(here, identity * lengths[:, None], 1 / found.unit)
    else:
        sizes = _parameter_sizes(problem.is_linear, init, points, found)
        preconditioner = Preconditioner(here, _whitening(sizes, found), 1 / found.unit)
    if bounds:
        lengths = np.einsum("lii->li", preconditioner.matrix)
        bounds = Bounds((bounds.low - here) / lengths, (bounds.high - here) / lengths)
    return lanes._replace(params=np.zeros_like(here), preconditioner=preconditioner, bounds=bounds)


def for_probe(
    lane: Lanes, chunk: Chunk, params: Params, is_preconditioned: bool
) -> tuple[Lanes, Chunk]:
    """Set up one step of one lane, whose gradient is the plain one at these parameters.

    Bounds and the preconditioner are made harmless rather than removed, so that the compiled
    program is still the one that trains.
    """
    at = params[None]
    no_bounds = Bounds(np.full_like(at, -np.inf), np.full_like(at, np.inf))
    lane = lane._replace(params=at, bounds=lane.bounds and no_bounds)
    if is_preconditioned:
        plain = Preconditioner(at, np.eye(len(params))[None], np.ones(1))
        lane = lane._replace(params=np.zeros_like(at), preconditioner=plain)
    return lane, chunk._replace(steps=1, rest=None if chunk.rest is None else 0.0)
