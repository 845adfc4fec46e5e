"""From a point of each fit towards its optimum: Newton's step, or that of a linear program."""

from typing import Annotated, NamedTuple

import numpy as np

from regjax.exact.groups.points import Objectives, Points
from regjax.exact.kinked import robust
from regjax.exact.kinked.interior import interior_point
from regjax.exact.local.plateaus import FLAT
from regjax.exact.local.point import KINKED_DONE, KINKED_SETTLED, SETTLED
from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import Flags, GroupFeatures, GroupParams, GroupRows, PerGroup
from regjax.numerics.stacks import Orthonormal, orthonormal, solve_symmetric

ParamFlags = Annotated[Flags, "groups parameters"]

# In spreads. A longer step that gains nothing is on ground that the loss cares nothing for.
_SHORT_STEP = 1e-6
_BEYOND = 10  # times the largest residual
_BALANCED = 1e-8  # the duals' largest imbalance, in a solved program


class Steps(NamedTuple):
    change: GroupParams
    shift: GroupRows  # of the predictions, by that change
    is_last: Flags  # whether it promises too little for another to follow
    is_optimal: Flags  # whether the point meets the conditions of an optimum, if this one fails
    is_held: ParamFlags  # by a bound
    basis: Orthonormal  # of the other parameters' effects


def _basis(points: Points, is_held: ParamFlags) -> Orthonormal:
    columns = points.jacobian * np.sqrt(points.curvatures)[:, None]
    columns[is_held] = 0.0
    found = orthonormal(columns)
    return found._replace(is_dependent=found.is_dependent & ~is_held)


def _idle(basis: Orthonormal) -> GroupFeatures:
    """A diagonal with 1 for each coordinate that moves nothing, to keep a system solvable."""
    is_idle = np.diagonal(basis.root, axis1=1, axis2=2) == 0
    return is_idle[:, None] * np.eye(is_idle.shape[1])


def newton_steps(objectives: Objectives, points: Points) -> Steps:
    """Where the loss does not curve upwards, Gauss and Newton's step, which still descends."""
    gradient = np.matvec(points.jacobian, points.slopes)
    sides = objectives.box.sides(points.params)
    is_held = (sides != 0) & (sides * gradient <= 0)
    basis = _basis(points, is_held)
    slope = step = np.vecmat(np.nan_to_num(gradient), basis.root)
    is_minimum = np.ones(len(slope), bool)
    if points.hessian is not None:
        hessian = np.where(is_held[:, None] | is_held[..., None], 0.0, points.hessian)
        step, least = solve_symmetric(basis.root.mT @ hessian @ basis.root + _idle(basis), slope)
        is_minimum = least > FLAT
        step = np.where(is_minimum[:, None], step, slope)
    change = -np.matvec(basis.root, step)
    shift = np.vecmat(change, points.jacobian)

    negligible = SETTLED * points.unit + points.distance(4 * points.rounding)
    is_last = ~(np.vecdot(slope, step) > negligible)
    shares = objectives.shares[points.groups]
    shortest = _SHORT_STEP * points.spread + 4 * np.vecdot(shares, points.rounding)
    is_short = np.vecdot(shares, shift**2) <= shortest**2
    return Steps(change, shift, is_last, is_last & is_minimum & is_short, is_held, basis)


def _programs(
    rows: robust.Reduced, loss: ExactLoss, tolerance: float
) -> tuple[GroupParams, GroupRows]:
    """One singular program must not fail the others, so it is found by halving."""
    q, r, bend = rows
    try:
        return interior_point(q, r, loss.low, loss.high, bend, tolerance)
    except np.linalg.LinAlgError:
        if len(r) == 1:
            return np.full(q.shape[:2], np.nan), np.full(r.shape, np.nan)
    halves = (robust.Reduced(*half) for half in zip(*(np.array_split(each, 2) for each in rows)))
    steps, duals = zip(*(_programs(half, loss, tolerance) for half in halves))
    return np.concatenate(steps), np.concatenate(duals)


def _linearized_optimum(
    objectives: Objectives, loss: ExactLoss, points: Points, is_held: ParamFlags
) -> tuple[Steps, GroupParams]:
    """Also the gradient there, by the duals. On a kink no one subgradient would tell it."""
    shares, spread = objectives.shares[points.groups], points.spread[:, None]
    basis, count = _basis(points, is_held), shares.shape[1]
    q = basis.root.mT @ np.nan_to_num(points.jacobian, posinf=0.0, neginf=0.0)
    q /= np.sqrt(loss.bend or 1.0)
    # Only the side of a far outlier matters, and its size would drown the other rows.
    far = robust.FAR * np.maximum(spread, loss.curved_reach)
    r = np.clip(np.nan_to_num(objectives.y[points.groups] - points.fitted), -far, far)
    # A bend far beyond every residual would leave the program no digits. A nearer one only scales
    # the loss, while no residual reaches it.
    softest = _BEYOND * np.maximum(np.abs(r).max(axis=1, keepdims=True), spread) / loss.high
    own_bend = np.minimum(loss.bend, softest)
    rows, values, bend = robust.weigh_rows(q, r / spread, 1.0, shares * count)
    after = ((0, 0), (0, q.shape[1]))
    program = robust.Reduced(
        np.concatenate([rows, _idle(basis)], axis=2),
        np.pad(values, after),
        np.pad(bend * own_bend / spread, after),
    )
    step, duals = _programs(program, loss, robust.SOLVED * robust.typical_loss(loss, 1.0))
    change = np.matvec(basis.root, step * spread) / np.sqrt(loss.bend or 1.0)
    shift, duals = np.vecmat(step * spread, q), duals[:, :count]
    imbalance = np.abs(np.matvec(q, shares * duals)).max(axis=1)
    duals = duals * own_bend / loss.bend if loss.bend else duals

    # No balanced duals score more than any step loses, so they bound what is left to gain.
    promised: PerGroup = np.vecdot(shares, loss.each(r) - duals * (r - loss.bend / 2 * duals))
    promised[~(imbalance <= _BALANCED * (loss.high - loss.low))] = np.inf
    is_last = promised <= KINKED_DONE * points.unit + 16 * np.vecdot(
        np.abs(points.slopes), points.rounding
    )
    is_optimal = is_last | (promised <= KINKED_SETTLED * points.unit)
    gradient = -np.matvec(points.jacobian, shares * duals)
    return Steps(change, shift, is_last, is_optimal, is_held, basis), gradient


def kinked_steps(objectives: Objectives, loss: ExactLoss, points: Points) -> Steps:
    """To the optimum of each linearized fit. A parameter leaves its bound if the duals pull it."""
    sides = objectives.box.sides(points.params)
    steps, gradient = _linearized_optimum(objectives, loss, points, sides != 0)
    effects = np.sqrt(np.vecdot(points.jacobian, points.jacobian))
    pulls = np.nan_to_num(sides * gradient / effects / (loss.high - loss.low))
    is_released = (pulls > _BALANCED) & (pulls == pulls.max(axis=1, keepdims=True))
    if not is_released.any():
        return steps
    return _linearized_optimum(objectives, loss, points, steps.is_held & ~is_released)[0]
