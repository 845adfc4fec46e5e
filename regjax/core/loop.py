"""The one training loop, which takes a chunk of steps for a batch of lanes under `jit`.

A lane is one run from one start, and the lanes of a batch step together under `vmap`. A chunk is
the steps of one call. A score is the loss, less a baseline, by which the caller judges a lane.

The loop only steps and records. Its caller reads the record, retires finished lanes and calls
again. Keeping the bookkeeping outside makes the loop quick to compile, and makes the schedule, the
shuffles and the stopping rules data.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from regjax.core.compiled import FOR_BRIEF_WORK, Options, compiled
from regjax.core.reweighting import GaussNewton, LossShape, gauss_newton, linearize
from regjax.core.rows import Anchor, Bounds, Numbers, Rows, sum_over_blocks
from regjax.numerics.arrays import Flags, Floats

OptimizerState = Any
# A function that builds an optimizer from `learning_rate` and its other numeric settings.
Factory = Callable[..., optax.GradientTransformation]
# A function from an optimizer's state and its iterate to the parameters that should be scored.
Judged = Callable[[OptimizerState, Array], Array]

# The field of its state in which an optax line search counts the points that it tried.
SEARCH_COUNT = "num_linesearch_steps"


class Program(NamedTuple):
    """What is compiled into the loop. All else is data, so new numbers need no new compile."""

    model: Callable[..., Array]
    loss: Callable[..., Array]
    shape: LossShape  # what is known of the loss
    optimizer: Factory
    judged_at: Judged | None  # None if the optimizer is scored at its iterate
    span: int  # the most steps in one call
    scores_every_step: bool
    uses_curvature: bool = False  # whether the optimizer asks for the Gauss-Newton matrix
    is_brief: bool = False  # whether there is too little work to pay for an optimized compile
    penalty: Callable[[Array], Array] | None = None  # the part of the penalty that is not a ridge


class LaneData(NamedTuple):
    """What a lane trains on, and is scored on."""

    rows: Rows | None  # the training rows; None with mini-batches
    scoring: Rows | None  # the rows to score on; None to score on the training rows
    baseline: float | Floats  # subtracted from the loss to give the score
    goal: float | Floats  # a score at which the lane needs no more steps
    optimum: Anchor | None = None  # the point from which distances are recorded
    arrival: float | Floats = 0.0  # a lane nearer than this to `optimum` needs no more steps


class Preconditioner(NamedTuple):
    """A change of coordinates for each lane: the model sees origin + matrix @ params."""

    origin: Annotated[Floats, "lanes parameters"]
    matrix: Annotated[Floats, "lanes parameters parameters"]
    scale: Annotated[Floats, "lanes"]  # multiplies the loss


class Lanes(NamedTuple):
    """What differs between the lanes of a batch. Each array's first axis is the lane."""

    params: Annotated[Floats, "lanes parameters"]
    state: OptimizerState
    numbers: Mapping[str, Floats]  # learning_rate, and the optimizer's other numeric settings
    preconditioner: Preconditioner | None = None
    bounds: Bounds | None = None  # in the lane's coordinates
    data: LaneData | None = None  # None if the lanes share the chunk's data


class Chunk(NamedTuple):
    """The inputs of one call of the loop that all lanes share."""

    data: LaneData | None  # None if each lane has its own
    batches: Rows | None  # a mini-batch for each step, along an extra first axis
    loss_settings: Mapping[str, float]
    # The schedule's multiplier of each step. With a second axis, each lane has its own.
    shares: Annotated[Floats, "span"]
    scored: Annotated[Flags, "span"]  # which steps get a score
    steps: int  # how many steps to take
    fresh: bool  # whether the optimizer starts anew
    rest: float | None = None  # a gradient whose squared norm is at most this counts as zero
    allowance: int = 0  # the call ends early once it has read more blocks of screened rows


class RecordedSteps(NamedTuple):
    """Where each lane stood before each step."""

    scores: Annotated[Floats, "steps lanes"]
    searched: Annotated[Floats, "steps lanes"]  # the gradients that a line search evaluated
    gradient_norms: Annotated[Floats, "steps lanes"]  # of the gradients given to the optimizer
    distances: Annotated[Floats, "steps lanes"]  # from the optimum; infinite without one
    params: Annotated[Floats, "steps lanes parameters"]


RECORDED = len(RecordedSteps._fields) - 1  # how many numbers a step records before its parameters


