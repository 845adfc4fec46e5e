"""Trains a stack of groups, each a lane with rows of its own, and decides when each has ended.

No optimum is known beforehand, so a lane ends when it is level, or has long ceased to gain.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import numpy as np

from regjax.core.lanes import in_tiles
from regjax.core.loop import Chunk, LaneData, Lanes, Program
from regjax.core.optimizers.lm import LMState
from regjax.core.rows import Rows
from regjax.core.stacked import Summary, summary
from regjax.numerics.arrays import Flags, GroupParams, Indices, Params, PerGroup
from regjax.prepare.groups import HasOptimum, PreparedGroups
from regjax.training.engine import first_lanes, select
from regjax.training.method import Method
from regjax.training.preconditioning import no_bounds
from regjax.training.stopping import BLOWN_UP, NO_FALL, is_power_of_two
from regjax.training.trace import Probe, Stop

# The most steps in a call, with curvature and without.
_SHORT_SPAN, _LONG_SPAN = 16, 64
_FIRST_STEPS, _THEN = 8, 2  # with curvature: by when most lanes are level, and for the rest
_LEVEL_PROMISE, _LEVEL_GRADIENT = 1e-21, 1e-13  # of a loss that is about 1 for a flat line
# The steps without a gain that end a lane, if they are half of all its steps.
_PATIENCE, _PATIENCE_ON_KINKS, _PATIENCE_OF_OTHERS = 16, 64, 256
# From this step, a lane that drifts while it hardly gains is suspected of having no optimum.
_SUSPECTED_FROM, _SUSPECTED_ON_KINKS_FROM, _ANY_SUSPECTED_FROM = 128, 1024, 4096
_GROWN = 1.1  # a parameter's factor, while the steps double
_LITTLE_OF_LOSS, _LITTLE_OF_FLAT = 1e-2, 1e-9  # gained while its steps doubled


@dataclass(frozen=True)
class Ended:
    """Where each lane stands. A score is its loss times its scale."""

    params: GroupParams
    score: PerGroup
    start_score: PerGroup
    steps: Indices
    last_gain: Indices  # the step by which its score last fell
    stop: Indices
    drifts: Annotated[Flags, "groups parameters"]  # those that grew in both of its last doublings


class _Training(NamedTuple):
    prepared: PreparedGroups
    method: Method
    numbers: Mapping[str, float]  # learning_rate, and the optimizer's other numeric settings

    @property
    def span(self) -> int:
        return _SHORT_SPAN if self.method.optimizer.uses_curvature else _LONG_SPAN

    def lanes(self, groups: Indices, starts: GroupParams) -> Lanes:
        x, y, weights, _ = self.prepared.sample.of(groups)
        in_one_block = None if weights is None else weights[:, None]
        rows = Rows(x[:, None], y[:, None], self.prepared.scale[groups], in_one_block)
        zeros = np.zeros(len(groups))
        numbers = {name: zeros + value for name, value in self.numbers.items()}
        lanes = first_lanes(self.method, starts, numbers, self.prepared.problem.model.bounds)
        return lanes._replace(data=LaneData(rows, None, zeros, zeros - np.inf, None, zeros))

    def advance(self, lanes: Lanes, step: int, count: int) -> Summary:
        (model, loss, shape), optimizer = self.prepared.functions, self.method.optimizer
        program = Program(
            model,
            loss,
            shape,
            optimizer.build,
            optimizer.judged_at,
            self.span,
            scores_every_step=True,
            uses_curvature=optimizer.uses_curvature,
        )
        shares = self.method.schedule.at(step + np.arange(self.span))
        settings, scored = self.prepared.sample.loss_settings, np.ones(self.span, bool)
        chunk = Chunk(None, None, settings, shares, scored, count, fresh=step == 0)
        return in_tiles(summary, program, self.prepared.tiles, lanes, chunk)

    def chunk_length(self, step: int) -> int:
        """Chunks end at each power of two, where `_Watch.drift` looks."""
        length = self.span
        if self.method.optimizer.uses_curvature and step < self.span:
            length = _THEN if step else _FIRST_STEPS
        return min(length, self.method.budget + 1 - step)

    def is_level(self, found: Summary) -> Flags:
        problem = self.prepared.problem
        if isinstance(found.state, LMState) and not problem.loss.is_kinked:
            unit = 1.0 if problem.loss.is_analytic else np.minimum(np.abs(found.last_score), 1.0)
            return np.asarray(found.state.promised) <= _LEVEL_PROMISE * unit
        return (np.linalg.norm(found.gradient, axis=1) <= _LEVEL_GRADIENT) & problem.is_analytic

    @property
    def patience(self) -> int:
        is_kinked, optimizer = self.prepared.problem.loss.is_kinked, self.method.optimizer
        if not (optimizer.uses_curvature or (is_kinked and self.method.schedule.is_constant)):
            return _PATIENCE_OF_OTHERS
        return _PATIENCE_ON_KINKS if is_kinked else _PATIENCE


class _Watch:
    """Keeps each lane's best and last point, and ends lanes."""

    def __init__(self, starts: GroupParams, is_kinked: bool) -> None:
        count = len(starts)
        self.suspected_from = _SUSPECTED_ON_KINKS_FROM if is_kinked else _SUSPECTED_FROM
        self.last = Ended(
            params=starts.copy(),
            score=np.full(count, np.nan),
            start_score=np.full(count, np.nan),
            steps=np.zeros(count, int),
            last_gain=np.zeros(count, int),
            stop=np.full(count, Stop.NOT_YET),
            drifts=np.zeros(starts.shape, bool),
        )
        self.has_grown = np.zeros(starts.shape, bool)  # while the steps last doubled
        self.best_params, self.best_score = starts.copy(), np.full(count, np.inf)
        self.halfway_params, self.halfway_score = starts.copy(), np.full(count, np.inf)

    def end(self, lanes: Indices, reason: Stop) -> None:
        stop = self.last.stop
        stop[lanes] = np.where(stop[lanes] == Stop.NOT_YET, reason, stop[lanes])

    def record(self, lanes: Indices, first: int, count: int, found: Summary) -> None:
        last, least = self.last, found.best_score
        if first == 0:
            last.start_score[lanes] = found.first_score
        last.params[lanes], last.score[lanes] = found.last_params, found.last_score
        last.steps[lanes] = first + count - 1
        is_better = least + NO_FALL * np.abs(least) < self.best_score[lanes]
        better = lanes[is_better]
        self.best_params[better], self.best_score[better] = (
            found.best_params[is_better],
            least[is_better],
        )
        last.last_gain[better] = first + found.best_step[is_better]
        is_sane = found.last_score < BLOWN_UP * np.maximum(np.abs(last.start_score[lanes]), 1)
        self.end(lanes[~is_sane], Stop.BLOWN_UP)

    def drift(self, lanes: Indices, step: int, has_optimum: HasOptimum) -> None:
        """A long valley looks like an endless one, so the reference is asked which it is."""
        last = self.last
        params, score = last.params[lanes], self.best_score[lanes]
        has_grown = np.abs(params) > _GROWN * np.abs(self.halfway_params[lanes])
        last.drifts[lanes], self.has_grown[lanes] = has_grown & self.has_grown[lanes], has_grown
        gained = self.halfway_score[lanes] - score
        self.halfway_params[lanes], self.halfway_score[lanes] = params, score
        is_suspect = last.drifts[lanes].any(axis=1) | (step >= _ANY_SUSPECTED_FROM)
        is_suspect &= gained < _LITTLE_OF_LOSS * np.abs(score) + _LITTLE_OF_FLAT
        suspects = np.flatnonzero(is_suspect & (last.stop[lanes] == Stop.NOT_YET))
        if step >= self.suspected_from and len(suspects):
            is_endless = ~has_optimum(lanes[suspects], params[suspects])
            self.end(lanes[suspects[is_endless]], Stop.RUNAWAY)

    def ended(self, method: Method) -> Ended:
        """A kinked loss can rise in a step, and Adam can leave an optimum that it has reached."""
        last = self.last
        self.end(np.arange(len(last.stop)), Stop.OUT_OF_STEPS)
        if method.optimizer.uses_curvature:  # it never leaves, though rounding may raise its score
            return last
        has_left = last.score > self.best_score + 10 * NO_FALL * np.abs(self.best_score)
        is_best = has_left & (last.stop != Stop.BLOWN_UP)
        is_best &= method.keeps_best | (last.stop == Stop.NO_GAIN)
        last.params[is_best] = self.best_params[is_best]
        last.score[is_best] = self.best_score[is_best]
        return last


