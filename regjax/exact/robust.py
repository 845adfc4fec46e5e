"""Exact MAE, quantile and Huber fits.

Their duals are one program: maximize Σ(a y - ½ bend a²) with low <= a <= high and Qa = 0. That is linear for
MAE and quantiles. An interior-point method solves it, which ties do not slow, on the rows whose side of the
fit is still in doubt. The duality gap on all rows then certifies the result.
"""

import numpy as np

from regjax.errors import InputError
from regjax.exact.design import Design
from regjax.exact.losses import Loss, typical_size
from regjax.exact.squares import Solution

CERTIFIED = 1e-10
EPS = np.finfo(float).eps


def _interior_point(
    q: np.ndarray, r: np.ndarray, loss: Loss, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Mehrotra's predictor-corrector. Gives the step in the weights, and the duals a."""
    size, box = np.abs(r).mean() or 1.0, loss.high - loss.low
    r, bend, low = (
        r / size,
        loss.bend * box / size,
        loss.low / box,
    )  # now a runs from low to low + 1
    step, tolerance = np.zeros(len(q)), tolerance / size * len(r)
    slack = np.stack([np.full(len(r), -low), np.full(len(r), 1 + low)])  # a - low, high - a
    price = np.stack([np.maximum(-r, 0), np.maximum(r, 0)]) + 0.5  # their multipliers
    side = np.array([[1.0], [-1.0]])

    def reach(change: np.ndarray, price_change: np.ndarray) -> float:
        return 1 / max(1.0, -min((change / slack).min(), (price_change / price).min()) / 0.9995)

    for _ in range(200):
        gap = np.vdot(slack, price)
        if gap <= tolerance:
            break
        a, ratio = slack[0] + low, price / slack
        give = 1 / (ratio[0] + ratio[1] + bend)
        normal, imbalance, miss = (q * give) @ q.T, q @ a, r - step @ q - bend * a
        normal[np.diag_indices(len(q))] *= 1 + 1e-15
        aim, pull = np.zeros_like(slack), miss
        for corrector in (False, True):
            direction = np.linalg.solve(normal, q @ (give * pull) + imbalance)
            change = side * (give * (pull - direction @ q))
            price_change = aim - price - ratio * change
            length = reach(change, price_change)
            if not corrector:
                centre = (
                    gap
                    * (np.vdot(slack + length * change, price + length * price_change) / gap) ** 3
                )
                aim = (centre / slack.size - length * change * price_change) / slack
                pull = miss + aim[0] - aim[1]
        slack += length * change
        price += length * price_change
        step += length * direction
    return step * size, (slack[0] + low) * box


def _solve_doubtful(
    q: np.ndarray, r: np.ndarray, doubtful: np.ndarray, loss: Loss, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """All other rows keep their side of the fit, so they act as two rows: their sums above and below."""
    duals = np.where(r > 0, loss.high, loss.low)
    sides = np.array(
        [side for side in (~doubtful & (r > 0), ~doubtful & (r <= 0)) if side.any()], float
    )
    sides = sides.reshape(-1, len(r))
    rows, values = np.hstack([q[:, doubtful], q @ sides.T]), np.append(r[doubtful], sides @ r)
    step, found = _interior_point(rows, values, loss, tolerance)
    duals[doubtful] = found[: len(found) - len(sides)]
    return step, duals


def _least_change(q: np.ndarray, moments: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(q @ q.T, moments, rcond=1e-13)[0]


def _rounding(y: np.ndarray, weights: np.ndarray) -> float:
    return 16 * EPS * (np.abs(weights).sum() + typical_size(y))


def violation(
    q: np.ndarray, y: np.ndarray, weights: np.ndarray, duals: np.ndarray, loss: Loss
) -> float:
    """How far the weights are from optimal: the larger of the duals' imbalance and the relative duality gap."""
    r, box, duals = y - weights @ q, loss.high - loss.low, np.clip(duals, loss.low, loss.high)
    gap = np.mean(loss.each(r) - duals * (r - loss.bend / 2 * duals))
    rounding = _rounding(y, weights)
    far = 100 * typical_size(r, rounding)
    size = loss.mean(np.clip(r, -far, far))
    pull = (
        min(box, np.abs(y).max() / loss.bend) if loss.bend else box
    )  # the most that a dual can be
    imbalance = np.abs(q @ duals).max() / len(y) / (pull or 1.0)
    return float(
        max(imbalance, gap / (size + pull * rounding / CERTIFIED) if gap > 0 and pull else 0.0)
    )


def _newton(
    q: np.ndarray, y: np.ndarray, weights: np.ndarray, loss: Loss
) -> tuple[np.ndarray, np.ndarray]:
    """Huber's loss is quadratic while no row crosses delta, so from close by Newton's method ends exactly."""
    inner = np.zeros(len(y), bool)
    for _ in range(8):
        r = y - weights @ q
        before, inner = inner, np.abs(r) <= loss.high
        if np.array_equal(before, inner):
            break
        weights = weights + _least_change(q[:, inner], q @ loss.slope(r))
    return weights, loss.slope(y - weights @ q)


def _vertex(q: np.ndarray, y: np.ndarray, weights: np.ndarray, near: float) -> np.ndarray:
    """The fit that passes exactly through the rows that it all but touches."""
    touched = np.abs(y - weights @ q) <= near
    rows, values = q[:, touched], y[touched]
    for _ in range(2):
        weights = weights + _least_change(rows, rows @ (values - weights @ rows))
    return weights


def minimize(q: np.ndarray, y: np.ndarray, loss: Loss) -> tuple[np.ndarray, float]:
    """The best weights for (terms, rows) features of mean square 1, and their `violation`."""
    terms, rows = q.shape
    keep = int(np.sqrt(terms) * rows ** (2 / 3)) + 500  # Portnoy and Koenker's sample size
    weights, reach = np.zeros(terms), np.sqrt(np.einsum("ij,ij->j", q, q)) + EPS
    if 5 * keep < rows:
        # Draw rows by leverage and weight them back, so that a rare indicator is not missed.
        chance = np.minimum(1, keep * reach / reach.sum())
        drawn = np.random.default_rng(0).random(rows) < chance
        gain = 1.0 if loss.bend else chance.mean() / chance[drawn]
        weights = minimize(q[:, drawn] * gain, y[drawn] * gain, loss)[0]
    else:
        keep = rows
    if loss.bend:
        settled, duals = _newton(q, y, weights, loss)
        if (found := violation(q, y, settled, duals, loss)) <= CERTIFIED:
            return settled, found
    for attempt in range(12):
        r = y - weights @ q
        typical = typical_size(r, _rounding(y, weights))
        if not typical:
            return weights, 0.0
        # Only the side of a far outlier matters, and its size would drown the other rows.
        far = max(typical, loss.bend * loss.high) * 1e3 ** (attempt + 1)
        doubt = np.maximum(np.abs(r) - loss.bend * loss.high - 1e-6 * typical, 0) / reach
        count = 2 * keep + np.count_nonzero(doubt == 0)  # ties are in doubt however many they are
        doubtful = doubt <= (np.partition(doubt, count)[count] if count < rows else np.inf)
        tolerance = 1e-13 * loss.mean(np.array([-typical, typical])) / (loss.high - loss.low)
        step, duals = _solve_doubtful(q, np.clip(r, -far, far), doubtful, loss, tolerance)
        moved = weights + step
        duals = np.where(np.abs(y - moved @ q) > far / 2, loss.slope(r), duals)
        snapped = (
            _newton(q, y, moved, loss)[0] if loss.bend else _vertex(q, y, moved, 1e-8 * typical)
        )
        for candidate in (snapped, moved):
            if (found := violation(q, y, candidate, duals, loss)) <= CERTIFIED:
                return candidate, found
        if count >= rows or loss.mean(y - moved @ q) < loss.mean(r):
            weights = moved
        keep *= 2
    return weights, np.inf


def robust_fit(design: Design, y: np.ndarray, loss: Loss) -> Solution:
    to_design, q = design.inverse * np.sqrt(len(y)), np.empty((len(design.terms), len(y)))
    for rows in design.parts:
        q[:, rows] = to_design.T @ design.block(rows)
    level = np.zeros(len(q))
    level[0] = np.median(y[:: len(y) // 20_000 + 1]) * design.intercept
    weights, found = minimize(q, y - level[0], loss)
    if not found <= CERTIFIED:
        raise InputError(
            "The exact solution could not be certified on these data, so no run can be judged."
        )
    coefficients, fitted = design.to_user((to_design @ weights, level))[0], weights @ q
    return Solution(coefficients, level[0], fitted, (y - level[0]) - fitted, found)
