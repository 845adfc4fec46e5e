"""Drives the training loop: feeds it stretches of steps, and regroups the runs that are still going."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from regjax.core.loop import Program, Rows, Runs, Stretch, advance, blank_state
from regjax.core.optimizers import numeric_settings
from regjax.core.schedules import share
from regjax.settings import SQUARED, Settings
from regjax.study.custom import Custom
from regjax.study.problem import Problem
from regjax.study.surveyor import Surveyor
from regjax.study.tracker import Tracker

HEAVY = 20_000  # from this many numbers in a run's step, arithmetic outweighs the loop's overhead


def budget(run: Settings, rows: int) -> int:
    return run.steps if run.epochs is None else run.epochs * -(-rows // (run.batch_size or rows))


def is_smooth(run: Settings) -> bool:
    return run.loss.name in (*SQUARED, "custom")


def schedule_name(run: Settings) -> str:
    if run.schedule.name != "auto":
        return run.schedule.name
    return "cosine" if run.batch_size else "constant" if is_smooth(run) else "restarts"


class Shuffler:
    """Mini-batches from seeded shuffles. Each epoch visits every row once, so its last batch may be short."""

    def __init__(self, rows: int, size: int, seed: int) -> None:
        self.rows, self.size, self.rng = rows, size, np.random.default_rng([seed, 1])
        self.waiting = np.empty((0, size), int)

    def take(self, steps: int) -> np.ndarray:
        """(steps, size) row indices, with -1 for padding."""
        while len(self.waiting) < steps:
            epochs = self.rng.permuted(np.tile(np.arange(self.rows), (4096 // self.rows + 1, 1)), axis=1)
            epochs = np.pad(epochs, ((0, 0), (0, -self.rows % self.size)), constant_values=-1)
            self.waiting = np.vstack([self.waiting, epochs.reshape(-1, self.size)])
        order, self.waiting = self.waiting[:steps], self.waiting[steps:]
        return order


def _mini_batches(problem: Problem, order: np.ndarray, span: int) -> Rows:
    order = np.pad(order, ((0, span - len(order)), (0, 0)))
    x, y, weight, penalty = problem.mini_batches(order)
    mask = order >= 0
    penalty = None if penalty is None else np.broadcast_to(penalty, (span, *penalty.shape))
    return Rows(x[:, None], y[:, None], weight * order.shape[1] / mask.sum(axis=1), mask[:, None], penalty)


def _power_below(value: float, low: int, high: int) -> int:
    return min(max(1 << max(int(value).bit_length() - 1, 0), low), high)


def _width(runs: int, work: int, run: Settings, device: Any) -> int:
    """How many runs one call takes. Each width is a compile, so there are few."""
    if (
        run.target
    ):  # a fixed width rounds the same way alone as in a comparison, so even a chaotic run repeats
        return 16 if work >= HEAVY else 32
    if runs == 1 or (runs < 4 and work >= HEAVY):
        return 1
    return 16 if runs <= 32 else _power_below(2**15 / work, 16, 256) if device.platform == "cpu" else 256


def choose_device(work: int) -> Any:
    """An accelerator, if JAX has one and a step holds enough arithmetic to pay for launching it."""
    return jax.devices()[0] if work >= 2_000_000 else jax.devices("cpu")[0]


def _scored_every(problem: Problem, run: Settings) -> int:
    """Scoring a kinked loss is a pass over the rows. Its cost per step stays a fraction of the step's own."""
    if problem.compressed:
        return 1
    if run.batch_size:
        return _power_below(problem.count / (16 * run.batch_size), 1, 2**30)
    return 8 if problem.count >= 50_000 and not run.target else 1


