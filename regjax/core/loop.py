"""The one training loop: a stretch of steps for a batch of runs, under `jit`.

The loop only steps and records. Its caller reads the record, retires finished runs and calls again.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from regjax.core.compiled import compiled

Tree = Any


class Program(NamedTuple):
    """What is compiled in. All else is data, so new numbers need no new compile."""

    model: Callable[[Array, Array], Array]
    loss: Callable[..., Array]
    optimizer: Callable[..., optax.GradientTransformation]
    span: int  # the most steps in one call
    sparse: bool  # whether some steps go unscored


class Rows(NamedTuple):
    """Rows in blocks that fit the cache. The loss is `weight` times the sum of the blocks' losses."""

    x: Any  # (blocks, features, rows)
    y: Any  # (blocks, rows)
    weight: Any
    mask: Any = None  # False for padding; rows of zeros need none
    penalty: Any = None  # adds |penalty @ params|²


class Frame(NamedTuple):
    """A run's own coordinates: the model sees origin + matrix @ params, and the loss is times `weight`."""

    origin: Any
    matrix: Any
    weight: Any


class Runs(NamedTuple):
    """What differs between the runs of a batch. The first axis is the run."""

    params: Any
    state: Tree
    numbers: dict[str, Any]  # learning_rate and the optimizer's other numeric settings
    frame: Frame | None = None


class Stretch(NamedTuple):
    """What the runs share."""

    rows: Rows | None  # all rows; None with mini-batches
    batches: Rows | None  # a mini-batch for each step
    scoring: Rows  # a run's score is its loss on these rows, less `baseline`
    baseline: Any
    loss_settings: dict[str, Any]
    shares: Any  # of the learning rate, for each step
    scored: Any  # whether each step is scored
    count: Any  # steps to take
    fresh: Any  # whether the optimizer starts anew
    goal: Any  # the loop ends early once every score is at most this, or is not finite
    rest: Any = None  # a squared gradient this small counts as zero


def mean_loss(
    loss: Callable[..., Array], prediction: Array, y: Array, mask: Array | None, **settings: Any
) -> Array:
    """The mean over all rows, of which the padding adds 0."""
    if mask is None:
        return loss(prediction, y, **settings)
    each = jax.vmap(partial(loss, **settings))(prediction[:, None], y[:, None])
    return jnp.mean(jnp.where(mask, each, 0.0))


def _over_blocks(function: Callable[..., Tree], rows: Rows) -> Tree:
    blocks = (rows.x, rows.y, rows.mask)
    if len(rows.y) == 1:
        return function(*jax.tree.map(lambda array: array[0], blocks))
    return jax.tree.map(
        lambda each: each.sum(0), jax.lax.map(lambda block: function(*block), blocks)
    )


