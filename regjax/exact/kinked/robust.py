"""Solves MAE, quantile and Huber fits of a linear model exactly.

The method follows the preprocessing of Portnoy and Koenker. A fit to a sample shows which side of
the optimum most rows lie on. An interior-point method, which ties do not slow, solves for the rows
still in doubt. The duality gap on all rows then certifies the result.
"""

from typing import NamedTuple

import numpy as np

from regjax.errors import InputError
from regjax.exact.kinked.duality import CERTIFIED, KinkedFit
from regjax.exact.kinked.interior import interior_point
from regjax.exact.linear.design import Design
from regjax.exact.linear.squares import Solution
from regjax.exact.linear.twofold import Pair
from regjax.exact.losses import ExactLoss
from regjax.numerics.arrays import Features, Flags, Params, PerRow
from regjax.numerics.spread import typical_size
from regjax.numerics.tolerances import EPS

LEVEL_SAMPLE = 20_000  # y is centred on the median of about this many rows; a rough one will do
SAMPLE_MARGIN = 500  # rows added to every sample: so few cost no more than a solve's overhead
SAMPLING_PAYS = 5  # a sample is fitted first if the rows are over this many times its size
# This must not be a seed that users draw their data with, or the sample would be the rows with the
# least x.
SAMPLE_SEED = 0x5EED_CA11
MOST_ATTEMPTS = 12  # each doubles the rows in doubt, so the last has 2,048 times the first's
# The most Newton steps for Huber's loss. From close by two or three are enough, and from afar the
# interior-point method does better.
NEWTON_STEPS = 8
VERTEX_STEPS = 2  # the second step removes the rounding error of the first
SINGULAR = 1e-13  # an eigenvalue of a Gram matrix under this share of the largest is rounding

# The following sizes are multiples of a typical residual.
FAR = 1e3  # beyond this a row is an outlier, in the first attempt
TIED = 1e-6  # a row this close to a kink may lie on either side of it
TOUCHING = 1e-8  # a row this close to the interior point's fit lies on the optimum
SOLVED = 1e-13  # the interior point's gap, in losses of such a residual; well under CERTIFIED


class Minimum(NamedTuple):
    """The parameters that a solver found, and how far from optimal they may be."""

    params: Params
    violation: float  # at most CERTIFIED, or infinite when no solution was certified