def descend(problem: Problem, runs: list[Settings], optimizer: Any, tick: Callable[[float], None]) -> Tracker:
    """Train runs that differ only in numbers. `tick` hears what share of the steps is done."""
    run = runs[0]
    steps, tol = budget(run, problem.count), run.tol
    threshold = problem.converged_gap(run)
    goal = (
        -np.inf
        if tol == 0 or problem.goal == -np.inf
        else problem.goal
        if tol == "auto"
        else tol * (1 - 1e-6)
    )
    params = np.concatenate([problem.starts(each) for each in runs])
    lanes, size = params.shape
    settings = [{"learning_rate": each.lr, **numeric_settings(each.optimizer)} for each in runs]
    numbers = {key: np.repeat([each[key] for each in settings], run.starts) for key in settings[0]}
    blank = blank_state(optimizer, size, tuple(numbers))
    state = Runs(
        params, jax.tree.map(lambda leaf: np.broadcast_to(leaf, (lanes, *leaf.shape)), blank), numbers
    )
    tracker = Tracker(lanes, size, steps, goal, run.target or threshold, settling=bool(run.target))
    surveyor = Surveyor(problem, run, tracker, state.state) if isinstance(problem, Custom) else None

    every = _scored_every(problem, run)
    work = size * (run.batch_size or problem.scoring.y.size) + problem.scoring.y.size * size // every * bool(
        run.batch_size
    )
    device = choose_device(work * lanes)
    rows, scoring = problem.rows, jax.device_put(problem.scoring, device)
    if rows:
        rows = jax.device_put(
            rows._replace(x=scoring.x, y=scoring.y) if rows.y is problem.scoring.y else rows, device
        )
    shuffler = Shuffler(problem.count, run.batch_size, run.seed) if run.batch_size else None

    active, step, width, compiled = np.arange(lanes), 0, _width(lanes, work, run, device), set()
    state, fresh = surveyor.review(state, active, 0, width) if surveyor else (state, True)
    while len(active) and step <= steps:
        if work >= HEAVY or (step >= 4096 and width > 16):  # a narrower loop is now worth its compile
            width = _width(max(len(active), 2 * (work < HEAVY)), work, run, device)
        span = _power_below(2**19 / max(width * (size + 2), size * (run.batch_size or 0)), 1, 512)
        program = Program(problem.model, problem.loss, optimizer, span, every > 1)
        length = _power_below(2e9 / (work * width), 1, span)  # short enough for Ctrl-C and the progress bar
        length = min(length, surveyor.length(step)) if surveyor else length
        count = min(length - step % length, steps + 1 - step)
        at = step + np.arange(span)
        scored = (at % every == 0) | (at == steps)
        batches = _mini_batches(problem, shuffler.take(count), span) if shuffler else None
        shares = share(schedule_name(run), np.minimum(at, steps), steps, run.schedule.get("end"))
        stretch = Stretch(
            rows,
            batches,
            scoring,
            problem.baseline,
            problem.loss_settings,
            shares,
            scored,
            count, fresh, goal, surveyor and surveyor.rest)

        results = []
        for start in range(0, len(active), width):
            group = np.minimum(
                np.arange(start, start + width), len(active) - 1
            )  # the last run fills spare lanes
            chosen, used = _take(state, group), min(width, len(active) - start)
            with jax.default_device(device):
                if width not in compiled:
                    compiled.add(width)
                    began = time.perf_counter()
                    jax.block_until_ready(advance(program, chosen, stretch._replace(count=0)))
                    tracker.compile_seconds += time.perf_counter() - began
                began = time.perf_counter()
                taken, *result, records = jax.tree.map(np.asarray, advance(program, chosen, stretch))
                tracker.seconds += time.perf_counter() - began
            tracker.update(active[start : start + used], step, records[:taken, :used], scored[:taken])
            results.append(result)
        step += count
        params, states = jax.tree.map(lambda *groups: np.concatenate(groups)[: len(active)], *results)  # noqa: B023
        state = state._replace(params=params, state=states)

        state, fresh = surveyor.review(state, active, step, width) if surveyor else (state, False)
        if tol == "auto" and not surveyor and step >= 512 and step & (step - 1) == 0:
            # Converged, and no better in the second half of its steps: rounding allows no more.
            tracker.done |= (tracker.best.score <= threshold) & (tracker.best.step < step // 2)
        going = np.flatnonzero(~tracker.done[active])
        if len(going) < len(active):
            active, state = active[going], _take(state, going)
        tick(1 - len(active) / lanes * (1 - step / (steps + 1)))
    return tracker


def _take(state: Runs, indices: np.ndarray) -> Runs:
    return jax.tree.map(lambda leaf: leaf[indices], state)
