"""Evaluates a hand-written gradient and jax.grad at random points, in the user's own units.

`verdict.mistakes` then names what is wrong with each term.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from regjax.config.options import Scaling
from regjax.config.settings import Settings
from regjax.errors import InputError, first_line, listed
from regjax.exact.optimum import refuse_extremes
from regjax.numerics.arrays import Floats, Params
from regjax.numerics.spread import spread_of
from regjax.prepare.surface import LossSurface, make_surface
from regjax.prepare.tracing import penalty_gradient
from regjax.prepare.whiten import Coordinates, coordinates
from regjax.problem import Problem
from regjax.records.gradient import GradientRecord
from regjax.running.plan import Cache
from regjax.running.shared import solve_and_factor
from regjax.verdict.mistakes import GradientEvidence, find_mistakes

# How far each point moves the predictions, in spreads of y. Near ones have residuals of both signs,
# and far ones reach the straight part of a robust loss. Being random, none lies on a kink.
_DISTANCES = np.geomspace(0.03, 5, 12)
_HALVINGS = 40  # of a move that leaves the region where a custom model or loss is finite
_OWN_SHARE = 0.5  # of a custom model's parameter, beyond which its slopes say little


class TrueGradient(NamedTuple):
    """The true gradient at a point, with what is needed to judge another against it."""

    expected: Params
    of_penalty: Params  # the penalty's part of it
    sizes: Params  # the sum of the absolute values of the rows' parts, which sets the tolerance


@dataclass(frozen=True)
class UserCost:
    """The cost as a function of the coefficients, as the user writes them."""

    problem: Problem
    surface: LossSurface
    raw: Coordinates | None  # of a linear model, which may have a penalty
    centre: Params  # the optimum if it is known, and otherwise the start

    def true_gradient(self, point: Params) -> TrueGradient:
        of_loss, _, slopes, _ = self.surface.derivatives(point)
        of_penalty = penalty_gradient(self.raw, point) if self.raw else np.zeros(len(point))
        sizes = np.abs(slopes) @ np.abs(self.surface.jacobian(point)) / len(slopes)
        return TrueGradient(of_loss + of_penalty, of_penalty, sizes + np.abs(of_penalty))

    def is_finite(self, point: Params) -> bool:
        return bool(
            np.isfinite(self.surface.value(point)) and np.isfinite(self.true_gradient(point)).all()
        )


def _user_cost(run: Settings, cache: Cache) -> UserCost:
    """Build the cost of a run's problem, and refuse a problem that cannot be checked."""
    shared = cache.shared(run)
    problem = shared.problem(0)
    if run.bounds or run.fixed:
        raise InputError(
            "A gradient check moves every parameter freely: leave out bounds and fixed."
        )
    if problem.model.init is not None and np.isnan(problem.model.init).any():
        raise InputError(
            f"A gradient check needs an init for each of {listed(problem.model.names)}."
        )
    refuse_extremes(problem)
    _, factored, exact = solve_and_factor(problem)
    raw = coordinates(factored.factor, Scaling.NONE) if factored else None
    surface = make_surface(problem, raw, shared.start(0), from_zeros=True)
    return UserCost(problem, surface, raw, exact.optimum.coefficients if exact else surface.init)


def _scales(cost: UserCost) -> Params:
    """Find for each parameter a move that changes the predictions by about y's spread."""
    problem, centre = cost.problem, cost.centre
    spread = spread_of(problem.data.y, robust=problem.loss.is_kinked) or 1.0
    slopes = np.sqrt(np.mean(cost.surface.jacobian(centre) ** 2, axis=0))
    scales = spread / np.where(slopes > 0, slopes, spread)
    if cost.surface.is_linear:
        return scales
    return np.where(centre == 0, scales, np.minimum(scales, _OWN_SHARE * np.abs(centre)))


def _points(cost: UserCost, seed: int) -> Floats:
    """Draw the points to check at. Each moves nearer to the centre until its cost is finite."""
    scales = _scales(cost)
    directions = np.random.default_rng(seed).normal(size=(len(_DISTANCES), len(scales)))
    points = []
    for move in _DISTANCES[:, None] * directions * scales:
        nearer = (cost.centre + move / 2**halvings for halvings in range(_HALVINGS))
        points.append(next(filter(cost.is_finite, nearer), cost.centre))
    return np.array(points)


def _flat(value: object) -> Floats:
    """Return the numbers in any nest of lists, tuples and arrays, as one vector."""
    if isinstance(value, list | tuple):
        return np.concatenate([np.empty(0), *map(_flat, value)])
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "fiu":
        hint = " Is a return missing?" if value is None else ""
        raise InputError(f"The gradient must return numbers, not {type(value).__name__}.{hint}")
    return numbers.astype(float).ravel()


def _as_gradient(value: object, problem: Problem) -> Params:
    """Read what a hand-written function returned as one number for each term, or say why not."""
    model = problem.model
    if isinstance(value, Mapping):
        keys = [key for key, _ in model.shapes.sizes] or list(model.names)
        if set(value) != set(keys):
            raise InputError(f"The gradient has the keys {listed(value)}, not {listed(keys)}.")
        value = [value[key] for key in keys]
    numbers = _flat(value)
    if len(numbers) == len(model.names):
        return numbers
    hint = ""
    if len(numbers) >= problem.count > len(model.names):
        hint = " Is the mean over the rows missing?"
    elif len(numbers) == len(model.names) - 1 and model.has_intercept:
        hint = ' For a model with no intercept, pass model="origin".'
    raise InputError(
        f"The gradient must return a number for each of {listed(model.names)}: "
        f"{len(model.names):,} in all, not {len(numbers):,}.{hint}"
    )


def _call(gradient: Callable[..., object], point: Params, problem: Problem) -> Params:
    """Call the hand-written gradient. It gets copies, since it may well change them in place."""
    x, y = problem.data.x, problem.data.y
    x = x[:, 0] if x.shape[1] == 1 else x
    try:
        value = gradient(problem.model.shapes.unpack(point.copy()), x.copy(), y.copy())
    except Exception as error:
        raise InputError(
            f"The gradient failed ({first_line(error)}). It must take (params, x, y), where params "
            f"holds {listed(problem.model.names)}; x has shape {x.shape}, with no column of ones; "
            f"and y has shape {y.shape}."
        ) from error
    return _as_gradient(value, problem)


def compare_gradients(
    gradient: Callable[..., object], run: Settings, cache: Cache
) -> GradientRecord:
    """Evaluate both gradients at each point, and record the mistake in each term."""
    with jax.enable_x64(True), np.errstate(all="ignore"):
        cost = _user_cost(run, cache)
        problem, points = cost.problem, _points(cost, run.seed)
        given = np.array([_call(gradient, point, problem) for point in points])
        expected, of_penalty, sizes = np.stack(list(map(cost.true_gradient, points)), axis=1)
    evidence = GradientEvidence(points, given, expected, of_penalty, sizes)
    shown = evidence.clearest
    return GradientRecord(
        findings=find_mistakes(evidence, problem.model.names),
        loss=run.loss.name,
        rows=problem.count,
        points=len(points),
        point=points[shown],
        given=given[shown],
        expected=expected[shown],
    )