def robust_fit(design: Design, y: PerRow, loss: ExactLoss) -> Solution:
    """Find the fit that minimizes Σ w loss(r) / Σ w, or raise if it cannot be certified.

    It is solved in orthogonal features, with y centred if the model has an intercept.
    """
    to_design = design.inverse * np.sqrt(design.total_weight)
    q = np.empty((len(to_design), len(y)))
    design.each_block(lambda rows: np.matmul(to_design.T, design.block(rows), out=q[:, rows]))
    level = float(np.median(y[:: len(y) // LEVEL_SAMPLE + 1])) if design.has_intercept else 0.0

    params, violation = minimize(q, y - level, loss, design.weights)
    if not violation <= CERTIFIED:
        raise InputError(
            "The exact solution could not be certified on these data, so no run can be judged."
        )

    constant = np.zeros(len(q))
    constant[0] = level
    coefficients, _ = design.powers.to_user(Pair(to_design @ params, constant))
    fitted = params @ q
    residuals = (y - level) - fitted
    is_unique = is_pinned(KinkedFit(q, y - level, loss), params, residuals)
    return Solution(coefficients, level, fitted, residuals, violation, is_unique=is_unique)


def is_pinned(fit: KinkedFit, params: Params, residuals: PerRow) -> bool:
    """Whether this optimum is unique.

    It is if the rows on a kink, or on Huber's parabola, have full rank and so determine it. Where
    many fits tie, the interior-point method ends in their midst, and touches only the rows that all
    of them must touch.
    """
    rounding = fit.rounding(params) * max(fit.q.max(), -fit.q.min())
    margin = max(TOUCHING * typical_size(residuals, rounding), rounding)
    reach = fit.loss.curved_reach
    pinning = fit.q[:, np.abs(residuals) <= max(reach - margin, margin)]
    squares = np.linalg.eigvalsh(pinning @ pinning.T)
    return bool(squares[0] > SINGULAR * squares[-1])


def minimize(q: Features, y: PerRow, loss: ExactLoss, weights: PerRow | None = None) -> Minimum:
    """Find the params that minimize Σ w loss(y - params @ q) / Σ w.

    Each feature in `q` must have a mean square of 1.
    """
    if weights is not None:
        weights = weights / weights.max()  # so that their sum cannot overflow
        weights = weights / weights.mean()
    fit = KinkedFit(q, y, loss, weights)
    terms, rows = q.shape
    reach = reach_of(q)
    sample_size = int(np.sqrt(terms) * rows ** (2 / 3)) + SAMPLE_MARGIN  # Portnoy and Koenker's
    if SAMPLING_PAYS * sample_size < rows:
        start = _fit_sample(fit, reach, sample_size)
    else:
        start = np.zeros(terms)
        sample_size = rows

    if loss.bend and (minimum := by_newton(fit, start)):
        return minimum
    return _search(fit, start, reach, 2 * sample_size)


def reach_of(q: Features) -> PerRow:
    """Compute the norm of each row's features: the most that a unit step can move its residual."""
    return np.sqrt(np.einsum("ij,ij->j", q, q)) + EPS


def by_newton(fit: KinkedFit, start: Params) -> Minimum | None:
    """Find Huber's optimum by Newton's method, or return None if the result is not certified."""
    params = _newton(fit, start)
    violation = fit.violation(params, fit.loss.slope(fit.residuals(params)))
    return Minimum(params, violation) if violation <= CERTIFIED else None


def _fit_sample(fit: KinkedFit, reach: PerRow, size: int) -> Params:
    """Fit a random sample of about `size` rows, as a start for the fit of all rows.

    Rows with more leverage are more likely to be drawn, so that a rare indicator is not missed.
    Each is then weighted by the inverse of its chance, except in an unweighted Huber fit.
    """
    importance = fit.weighted(reach)
    chance = size * importance / importance.sum()
    if fit.weights is not None:
        chance += size / len(chance)  # or a few heavy rows would be the whole sample
    chance = np.minimum(1, chance)
    drawn = np.random.default_rng([SAMPLE_SEED, size]).random(len(chance)) < chance
    q = fit.q[:, drawn]
    y = fit.y[drawn]
    if fit.weights is not None:
        return minimize(q, y, fit.loss, fit.weights[drawn] / chance[drawn]).params
    if fit.loss.bend:
        return minimize(q, y, fit.loss).params
    # Under a piecewise linear loss, scaling a row weights it.
    gain = chance.mean() / chance[drawn]
    return minimize(q * gain, y * gain, fit.loss).params


def _search(fit: KinkedFit, params: Params, reach: PerRow, in_doubt: int) -> Minimum:
    """Solve for the `in_doubt` rows nearest a kink, and for twice as many until it is certified."""
    loss = fit.loss
    for attempt in range(MOST_ATTEMPTS):
        r = fit.residuals(params)
        typical = typical_size(r, fit.rounding(params))
        if not typical:
            return Minimum(params, 0.0)  # the fit passes through every row
        doubtful, used_all_rows = doubtful_rows(r, loss, typical, reach, in_doubt)

        # Only the side of a far outlier matters, and its size would drown the other rows.
        far = max(typical, loss.bend * loss.high) * FAR ** (attempt + 1)
        # Where light rows settle a tie between heavy ones, normal equations lose too many digits.
        by_qr = fit.weights is not None and used_all_rows and attempt > 0
        step, duals = _solve_doubtful(fit, np.clip(r, -far, far), doubtful, typical, by_qr)
        moved = params + step
        moved_r = fit.residuals(moved)
        duals = np.where(np.abs(moved_r) > far / 2, loss.slope(r), duals)

        if loss.bend:
            polished = _newton(fit, moved)
        else:
            polished = _vertex(fit, moved, touched=np.abs(moved_r) <= TOUCHING * typical)
        for candidate in (polished, moved):
            violation = fit.violation(candidate, duals)
            if violation <= CERTIFIED:
                return Minimum(candidate, violation)

        if used_all_rows or fit.mean_loss(moved_r) < fit.mean_loss(r):
            params = moved
        in_doubt *= 2
    return Minimum(params, np.inf)


def doubtful_rows(
    r: PerRow, loss: ExactLoss, typical: float, reach: PerRow, count: int
) -> tuple[Flags, bool]:
    """Flag the `count` rows that the shortest steps would take off their straight line.

    Rows on a kink or on Huber's parabola are flagged as well. The second value says whether `count`
    then covered every row.
    """
    distance = np.maximum(np.abs(r) - loss.bend * loss.high - TIED * typical, 0) / reach
    count += int(np.count_nonzero(distance == 0))  # ties are in doubt however many they are
    if count >= len(r):
        return np.ones(len(r), bool), True
    return distance <= np.partition(distance, count)[count], False


class Reduced(NamedTuple):
    """A smaller program: the rows in doubt, with their weights built in, and sums of the rest."""

    q: Features
    r: PerRow
    bend: PerRow | float


def reduce_rows(
    q: Features, r: PerRow, bend: float, weights: PerRow | None, doubtful: Flags
) -> Reduced:
    """Replace the rows that are not in doubt by two: the sums of those above and below the fit.

    That changes no loss as long as they keep their sides. If the weights have a leading axis, there
    is a program for each set of them.
    """
    above = ~doubtful & (r > 0)
    below = ~doubtful & (r <= 0)
    sides = np.array([side for side in (above, below) if side.any()], float).reshape(-1, len(r))
    if weights is None:
        return Reduced(
            np.hstack([q[:, doubtful], q @ sides.T]), np.append(r[doubtful], sides @ r), bend
        )
    sides = sides * weights[..., None, :]
    own = weigh_rows(q[:, doubtful], r[doubtful], bend, weights[..., doubtful])
    sums = sides @ r
    # The two sums are weighted already, and the least bend leaves them on their straight lines.
    least_bend = np.full(sums.shape, bend * weights.min())
    parts = zip(own, (q @ sides.mT, sums, least_bend))
    return Reduced(*(np.concatenate(pair, axis=-1) for pair in parts))


def weigh_rows(q: Features, r: PerRow, bend: float, weights: PerRow) -> Reduced:
    """Build weights into the rows: w × loss(r) is the loss of w × r under a bend of w × bend."""
    return Reduced(q * weights[..., None, :], r * weights, bend * weights)


def typical_loss(loss: ExactLoss, typical: float) -> float:
    """Compute the loss of a typical residual, in the unit of `interior_point`'s tolerance."""
    return loss.mean(np.array([-typical, typical])) / (loss.high - loss.low)


def _solve_doubtful(
    fit: KinkedFit, r: PerRow, doubtful: Flags, typical: float, by_qr: bool
) -> tuple[Params, PerRow]:
    """Solve the reduced program, and return the step in the parameters and every row's dual."""
    loss = fit.loss
    rows, values, bend = reduce_rows(fit.q, r, loss.bend, fit.weights, doubtful)
    tolerance = SOLVED * typical_loss(loss, typical)
    if fit.weights is not None:
        # The fit can pass through the heavy rows, which leaves only the loss of the light ones.
        tolerance *= typical_size(fit.weights)

    step, solved = interior_point(rows, values, loss.low, loss.high, bend, tolerance, by_qr)
    duals = np.where(r > 0, float(loss.high), float(loss.low))
    duals[doubtful] = solved[: np.count_nonzero(doubtful)]
    return step, duals


def _least_change(q: Features, moments: Params) -> Params:
    """Find the shortest step that solves Q Qᵀ step = moments."""
    step, *_ = np.linalg.lstsq(q @ q.T, moments, rcond=SINGULAR)
    return np.asarray(step)


def _newton(fit: KinkedFit, params: Params) -> Params:
    """Take Newton steps on Huber's loss until the same rows lie within delta twice running.

    The loss is quadratic while no row crosses delta, so from close by this ends on the optimum.
    """
    was_inner = np.zeros(len(fit.y), bool)
    for _ in range(NEWTON_STEPS):
        r = fit.residuals(params)
        inner = np.abs(r) <= fit.loss.curved_reach
        if np.array_equal(inner, was_inner):
            break
        curved = fit.q[:, inner]
        if fit.weights is not None:
            curved *= np.sqrt(fit.weights[inner])
        downhill = fit.q @ fit.weighted(fit.loss.slope(r))
        params = params + fit.loss.bend * _least_change(curved, downhill)
        was_inner = inner
    return params


def _vertex(fit: KinkedFit, params: Params, touched: Flags) -> Params:
    """Move the fit so that it passes exactly through the `touched` rows, which it nearly does.

    That takes an interior-point solution to a vertex of the linear program.
    """
    q = fit.q[:, touched]
    y = fit.y[touched]
    for _ in range(VERTEX_STEPS):
        params = params + _least_change(q, q @ (y - params @ q))
    return params
