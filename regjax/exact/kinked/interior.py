"""Mehrotra's predictor-corrector interior-point method, for the dual program of a kinked loss.

    maximize Σ (a r - ½ bend a²)  subject to  low <= a <= high  and  Q a = 0

The Lagrange multipliers of Q a = 0 are the step in the parameters that best fits the residuals r.
Each bound on a has a slack and a multiplier, and their products add up to the duality gap. Arrays
may have a leading axis of programs, which are then solved side by side.
"""

from typing import Annotated, NamedTuple

import numpy as np

from regjax.numerics.arrays import Features, Floats, Params, PerRow

PerBound = Annotated[Floats, "2 ... rows"]  # for the lower bound of each a, then for the upper

MOST_ITERATIONS = 200  # a safeguard: some tens are usual
TO_BOUNDARY = 0.9995  # the share of the way to the nearest bound that a step may go
STARTING_MULTIPLIER = 0.5  # half a mean residual, added so that each multiplier starts well above 0
# Ties can make the normal matrix singular. A few roundings more on its diagonal keep it solvable.
DIAGONAL_LIFT = 1 + 1e-15


class _Move(NamedTuple):
    """A Newton direction in the parameters, the slacks and the bounds' multipliers."""

    params: Params
    slack: PerBound
    multiplier: PerBound
    length: Floats  # the share of it that keeps every slack and multiplier above 0

    def taken(self, change: Floats) -> Floats:
        """Scale a change in the parameters, the slacks or the multipliers by the step length."""
        return self.length[..., None] * change


def _solve(matrix: Floats, vector: Params) -> Params:
    return np.asarray(np.linalg.solve(matrix, vector[..., None]))[..., 0]


def _gap(slack: PerBound, multiplier: PerBound) -> Floats:
    return np.vecdot(slack, multiplier).sum(axis=0)


class _ByNormalEquations:
    """Solves a Newton system by its normal equations.

    With D = diag(`scaling`), the step makes the new duals feasible:

        Q (a + D (target - step @ Q)) = 0,  so  Q D Qᵀ step = Q (D target + a)
    """

    def __init__(self, q: Features, duals: PerRow, scaling: PerRow) -> None:
        self.q = q
        self.scaling = scaling
        self.infeasibility = np.matvec(q, duals)
        self.normal = (q * scaling[..., None, :]) @ q.mT
        diagonal = np.arange(q.shape[-2])
        self.normal[..., diagonal, diagonal] *= DIAGONAL_LIFT

    def solve(self, target: PerRow) -> tuple[Params, PerRow]:
        """Return the step in the parameters, and the change in the duals."""
        step = _solve(self.normal, np.matvec(self.q, self.scaling * target) + self.infeasibility)
        return step, self.scaling * (target - np.vecmat(step, self.q))


class _ByQR:
    """Solves the same system by a QR factorization, which does not square the condition number.

    It is slower, takes only one program, and needs Q to have full rank.
    """

    def __init__(self, q: Features, duals: PerRow, scaling: PerRow) -> None:
        self.root_scaling = np.sqrt(scaling)
        self.orthonormal, self.triangle = np.linalg.qr((q * self.root_scaling).T)
        self.infeasibility = np.linalg.solve(self.triangle.T, q @ duals)

    def solve(self, target: PerRow) -> tuple[Params, PerRow]:
        scaled_target = self.root_scaling * target
        rotated_step = scaled_target @ self.orthonormal + self.infeasibility
        change = self.root_scaling * (scaled_target - self.orthonormal @ rotated_step)
        return np.linalg.solve(self.triangle, rotated_step), change


class _NewtonSystem(NamedTuple):
    """The optimality (KKT) conditions, linearized at one point."""

    slack: PerBound
    multiplier: PerBound
    barrier_hessian: PerBound  # multiplier / slack
    solver: _ByNormalEquations | _ByQR

    def solve(self, target: PerRow, aim: PerBound | float) -> _Move:
        """Find the Newton direction, and how far it can be followed.

        `aim` is the wanted product of each slack and its multiplier, divided by the slack. `target`
        is the residual of the stationarity condition, plus the lower bound's aim, less the upper's.
        """
        params, change = self.solver.solve(target)
        slack = np.array([change, -change])
        multiplier = aim - self.multiplier - self.barrier_hessian * slack
        relative_change = np.minimum(slack / self.slack, multiplier / self.multiplier)
        steepest_fall = -relative_change.min(axis=(0, -1))
        length = 1 / np.maximum(1.0, steepest_fall / TO_BOUNDARY)
        return _Move(params, slack, multiplier, length)


def _corrected_move(system: _NewtonSystem, stationarity: PerRow, gap: Floats) -> _Move:
    """Find the next move by Mehrotra's predictor-corrector rule.

    The predictor aims at a gap of 0. The corrector aims at gap × (the share of the gap that the
    predictor left)³, and allows for the predictor's second-order term, damped by the length of
    its step.
    """
    predictor = system.solve(stationarity, aim=0.0)
    slack_change = predictor.taken(predictor.slack)
    multiplier_change = predictor.taken(predictor.multiplier)
    gap_left = _gap(system.slack + slack_change, system.multiplier + multiplier_change)
    target_gap = gap * (gap_left / gap) ** 3
    bound_count = 2 * stationarity.shape[-1]
    second_order = slack_change * predictor.multiplier
    aim = (target_gap[..., None] / bound_count - second_order) / system.slack
    return system.solve(stationarity + aim[0] - aim[1], aim)


def interior_point(
    q: Features,
    r: PerRow,
    low: float,
    high: float,
    bend: PerRow | float,
    tolerance: float,
    by_qr: bool = False,
) -> tuple[Params, PerRow]:
    """Solve the program, and return the step in the parameters and the duals a.

    It stops at a duality gap of `tolerance` × (high - low) for each row, or after
    `MOST_ITERATIONS`. The caller must check the result.
    """
    # In these units the mean residual is 1, and a runs from low to low + 1.
    size = np.abs(r).mean(axis=-1, keepdims=True)
    size[size == 0] = 1.0
    width = high - low
    r = r / size
    low = low / width
    bend = bend * width / size
    enough = tolerance / size[..., 0] * r.shape[-1]

    solver = _ByQR if by_qr else _ByNormalEquations
    step = np.zeros(q.shape[:-1])
    slack = np.stack([np.full(r.shape, -low), np.full(r.shape, 1 + low)])  # a - low, and high - a
    multiplier = np.stack([np.maximum(-r, 0), np.maximum(r, 0)]) + STARTING_MULTIPLIER
    for _ in range(MOST_ITERATIONS):
        gap = _gap(slack, multiplier)
        is_open = gap > enough
        if not is_open.any():
            break
        duals = slack[0] + low
        stationarity = r - np.vecmat(step, q) - bend * duals
        barrier_hessian = multiplier / slack
        # This is how far a residual of 1 moves each dual.
        scaling = 1 / (barrier_hessian[0] + barrier_hessian[1] + bend)
        system = _NewtonSystem(slack, multiplier, barrier_hessian, solver(q, duals, scaling))
        move = _corrected_move(system, stationarity, gap)
        move = move._replace(length=move.length * is_open)
        slack += move.taken(move.slack)
        multiplier += move.taken(move.multiplier)
        step += move.taken(move.params)
    return step * size, (slack[0] + low) * width
