"""Takes many points downhill side by side, by damped Gauss-Newton steps.

Parameters that enter linearly are solved for at every point, which is variable projection (Golub
and Pereyra, 1973). They need no draw, and the curved valleys that they make with the others vanish.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.core.compiled import FOR_BRIEF_WORK, compiled
from regjax.core.geometry import Function, Sample
from regjax.core.lanes import Tiles, in_lanes, in_tiles
from regjax.core.loop import mean_loss
from regjax.core.losses.squared import mse
from regjax.core.optimizers.lm import LMState, lm, solve
from regjax.core.reweighting import GaussNewton, LossShape, gauss_newton, linearize
from regjax.core.rows import Bounds
from regjax.numerics.arrays import Flags, Floats, Indices
from regjax.starts.units import Units

LANES = 32  # points in one call, always, so that one compile serves the whole search
_LAST_DIGITS = 4 * np.finfo(float).eps
_RIDGE = 1e-14  # keeps the solution finite where two linear parameters have the same effect
# A descent ends once its least loss has not fallen by this share for this many steps.
_PROGRESS, _PATIENCE = 1e-9, 5


class SearchProgram(NamedTuple):
    """What a compile depends on."""

    model: Function
    loss: Function
    shape: LossShape
    linear: tuple[int, ...] = ()  # the parameters to solve for, under a squared loss


class _Limits(NamedTuple):
    bounds: Bounds | None
    steps: int


class _State(NamedTuple):
    points: Array
    losses: Array
    damping: LMState
    step: Array
    last_gain: Array  # the step at which the least loss last fell


def _loss(program: SearchProgram, sample: Sample, prediction: Array) -> Array:
    return mean_loss(program.loss, prediction, sample.y, sample.weights, sample.loss_settings)


def _linearized(
    program: SearchProgram, x: Floats, params: Array, along: Floats
) -> tuple[Array, Array]:
    return linearize(lambda at: program.model(at, x), params, along)


def _projected(
    program: SearchProgram, sample: Sample, bounds: Bounds | None, params: Array
) -> tuple[Array, Array]:
    """The point with its linear parameters solved for, and its loss."""
    if not program.linear:
        return params, _loss(program, sample, program.model(params, sample.x))
    directions = np.eye(len(params))[list(program.linear)]
    others = jnp.where(directions.any(axis=0), 0.0, params)
    rest, columns = _linearized(program, sample.x, others, directions)
    weighted = columns * sample.shares[None]
    gram, pull = weighted @ columns.T, weighted @ (sample.y - rest)
    identity = np.eye(len(directions))
    gram = gram * (1 + _RIDGE * identity) + np.finfo(float).tiny * identity
    values = solve(gram, pull)
    if bounds:  # those that cross a bound stay on it, and the rest make up for that
        low, high = (jnp.asarray(side)[np.array(program.linear)] for side in bounds)
        clipped = jnp.clip(values, low, high)
        is_free = clipped == values
        free_gram = jnp.where(jnp.outer(is_free, is_free), gram, identity)
        mend = solve(free_gram, jnp.where(is_free, pull - gram @ clipped, 0.0))
        values = jnp.clip(clipped + mend, low, high)
    return others + values @ directions, _loss(program, sample, rest + values @ columns)


def _step(
    program: SearchProgram,
    sample: Sample,
    bounds: Bounds | None,
    params: Array,
    is_held: Array,
    value: Array,
    state: LMState,
) -> tuple[Array, Any]:
    loss_of = partial(_loss, program, sample)
    is_linear = np.isin(np.arange(len(params)), program.linear)
    prediction, slopes = _linearized(program, sample.x, params, np.eye(len(params)))
    slopes = jnp.where(is_held[:, None], 0.0, slopes)

    def undamped(at: Array) -> GaussNewton:
        y = jnp.asarray(sample.y)
        found = gauss_newton(program.shape, prediction, slopes, loss_of, y, sample.shares)
        # With an endless effect a parameter feels no damping, as befits one that is solved for.
        return found._replace(effects=jnp.where(is_linear, jnp.inf, found.effects))

    step, after = lm().update(
        slopes @ jax.grad(loss_of)(prediction),
        state,
        params,
        value=value,
        value_fn=lambda at: _projected(program, sample, bounds, jax.lax.stop_gradient(at))[1],
        gauss_newton_fn=undamped,
        is_smooth=False,  # the last digits are left to training, so no slopes are needed
        bounds=bounds,
    )
    return params + step, after


def _lane_axes(sample: Sample) -> Any:
    """For `vmap`: whether each lane has rows of its own."""
    return Sample(0, 0, 0, None) if sample.y.ndim > 1 else None  # type: ignore[arg-type]


def _descend(
    program: SearchProgram, lanes: tuple[Floats, Flags], sample: Sample, limits: _Limits
) -> tuple[Array, Array]:
    (points, is_held), (bounds, steps) = lanes, limits
    axes = _lane_axes(sample)
    project = partial(jax.vmap(partial(_projected, program), (axes, None, 0)), sample, bounds)
    step_all = partial(jax.vmap(partial(_step, program), (axes, None, 0, 0, 0, 0)), sample, bounds)

    def watched(losses: Array) -> Array:
        """Lanes on the same rows compete, so only the best matters, unless they hold parameters."""
        return losses if axes else jnp.where(is_held.any(), losses, losses.min())

    def is_unfinished(state: _State) -> Array:
        return (state.step <= steps) & (state.step - state.last_gain <= _PATIENCE)

    def advance(state: _State) -> _State:
        # The first pass only projects, so that the program holds that code once.
        moved, damping = jax.lax.cond(
            state.step > 0,
            lambda: step_all(state.points, is_held, state.losses, state.damping),
            lambda: (state.points, state.damping),
        )
        moved, losses = project(moved)
        losses = jnp.where(jnp.isfinite(losses), losses, jnp.inf)
        now, before = watched(losses), watched(state.losses)
        has_gained = jnp.any(now + _PROGRESS * jnp.abs(now) < before)
        last_gain = jnp.where(has_gained, state.step, state.last_gain)
        return _State(moved, losses, damping, state.step + 1, last_gain)

    zero, unknown = jnp.zeros((), int), jnp.full(len(points), jnp.inf)
    damping: Any = jax.vmap(lm().init)(points)
    first = _State(jnp.asarray(points), unknown, damping, zero, zero)
    last = jax.lax.while_loop(is_unfinished, advance, first)
    return last.points, last.losses


def _predict(program: SearchProgram, points: Floats, sample: Sample, limits: None) -> Array:
    return jax.vmap(lambda at, own: program.model(at, own.x), (0, _lane_axes(sample)))(
        points, sample
    )


@compiled(
    static=2, options=lambda function, *others: FOR_BRIEF_WORK if function is _descend else None
)
def _on_shared_rows(function: Callable[..., Any], program: SearchProgram, *arrays: object) -> Any:
    return function(program, *arrays)


def _on_own_rows(fixed: tuple[Callable[..., Any], SearchProgram], lanes: Any, shared: Any) -> Any:
    (function, program), (points, x, y, weights), (settings, limits) = fixed, lanes, shared
    return function(program, points, Sample(x, y, weights, settings), limits)


@dataclass(frozen=True)
class SearchSpace:
    """A loss over the parameters, on the rows that the search reads.

    If the sample is a stack of groups, the first axis of any points goes with that of the groups.
    """

    program: SearchProgram
    sample: Sample
    bounds: Bounds | None
    units: Units
    tiles: Tiles | None = None  # for a stack

    @property
    def is_stacked(self) -> bool:
        return self.sample.y.ndim > 1

    def of(self, groups: Indices) -> "SearchSpace":
        return replace(self, sample=self.sample.of(groups)) if self.is_stacked else self

    def on(self, **rows: Any) -> "SearchSpace":
        """With another x or y."""
        return replace(self, sample=self.sample._replace(**rows))

    def _each(
        self,
        function: Callable[..., Any],
        program: SearchProgram,
        lanes: Any,
        limits: _Limits | None,
    ) -> Any:
        """Calls `function` on `lanes`: points, or several arrays that are shaped like points."""
        *shape, size = jax.tree.leaves(lanes)[0].shape
        flat, count = jax.tree.map(lambda each: each.reshape(-1, size), lanes), int(np.prod(shape))
        if self.tiles is None:
            found = in_lanes(
                lambda some: _on_shared_rows(function, program, some, self.sample, limits),
                flat,
                LANES,
            )
        else:
            owners = np.arange(count) * len(self.sample.y) // count
            tiles = self.tiles

            def call(some: tuple[Any, Indices]) -> Any:
                *rows, settings = self.sample.of(some[1])
                return in_tiles(
                    _on_own_rows, (function, program), tiles, (some[0], *rows), (settings, limits)
                )

            found = in_lanes(call, (flat, owners), tiles.width * tiles.most, fills_up=False)
        return jax.tree.map(lambda each: each.reshape(*shape, *each.shape[1:]), found)

    def descend(
        self, points: Floats, steps: int, is_held: Flags | bool = False
    ) -> tuple[Floats, Floats]:
        """Where the points end, and their losses; infinite where there is none."""
        lanes = points, np.broadcast_to(is_held, points.shape)
        return self._each(_descend, self.program, lanes, _Limits(self.bounds, steps))

    def predict(self, points: Floats) -> Floats:
        """With the rows in place of the parameters."""
        only_the_model = SearchProgram(
            self.program.model, mse, LossShape.QUADRATIC
        )  # so that it compiles once
        return self.on(loss_settings={})._each(_predict, only_the_model, points, None)

    def rounding(self, points: Floats) -> Floats:
        """How far each point's last digits move its predictions, as a share of their spread."""
        fitted = self.predict(points)
        shifts = self.predict(points * (1 + _LAST_DIGITS)) - fitted
        shares = np.nan_to_num(shifts.std(axis=-1) / fitted.std(axis=-1), posinf=0.0)
        # A negative base has a value at a whole exponent, and at none beside it.
        return np.where(np.isnan(shifts).any(axis=-1), np.inf, shares)

    def clip(self, points: Floats) -> Floats:
        return np.clip(points, *self.bounds) if self.bounds else points