class Advanced(NamedTuple):
    """What one call of the loop returns."""

    taken: int  # how many steps were taken
    params: Annotated[Floats, "lanes parameters"]
    state: OptimizerState
    gradient: Annotated[Floats, "lanes parameters"]  # at the last step
    is_going: Annotated[Flags, "lanes"]  # false once a lane has arrived or blown up
    # The fields of `RecordedSteps` share one array, since each further array that the loop writes
    # to slows a small step by a tenth.
    record: Annotated[Floats, "span lanes RECORDED+parameters"]

    def steps(self, lanes: int) -> RecordedSteps:
        """Unpack the record of the steps taken, for the first `lanes` lanes."""
        record = self.record[: self.taken, :lanes]
        numbers = record[:, :, :RECORDED].transpose(2, 0, 1)
        return RecordedSteps._make([*numbers, record[:, :, RECORDED:]])


def mean_loss(
    loss: Callable[..., Array],
    prediction: Numbers,
    y: Numbers,
    weights: Numbers | None,
    settings: Mapping[str, float],
) -> Array:
    """The mean over the rows of weight × loss."""
    if weights is None:
        return loss(prediction, y, **settings)
    of_each_row = jax.vmap(partial(loss, **settings))(prediction[:, None], y[:, None])
    return jnp.mean(weights * of_each_row)


