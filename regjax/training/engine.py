"""Calls the compiled loop for a fit, a sweep or a race.

It decides on which device that runs, with how many lanes in a call, and for how many steps.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import numpy as np

from regjax.core.loop import (
    RECORDED,
    Advanced,
    Chunk,
    LaneData,
    Lanes,
    Program,
    advance,
    blank_state,
)
from regjax.core.rows import Bounds
from regjax.core.schedules import WINDOW
from regjax.numerics.arrays import Indices, LaneParams, Params, PerLane, PerStep
from regjax.numerics.cores import CORES
from regjax.numerics.spacing import power_of_two_below
from regjax.prepare.prepared import Prepared
from regjax.training import preconditioning
from regjax.training.devices import HEAVY, Devices, computing_on, on_device
from regjax.training.method import Method
from regjax.training.screens import Screens, pays_to_screen
from regjax.training.shuffle import Shuffler
from regjax.training.trace import Probe

# The width of a call is its number of lanes. Each width needs a compile, so there are few.
_NARROW = 16
_MEDIUM = 32
_WIDE = 256
_RACE_WIDTH = 48  # for a race in which a step costs less than a call does
# Fewer heavy lanes than this are quicker one by one than padded to a narrow call.
_FEWEST_TOGETHER = 4
# A step of all the lanes of a call stays in the cache if it reads at most this many numbers.
_CACHED = 2**15
# After this many steps, so few lanes are left that a narrower call is worth its compile.
_NARROWED_FROM = 4096

# Chunks double from the first length to the longest, as the stopping rules look ever less often.
_FIRST_CHUNK = 512
_LONGEST_CHUNK = 2048
# A call may record this many numbers, or be handed as many in mini-batches.
_ROOM = 700_000
# A race gets less, since most of its calls are short and yet pay for the whole record.
_ROOM_IN_A_RACE = 175_000
# A call makes at most this many multiplications, so that Ctrl-C and the progress bar respond.
_WORK_PER_CALL = 2e9

# Unless the rows are compressed, a score is a pass over them, so not every step may get one.
# With mini-batches from more rows than this, an epoch gets only a few scores.
_MANY_FOR_BATCHES = 2048
_SCORES_PER_EPOCH = 4
# With full batches of this many rows or more, one step in several is scored.
_MANY_ROWS = 50_000
_SCORED_EVERY = 8
# From this step on, each power of two is scored too, since the stopping rules look there.
_SCORED_AT_DOUBLINGS_FROM = 64


def _score_interval(prepared: Prepared, method: Method) -> int:
    """Return the number of steps from one scored step to the next."""
    count = prepared.problem.count
    if prepared.is_compressed:
        return 1
    if method.batch_size and count > _MANY_FOR_BATCHES:
        return power_of_two_below(count / (_SCORES_PER_EPOCH * method.batch_size), 1, count)
    return _SCORED_EVERY if count >= _MANY_ROWS and not method.target else 1


def first_lanes(
    method: Method, starts: LaneParams, numbers: Mapping[str, PerLane], bounds: Bounds | None
) -> Lanes:
    """Return lanes at their starts. The loop fills in the optimizer's state at its first call."""
    blank = blank_state(method.optimizer.build, starts.shape[1], tuple(numbers))
    state = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (len(starts), *leaf.shape)), blank)
    of_each = jax.tree.map(lambda ends: np.broadcast_to(ends, starts.shape), bounds)
    return Lanes(starts, state, numbers, bounds=of_each)


def select(lanes: Lanes, indices: Indices) -> Lanes:
    """Return the lanes at these positions."""
    return jax.tree.map(lambda leaf: leaf[indices], lanes)


