"""Calls the compiled loop: on which device, with how many runs a call, and for how many steps."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from regjax.config.settings import Settings
from regjax.core.loop import Advanced, Frame, Program, Runs, Stretch, advance
from regjax.core.optimizers import has_line_search
from regjax.core.schedules import share
from regjax.errors import InputError
from regjax.study.gradient import GradientCheck
from regjax.study.problem import Problem
from regjax.study.shuffle import Shuffler
from regjax.study.tracker import Tracker

HEAVY = 20_000  # from this many numbers in a run's step, arithmetic outweighs the loop's overhead
CORES = min(
    len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 16
)
ACCELERATED = (
    2_000_000  # from this many numbers in a batch's step, an accelerator pays for launching it
)


class Devices(NamedTuple):
    light: Any
    heavy: Any

    def for_work(self, work: int) -> Any:
        return self.heavy if work >= ACCELERATED else self.light


def find_devices() -> Devices:
    """The caller's `jax.default_device`, or else the CPU for light work, if JAX has one."""
    if chosen := jax.default_device.value:
        device = jax.devices(chosen)[0] if isinstance(chosen, str) else chosen
        return Devices(device, device)
    try:
        best = jax.devices()[0]
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"JAX has no device to run on. Check JAX_PLATFORMS and JAX's installation. {error}"
        ) from None
    try:
        return Devices(jax.devices("cpu")[0], best)
    except RuntimeError:  # as under JAX_PLATFORMS=cuda
        return Devices(best, best)


def _power_below(value: float, low: int, high: int) -> int:
    return min(max(1 << max(int(value).bit_length() - 1, 0), low), high)


def take(runs: Runs, indices: np.ndarray) -> Runs:
    return jax.tree.map(lambda leaf: leaf[indices], runs)


