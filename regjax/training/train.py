"""Trains the runs of a fit or a sweep, chunk after chunk, dropping lanes as they end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from regjax.core.geometry import Geometry
from regjax.core.loop import Chunk, LaneData, Lanes, RecordedSteps
from regjax.numerics.arrays import Indices, LaneParams, Params
from regjax.prepare.prepared import Prepared
from regjax.training import preconditioning
from regjax.training.devices import Devices, computing_on, find_devices
from regjax.training.engine import Engine, first_lanes, select
from regjax.training.lasting import held_until
from regjax.training.method import Criterion, Method, own_loss
from regjax.training.recorder import Recorder
from regjax.training.review import Reviewer
from regjax.training.stopping import Stopping, from_criteria
from regjax.training.trace import Trace


class Run(NamedTuple):
    """One run of a batch. Each of its starts is a lane, in the order given."""

    prepared: Prepared
    starts: LaneParams
    numbers: Mapping[str, float]  # learning_rate, and the optimizer's other numeric settings
    criterion: Criterion | None = None  # by default its own loss


def _criterion(run: Run, method: Method) -> Criterion:
    """Return the run's criterion, without its goal if meeting that must not end the run."""
    criterion = run.criterion or own_loss(run.prepared)
    must_last = method.batch_size and method.tol  # one lucky mini-batch can meet a loose goal
    if must_last or not method.stops_early:
        return replace(criterion, goal=-np.inf, arrival=0.0)
    return criterion


def _data(run: Run, method: Method) -> LaneData:
    criterion = _criterion(run, method)
    rows = None if method.batch_size else run.prepared.rows
    scoring, baseline, goal = criterion.rows, criterion.baseline, criterion.goal
    return LaneData(rows, scoring, baseline, goal, criterion.optimum, criterion.arrival)


def _first_lanes(runs: Sequence[Run], method: Method, share_data: bool) -> Lanes:
    params = np.concatenate([run.starts for run in runs])
    numbers = {
        name: np.repeat([run.numbers[name] for run in runs], method.starts)
        for name in runs[0].numbers
    }
    lanes = first_lanes(method, params, numbers, runs[0].prepared.problem.model.bounds)
    if share_data:
        return lanes
    each = [_data(run, method) for run in runs for _ in run.starts]
    return lanes._replace(data=jax.tree.map(lambda *leaves: np.stack(leaves), *each))


def _reviewer(prepared: Prepared, stopping: Stopping) -> Reviewer:
    count, surface = len(stopping.reason), prepared.surface

    def survey(lanes: Indices, points: LaneParams) -> Geometry:
        assert surface
        return preconditioning.survey(surface, points, count)

    init = np.broadcast_to(prepared.start(None), (count, prepared.size))
    return Reviewer(prepared.problem, stopping, survey, init)


def _record(
    taken: RecordedSteps, lanes: Indices, first: int, chunk: Chunk, stopping: Stopping
) -> None:
    """Pass the scored steps of a chunk, which began at step `first`, to the stopping rules."""
    recorder, scored = stopping.recorder, chunk.scored[: len(taken.scores)]
    if recorder.has_target:
        taken = taken._replace(searched=recorder.holding.count_searches(lanes, taken.searched))
    if not scored.any():
        return
    if not scored.all():
        taken = RecordedSteps(*(array[scored] for array in taken))
    taken = taken._replace(scores=np.ascontiguousarray(taken.scores))
    stopping.take_in(lanes, first + np.flatnonzero(scored), taken)


def _advance(
    engine: Engine, lanes: Lanes, active: Indices, step: int, chunk: Chunk, stopping: Stopping
) -> Lanes:
    """Take the lanes through a chunk, record its steps, and return the lanes after it."""
    groups = []
    for group, advanced in engine.advance(lanes, chunk):
        _record(advanced.steps(len(active[group])), active[group], step, chunk, stopping)
        groups.append(advanced)
    return engine.joined(lanes, groups)


def _see_stays_out(engine: Engine, lanes: Lanes, active: Indices, stopping: Stopping) -> None:
    """Step on past the budget, as a comparison does, until each stay has lasted or has ended.

    These steps only settle the verdict. They are not recorded, and do not move the result.
    """
    lasting, budget = stopping.lasting, stopping.method.budget
    assert lasting
    engine.continue_to(held_until(budget))
    step, is_going = budget + 1, stopping.is_going(active)
    while len(going := np.flatnonzero(is_going & lasting.is_in_doubt(active, budget))):
        active, lanes, is_going = active[going], select(lanes, going), is_going[going]
        chunk, groups = engine.chunk(step, fresh=False), []
        for group, advanced in engine.advance(lanes, chunk):
            scores = advanced.steps(len(active[group])).scores
            scored = np.flatnonzero(chunk.scored[: len(scores)])
            if len(scored):
                lasting.note(active[group], step + scored, scores[scored])
            groups.append(advanced)
        lanes, step = engine.joined(lanes, groups), step + chunk.steps


def _descend(
    runs: Sequence[Run],
    method: Method,
    devices: Devices,
    probe_at: Params | None,
    tick: Callable[[float], None],
) -> Trace:
    prepared = runs[0].prepared
    share_data = all(run.prepared is prepared for run in runs)
    lanes = _first_lanes(runs, method, share_data)
    criteria = [_criterion(run, method) for run in runs for _ in run.starts]
    level = np.array([method.target or each.threshold for each in criteria])
    recorder = Recorder(
        prepared.size, method.budget, level, bool(method.target), bool(method.batch_size)
    )
    stopping = Stopping(method, recorder, *from_criteria(criteria))
    data = _data(runs[0], method) if share_data else None
    engine = Engine(prepared, data, method, devices, len(level))

    reviewer = _reviewer(prepared, stopping)
    active, step, probe = np.arange(len(level)), 0, None
    while step <= method.budget:
        preconditioned = reviewer.review(lanes, active, step)
        lanes = preconditioned or lanes
        going = np.flatnonzero(stopping.is_going(active))
        if not len(going):
            break
        if len(going) < len(active):
            active, lanes = active[going], select(lanes, going)

        engine.narrow(len(active), step)
        chunk = engine.chunk(step, fresh=step == 0 or preconditioned is not None)
        engine.compile(lanes, chunk)
        if step == 0 and probe_at is not None:
            probe = engine.probe(lanes, chunk, probe_at)
        lanes = _advance(engine, lanes, active, step, chunk, stopping)
        step += chunk.steps
        tick(1 - len(active) / len(level) * (1 - step / (method.budget + 1)))
    seconds = engine.seconds
    if method.batch_size:
        _see_stays_out(engine, lanes, active, stopping)
    reasons, held_from = stopping.reasons(), stopping.held_from()
    return recorder.trace(reasons, held_from, seconds, engine.compile_seconds, probe)


def train(
    runs: Sequence[Run],
    method: Method,
    devices: Devices | None = None,
    probe_at: Params | None = None,
    tick: Callable[[float], None] = lambda done: None,
) -> Trace:
    """Train a batch of runs, and return what each lane did.

    The runs may have different problems if those are analytic, alike in shape, and take all their
    rows in each step. With `probe_at`, the trace also has the loop's gradient at that point. `tick`
    is told what share of the work is done.
    """
    devices = devices or find_devices()
    with computing_on(devices.light):
        return _descend(runs, method, devices, probe_at, tick)
