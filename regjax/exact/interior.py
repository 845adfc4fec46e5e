"""An interior-point method for the dual program of a kinked loss.

    maximize Σ (a r - ½ bend a²)  subject to  low <= a <= high  and  Q a = 0

The multipliers of Q a = 0 are the step in the parameters that best fits the residuals r.
"""

from typing import Annotated, NamedTuple

import numpy as np

from regjax.arrays import Features, Floats, Params, PerRow

PerBound = Annotated[Floats, "2 rows"]  # for the lower bound of each a, then for the upper

SIDES = np.array([[1.0], [-1.0]])  # how each slack moves with a
MOST_ITERATIONS = 200  # a safeguard: some tens are usual
TO_BOUNDARY = 0.9995  # the share of the way to the nearest bound that a step may go
STARTING_PRICE = 0.5  # half a mean residual, added so that every price starts well above 0
# Ties can make the normal matrix singular. A few roundings more on its diagonal keep it solvable.
DIAGONAL_LIFT = 1 + 1e-15


class _Move(NamedTuple):
    params: Params
    slack: PerBound
    price: PerBound
    length: float  # the share of it that keeps every slack and price above 0


class _ByNormalEquations:
    """Finds the step that balances the duals: Q (a + give (pull - step @ Q)) = 0."""

    def __init__(self, q: Features, duals: PerRow, give: PerRow) -> None:
        self.q = q
        self.give = give
        self.imbalance = q @ duals
        self.normal = (q * give) @ q.T
        self.normal[np.diag_indices(len(q))] *= DIAGONAL_LIFT

    def solve(self, pull: PerRow) -> tuple[Params, PerRow]:
        """The step, and the change in the duals."""
        step = np.linalg.solve(self.normal, self.q @ (self.give * pull) + self.imbalance)
        return np.asarray(step), self.give * (pull - step @ self.q)


class _ByQR:
    """The same, slower but without squaring the condition. Q must have full rank."""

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
        slack = SIDES * change
        price = aim - self.price - self.stiffness * slack
        steepest_fall = -min((slack / self.slack).min(), (price / self.price).min())
        return _Move(params, slack, price, length=1 / max(1.0, steepest_fall / TO_BOUNDARY))


def _corrected_move(system: _NewtonSystem, miss: PerRow, gap: float) -> _Move:
    """Mehrotra's rule: try for a gap of 0, then aim at gap × (the share of it that was left)³."""
    trial = system.solve(miss, aim=0.0)
    slack = system.slack + trial.length * trial.slack
    price = system.price + trial.length * trial.price
    target_gap = gap * (np.vdot(slack, price) / gap) ** 3
    second_order = trial.length * trial.slack * trial.price
    aim = (target_gap / slack.size - second_order) / system.slack
    return system.solve(miss + aim[0] - aim[1], aim)


def interior_point(
    q: Features,
    r: PerRow,
    low: float,
    high: float,
    bend: PerRow | float,
    tolerance: float,
    by_qr: bool,
) -> tuple[Params, PerRow]:
    """The step in the parameters, and the duals a.

    It stops at a duality gap of `tolerance` × (high - low) for each row.
    """
    # In these units the mean residual is 1, and a runs from low to low + 1.
    size = np.abs(r).mean() or 1.0
    width = high - low
    r = r / size
    low = low / width
    bend = bend * width / size
    tolerance = tolerance / size * len(r)

    balance = _ByQR if by_qr else _ByNormalEquations
    step = np.zeros(len(q))
    slack = np.stack([np.full(len(r), -low), np.full(len(r), 1 + low)])  # a - low, and high - a
    price = np.stack([np.maximum(-r, 0), np.maximum(r, 0)]) + STARTING_PRICE  # their multipliers
    for _ in range(MOST_ITERATIONS):
        gap = np.vdot(slack, price)
        if gap <= tolerance:
            break
        duals = slack[0] + low
        miss = r - step @ q - bend * duals
        stiffness = price / slack
        give = 1 / (stiffness[0] + stiffness[1] + bend)  # how far a residual of 1 moves each dual
        system = _NewtonSystem(slack, price, stiffness, balance(q, duals, give))
        move = _corrected_move(system, miss, gap)
        slack += move.length * move.slack
        price += move.length * move.price
        step += move.length * move.params
    return step * size, (slack[0] + low) * width
