"""An interior-point method for the dual program of a kinked loss.

    maximize Σ (a r - ½ bend a²)  subject to  low <= a <= high  and  Q a = 0

The multipliers of Q a = 0 are the step in the parameters that best fits the residuals r. Arrays may
have a leading axis of programs, which are then solved side by side.
"""

from typing import Annotated, NamedTuple

import numpy as np

from regjax.numerics.arrays import Features, Floats, Params, PerRow

PerBound = Annotated[Floats, "2 ... rows"]  # for the lower bound of each a, then for the upper

MOST_ITERATIONS = 200  # a safeguard: some tens are usual
TO_BOUNDARY = 0.9995  # the share of the way to the nearest bound that a step may go
STARTING_PRICE = 0.5  # half a mean residual, added so that every price starts well above 0
# Ties can make the normal matrix singular. A few roundings more on its diagonal keep it solvable.
DIAGONAL_LIFT = 1 + 1e-15


class _Move(NamedTuple):
    params: Params
    slack: PerBound
    price: PerBound
    length: Floats  # the share of it that keeps every slack and price above 0

    def taken(self, change: Floats) -> Floats:
        """That share of a change in the slacks or the prices."""
        return self.length[..., None] * change


def _solve(matrix: Floats, vector: Params) -> Params:
    return np.asarray(np.linalg.solve(matrix, vector[..., None]))[..., 0]


def _gap(slack: PerBound, price: PerBound) -> Floats:
    return np.vecdot(slack, price).sum(axis=0)


class _ByNormalEquations:
    """Finds the step that balances the duals: Q (a + give (pull - step @ Q)) = 0."""

    def __init__(self, q: Features, duals: PerRow, give: PerRow) -> None:
        self.q = q
        self.give = give
        self.imbalance = np.matvec(q, duals)
        self.normal = (q * give[..., None, :]) @ q.mT
        diagonal = np.arange(q.shape[-2])
        self.normal[..., diagonal, diagonal] *= DIAGONAL_LIFT

    def solve(self, pull: PerRow) -> tuple[Params, PerRow]:
        """The step, and the change in the duals."""
        step = _solve(self.normal, np.matvec(self.q, self.give * pull) + self.imbalance)
        return step, self.give * (pull - np.vecmat(step, self.q))


class _ByQR:
    """The same, slower but without squaring the condition. For one program, with Q of full rank."""

    def __init__(self, q: Features, duals: PerRow, give: PerRow) -> None:
        self.root_give = np.sqrt(give)
        self.orthonormal, self.triangle = np.linalg.qr((q * self.root_give).T)
        self.imbalance = np.linalg.solve(self.triangle.T, q @ duals)

    def solve(self, pull: PerRow) -> tuple[Params, PerRow]:
        scaled_pull = self.root_give * pull
        rotated_step = scaled_pull @ self.orthonormal + self.imbalance
        change = self.root_give * (scaled_pull - self.orthonormal @ rotated_step)
        return np.linalg.solve(self.triangle, rotated_step), change


class _NewtonSystem(NamedTuple):
    """The optimality conditions, linearized at one point."""

    slack: PerBound
    price: PerBound
    stiffness: PerBound  # price / slack
    balance: _ByNormalEquations | _ByQR

    def solve(self, pull: PerRow, aim: PerBound | float) -> _Move:
        """The move towards prices of `aim`, where each dual is drawn by a residual of `pull`."""
        params, change = self.balance.solve(pull)
        slack = np.array([change, -change])
        price = aim - self.price - self.stiffness * slack
        steepest_fall = -np.minimum(slack / self.slack, price / self.price).min(axis=(0, -1))
        return _Move(params, slack, price, length=1 / np.maximum(1.0, steepest_fall / TO_BOUNDARY))


def _corrected_move(system: _NewtonSystem, miss: PerRow, gap: Floats) -> _Move:
    """Mehrotra's rule: try for a gap of 0, then aim at gap × (the share of it that was left)³."""
    trial = system.solve(miss, aim=0.0)
    slack_change = trial.taken(trial.slack)
    gap_left = _gap(system.slack + slack_change, system.price + trial.taken(trial.price))
    target_gap = gap * (gap_left / gap) ** 3
    bounds = 2 * miss.shape[-1]
    aim = (target_gap[..., None] / bounds - slack_change * trial.price) / system.slack
    return system.solve(miss + aim[0] - aim[1], aim)


def interior_point(
    q: Features,
    r: PerRow,
    low: float,
    high: float,
    bend: PerRow | float,
    tolerance: float,
    by_qr: bool = False,
) -> tuple[Params, PerRow]:
    """The step in the parameters, and the duals a.

    It stops at a duality gap of `tolerance` × (high - low) for each row.
    """
    # In these units the mean residual is 1, and a runs from low to low + 1.
    size = np.abs(r).mean(axis=-1, keepdims=True)
    size[size == 0] = 1.0
    width = high - low
    r = r / size
    low = low / width
    bend = bend * width / size
    enough = tolerance / size[..., 0] * r.shape[-1]

    balance = _ByQR if by_qr else _ByNormalEquations
    step = np.zeros(q.shape[:-1])
    slack = np.stack([np.full(r.shape, -low), np.full(r.shape, 1 + low)])  # a - low, and high - a
    price = np.stack([np.maximum(-r, 0), np.maximum(r, 0)]) + STARTING_PRICE  # their multipliers
    for _ in range(MOST_ITERATIONS):
        gap = _gap(slack, price)
        is_open = gap > enough
        if not is_open.any():
            break
        duals = slack[0] + low
        miss = r - np.vecmat(step, q) - bend * duals
        stiffness = price / slack
        give = 1 / (stiffness[0] + stiffness[1] + bend)  # how far a residual of 1 moves each dual
        system = _NewtonSystem(slack, price, stiffness, balance(q, duals, give))
        move = _corrected_move(system, miss, gap)
        move = move._replace(length=move.length * is_open)
        slack += move.taken(move.slack)
        price += move.taken(move.price)
        step += move.taken(move.params)
    return step * size, (slack[0] + low) * width