class Engine:
    """Takes the lanes of one batch through the loop, a chunk at a time.

    `prepared` stands for the problems of all the lanes. `data` is their rows, if they share them.
    """

    def __init__(
        self,
        prepared: Prepared,
        data: LaneData | None,
        method: Method,
        devices: Devices,
        lanes: int,
    ) -> None:
        self.prepared, self.method = prepared, method
        self.scored_every = _score_interval(prepared, method)
        rows = prepared.rows.y.size
        read = method.batch_size + rows // self.scored_every if method.batch_size else rows
        self.work = prepared.size * read  # the numbers that one lane's step reads
        self.device = devices.for_work(self.work * lanes)
        self.screens = None
        if data and self.device.platform == "cpu" and pays_to_screen(prepared, method, lanes):
            self.screens = Screens(prepared, data, self.device)
        self._data = None if self.screens else on_device(data, self.device)
        self.shuffler = None
        if prepared.pool and method.batch_size:
            self.shuffler = Shuffler(prepared.pool, method.batch_size, method.seed)
        self.width = self._width(lanes)
        self.seconds = self.compile_seconds = 0.0
        self._compiled_width = 0
        self._window: tuple[int, PerStep] = (0, method.schedule.window(0))

    def _width(self, lanes: int) -> int:
        """Choose how many lanes go into one call, when this many are training."""
        if self.screens:  # each lane reads its own number of blocks
            return 1
        is_heavy = self.work >= HEAVY
        # A change in the last bit can alter a line search or the step that meets a target. Such a
        # run gets a fixed width, so that it rounds alike alone and in a batch. A problem that is
        # not analytic is too slow to be padded for the sake of its line search.
        searches = self.method.optimizer.searches and not self.prepared.surface
        is_cheap = self.prepared.is_compressed and not (self.method.batch_size or is_heavy)
        if self.method.target and is_cheap and not searches:
            return _RACE_WIDTH
        if self.method.target or (searches and not is_heavy):
            return _NARROW if is_heavy else _MEDIUM
        if lanes == 1 or (lanes < _FEWEST_TOGETHER and is_heavy):
            return 1
        if lanes <= _MEDIUM:
            return _NARROW
        if self.prepared.surface:  # every lane of a call waits for its longest line search
            return _MEDIUM
        if self.device.platform != "cpu":
            return _WIDE
        return power_of_two_below(_CACHED / self.work, _NARROW, _WIDE)

    def narrow(self, lanes: int, step: int) -> None:
        """Fit the width to the lanes that are left, once that is worth a compile."""
        if self.work >= HEAVY:
            self.width = self._width(lanes)
        elif step >= _NARROWED_FROM and self.width > _MEDIUM:
            self.width = self._width(max(lanes, 2))

    def continue_to(self, budget: int) -> None:
        """Allow steps beyond the method's own budget."""
        self.method = replace(self.method, schedule=self.method.schedule.continued_to(budget))
        self._window = (0, self.method.schedule.window(0))

    def _shares(self, step: int, span: int) -> PerStep:
        """Return the schedule's share of the learning rate for each of the next `span` steps."""
        first, shares = self._window
        if step + span > first + WINDOW:
            first, shares = self._window = step, self.method.schedule.window(step)
        return shares[step - first : step - first + span]

    def chunk(self, step: int, fresh: bool, first: int = _FIRST_CHUNK) -> Chunk:
        """Return the next steps. They end at a multiple of a power of two, or with the budget."""
        method, size = self.method, self.prepared.size
        longest = preconditioning.interval(method) if self.prepared.surface else _LONGEST_CHUNK
        per_step = max(self.width * (size + RECORDED), size * (method.batch_size or 0))
        room = _ROOM_IN_A_RACE if method.target else _ROOM
        span = power_of_two_below(room / per_step, 1, longest)
        most = max(step, first)
        if not self.screens:  # which bound their own calls
            most = min(most, int(_WORK_PER_CALL / (self.work * self.width)))
        length = power_of_two_below(most, 1, span)
        count = min(length - step % length, method.budget + 1 - step)
        steps = step + np.arange(span)
        at_doubling = (steps >= _SCORED_AT_DOUBLINGS_FROM) & (np.bitwise_count(steps) == 1)
        return Chunk(
            data=self.screens.first if self.screens else self._data,
            batches=self.shuffler.take(count, span) if self.shuffler else None,
            loss_settings=self.prepared.loss_settings,
            shares=self._shares(step, span),
            scored=(steps % self.scored_every == 0) | (steps == method.budget) | at_doubling,
            steps=count,
            fresh=fresh,
            rest=preconditioning.resting_gradient(method) if self.prepared.surface else None,
        )

    def _call(self, lanes: Lanes, first: int, chunk: Chunk) -> tuple[Advanced, float]:
        """Run the loop on `width` lanes from `first` on. Return the result and the seconds taken.

        If there are too few lanes, the last is repeated.
        """
        program = Program(
            self.prepared.model,
            self.prepared.loss,
            self.prepared.problem.loss.shape,
            self.method.optimizer.build,
            self.method.optimizer.judged_at,
            span=len(chunk.shares),
            scores_every_step=self.scored_every == 1,
            uses_curvature=self.method.optimizer.uses_curvature,
            is_brief=self.method.optimizer.uses_curvature and self.width == 1 and self.work < HEAVY,
            penalty=self.prepared.penalty,
        )
        indices = np.minimum(np.arange(first, first + self.width), len(lanes.params) - 1)
        if chunk.shares.ndim > 1:
            chunk = chunk._replace(shares=chunk.shares[:, indices])
        elif self.method.target:  # so that it runs its race's program, and takes the same steps
            chunk = chunk._replace(shares=np.repeat(chunk.shares[:, None], self.width, 1))
        with computing_on(self.device):
            group, began = select(lanes, indices), time.perf_counter()
            advanced = jax.tree.map(np.asarray, advance(program, group, chunk))
        return advanced, time.perf_counter() - began

    def _group(self, lanes: Lanes, first: int, chunk: Chunk) -> tuple[Advanced, float]:
        """Do as `_call` does, but through the screens if there are any."""
        if not self.screens:
            return self._call(lanes, first, chunk)
        lane, began = select(lanes, np.array([first])), time.perf_counter()
        advanced = self.screens.advance(lane, chunk, lambda at, part: self._call(at, 0, part)[0])
        return advanced, time.perf_counter() - began

    def compile(self, lanes: Lanes, chunk: Chunk) -> None:
        """Compile the loop by a call of no steps, so that this is not timed as stepping."""
        if self._compiled_width != self.width:
            self._compiled_width = self.width
            self.compile_seconds += self._call(lanes, 0, chunk._replace(steps=0))[1]

    def probe(self, lanes: Lanes, chunk: Chunk, params: Params) -> Probe:
        """Return the gradient at a point, from one step of the very program that trains."""
        lane = select(lanes, np.zeros(1, int))
        lane, one_step = preconditioning.for_probe(lane, chunk, params, bool(lane.preconditioner))
        advanced, _ = self._call(lane, 0, one_step)
        rows = self.prepared.rows
        if chunk.batches:
            rows = jax.tree.map(lambda array: array[0], chunk.batches)
        return Probe(params, advanced.gradient[0], rows)

    def joined(self, lanes: Lanes, groups: Sequence[Advanced]) -> Lanes:
        """Return the lanes after a chunk, without the repeats that filled up the last call."""
        moved = [(group.params, group.state) for group in groups]
        params, state = jax.tree.map(lambda *all: np.concatenate(all)[: len(lanes.params)], *moved)
        return lanes._replace(params=params, state=state)

    def advance(self, lanes: Lanes, chunk: Chunk) -> Iterator[tuple[slice, Advanced]]:
        """Take the lanes through a chunk, `width` at a time. Yield each slice and its result."""
        firsts = range(0, len(lanes.params), self.width)
        # The starts of one run are one batch. Other runs are spread over the cores by batch.
        in_threads = self.method.starts > 1 and len(firsts) > 1
        with ThreadPoolExecutor(CORES) as pool:
            each = pool.map if in_threads else map
            calls = each(lambda first: self._group(lanes, first, chunk), firsts)
            for first, (advanced, seconds) in zip(firsts, calls):
                self.seconds += seconds
                yield slice(first, first + self.width), advanced
