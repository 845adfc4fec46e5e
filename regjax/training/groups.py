"""Trains a stack of groups, in which each group is a lane with rows of its own.

The steps, the record, the preconditioning and the stopping rules are those of a single fit. Two
things differ. The lanes go through the loop in tiles, many in one call, which is what makes 10,000
groups fast. And no optimum is solved for beforehand, so a score is a loss and not a gap.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import jax
import numpy as np

from regjax.core import stacked
from regjax.core.geometry import Geometry, LossSizes
from regjax.core.lanes import in_tiles
from regjax.core.loop import Advanced, Chunk, LaneData, Lanes, Program, RecordedSteps
from regjax.core.optimizers.lm import LMState
from regjax.core.rows import Rows
from regjax.numerics.arrays import Flags, GroupParams, Indices, Params, PerGroup
from regjax.numerics.stacks import take
from regjax.numerics.tolerances import SQUARED_GOAL
from regjax.prepare.groups import HasOptimum, PreparedGroups
from regjax.training import preconditioning
from regjax.training.engine import first_lanes, select
from regjax.training.method import Method
from regjax.training.recorder import Recorder
from regjax.training.review import Reviewer
from regjax.training.stopping import Doublings, Goals, Questions, Stopping
from regjax.training.trace import Probe, Trace

# The most steps in one call.
_SPAN = 64
# An optimizer that uses curvature needs few steps, so its calls are shorter. On a smooth loss, its
# descent is also reviewed this often, as that of a single fit's many starts is.
_SPAN_WITH_CURVATURE = 16
# Most of its lanes are level after this many steps, so its first call takes only these.
_FIRST_STEPS = 8
# Its next calls take this many, until a whole span has passed.
_NEXT_STEPS = 2

# A single fit profiles the loss to see whether a parameter runs away, which is too slow for groups.
# They need plainer signs. The parameter must have grown by this factor in each of two doublings,
_GROWN = 1.1
# unless the lane has taken this many steps.
_LONG_RUN = 4096
# In the last doubling, the loss must have fallen by less than this share of itself,
_LITTLE_OF_LOSS = 1e-2
# or, as a fit nears perfection, by less than this share of a flat line's loss.
_LITTLE_OF_FLAT = 1e-9


class TrainedGroups(NamedTuple):
    """What training did, and what its scores mean."""

    trace: Trace
    unit: PerGroup  # the loss that is a score of 1
    is_excess: bool  # whether a score leaves out the least loss
    drifts: Annotated[Flags, "groups parameters"]  # those that kept growing in a lane that ran away


def whitened_curvature(prepared: PreparedGroups) -> float | None:
    """Return the loss's curvature, if that is a quadratic. Whitening makes it equal every way."""
    problem = prepared.problem
    return 2 * problem.loss.multiple if problem.is_analytic and problem.loss.is_quadratic else None