def _step(program: Program, stretch: Stretch, index: Array, run: Runs) -> tuple[Runs, Array, Array]:
    """One run's next state, its gradient, and where it stood: score, line-search evaluations, parameters."""

    def placed(params: Array) -> Array:
        return params if run.frame is None else run.frame.origin + run.frame.matrix @ params

    def block_loss(rows: Rows, params: Array, x: Array, y: Array, mask: Array | None) -> Array:
        prediction = program.model(placed(params), x)
        loss = rows.weight * mean_loss(program.loss, prediction, y, mask, **stretch.loss_settings)
        return loss if rows.penalty is None else loss + jnp.sum((rows.penalty @ params) ** 2)

    def total(rows: Rows, params: Array) -> Array:
        return _over_blocks(partial(block_loss, rows, params), rows)

    def value_and_grad(params: Array) -> tuple[Array, Array]:
        return _over_blocks(partial(jax.value_and_grad(partial(block_loss, rows)), params), rows)

    def score() -> Array:
        return total(stretch.scoring, run.params) - stretch.baseline

    rows = stretch.rows or jax.tree.map(lambda array: array[index], stretch.batches)
    if run.frame is not None:
        rows = rows._replace(weight=rows.weight * run.frame.weight)
    searched_loss = jax.custom_jvp(lambda params: total(rows, params))

    @searched_loss.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        # A line search gets the same blockwise gradient, and gets it from a branch, which XLA never inlines.
        # An inlined slope may be computed twice with different rounding. Near the optimum the two can disagree
        # on whether optax's zoom search is over, and then it never ends.
        value, grads = jax.lax.cond(
            stretch.count > 0, value_and_grad, lambda at: (at[0], at), primals[0]
        )
        return value, grads @ tangents[0]

    value, grads = value_and_grad(run.params)
    if (
        stretch.rest is not None
    ):  # a finished run would hold up its batch's line search with rounding noise
        grads = jnp.where(grads @ grads <= stretch.rest, 0.0, grads)
    optimizer = optax.with_extra_args_support(program.optimizer(**run.numbers))
    updates, state = optimizer.update(
        grads, run.state, run.params, value=value, grad=grads, value_fn=searched_loss
    )
    now = (
        jax.lax.cond(stretch.scored[index], score, lambda: jnp.zeros(()))
        if program.sparse
        else score()
    )
    searched = optax.tree.get(state, "num_linesearch_steps", 0)
    record = jnp.concat([jnp.stack([now, searched]), placed(run.params)])
    return (
        run._replace(params=run.params + stretch.shares[index] * updates, state=state),
        grads,
        record,
    )


def _start(optimizer: Callable[..., Any], params: Array, numbers: dict[str, Array]) -> Tree:
    return optimizer(**numbers).init(params)


def _is_key(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _storable(state: Tree) -> Tree:
    """The state in arrays that NumPy can hold between calls."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, state)


@lru_cache(maxsize=256)
def blank_state(optimizer: Callable[..., Any], size: int, numbers: tuple[str, ...]) -> Tree:
    """Zeros in the shape of one run's optimizer state. `advance` fills them in, which saves a compile."""
    shapes = jax.eval_shape(
        lambda *args: _storable(_start(optimizer, *args)),
        np.zeros(size),
        dict.fromkeys(numbers, np.ones(())),
    )
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def _each(step: Callable[[Runs], Tree], runs: Runs) -> Tree:
    """`vmap`, which for a single run would only turn a line search's branches into doing both."""
    if len(runs.params) > 1:
        return jax.vmap(step)(runs)
    return jax.tree.map(lambda leaf: leaf[None], step(jax.tree.map(lambda leaf: leaf[0], runs)))


class Advanced(NamedTuple):
    taken: Any  # steps
    params: Any
    state: Tree
    gradient: Any  # at the last step
    records: Any  # (span, runs, 2 + parameters)


@compiled(static=1)
def advance(program: Program, runs: Runs, stretch: Stretch) -> Advanced:

    def resumed(new: Array, old: Array) -> Array:
        return jnp.where(stretch.fresh, new, jax.random.wrap_key_data(old) if _is_key(new) else old)

    def body(carry: Tree) -> Tree:
        index, going, runs, _, records = carry
        runs, gradient, record = _each(partial(_step, program, stretch, index), runs)
        going &= ~stretch.scored[index] | ((record[:, 0] > stretch.goal) & (record[:, 0] < jnp.inf))
        return (
            index + 1,
            going,
            runs,
            gradient,
            jax.lax.dynamic_update_index_in_dim(records, record, index, 0),
        )

    started = jax.vmap(partial(_start, program.optimizer))(runs.params, runs.numbers)
    runs = runs._replace(state=jax.tree.map(resumed, started, runs.state))
    width, size = runs.params.shape
    records = jnp.zeros((program.span, width, 2 + size))
    carry = (jnp.zeros((), int), jnp.ones(width, bool), runs, jnp.zeros((width, size)), records)
    taken, _, runs, gradient, records = jax.lax.while_loop(
        lambda c: (c[0] < stretch.count) & c[1].any(), body, carry
    )
    return Advanced(taken, runs.params, _storable(runs.state), gradient, records)