def train_groups(
    prepared: PreparedGroups,
    method: Method,
    numbers: Mapping[str, float],
    starts: GroupParams,
    has_optimum: HasOptimum | None,
    tick: Callable[[float], None],
) -> Ended:
    """`has_optimum` is for a problem that may have none. `tick` hears what share is done."""
    training = _Training(prepared, method, numbers)
    watch = _Watch(starts, prepared.problem.loss.is_kinked)
    active, step = np.arange(len(starts)), 0
    lanes = training.lanes(active, starts)
    while len(active) and step <= method.budget:
        count = training.chunk_length(step)
        found = training.advance(lanes, step, count)
        watch.record(active, step, count, found)
        step, is_level = step + count, training.is_level(found)
        if step <= method.budget and not method.optimizer.judged_at:  # that last step adds digits
            watch.last.params[active[is_level]] = found.params[is_level]
            watch.last.steps[active[is_level]] = step
        watch.end(active[is_level], Stop.LEVEL)
        is_idle = step - watch.last.last_gain[active] > max(training.patience, step // 2)
        watch.end(active[is_idle], Stop.NO_GAIN)
        if has_optimum and is_power_of_two(step) and 4 * step >= watch.suspected_from:
            watch.drift(active, step, has_optimum)
        going = np.flatnonzero(watch.last.stop[active] == Stop.NOT_YET)
        active = active[going]
        lanes = select(lanes._replace(params=found.params, state=found.state), going)
        tick(1 - len(active) / len(starts))
    return watch.ended(method)


def probe_group(
    prepared: PreparedGroups, method: Method, numbers: Mapping[str, float], group: int, at: Params
) -> Probe:
    """The gradient of one step from this point, by the very program that trains."""
    training = _Training(prepared, method, numbers)
    lanes = training.lanes(np.array([group]), at[None])
    if lanes.bounds:
        lanes = lanes._replace(bounds=no_bounds(lanes.params))
    found = training.advance(lanes, 0, 1)
    assert lanes.data
    return Probe(at, found.gradient[0], jax.tree.map(lambda leaf: leaf[0], lanes.data.rows))
