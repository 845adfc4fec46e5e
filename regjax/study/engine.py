"""Calls the compiled loop: on which device, with how many runs a call, and for how many steps."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from regjax.core.loop import Program, Runs, Stretch, advance
from regjax.core.schedules import share
from regjax.settings import Settings
from regjax.study.problem import Problem
from regjax.study.shuffle import Shuffler
from regjax.study.tracker import Tracker

HEAVY = 20_000  # from this many numbers in a run's step, arithmetic outweighs the loop's overhead
CORES = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 16)


def choose_device(work: int) -> Any:
    """An accelerator, if JAX has one and a step holds enough arithmetic to pay for launching it."""
    return jax.devices()[0] if work >= 2_000_000 else jax.devices("cpu")[0]


def _power_below(value: float, low: int, high: int) -> int:
    return min(max(1 << max(int(value).bit_length() - 1, 0), low), high)


def take(runs: Runs, indices: np.ndarray) -> Runs:
    return jax.tree.map(lambda leaf: leaf[indices], runs)


class Engine:
    def __init__(self, problem: Problem, run: Settings, optimizer: Any, shape: tuple[int, ...], longest: int) -> None:
        self.problem, self.run, self.optimizer, self.longest = problem, run, optimizer, longest
        lanes, self.size = shape
        # Scoring a kinked loss is a pass over the rows, so on many rows only some steps are scored.
        self.every = 1
        if run.batch_size and not problem.compressed and problem.count > 2048:
            self.every = _power_below(problem.count / (4 * run.batch_size), 1, 2**30)
        elif not problem.compressed and problem.count >= 50_000 and not run.target:
            self.every = 8
        rows = problem.scoring.y.size
        self.work = self.size * (run.batch_size + rows // self.every if run.batch_size else rows)
        self.device = choose_device(self.work * lanes)
        self.scoring, self.rows = jax.device_put(problem.scoring, self.device), problem.rows
        if self.rows and self.rows.y is problem.scoring.y:  # one copy on the device
            self.rows = self.rows._replace(x=self.scoring.x, y=self.scoring.y)
        self.rows = jax.device_put(self.rows, self.device)
        self.shuffler = Shuffler(problem, run.batch_size, run.seed) if run.batch_size else None
        self.width, self.compiled = self._width(lanes), 0

    def _width(self, runs: int) -> int:
        """How many runs one call takes. Each width is a compile, so there are few."""
        if self.run.target or (self.run.bitwise and self.work < HEAVY):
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

    def stretch(self, step: int, steps: int, fresh: bool, goal: float, rest: float | None) -> Stretch:
        """The next steps. They end at a multiple of a power of two, so stopping rules meet the same steps."""
        run, problem = self.run, self.problem
        numbers = max(self.width * (self.size + 2), self.size * (run.batch_size or 0))
        span = _power_below(2**19 / numbers, 1, self.longest)
        length = _power_below(2e9 / (self.work * self.width), 1, span)  # short enough for Ctrl-C and the bar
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

    def advance(self, state: Runs, active: np.ndarray, step: int, stretch: Stretch, tracker: Tracker) -> Runs:
        """Take the active runs through a stretch, a group of `width` at a time."""
        program = Program(self.problem.model, self.problem.loss, self.optimizer, len(stretch.shares), self.every > 1)

        def call(start: int, count: int = stretch.count) -> tuple[Any, float]:
            group = take(state, np.minimum(np.arange(start, start + self.width), len(active) - 1))  # repeats the last
            with jax.enable_x64(True), jax.default_device(self.device):
                began = time.perf_counter()
                found = jax.tree.map(np.asarray, advance(program, group, stretch._replace(count=count)))
            return found, time.perf_counter() - began

        if self.compiled != self.width:
            self.compiled = self.width
            tracker.compile_seconds += call(0, 0)[1]
        starts, results = range(0, len(active), self.width), []
        with ThreadPoolExecutor(CORES) as pool:
            threads = self.run.starts > 1 and len(starts) > 1  # other runs are spread over the cores by batch
            for start, ((taken, *result, records), seconds) in zip(
                starts, (pool.map if threads else map)(call, starts)
            ):
                runs = active[start : start + self.width]
                tracker.update(runs, step, records[:taken, : len(runs)], stretch.scored[:taken])
                tracker.seconds += seconds
                results.append(result)
        params, states = jax.tree.map(lambda *groups: np.concatenate(groups)[: len(active)], *results)
        return state._replace(params=params, state=states)