@dataclass(frozen=True)
class _GroupEngine:
    """Calls the compiled loop on tiles of groups, as `Engine` does on the lanes of one problem."""

    prepared: PreparedGroups
    method: Method
    numbers: Mapping[str, float]  # learning_rate, and the optimizer's other numeric settings

    @property
    def span(self) -> int:
        if self.method.optimizer.uses_curvature:
            return _SPAN_WITH_CURVATURE
        return _SPAN if self.prepared.problem.is_analytic else preconditioning.interval(self.method)

    @property
    def is_preconditioned(self) -> bool:
        return not self.prepared.problem.is_analytic and preconditioning.is_due(self.method, 0)

    @cached_property
    def unit(self) -> PerGroup:
        """The loss that is a score of 1: about a flat line's, if the loss is of the residual."""
        loss, spread = self.prepared.problem.loss, self.prepared.sizes.spread
        return loss.of_size(spread) if loss.is_analytic else np.ones(len(spread))

    @property
    def scores_by_gradient(self) -> bool:
        """Whether the gap follows from the gradient, which must then be at the scored point."""
        return bool(whitened_curvature(self.prepared)) and not self.method.optimizer.judged_at

    def lanes(self, groups: Indices, starts: GroupParams) -> Lanes:
        x, y, weights, _ = self.prepared.sample.of(groups)
        in_one_block = None if weights is None else weights[:, None]
        rows = Rows(x[:, None], y[:, None], self.prepared.scale[groups], in_one_block)
        zeros = np.zeros(len(groups))
        numbers = {name: zeros + value for name, value in self.numbers.items()}
        lanes = first_lanes(self.method, starts, numbers, self.prepared.problem.model.bounds)
        return lanes._replace(data=LaneData(rows, None, zeros, zeros - np.inf, None, zeros))

    def chunk(self, step: int, fresh: bool) -> Chunk:
        """Return the next steps. They end at each step at which a single fit is reviewed."""
        method, length = self.method, self.span
        if method.optimizer.uses_curvature and step < self.span:
            length = _NEXT_STEPS if step else _FIRST_STEPS
        return Chunk(
            data=None,
            batches=None,
            loss_settings=self.prepared.sample.loss_settings,
            shares=method.schedule.at(step + np.arange(self.span)),
            scored=np.ones(self.span, bool),
            steps=min(length, method.budget + 1 - step),
            fresh=fresh,
            rest=preconditioning.resting_gradient(method) if self.is_preconditioned else None,
        )

    def advance(self, lanes: Lanes, chunk: Chunk) -> Advanced:
        optimizer = self.method.optimizer
        program = Program(
            *self.prepared.functions,
            optimizer.build,
            optimizer.judged_at,
            self.span,
            scores_every_step=True,
            uses_curvature=optimizer.uses_curvature,
        )
        by_lane = in_tiles(stacked.steps_by_lane, program, self.prepared.tiles, lanes, chunk)
        return Advanced._make([chunk.steps, *by_lane[:-1], by_lane[-1].swapaxes(0, 1)])

    def scored(self, groups: Indices, lanes: Lanes, advanced: Advanced) -> RecordedSteps:
        """Return the recorded steps, with their scores in `unit`s."""
        taken, scale = advanced.steps(len(groups)), self.prepared.scale[groups]
        if lanes.preconditioner:
            scale = scale * lanes.preconditioner.scale
        values = taken.scores
        if self.scores_by_gradient and (curvature := whitened_curvature(self.prepared)):
            # This is the loss less the least loss, without the rounding of a difference.
            values = taken.gradient_norms**2 / (2 * curvature)
        return taken._replace(scores=values / (scale * self.unit[groups]))

    def rescaled(self, groups: Indices, lanes: Lanes) -> Lanes:
        """Take the groups' own scale out of a new preconditioner's, which is of the plain loss."""
        assert lanes.preconditioner
        multiple = self.prepared.problem.loss.multiple
        scale = lanes.preconditioner.scale * multiple / self.prepared.scale[groups]
        return lanes._replace(preconditioner=lanes.preconditioner._replace(scale=scale))

    def survey(self, groups: Indices, points: GroupParams) -> Geometry:
        """Measure the geometry of these groups' losses, each at its own point."""
        prepared, sizes = self.prepared, None
        if prepared.problem.loss.is_analytic:
            sizes = LossSizes._make([prepared.sizes.spread[groups], self.unit[groups]])
        *rows, settings = prepared.sample.of(groups)
        lanes = (points, *rows), sizes
        found = in_tiles(stacked.survey, prepared.functions, prepared.tiles, lanes, settings)
        return preconditioning.usable(found)


class _RunawayTest:
    """Says which groups run away, and remembers the parameters that do."""

    def __init__(self, has_optimum: HasOptimum, starts: GroupParams) -> None:
        self._has_optimum = has_optimum
        self.drifts = np.zeros(starts.shape, bool)

    def __call__(self, groups: Indices, path: Doublings) -> Flags:
        quarter, half, now = take(path, groups)
        sizes = np.abs([quarter.params, half.params, now.params])
        drifts = (sizes[1] > _GROWN * sizes[0]) & (sizes[2] > _GROWN * sizes[1])
        gain = np.abs(half.score - now.score)
        is_endless = drifts.any(axis=1) | (now.step + 1 >= _LONG_RUN)
        is_endless &= gain < _LITTLE_OF_LOSS * np.abs(now.score) + _LITTLE_OF_FLAT
        if is_endless.any():
            is_endless[is_endless] = ~self._has_optimum(groups[is_endless], now.params[is_endless])
        self.drifts[groups[is_endless]] = drifts[is_endless]
        return is_endless


