"""Solves the linearized fits of a stack under a kinked loss, each of which is a linear program.

Under Huber's loss the programs are quadratic. Many small ones go through the interior-point method
side by side. A single or a large one goes to `robust.minimize`, which works on few of its rows.
"""

import numpy as np

from regjax.exact.kinked import robust
from regjax.exact.kinked.duality import CERTIFIED
from regjax.exact.kinked.interior import interior_point
from regjax.exact.kinked.reweighted import MANY_ROWS
from regjax.exact.local.effort import Precision
from regjax.exact.local.points import Points
from regjax.exact.local.stack import Objectives, part
from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import (
    Features,
    GroupFeatures,
    GroupParams,
    GroupRows,
    GroupSquares,
    Params,
    PerGroup,
    PerRow,
)
from regjax.numerics.stacks import Orthonormal

_BEYOND = 10  # Huber's delta counts as at most this many times the largest residual
_BALANCED = 1e-8  # the duals' largest imbalance, in a solved program
_GAP_SHARE = 0.1  # of a negligible gain: the duality gap at which a program is solved


def idle_diagonal(basis: Orthonormal) -> GroupSquares:
    """A diagonal with 1 for each coordinate that moves nothing, to keep a system solvable."""
    is_idle = np.diagonal(basis.root, axis1=1, axis2=2) == 0
    return is_idle[:, None] * np.eye(is_idle.shape[1])


def _solve_alone(loss: ExactLoss, q: Features, r: PerRow, shares: PerRow) -> tuple[Params, float]:
    """The step of one fit and its gain, which is infinite if the step was not certified."""
    step, is_used = np.zeros(len(q)), q.any(axis=1)
    if not is_used.any():
        return step, 0.0
    if not (is_used.all() and shares.all()):
        q, r, shares = q[np.ix_(is_used, shares > 0)], r[shares > 0], shares[shares > 0]
    try:
        step[is_used], violation = robust.minimize(q, r, loss, shares)
    except np.linalg.LinAlgError:
        return step, np.inf
    return step, -loss.change(r, step[is_used] @ q, shares) if violation <= CERTIFIED else np.inf


def _steps_and_duals(
    programs: robust.Reduced, loss: ExactLoss, tolerance: float
) -> tuple[GroupParams, GroupRows]:
    """Solve the programs. A singular one must not fail the others, so it is found by bisection."""
    q, r, bend = programs
    try:
        return interior_point(q, r, loss.low, loss.high, bend, tolerance)
    except np.linalg.LinAlgError:
        if len(r) == 1:
            return np.full(q.shape[:2], np.nan), np.full(r.shape, np.nan)
    halves = zip(*(np.array_split(each, 2) for each in programs))
    solved = [_steps_and_duals(robust.Reduced(*half), loss, tolerance) for half in halves]
    steps, duals = zip(*solved)
    return np.concatenate(steps), np.concatenate(duals)


def linearized_optima(
    objectives: Objectives,
    loss: ExactLoss,
    points: Points,
    basis: Orthonormal,
    q: GroupFeatures,
    r: GroupRows,
    precision: Precision | None,
) -> tuple[GroupParams, PerGroup]:
    """Find the steps that minimize each loss(r - step @ q), and the most that each can gain."""
    shares, count = part(objectives.shares, points.fits), r.shape[1]
    if len(objectives.y) == 1 or count > MANY_ROWS:
        steps, gains = zip(*(_solve_alone(loss, *fit) for fit in zip(q, r, shares)))
        return np.array(steps), np.array(gains)

    # Only the side of a far outlier matters, and its size would drown the other rows.
    spread = points.spread[:, None]
    far = robust.FAR * np.maximum(spread, loss.curved_reach)
    r = np.clip(r, -far, far)
    # A bend far beyond every residual would leave the program no digits. A nearer one only scales
    # the loss, while no residual reaches it.
    softest = _BEYOND * np.maximum(np.abs(r).max(axis=1, keepdims=True), spread) / loss.high
    own_bend = np.minimum(loss.bend, softest)
    rows, values, bend = robust.weigh_rows(q, r / spread, 1.0, shares * count)
    after = ((0, 0), (0, q.shape[1]))
    programs = robust.Reduced(
        np.concatenate([rows, idle_diagonal(basis)], axis=2),
        np.pad(values, after),
        np.pad(bend * own_bend / spread, after),
    )
    width = loss.high - loss.low
    tolerance = robust.SOLVED * robust.typical_loss(loss, 1.0)
    if precision:
        tolerance = _GAP_SHARE * precision.gain / (width * float(spread.max()))
    step, duals = _steps_and_duals(programs, loss, tolerance)

    # No balanced duals score more than any step loses, so they bound what is left to gain.
    duals = duals[:, :count]
    imbalance = np.abs(np.matvec(q, shares * duals)).max(axis=1)
    duals = duals * own_bend / loss.bend if loss.bend else duals
    gains = np.vecdot(shares, loss.each(r) - duals * (r - loss.bend / 2 * duals))
    return step * spread, np.where(imbalance <= _BALANCED * width, gains, np.inf)
