"""Proposes a step from a point of each fit towards its optimum, in the parameters that are free.

Under a smooth loss it is Newton's step. Under a kinked loss it leads to the exact optimum of the
linearized fit. Both are found in coordinates in which the Jacobian is orthonormal.
"""

from typing import NamedTuple

import numpy as np

from regjax.exact.local.effort import Effort
from regjax.exact.local.points import Points, without
from regjax.exact.local.programs import idle_diagonal, linearized_optima
from regjax.exact.local.stack import Objectives, ParamFlags, part
from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import Flags, GroupParams, GroupRows, GroupSquares, PerGroup
from regjax.numerics.stacks import Orthonormal, orthonormal, solve_symmetric

# A curvature this far under the usual one is rounding, as where a logistic fit runs away.
FLAT = 1e-13
# Above this least pivot, the least eigenvalue is clear of FLAT and need not be computed.
_CLEAR_PIVOT = 1e-3


class Steps(NamedTuple):
    change: GroupParams
    shift: GroupRows  # of the predictions by that change, if the model were linear
    promised: PerGroup  # the fall of the loss; for Newton's step, twice that
    is_last: Flags  # whether it promises too little for another to follow
    is_optimal: Flags  # whether the point meets the conditions of an optimum, if this step fails
    is_convex: Flags  # whether the loss curves upwards in every free direction
    is_held: ParamFlags  # by a bound
    basis: Orthonormal  # of the free parameters' effects, weighted by the roots of the curvatures


def _basis(points: Points, is_held: ParamFlags) -> Orthonormal:
    columns = points.jacobian * np.sqrt(points.curvatures)[:, None]
    columns[is_held] = 0.0
    found = orthonormal(columns)
    return found._replace(is_dependent=found.is_dependent & ~is_held)


def _solve_if_convex(hessian: GroupSquares, slope: GroupParams) -> tuple[GroupParams, Flags]:
    """Solve hessian @ step = slope, and say where the Hessian is positive definite."""
    step, least = solve_symmetric(hessian, slope)
    is_finite = np.isfinite(hessian).all(axis=(1, 2))
    is_doubtful = is_finite & (least > FLAT) & (least < _CLEAR_PIVOT)
    if is_doubtful.any():
        least[is_doubtful] = np.linalg.eigvalsh(hessian[is_doubtful])[:, 0]
    return step, is_finite & (least > FLAT)


def _newton_steps(points: Points, is_held: ParamFlags, effort: Effort) -> Steps:
    """Where the loss does not curve upwards, take Gauss and Newton's step, which still descends."""
    basis, gradient = _basis(points, is_held), np.where(is_held, 0.0, points.gradient)
    slope = step = np.vecmat(np.nan_to_num(gradient), basis.root)
    is_convex = np.isfinite(gradient).all(axis=1) & (points.is_curved | is_held.all(axis=1))
    if points.hessian is not None:
        hessian = np.where(is_held[:, None] | is_held[..., None], 0.0, points.hessian)
        whitened = basis.root.mT @ hessian @ basis.root + idle_diagonal(basis)
        step, is_definite = _solve_if_convex(whitened, slope)
        step, is_convex = np.where(is_definite[:, None], step, slope), is_convex & is_definite
    change = -np.matvec(basis.root, step)
    shift = np.vecmat(change, without(points.jacobian, is_held))

    promised = np.vecdot(slope, step)
    if effort.precision:
        # Newton's promise fades along a valley that falls for ever. Gauss and Newton's does not.
        promised = np.maximum(promised, np.vecdot(slope, slope))
    negligible = effort.negligible_gain(points, is_kinked=False)
    is_last = ~(promised > (points.rounding_rise if effort.has_descended else negligible))
    is_optimal = is_convex & (promised <= negligible)
    return Steps(change, shift, promised, is_last, is_optimal, is_convex, is_held, basis)


def _kinked_steps(
    objectives: Objectives, loss: ExactLoss, points: Points, is_held: ParamFlags, effort: Effort
) -> Steps:
    basis = _basis(points, is_held)
    root = basis.root / np.sqrt(loss.bend or 1.0)  # which takes the curvature out of the weights
    q = root.mT @ np.nan_to_num(points.jacobian, posinf=0.0, neginf=0.0)
    r = np.nan_to_num(part(objectives.y, points.fits) - points.fitted)
    step, promised = linearized_optima(objectives, loss, points, basis, q, r, effort.precision)
    is_last = promised <= effort.negligible_gain(points, is_kinked=True)
    is_optimal = is_last | (promised <= effort.settled_kinked_gain(points))
    change, shift, is_convex = np.matvec(root, step), np.vecmat(step, q), np.ones(len(r), bool)
    return Steps(change, shift, promised, is_last, is_optimal, is_convex, is_held, basis)


def propose(objectives: Objectives, points: Points, is_held: ParamFlags, effort: Effort) -> Steps:
    """The step of each fit, in which the held parameters stay where they are."""
    if loss := objectives.kinked_loss:
        return _kinked_steps(objectives, loss, points, is_held, effort)
    return _newton_steps(points, is_held, effort)