def _take_shortcuts(
    reviewer: Reviewer, active: Indices, step: int, advanced: Advanced, has_next_step: bool
) -> None:
    """End lanes sooner than a single fit's rules would, where further steps would change nothing.

    A single fit sees that it has arrived at its optimum. These rules stand in for that.
    """
    loss, stopping = reviewer.problem.loss, reviewer.stopping
    method, last = stopping.method, stopping.recorder.last
    if loss.is_kinked:
        if method.schedule.is_constant:
            stopping.review_idle_early(active, step)
    elif isinstance(advanced.state, LMState):
        unit = 1.0 if loss.is_analytic else np.clip(np.abs(last.score[active]), 1e-300, 1.0)
        is_level = stopping.review_promise(active, np.asarray(advanced.state.promised) / unit)
        if has_next_step:  # the step that was just taken adds the last digits
            last.params[active[is_level]] = advanced.params[is_level]
            last.step[active[is_level]] = step
        # After a span of failed steps, lm has tried every damping, and will never move again.
        is_reviewed = not (reviewer.problem.is_analytic or step % preconditioning.interval(method))
        if step % _SPAN_WITH_CURVATURE == 0 and has_next_step and not is_reviewed:
            stopping.review_descent(active)


def train_groups(
    prepared: PreparedGroups,
    method: Method,
    numbers: Mapping[str, float],
    starts: GroupParams,
    has_optimum: HasOptimum,
    has_converged: Callable[[Indices, GroupParams], Flags],
    tick: Callable[[float], None],
) -> TrainedGroups:
    """Train each group from its start until a stopping rule ends it, or the budget is spent.

    `has_optimum` and `has_converged` ask the reference about some groups at some parameters.
    `tick` is told what share of the work is done.
    """
    engine, runaways = _GroupEngine(prepared, method, numbers), _RunawayTest(has_optimum, starts)
    zeros, unknown = np.zeros(len(starts)), np.full(len(starts), -np.inf)
    goal = zeros + SQUARED_GOAL if engine.scores_by_gradient else unknown
    goals = Goals(baseline=zeros, threshold=unknown, goal=goal, arrival=zeros)
    recorder = Recorder(starts.shape[1], method.budget, unknown, False, False, keeps_steps=False)
    stopping = Stopping(method, recorder, goals, Questions(runaways, has_converged))
    reviewer = Reviewer(prepared.problem, stopping, engine.survey, starts)

    active, step = np.arange(len(starts)), 0
    lanes = engine.lanes(active, starts)
    while step <= method.budget:
        if preconditioned := reviewer.review(lanes, active, step):
            lanes = engine.rescaled(active, preconditioned)
        going = np.flatnonzero(stopping.is_going(active))
        if not len(going):
            break
        if len(going) < len(active):
            active, lanes = active[going], select(lanes, going)
        chunk = engine.chunk(step, fresh=step == 0 or preconditioned is not None)
        advanced = engine.advance(lanes, chunk)
        taken = engine.scored(active, lanes, advanced)
        stopping.take_in(active, step + np.arange(chunk.steps), taken)
        lanes, step = (
            lanes._replace(params=advanced.params, state=advanced.state),
            step + chunk.steps,
        )
        _take_shortcuts(reviewer, active, step, advanced, has_next_step=step <= method.budget)
        tick(1 - np.count_nonzero(stopping.is_going(active)) / len(starts))
    trace = recorder.trace(stopping.reasons(), None, 0.0, 0.0, None)
    return TrainedGroups(trace, engine.unit, engine.scores_by_gradient, runaways.drifts)


def probe_group(
    prepared: PreparedGroups, method: Method, numbers: Mapping[str, float], group: int, at: Params
) -> Probe:
    """Return a group's gradient at a point, from one step of the very program that trains."""
    engine = _GroupEngine(prepared, method, numbers)
    lanes = engine.lanes(np.array([group]), at[None])
    probing = preconditioning.for_probe(
        lanes, engine.chunk(0, fresh=True), at, engine.is_preconditioned
    )
    gradient = engine.advance(*probing).gradient[0]
    assert lanes.data
    return Probe(at, gradient, jax.tree.map(lambda leaf: leaf[0], lanes.data.rows))