class _LaneLoss(NamedTuple):
    """One lane's loss on some rows, as a function of its parameters."""

    program: Program
    chunk: Chunk
    preconditioner: Preconditioner | None
    rows: Rows

    def model_params(self, params: Numbers) -> Numbers:
        """Map parameters from the lane's coordinates to the model's."""
        if self.preconditioner is None:
            return params
        return self.preconditioner.origin + self.preconditioner.matrix @ params

    def of_block(self, params: Numbers, x: Array, y: Array, weights: Array | None) -> Array:
        """Compute one block's part of the loss, with any penalty."""
        prediction = self.program.model(self.model_params(params), x)
        loss = mean_loss(self.program.loss, prediction, y, weights, self.chunk.loss_settings)
        if self.rows.penalty is None:
            return loss * self.rows.scale
        return loss * self.rows.scale + self.rows.penalty.value(self.program.penalty, params)

    def value(self, params: Numbers) -> Array:
        return sum_over_blocks(self.of_block, self.rows, params)

    def value_and_grad(self, params: Numbers) -> tuple[Array, Array]:
        """Compute the loss and its gradient together, so that each block is read once."""
        return sum_over_blocks(jax.value_and_grad(self.of_block), self.rows, params)

    def expansion(self, params: Numbers) -> tuple[Array, Array, GaussNewton]:
        """Compute the loss, its gradient and the Gauss-Newton matrix in one pass over the rows."""
        program, rows, settings = self.program, self.rows, self.chunk.loss_settings

        def of_block(
            at: Array, x: Array, y: Array, weights: Array | None
        ) -> tuple[Array, Array, GaussNewton]:
            def loss_of(fitted: Array) -> Array:
                return mean_loss(program.loss, fitted, y, weights, settings) * rows.scale

            prediction, jacobian = linearize(
                lambda moved: program.model(self.model_params(moved), x), at, np.eye(len(at))
            )
            value, slopes = jax.value_and_grad(loss_of)(prediction)
            shares = (jnp.ones(len(y)) if weights is None else weights) * rows.scale / len(y)
            found = gauss_newton(program.shape, prediction, jacobian, loss_of, y, shares)
            return value, jacobian @ slopes, found

        value, gradient, found = sum_over_blocks(of_block, rows, params)
        if rows.penalty is None:
            return value, gradient, found
        penalty = partial(rows.penalty.value, program.penalty)
        penalty_value, penalty_gradient = jax.value_and_grad(penalty)(params)
        found = found._replace(matrix=found.matrix + jax.hessian(penalty)(params))
        return value + penalty_value, gradient + penalty_gradient, found

    def for_line_search(self) -> Callable[[Array], Array]:
        """Return `value` as a function whose derivative is computed once, by `value_and_grad`.

        The gradient is taken inside a `cond` that is always true, because XLA never inlines a
        branch. An inlined slope may be computed twice with different rounding. Near the optimum the
        two can disagree on whether optax's zoom search is over, and then it never ends.
        """

        def rule(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
            always = self.chunk.steps > 0
            value, gradient = jax.lax.cond(
                always, self.value_and_grad, lambda at: (at[0], at), primals[0]
            )
            return value, gradient @ tangents[0]

        value = jax.custom_jvp(lambda params: self.value(params))
        value.defjvp(rule)
        return value


class _Stepped(NamedTuple):
    """The outcome of a step, which is also what the loop carries to the next one."""

    params: Array
    state: OptimizerState
    gradient: Array
    record: Array
    is_going: Array
    read: Array | None  # how many blocks were read, if the rows are screened


def _line_search_cost(state: OptimizerState) -> Array | int:
    """Count the evaluations that a line search made in this step, beyond the step's own.

    A search that keeps its last gradient, as optax's zoom search does, could spare the next step's
    evaluation, so it is charged one fewer.
    """
    count = optax.tree.get(state, SEARCH_COUNT)
    if count is None:
        return 0
    return count - 1 if optax.tree.get(state, "grad") is not None else count


def ignoring_extras(value_fn: Callable[[Array], Array]) -> Callable[..., Array]:
    """Wrap a loss so that it accepts and ignores the loop's extra arguments to an optimizer.

    Optax's line searches refuse any extra argument that their `value_fn` does not take.
    """
    return lambda params, gauss_newton_fn=None, is_smooth=None, bounds=None: value_fn(params)


def _clipped_to(
    bounds: Bounds | None, value_fn: Callable[[Array], Array]
) -> Callable[[Array], Array]:
    """Wrap a loss so that it clips its argument to the bounds.

    A line search then sees the loss where its step will really end. The `where` keeps the whole
    derivative at a point exactly on a bound, which `clip` alone would halve.
    """
    if not bounds:
        return value_fn
    return lambda at: value_fn(jnp.where(bounds.clip(at) == at, at, bounds.clip(at)))


def _optimizer_inputs(
    objective: _LaneLoss, params: Numbers
) -> tuple[Array, Array, Callable[[Array], Array], Callable[[Array], GaussNewton]]:
    """Return the loss and gradient at `params`, and the two functions that an optimizer may call.

    These give the loss and the Gauss-Newton matrix at any point. For an optimizer that uses
    curvature, the matrix at `params` comes from the same pass as the gradient.
    """

    def anywhere(at: Array) -> GaussNewton:
        return objective.expansion(at)[2]

    if not objective.program.uses_curvature:
        return *objective.value_and_grad(params), objective.for_line_search(), anywhere
    value, gradient, here = objective.expansion(params)
    return value, gradient, objective.value, lambda at: here if at is params else anywhere(at)


def _step(program: Program, chunk: Chunk, index: Array, lane: Lanes, share: Array) -> _Stepped:
    """Take step `index` of the chunk for one lane, and record where the lane stood before it.

    `share` is the schedule's multiplier of the optimizer's update.
    """
    data = lane.data or chunk.data
    assert data is not None
    rows = data.rows or jax.tree.map(lambda array: array[index], chunk.batches)
    if lane.preconditioner is not None:
        rows = rows._replace(scale=rows.scale * lane.preconditioner.scale)
    objective = _LaneLoss(program, chunk, lane.preconditioner, rows)

    value, gradient, value_fn, gauss_newton_fn = _optimizer_inputs(objective, lane.params)
    if lane.bounds:
        gradient = jnp.where(lane.bounds.holds_back(lane.params, gradient), 0.0, gradient)
    if chunk.rest is not None:
        # The rounding error in a finished lane's gradient would hold up its batch's line search.
        gradient = jnp.where(gradient @ gradient <= chunk.rest, 0.0, gradient)
    optimizer = optax.with_extra_args_support(program.optimizer(**lane.numbers))
    offered = {
        "value": value,
        "grad": gradient,
        "value_fn": ignoring_extras(_clipped_to(lane.bounds, value_fn)),
        "gauss_newton_fn": gauss_newton_fn,
        "is_smooth": program.shape is not LossShape.KINKED,
        "bounds": lane.bounds,
    }
    updates, state = optimizer.update(gradient, lane.state, lane.params, **offered)
    stepped = lane.params + share * updates

    judged: Numbers = lane.params
    if program.judged_at:
        judged = program.judged_at(lane.state, jnp.asarray(lane.params))

    def score_now() -> Array:
        if data.scoring is None and judged is lane.params:
            return value - data.baseline
        return objective._replace(rows=data.scoring or rows).value(judged) - data.baseline

    is_scored = chunk.scored[index]
    if program.scores_every_step:
        score = score_now()
    else:
        score = jax.lax.cond(is_scored, score_now, lambda: jnp.zeros(()))
    model_params = objective.model_params(judged)
    distance = data.optimum.distance(model_params) if data.optimum else jnp.asarray(jnp.inf)
    numbers = jnp.stack([score, _line_search_cost(state), jnp.sqrt(jnp.sum(gradient**2)), distance])
    record = jnp.concat([numbers, model_params])
    needs_steps = (score > data.goal) & (score < jnp.inf) & ~(distance < data.arrival)
    is_going = ~is_scored | needs_steps
    read = rows.screen.blocks_in_doubt(lane.params) if rows.screen else None
    return _Stepped(
        lane.bounds.clip(stepped) if lane.bounds else stepped,
        state,
        gradient,
        record,
        is_going,
        read,
    )


def _each_lane(step: Callable[[Lanes, Array], _Stepped], lanes: Lanes, shares: Array) -> _Stepped:
    """Apply `step` to every lane.

    A single lane is stepped without `vmap`, which would make a line search compute both sides of
    each branch.
    """
    if len(lanes.params) > 1:
        return jax.vmap(step)(lanes, shares)
    only = jax.tree.map(lambda leaf: leaf[0], lanes)
    return jax.tree.map(lambda leaf: leaf[None], step(only, shares[0]))


def _first_state(
    optimizer: Factory,
    params: Numbers,
    numbers: Mapping[str, Numbers],
) -> OptimizerState:
    return optimizer(**numbers).init(params)


def _is_key(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _storable(state: OptimizerState) -> OptimizerState:
    """Replace each PRNG key in the state by its raw data, which NumPy can hold between calls."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, state)


@lru_cache(maxsize=256)
def first_shapes(optimizer: Factory, size: int, numbers: tuple[str, ...]) -> OptimizerState:
    """Find the shapes of one lane's optimizer state, for `size` parameters."""
    traced = dict.fromkeys(numbers, np.ones(()))
    return jax.eval_shape(partial(_first_state, optimizer), np.zeros(size), traced)


@lru_cache(maxsize=256)
def blank_state(optimizer: Factory, size: int, numbers: tuple[str, ...]) -> OptimizerState:
    """Make zeros in the shape of one lane's optimizer state.

    `advance` replaces them with the true first state in a fresh chunk, which saves a separate
    compile for the optimizer's `init`.
    """
    shapes = jax.eval_shape(_storable, first_shapes(optimizer, size, numbers))
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def take_steps(program: Program, lanes: Lanes, chunk: Chunk) -> Advanced:
    """Take `chunk.steps` steps, or fewer if no lane is going or the allowance is spent."""

    def fresh_or_stored(fresh: Array, stored: Array) -> Array:
        resumed = jax.random.wrap_key_data(stored) if _is_key(fresh) else stored
        return jnp.where(chunk.fresh, fresh, resumed)

    def has_steps_left(carry: tuple[Array, _Stepped]) -> Array:
        index, so_far = carry
        may_read = True if so_far.read is None else so_far.read.sum() <= chunk.allowance
        return (index < chunk.steps) & so_far.is_going.any() & may_read

    def step_all(carry: tuple[Array, _Stepped]) -> tuple[Array, _Stepped]:
        index, so_far = carry
        current = lanes._replace(params=so_far.params, state=so_far.state)  # type: ignore[arg-type]
        shares = jnp.broadcast_to(chunk.shares[index], (width,))
        stepped = _each_lane(partial(_step, program, chunk, index), current, shares)
        record = jax.lax.dynamic_update_index_in_dim(so_far.record, stepped.record, index, 0)
        is_going = so_far.is_going & stepped.is_going
        read = jax.tree.map(jnp.add, so_far.read, stepped.read)
        return index + 1, stepped._replace(record=record, is_going=is_going, read=read)

    width, size = lanes.params.shape
    fresh = jax.vmap(partial(_first_state, program.optimizer))(lanes.params, lanes.numbers)
    scoring = chunk.data and chunk.data.scoring
    start = _Stepped(
        params=jnp.asarray(lanes.params),
        state=jax.tree.map(fresh_or_stored, fresh, lanes.state),
        gradient=jnp.zeros((width, size)),
        record=jnp.zeros((program.span, width, RECORDED + size)),
        is_going=jnp.ones(width, bool),
        read=jnp.zeros(width, int) if scoring and scoring.screen else None,
    )
    taken, end = jax.lax.while_loop(has_steps_left, step_all, (jnp.zeros((), int), start))
    state = _storable(end.state)
    return Advanced._make([taken, end.params, state, end.gradient, end.is_going, end.record])


def _options(program: Program, *arrays: object) -> Options | None:
    return FOR_BRIEF_WORK if program.is_brief else None


advance = compiled(static=1, options=_options)(take_steps)
