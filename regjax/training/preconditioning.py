"""Coordinates for a problem that is not convex, taken afresh from its Jacobian as a lane moves."""

from typing import Annotated

import numpy as np

from regjax.config.options import Scaling
from regjax.core.geometry import Geometry
from regjax.core.loop import Lanes, Preconditioner
from regjax.core.rows import Bounds
from regjax.numerics.arrays import Floats, LaneParams
from regjax.prepare.prepared import Prepared
from regjax.prepare.surface import LossSurface
from regjax.training.method import Method
from regjax.training.stopping import is_power_of_two

Matrices = Annotated[Floats, "lanes parameters parameters"]

# Steps between surveys. This and the damping were chosen on NIST's nonlinear problems.
_INTERVAL, _INTERVAL_WITH_SEARCH = 64, 8
_INTERVAL_OF_STARTS = 16
_DAMPING = 0.3
# A parameter that is this many spreads in size feels no damping. A larger size, such as an
# offset's, would only drown the other parameters in the rounding of the eigenvalues.
_UNDAMPED = 1e4
_LEAST_SIZE = 0.1  # of a parameter's size at the start
# Lanes are surveyed this many at a time, while a Jacobian holds fewer numbers than the limit.
_SURVEYED_AT_ONCE, _SMALL_JACOBIAN = 64, 10**5
# Under a line search, a whitened squared gradient this small is rounding.
_AT_REST = 1e-27


def interval(method: Method) -> int:
    if method.optimizer.uses_curvature:  # of many starts, most are soon over
        return _INTERVAL if method.starts == 1 else _INTERVAL_OF_STARTS
    return _INTERVAL_WITH_SEARCH if method.optimizer.searches else _INTERVAL


def resting_gradient(method: Method) -> float | None:
    has_line_search = method.optimizer.searches and not method.optimizer.uses_curvature
    return _AT_REST if has_line_search and method.scaling is Scaling.WHITEN else None


def is_due(method: Method, step: int) -> bool:
    """A line search loses nothing by starting afresh. Others do, so they do it ever less often."""
    if method.optimizer.uses_curvature:
        return False
    if method.scaling is not Scaling.WHITEN:
        return step == 0
    return step == 0 or method.optimizer.searches or is_power_of_two(step)


def _finite(array: Floats) -> Floats:
    return np.nan_to_num(array, posinf=0, neginf=0)


def survey(surface: LossSurface, points: LaneParams, lanes_in_all: int) -> Geometry:
    together = lanes_in_all > 1 and surface.count * points.shape[1] < _SMALL_JACOBIAN
    width = _SURVEYED_AT_ONCE if together else 1
    filled = np.pad(points, ((0, -len(points) % width), (0, 0)), mode="edge")
    parts = map(surface.survey, np.split(filled, len(filled) // width))
    found = Geometry(*(_finite(np.concatenate(arrays)[: len(points)]) for arrays in zip(*parts)))
    has_sizes = (found.spread > 0) & (found.unit > 0)  # a perfect flat fit, for one, shows none
    return found._replace(
        spread=np.where(has_sizes, found.spread, 1.0), unit=np.where(has_sizes, found.unit, 1.0)
    )


def _parameter_sizes(surface: LossSurface, points: LaneParams, found: Geometry) -> LaneParams:
    """How far each parameter may be trusted to move. One near zero takes that from its effect."""
    effects = np.sqrt(np.einsum("lii->li", found.gram))
    per_effect = 1 / np.maximum(effects, 1e-150)
    useful = np.sqrt(found.misfit)[:, None] * per_effect  # the move that could mend the misfit
    most = _UNDAMPED * np.maximum(useful, found.spread[:, None] * per_effect)
    if surface.is_linear:  # it holds for a step of any length
        return np.where(effects > 0, most, 0.0)
    from_start = np.where(surface.init == 0, np.inf, _LEAST_SIZE * np.abs(surface.init))
    return np.where(effects > 0, np.clip(np.abs(points), np.minimum(useful, from_start), most), 0.0)


def _whitening(surface: LossSurface, points: LaneParams, found: Geometry) -> Matrices:
    """Damped as Levenberg and Marquardt do: while the fit is poor, steps stay within the sizes."""
    sizes = _parameter_sizes(surface, points, found)
    squares, directions = np.linalg.eigh(_finite(found.gram * sizes[:, None] * sizes[:, :, None]))
    rounding = 1e-15 * squares[:, -1:] + 1e-300
    damped = np.maximum(squares, 0) + _DAMPING * found.misfit[:, None] + rounding
    lengths = found.spread[:, None] / np.sqrt(2 * damped)
    return sizes[:, :, None] * directions * lengths[:, None]


def precondition(
    lanes: Lanes, prepared: Prepared, scaling: Scaling, points: LaneParams, found: Geometry
) -> Lanes:
    """Centre each lane's coordinates on where it is. A unit step moves the fit by its spread.

    The loss then falls by about 1 as the fit goes from flat to perfect, whatever its units.
    """
    here, surface, bounds = lanes.params, prepared.surface, prepared.problem.model.bounds
    assert surface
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
        preconditioner = Preconditioner(here, _whitening(surface, points, found), 1 / found.unit)
    if bounds:
        lengths = np.einsum("lii->li", preconditioner.matrix)
        bounds = Bounds((bounds.low - here) / lengths, (bounds.high - here) / lengths)
    return lanes._replace(params=np.zeros_like(here), preconditioner=preconditioner, bounds=bounds)


def no_bounds(params: LaneParams) -> Bounds:
    return Bounds(np.full_like(params, -np.inf), np.full_like(params, np.inf))
