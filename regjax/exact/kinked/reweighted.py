"""Finds how the optimum of a linear fit moves under other weights, for many draws at once.

Each function takes the residuals r at the optimum, features q of mean square 1, and a row of
weights of about 1 for each draw. It gives each draw's step from the optimum.
"""

from typing import Annotated

import numpy as np

from regjax.exact.kinked import robust
from regjax.exact.kinked.duality import CERTIFIED, KinkedFit
from regjax.exact.kinked.interior import interior_point
from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import Features, Flags, Floats, LaneParams, Params, PerRow, Square
from regjax.numerics.spread import typical_size

DrawWeights = Annotated[Floats, "draws rows"]

# The duality gap of all rows together, in the loss of a typical one. A step of one standard error
# costs about 1, so no step is off by much more than a thousandth of that.
SOLVED = 1e-6
# A draw takes about √(rows × terms) rows across the fit. This many times as many are in doubt.
IN_DOUBT = 4
MANY_ROWS = 5000  # from here on, batching saves less than solvers that need fewer passes do


def squared_steps(
    q: Features,
    r: PerRow,
    weights: DrawWeights,
    curvature: Square | float = 0.0,
    slope: Params | float = 0.0,
) -> LaneParams:
    """Solve each draw's weighted least squares.

    A ridge adds step @ curvature @ step + 2 slope @ step to the weighted mean of r².
    """
    weighted = q * (weights / weights.sum(axis=1, keepdims=True))[:, None, :]
    pull = np.matvec(weighted, r) - slope
    return np.asarray(np.linalg.solve(weighted @ q.mT + curvature, pull[..., None]))[..., 0]


def _certified_step(q: Features, r: PerRow, loss: ExactLoss, weights: PerRow) -> Params:
    """Solve one draw as the reference solves a fit. The step is NaN if it is not certified."""
    fit, start = KinkedFit(q, r, loss, weights / weights.mean()), np.zeros(len(q))
    by_newton = robust.by_newton(fit, start) if loss.bend else None
    step, violation = by_newton or robust.minimize(q, r, loss, weights)
    return step if violation <= CERTIFIED else np.full(len(q), np.nan)


def _solve(programs: robust.Reduced, loss: ExactLoss, typical: float) -> LaneParams:
    """Solve the programs side by side. All the steps are NaN if any program is singular."""
    q, r, bend = programs
    tolerance = SOLVED * robust.typical_loss(loss, typical) / r.shape[-1]
    try:
        steps, _ = interior_point(q, r, loss.low, loss.high, bend, tolerance)
    except np.linalg.LinAlgError:  # these rows do not determine the fit
        return np.full(q.shape[:-1], np.nan)
    return steps


class KinkedSteps:
    """Solves the draws under MAE, a quantile or Huber's loss.

    Rows far from the fit keep their side of it, so only the few in doubt enter each program.
    """

    def __init__(self, q: Features, r: PerRow, loss: ExactLoss, rounding: float) -> None:
        self.q = q
        self.r = r
        self.loss = loss
        self.typical = typical_size(r, rounding)
        # Only the side of a far outlier matters, and its size would drown the other rows.
        far = robust.FAR * max(self.typical, loss.curved_reach)
        self.clipped = np.clip(r, -far, far)
        self._doubts: list[Flags] = []

    def __call__(self, weights: DrawWeights) -> LaneParams:
        """Find each draw's step.

        A draw that takes another row across the fit is solved again, with twice the rows in doubt.
        """
        steps = np.zeros((len(weights), len(self.q)))
        if not self.typical:
            return steps  # the fit passes through every row
        unsolved = np.arange(len(weights))
        for attempt in range(robust.MOST_ATTEMPTS):
            doubtful = self._doubtful(attempt)
            if self.loss.bend and np.count_nonzero(doubtful) > MANY_ROWS:
                break
            programs = robust.reduce_rows(
                self.q, self.clipped, self.loss.bend, weights[unsolved], doubtful
            )
            steps[unsolved] = _solve(programs, self.loss, self.typical)
            unsolved = unsolved[~self._keep_sides(steps[unsolved], doubtful)]
            if not len(unsolved) or doubtful.all():
                break
        for draw in unsolved:
            steps[draw] = _certified_step(self.q, self.r, self.loss, weights[draw])
        return steps

    def _doubtful(self, attempt: int) -> Flags:
        """Choose the rows in doubt at this attempt. They serve every batch, so they are kept."""
        if attempt == len(self._doubts):
            count = int(IN_DOUBT * np.sqrt(self.q.size)) * 2**attempt
            reach = robust.reach_of(self.q)
            doubtful, _ = robust.doubtful_rows(self.r, self.loss, self.typical, reach, count)
            self._doubts.append(doubtful)
        return self._doubts[attempt]

    def _keep_sides(self, steps: LaneParams, doubtful: Flags) -> Flags:
        """Whether the rows that were summed or clipped are still on their straight lines."""
        is_free = doubtful & (self.clipped == self.r)
        beyond = (self.clipped - steps @ self.q) * np.sign(self.r) >= self.loss.curved_reach
        return (beyond | is_free).all(axis=1) & np.isfinite(steps).all(axis=1)
