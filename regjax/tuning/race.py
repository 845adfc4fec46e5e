"""Runs a race: trains many lanes only until each is known to hold a target, or to be unable to win.

A lane holds the target from step t if its score stays under it from t to 2t + 8. That does not
depend on the budget, and a run that only swings through the target does not pass.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from regjax.core.loop import LaneData, Lanes, RecordedSteps
from regjax.core.schedules import halving, warmed_up
from regjax.numerics.arrays import Flags, Indices, LaneParams, PerLane
from regjax.numerics.tolerances import BLOWN_UP
from regjax.prepare.prepared import Prepared
from regjax.training import preconditioning
from regjax.training.devices import Devices
from regjax.training.engine import Engine, first_lanes, select
from regjax.training.lasting import held_until
from regjax.training.method import Criterion, Method
from regjax.training.trace import NEVER

_FIRST_CHUNK = 64  # the steps in the first chunk; later ones double, as most races end early
# A lane is stuck if at its pace its score would change by less than this share in the whole budget.
_STUCK = 0.1
_STUCK_FROM = 128  # no lane is stuck before this step, since some optimizers find their own rate
# A lane is out if it takes this many times the steps in which the leading trial was shown to hold.
_PATIENCE = 2


class Finish(IntEnum):
    """How a lane's race ended. It is outrun if it was not under the target by the cutoff."""

    NOT_YET = 0
    HELD = 1
    BLOWN_UP = 2
    OUT_OF_STEPS = 3
    STUCK = 4
    OUTRUN = 5


class Entrants(NamedTuple):
    """The lanes of a race."""

    trials: Indices  # the trial that each lane belongs to, numbered from 0
    starts: LaneParams
    numbers: Mapping[str, PerLane]  # learning_rate, and the optimizer's other numeric settings
    shuffles: Indices  # the seed of each lane's mini-batches
    half_lives: PerLane | None  # if given, each lane's rate halves in place of the schedule


