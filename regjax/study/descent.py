"""Trains a batch: stretch after stretch, with finished runs dropped in between."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from regjax.config.settings import Settings
from regjax.core.loop import Runs, blank_state
from regjax.core.optimizers import has_line_search, numeric_settings
from regjax.study.custom import Custom
from regjax.study.engine import Devices, Engine, take
from regjax.study.gradient import GradientCheck
from regjax.study.problem import Problem
from regjax.study.surveyor import Surveyor
from regjax.study.tracker import Tracker


def _goal(problem: Problem, run: Settings) -> float:
    """The score at which the loop stops. A custom fit has no known optimum, so its surveyor stops it."""
    if run.tol == 0 or run.custom:
        return -np.inf
    return problem.goal if run.tol == "auto" else run.tol * (1 - 1e-6)


def _first_state(problem: Problem, runs: list[Settings], optimizer: Any) -> Runs:
    params = np.concatenate([problem.starts(run) for run in runs])
    settings = [{"learning_rate": run.lr, **numeric_settings(run.optimizer)} for run in runs]
    numbers = {
        key: np.repeat([each[key] for each in settings], runs[0].starts) for key in settings[0]
    }
    blank = blank_state(optimizer, params.shape[1], tuple(numbers))
    return Runs(
        params,
        jax.tree.map(lambda leaf: np.broadcast_to(leaf, (len(params), *leaf.shape)), blank),
        numbers,
    )


def descend(
    problem: Problem,
    runs: list[Settings],
    optimizer: Any,
    devices: Devices,
    tick: Callable[[float], None],
) -> tuple[Tracker, GradientCheck]:
    """Train runs that differ only in numbers. `tick` hears what share of the steps is done."""
    run, state = runs[0], _first_state(problem, runs, optimizer)
    (lanes, size), steps = state.params.shape, run.budget(problem.count)
    goal, threshold = _goal(problem, run), problem.converged_gap(run)
    tracker = Tracker(
        lanes, size, steps, goal, run.target or threshold, bool(run.target), bool(run.batch_size)
    )
    surveyor = (
        Surveyor(problem, run, tracker, has_line_search(optimizer, run.optimizer))
        if isinstance(problem, Custom)
        else None
    )
    engine = Engine(
        problem, run, optimizer, (lanes, size), surveyor.length if surveyor else 512, devices
    )
    active, step = np.arange(lanes), 0
    while step <= steps:
        fresh = step == 0
        if surveyor:
            state, fresh = surveyor.review(state, active, step)
        elif run.tol == "auto" and step >= 512 and step & (step - 1) == 0:
            # Converged, and no better in the second half of its steps: rounding allows no more.
            tracker.done |= (tracker.best.score <= threshold) & (tracker.best.step < step // 2)
        going = np.flatnonzero(~tracker.done[active])
        if not len(going):
            break
        if len(going) < len(active):
            active, state = active[going], take(state, going)
        engine.narrow(len(active), step)
        stretch = engine.stretch(step, steps, fresh, goal, surveyor.rest if surveyor else None)
        engine.compile(state, stretch, tracker)
        if step == 0:
            gradient_check = engine.check_gradient(state, stretch)
        state = engine.advance(state, active, step, stretch, tracker)
        step += stretch.count
        tick(1 - len(active) / lanes * (1 - step / (steps + 1)))
    return tracker, gradient_check
