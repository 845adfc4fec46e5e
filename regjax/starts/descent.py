"""Takes many points downhill side by side, by Levenberg-Marquardt steps.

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
from regjax.numerics.tolerances import EPS
from regjax.starts.units import Units

LANES = 32  # every call takes this many points, so that one compile serves the whole search
_LAST_DIGITS = 4 * EPS  # a relative change of a few roundings
_RIDGE = 1e-14  # keeps the solution finite where two linear parameters have the same effect
_PROGRESS = 1e-9  # a loss must fall by this share of itself to count as progress
_PATIENCE = 5  # a descent ends after this many steps without progress


class SearchProgram(NamedTuple):
    """The parts of a search that are compiled in."""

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
    """Solve for a point's linear parameters by least squares, and return the point and its loss."""
    if not program.linear:
        return params, _loss(program, sample, program.model(params, sample.x))
    directions = np.eye(len(params))[list(program.linear)]
    others = jnp.where(directions.any(axis=0), 0.0, params)
    rest, columns = _linearized(program, sample.x, others, directions)
    weighted = columns * sample.shares[None]
    gram, moments = weighted @ columns.T, weighted @ (sample.y - rest)
    identity = np.eye(len(directions))
    gram = gram * (1 + _RIDGE * identity) + np.finfo(float).tiny * identity
    values = solve(gram, moments)
    if bounds:  # a value that crosses a bound stays on it, and the rest are solved for again
        low, high = (jnp.asarray(side)[np.array(program.linear)] for side in bounds)
        clipped = jnp.clip(values, low, high)
        is_free = clipped == values
        free_gram = jnp.where(jnp.outer(is_free, is_free), gram, identity)
        correction = solve(free_gram, jnp.where(is_free, moments - gram @ clipped, 0.0))
        values = jnp.clip(clipped + correction, low, high)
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
    """Take one step from a point whose loss is `value`, and return the new point and state.

    The step is judged by the loss after projection. Parameters flagged in `is_held` do not move.
    """
    loss_of = partial(_loss, program, sample)
    is_linear = np.isin(np.arange(len(params)), program.linear)
    prediction, slopes = _linearized(program, sample.x, params, np.eye(len(params)))
    slopes = jnp.where(is_held[:, None], 0.0, slopes)

    def undamped(at: Array) -> GaussNewton:
        y = jnp.asarray(sample.y)
        found = gauss_newton(program.shape, prediction, slopes, loss_of, y, sample.shares)
        # An infinite effect turns off a parameter's damping, which a linear one does not need.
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
    """Give `vmap`'s axes for a sample: 0 if each lane has its own rows, and None if they share."""
    return Sample(0, 0, 0, None) if sample.y.ndim > 1 else None  # type: ignore[arg-type]


def _descend(
    program: SearchProgram, lanes: tuple[Floats, Flags], sample: Sample, limits: _Limits
) -> tuple[Array, Array]:
    """Step all lanes until the steps run out or progress ends, and return the points and losses."""
    (points, is_held), (bounds, steps) = lanes, limits
    axes = _lane_axes(sample)
    project = partial(jax.vmap(partial(_projected, program), (axes, None, 0)), sample, bounds)
    step_all = partial(jax.vmap(partial(_step, program), (axes, None, 0, 0, 0, 0)), sample, bounds)

    def watched(losses: Array) -> Array:
        """Pick the losses whose progress keeps the descent going.

        Lanes on the same rows compete, so only the best matters, unless they hold parameters.
        """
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
    """Compile and call `function` for lanes that all read the same rows."""
    return function(program, *arrays)


def _on_own_rows(fixed: tuple[Callable[..., Any], SearchProgram], lanes: Any, shared: Any) -> Any:
    """Call a function on one tile of lanes with rows of their own, in the form `in_tiles` needs."""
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
    tiles: Tiles | None = None  # how the lanes of a stack are laid out; None for a single fit

    @property
    def is_stacked(self) -> bool:
        return self.sample.y.ndim > 1

    def of(self, groups: Indices) -> "SearchSpace":
        """Select these groups of a stack, which may repeat. A single fit is returned as it is."""
        return replace(self, sample=self.sample.of(groups)) if self.is_stacked else self

    def on(self, **rows: Any) -> "SearchSpace":
        """Replace fields of the sample, such as x, y or the weights."""
        return replace(self, sample=self.sample._replace(**rows))

    def _each(
        self,
        function: Callable[..., Any],
        program: SearchProgram,
        lanes: Any,
        limits: _Limits | None,
    ) -> Any:
        """Call `function` on any number of points, a fixed number at a time.

        `lanes` is the points, or several arrays of their shape. The results keep its leading axes.
        """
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
        """Take up to `steps` steps from each point, and return the end points and their losses.

        With 0 steps it only solves for the linear parameters. A loss that is not finite is given as
        infinity.
        """
        lanes = points, np.broadcast_to(is_held, points.shape)
        return self._each(_descend, self.program, lanes, _Limits(self.bounds, steps))

    def predict(self, points: Floats) -> Floats:
        """Compute the predictions at each point, so that the last axis becomes the rows."""
        # The loss is not used, so naming the same one always saves a compile.
        only_the_model = SearchProgram(self.program.model, mse, LossShape.QUADRATIC)
        return self.on(loss_settings={})._each(_predict, only_the_model, points, None)

    def rounding(self, points: Floats) -> Floats:
        """Measure how far rounding each point moves its predictions, as a share of their spread."""
        fitted = self.predict(points)
        shifts = self.predict(points * (1 + _LAST_DIGITS)) - fitted
        shares = np.nan_to_num(shifts.std(axis=-1) / fitted.std(axis=-1), posinf=0.0)
        # A negative base has a value at a whole exponent, and at none beside it.
        return np.where(np.isnan(shifts).any(axis=-1), np.inf, shares)

    def clip(self, points: Floats) -> Floats:
        return np.clip(points, *self.bounds) if self.bounds else points