class Engine:
    def __init__(
        self,
        problem: Problem,
        run: Settings,
        optimizer: Any,
        shape: tuple[int, ...],
        longest: int,
        devices: Devices,
    ) -> None:
        self.problem, self.run, self.optimizer, self.longest = problem, run, optimizer, longest
        lanes, self.size = shape
        self.searches = has_line_search(optimizer, run.optimizer)
        # Scoring a kinked loss is a pass over the rows, so on many rows only some steps are scored.
        self.every = 1
        if run.batch_size and not problem.compressed and problem.count > 2048:
            self.every = _power_below(problem.count / (4 * run.batch_size), 1, 2**30)
        elif not problem.compressed and problem.count >= 50_000 and not run.target:
            self.every = 8
        rows = problem.scoring.y.size
        self.work = self.size * (run.batch_size + rows // self.every if run.batch_size else rows)
        self.device = devices.for_work(self.work * lanes)
        self.scoring, self.rows = jax.device_put(problem.scoring, self.device), problem.rows
        if self.rows and self.rows.y is problem.scoring.y:  # one copy on the device
            self.rows = self.rows._replace(x=self.scoring.x, y=self.scoring.y)
        self.rows = jax.device_put(self.rows, self.device)
        self.shuffler = Shuffler(problem, run.batch_size, run.seed) if run.batch_size else None
        self.width, self.compiled = self._width(lanes), 0

    def _width(self, runs: int) -> int:
        """How many runs one call takes. Each width is a compile, so there are few."""
        # A target or a line search turns on the last bit, so such a run must round alike alone and in a batch.
        if self.run.target or (self.searches and not self.run.custom and self.work < HEAVY):
            return 16 if self.work >= HEAVY else 32
        if runs == 1 or (runs < 4 and self.work >= HEAVY):
            return 1
        if runs <= 32:
            return 16
        if self.run.custom:  # every run of a call waits for its longest line search
            return 32
        return _power_below(2**15 / self.work, 16, 256) if self.device.platform == "cpu" else 256

    def narrow(self, runs: int, step: int) -> None:
        """Fit the width to the runs that are left, once that is worth a compile."""
        if self.work >= HEAVY:
            self.width = self._width(runs)
        elif step >= 4096 and self.width > 32:
            self.width = self._width(max(runs, 2))

    def stretch(
        self, step: int, steps: int, fresh: bool, goal: float, rest: float | None
    ) -> Stretch:
        """The next steps. They end at a multiple of a power of two, so stopping rules meet the same steps."""
        run, problem = self.run, self.problem
        numbers = max(self.width * (self.size + 2), self.size * (run.batch_size or 0))
        span = _power_below(2**19 / numbers, 1, self.longest)
        length = _power_below(
            2e9 / (self.work * self.width), 1, span
        )  # short enough for Ctrl-C and the bar
        count, at = min(length - step % length, steps + 1 - step), step + np.arange(span)
        return Stretch(
            rows=self.rows,
            batches=self.shuffler.take(count, span) if self.shuffler else None,
            scoring=self.scoring,
            baseline=problem.baseline,
            loss_settings=problem.loss_settings,
            shares=share(run.schedule_name, np.minimum(at, steps), steps, run.schedule.get("end")),
            scored=(at % self.every == 0) | (at == steps) | ((at >= 64) & (at & (at - 1) == 0)),
            count=count,
            fresh=fresh,
            goal=goal,
            rest=rest,
        )

    def _call(self, state: Runs, first: int, stretch: Stretch) -> tuple[Advanced, float]:
        """Advance `width` runs from the first on, with the last repeated to fill the call. Also gives the seconds."""
        program = Program(
            self.problem.model,
            self.problem.loss,
            self.optimizer,
            len(stretch.shares),
            self.every > 1,
        )
        group = take(state, np.minimum(np.arange(first, first + self.width), len(state.params) - 1))
        with jax.enable_x64(True), jax.default_device(self.device):
            began = time.perf_counter()
            found = jax.tree.map(np.asarray, advance(program, group, stretch))
        return found, time.perf_counter() - began

    def compile(self, state: Runs, stretch: Stretch, tracker: Tracker) -> None:
        if self.compiled != self.width:
            self.compiled = self.width
            tracker.compile_seconds += self._call(state, 0, stretch._replace(count=0))[1]

    def check_gradient(self, state: Runs, stretch: Stretch) -> GradientCheck:
        """Take one step of the very program that trains, from the problem's probe, and check its gradient."""
        probe, state = self.problem.probe(), take(state, np.zeros(1, int))
        if state.frame:
            frame = Frame(probe[None], np.eye(len(probe))[None], np.ones(1))
            state = state._replace(params=0 * probe[None], frame=frame)
        else:
            state = state._replace(params=probe[None])
        found = self._call(state, 0, stretch._replace(count=1, rest=stretch.rest and 0.0))[0]
        rows = self.problem.rows or jax.tree.map(lambda array: array[0], stretch.batches)
        return self.problem.check_gradient(found.gradient[0], probe, rows)

    def advance(
        self, state: Runs, active: np.ndarray, step: int, stretch: Stretch, tracker: Tracker
    ) -> Runs:
        """Take the active runs through a stretch, a group of `width` at a time."""
        starts, results = range(0, len(active), self.width), []
        with ThreadPoolExecutor(CORES) as pool:
            threads = (
                self.run.starts > 1 and len(starts) > 1
            )  # other runs are spread over the cores by batch
            calls = (pool.map if threads else map)(
                lambda start: self._call(state, start, stretch), starts
            )
            for start, (found, seconds) in zip(starts, calls):
                runs = active[start : start + self.width]
                tracker.update(
                    runs,
                    step,
                    found.records[: found.taken, : len(runs)],
                    stretch.scored[: found.taken],
                )
                tracker.seconds += seconds
                results.append((found.params, found.state))
        params, states = jax.tree.map(
            lambda *groups: np.concatenate(groups)[: len(active)], *results
        )
        return state._replace(params=params, state=states)