@dataclass
class Standings:
    """Where each lane stands, and at the end of the race how it finished."""

    finish: Indices  # a `Finish`
    first_hit: Indices  # the first step at which it was under the target
    since: Indices  # the step from which it has been under the target
    cost: PerLane  # the gradients that it had evaluated by then
    searched: PerLane  # the gradients that its line searches have evaluated so far
    start: PerLane  # the first score
    worst: PerLane  # the highest score in the last quarter of the latest chunk
    pace: PerLane  # the share by which its score varied in that chunk, per step
    gap: PerLane  # the last score
    params: LaneParams
    steps: Indices  # the last step that was scored
    seconds: float = 0.0

    def note(self, lanes: Indices, steps: Indices, taken: RecordedSteps, target: float) -> None:
        """Update these lanes from a chunk's record. A step without a score is NEVER in `steps`."""
        searched = self.searched[lanes] + np.cumsum(taken.searched, axis=0)
        self.searched[lanes] = searched[-1]
        scored = np.flatnonzero(steps != NEVER)
        if not len(scored):
            return
        scores, steps = taken.scores[scored], steps[scored]
        costs = steps[:, None] + (searched - taken.searched)[scored]
        if steps[0] == 0:
            self.start[lanes] = scores[0]
        self.steps[lanes] = steps[-1]
        self.gap[lanes] = scores[-1]
        self.params[lanes] = taken.params[scored[-1]]
        worst = scores.max(axis=0)
        self.worst[lanes] = scores[3 * len(scores) // 4 :].max(axis=0)
        if len(steps) > 1:
            self.pace[lanes] = (1 - scores.min(axis=0) / worst) / (steps[-1] - steps[0])

        under = scores <= target
        has_hit = under.any(axis=0)
        self.since[lanes[~has_hit]] = NEVER
        if has_hit.any():
            self._note_stays(lanes[has_hit], steps, under[:, has_hit], costs[:, has_hit])
        is_sane = worst < BLOWN_UP * np.maximum(self.start[lanes], 1)
        self.end(lanes[~is_sane], Finish.BLOWN_UP)

    def _note_stays(self, lanes: Indices, steps: Indices, under: Flags, costs: PerLane) -> None:
        """Follow each lane's stay under the target, and end the lanes whose stay has lasted.

        `under` and `costs` have a row for each scored step, and a column for each lane.
        """
        rows, columns = np.arange(len(steps))[:, None], np.arange(len(lanes))
        is_first = self.first_hit[lanes] == NEVER
        self.first_hit[lanes[is_first]] = steps[under.argmax(axis=0)[is_first]]

        # At each step, the row at which the stay that it belongs to began.
        began = np.maximum.accumulate(np.where(under, 0, rows + 1), axis=0)
        began = np.minimum(began, len(steps) - 1)
        is_carried = (began == 0) & (self.since[lanes] != NEVER)
        since = np.where(is_carried, self.since[lanes], steps[began])
        has_held = under & (steps[:, None] >= held_until(since))
        is_held = has_held.any(axis=0)
        at = np.where(is_held, has_held.argmax(axis=0), len(steps) - 1), columns
        self.cost[lanes] = np.where(is_carried[at], self.cost[lanes], costs[began[at], columns])
        self.since[lanes] = np.where(under[at], since[at], NEVER)
        self.end(lanes[is_held], Finish.HELD)

    def review(self, step: int, budget: int, cutoff: float) -> None:
        """End the lanes that have not arrived in time, or never will."""
        is_out = self.since == NEVER
        arrival = np.where(is_out, step, self.since)
        self.finish[(self.finish == Finish.HELD) & (arrival > budget)] = Finish.OUT_OF_STEPS
        self.end(np.flatnonzero(arrival > budget), Finish.OUT_OF_STEPS)
        if step >= _STUCK_FROM:
            self.end(np.flatnonzero(is_out & (self.pace * budget < _STUCK)), Finish.STUCK)
        self.end(np.flatnonzero(arrival > cutoff), Finish.OUTRUN)

    def end(self, lanes: Indices, finish: Finish) -> None:
        """Give this finish to those of the lanes that have none yet."""
        self.finish[lanes[self.finish[lanes] == Finish.NOT_YET]] = finish


def _at_the_start(starts: LaneParams) -> Standings:
    count = len(starts)
    return Standings(
        finish=np.full(count, Finish.NOT_YET),
        first_hit=np.full(count, NEVER),
        since=np.full(count, NEVER),
        cost=np.zeros(count),
        searched=np.zeros(count),
        start=np.zeros(count),
        worst=np.zeros(count),
        pace=np.ones(count),
        gap=np.zeros(count),
        params=starts.copy(),
        steps=np.zeros(count, int),
    )


@dataclass
class _Batch:
    """The lanes still running that see the same mini-batches, and so can step together."""

    engine: Engine
    lanes: Lanes
    positions: Indices  # of these lanes among all in the race


@dataclass(frozen=True)
class RaceTrack:
    """Runs races of one optimizer on one problem."""

    prepared: Prepared
    criterion: Criterion
    method: Method
    devices: Devices

    def _batches(self, entrants: Entrants) -> list[_Batch]:
        """Split the lanes by the seed of their mini-batches, and give each set an engine."""
        method, criterion = self.method, self.criterion
        rows = None if method.batch_size else self.prepared.rows
        data = LaneData(rows, criterion.rows, criterion.baseline, -np.inf)
        bounds = self.prepared.problem.model.bounds
        lanes = first_lanes(method, entrants.starts, entrants.numbers, bounds)
        schedule = method.schedule.continued_to(held_until(method.budget))
        batches = []
        for seed in np.unique(entrants.shuffles).tolist():
            positions = np.flatnonzero(entrants.shuffles == seed)
            own = replace(method, seed=None if method.seed is None else seed, schedule=schedule)
            engine = Engine(self.prepared, data, own, self.devices, len(positions))
            batches.append(_Batch(engine, select(lanes, positions), positions))
        return batches

    def _precondition(self, batch: _Batch, step: int, standings: Standings) -> bool:
        """Renew the lanes' preconditioners if that is due at this step, and say whether it was."""
        surface, method = self.prepared.surface, self.method
        if (
            not surface
            or step % preconditioning.interval(method)
            or not preconditioning.is_due(method, step)
        ):
            return False
        points = standings.params[batch.positions]
        geometry = preconditioning.survey(surface, points, len(standings.finish))
        batch.lanes = preconditioning.precondition(
            batch.lanes, self.prepared, method.scaling, points, geometry
        )
        return True

    def _advance(self, batch: _Batch, step: int, entrants: Entrants, standings: Standings) -> int:
        """Take a chunk of steps, and say how many."""
        engine, positions = batch.engine, batch.positions
        is_fresh = self._precondition(batch, step, standings) or step == 0
        chunk = engine.chunk(step, is_fresh, _FIRST_CHUNK)
        steps = step + np.arange(len(chunk.scored))
        if entrants.half_lives is not None:
            decay = halving(entrants.half_lives[positions])
            shares = warmed_up(decay, self.method.schedule.warmup)(steps[:, None])
            chunk = chunk._replace(shares=shares)
        scored_steps = np.where(chunk.scored, steps, NEVER)
        groups = []
        for group, advanced in engine.advance(batch.lanes, chunk):
            lanes = positions[group]
            target = self.method.target or 0.0
            standings.note(
                lanes, scored_steps[: advanced.taken], advanced.steps(len(lanes)), target
            )
            groups.append(advanced)
        batch.lanes = engine.joined(batch.lanes, groups)
        return chunk.steps

    def race(self, entrants: Entrants, cutoff: float, places: int | None = None) -> Standings:
        """Train until every lane has a finish. One not under the target by step `cutoff` is out.

        If only the best `places` trials matter, the cutoff comes forward once they are known.
        """
        standings, batches = _at_the_start(entrants.starts), self._batches(entrants)
        step = 0
        while running := [batch for batch in batches if len(batch.positions)]:
            taken = [self._advance(batch, step, entrants, standings) for batch in running]
            step += taken[0]

            if places:
                cutoff = min(cutoff, _cutoff_for_places(entrants.trials, standings, places))
            standings.review(step, self.method.budget, cutoff)
            for batch in running:
                going = np.flatnonzero(standings.finish[batch.positions] == Finish.NOT_YET)
                if len(going) < len(batch.positions):
                    batch.lanes = select(batch.lanes, going)
                    batch.positions = batch.positions[going]
        standings.seconds = sum(batch.engine.seconds for batch in batches)
        return standings

    def compile(self, entrants: Entrants) -> float:
        """Compile the loop ahead of a race, and return the seconds, which are not the steps'."""
        batch = self._batches(entrants)[0]
        self._precondition(batch, 0, _at_the_start(entrants.starts))
        batch.engine.compile(batch.lanes, batch.engine.chunk(0, fresh=True))
        return batch.engine.compile_seconds


def _cutoff_for_places(trials: Indices, standings: Standings, places: int) -> int:
    """Find the step after which a lane's arrival can no longer put its trial among the best.

    A trial arrives when its slowest lane does. With one place, the cutoff is the step by which the
    leader was shown to hold. With more, it is the arrival of the last trial to get a place, but at
    most `_PATIENCE` times that step.
    """
    never = np.iinfo(np.int32).max
    slowest = np.zeros(trials.max() + 1, int)
    np.maximum.at(
        slowest, trials, np.where(standings.finish == Finish.HELD, standings.since, never)
    )
    first, *others = np.sort(slowest)[:places].tolist()
    # A single winner is decided by the mean over starts, so one slower start must not end a trial.
    return min(max(others), _PATIENCE * held_until(first)) if others else held_until(first)
