"""Tunes one optimizer on one problem, in rounds that every optimizer gets alike.

The early rounds try many settings from a few starts each, and close in on the leaders. The finals
try a few from every start, and the best of those stands for the optimizer.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regjax.config.groups import Choice
from regjax.config.settings import Settings
from regjax.core.optimizers.factory import USUAL_RATE, numeric_settings, structure
from regjax.numerics.arrays import Params
from regjax.running.threads import Done
from regjax.training.trace import NEVER
from regjax.tuning.candidates import HALF_LIFE, Space, rounded
from regjax.tuning.race import Entrants, Finish, RaceTrack, Standings
from regjax.tuning.starts import FACTORS, Start

_REFINEMENTS = 6
_LEADERS = 8  # of a round, which set where the next one looks
_FINALS, _FINALISTS = 2, 6
_MISS = 4.0  # in tuning, a miss costs this many times the dearest start that held
# The last round tries these multiples of the best rate, to find those that work: in at most this
# many times the best rate's steps, or in this many steps.
_SCANNED = [10 ** (quarter / 4) for quarter in range(-8, 9) if quarter]
WORKING, _LEAST_WORKING = 10, 100
SCAN = "scan"
_BOLD_RATE = 3.0  # at which a safeguard, such as clipping, shows


class Effort(NamedTuple):
    """The trials in a round."""

    coarse: int
    fine: int


class Lap(NamedTuple):
    """One trial from one start."""

    finish: Finish
    first_hit: int | None
    held_from: int | None
    cost: float  # in gradients; a miss costs infinitely many, never the step limit
    worst: float  # of its last gaps
    gap: float
    steps: int
    params: Params

    def evaluations(self, is_counted: bool) -> int | None:
        """None for a miss, or if the optimizer reports no count."""
        return int(self.cost) if is_counted and self.held_from is not None else None


@dataclass(eq=False)
class Trial:
    run: Settings
    stage: str
    laps: list[Lap] = field(default_factory=list)

    @property
    def misses(self) -> int:
        return sum(lap.held_from is None for lap in self.laps)

    @cached_property
    def merit(self) -> tuple[int, float]:
        """Less is better. A mean varies less by luck than a median, so it is what is tuned."""
        held = [lap.cost + 1 for lap in self.laps if lap.held_from is not None]
        if len(held) > self.misses:
            logs = sum(map(math.log, held)) + self.misses * math.log(_MISS * max(held))
            return 0, logs / len(self.laps)
        if any(lap.finish is Finish.BLOWN_UP for lap in self.laps):
            return 2, self.run.lr
        return 1, max(lap.worst for lap in self.laps)

    @property
    def typical(self) -> int:
        """The position of the median lap. Of two middle ones, the dearer."""
        order = sorted(range(len(self.laps)), key=lambda i: (self.laps[i].cost, self.laps[i].gap))
        return order[len(order) // 2]


class Tuned(NamedTuple):
    best: Trial
    trials: list[Trial]
    scan: list[Trial]  # the finals' winner at other rates
    working_rates: tuple[float, float] | None


def _laps(standings: Standings) -> list[Lap]:
    has_held = (standings.finish == Finish.HELD).tolist()
    columns = zip(
        map(Finish, standings.finish.tolist()),
        [None if step == NEVER else step for step in standings.first_hit.tolist()],
        [step if held else None for step, held in zip(standings.since.tolist(), has_held)],
        np.where(has_held, standings.cost, np.inf).tolist(),
        np.nan_to_num(standings.worst, nan=np.inf, posinf=np.inf).tolist(),
        np.nan_to_num(standings.gap, nan=np.inf, posinf=np.inf).tolist(),
        standings.steps.tolist(),
        standings.params,
    )
    return list(map(Lap._make, columns))


class Tuner:
    def __init__(
        self, space: Space, starts: Sequence[Start], make_track: Callable[[Settings], RaceTrack]
    ) -> None:
        self.space = space
        self.starts = starts
        self.compile_seconds = 0.0
        self._seconds = 0.0
        self._steps = 0
        self._make_track = make_track
        self._tracks: dict[Choice, RaceTrack] = {}

    @property
    def step_seconds(self) -> float:
        return self._seconds / self._steps

    def _entrants(self, trials: Sequence[Trial], starts: Sequence[Start]) -> Entrants:
        settings = [numeric_settings(trial.run.optimizer) for trial in trials]
        rates = [start.rate(trial.run.lr) for trial in trials for start in starts]
        numbers = {"learning_rate": np.array(rates)}
        for name in settings[0]:
            numbers[name] = np.repeat([each[name] for each in settings], len(starts))
        half_lives = None
        if self.space.decays:
            of_trials = [trial.run.schedule.get(HALF_LIFE.setting) for trial in trials]
            half_lives = np.repeat(of_trials, len(starts))
        return Entrants(
            trials=np.repeat(np.arange(len(trials)), len(starts)),
            starts=np.tile([start.params for start in starts], (len(trials), 1)),
            numbers=numbers,
            shuffles=np.tile([start.seed for start in starts], len(trials)),
            half_lives=half_lives,
        )

    def _race(
        self,
        trials: Sequence[Trial],
        starts: Sequence[Start],
        cutoff: float = math.inf,
        places: int | None = None,
    ) -> None:
        """Give each trial a lap from each of these starts."""
        alike: dict[Choice, list[Trial]] = defaultdict(list)
        for trial in trials:
            alike[structure(trial.run.optimizer)].append(trial)
        for choice, group in alike.items():
            entrants = self._entrants(group, starts)
            if choice not in self._tracks:
                self._tracks[choice] = self._make_track(group[0].run)
                self.compile_seconds += self._tracks[choice].compile(entrants)
            standings = self._tracks[choice].race(entrants, cutoff, places)
            self._seconds += standings.seconds
            self._steps += int((standings.steps + 1).sum())
            for number, lap in zip(entrants.trials.tolist(), _laps(standings)):
                group[number].laps.append(lap)

    def _by_merit(self, trials: Sequence[Trial]) -> list[Trial]:
        """Of equally good rates the one nearest the usual, or a search drifts far off."""
        usual = min(max(USUAL_RATE, self.space.rates[0]), self.space.rates[-1])
        return sorted(trials, key=lambda trial: (trial.merit, abs(math.log(trial.run.lr / usual))))

    def _few_starts(self, number: int) -> list[Start]:
        """Other ones in each round, so that the search suits no start in particular."""
        count = min(len(FACTORS), len(self.starts))
        return [self.starts[(count * number + i) % len(self.starts)] for i in range(count)]

    def _scan(self, best: Trial, steps: int) -> list[Trial]:
        rates = (rounded(best.run.lr * multiple) for multiple in _SCANNED)
        trials = [Trial(best.run._replace(lr=lr), SCAN) for lr in rates]
        cutoff = max(WORKING * steps, _LEAST_WORKING)
        self._race(trials, self.starts[:1], cutoff)
        if self.starts[1:]:
            self._race([trial for trial in trials if not trial.misses], self.starts[1:], cutoff)
        return trials

    def tune(self, effort: Effort, done: Done) -> Tuned:
        space, rounds = self.space, 1 + _REFINEMENTS + _FINALS + 1
        tried: list[Trial] = []
        runs, cloud = space.coarse(effort.coarse), None
        for number in range(1 + _REFINEMENTS if space.dimensions else 0):
            trials = [Trial(run, f"fine {number}" if number else "coarse") for run in runs]
            self._race(trials, self._few_starts(number), places=_LEADERS)
            tried += trials
            leaders = [trial.run for trial in self._by_merit(trials)[:_LEADERS]]
            cloud = space.narrowed(leaders, cloud)
            runs = space.drawn(cloud, leaders, number, effort.fine)
            done((number + 1) / rounds)

        finalists: list[Trial] = []
        runs = [runs[0], *leaders[: _FINALISTS - 1]] if cloud else runs
        for number in range(1 + _REFINEMENTS, 1 + _REFINEMENTS + _FINALS):
            trials = [Trial(run, "final") for run in runs]
            self._race(trials, self.starts, places=1)
            finalists += trials
            best = self._by_merit(finalists)[0]
            done((number + 1) / rounds)
            if not cloud:
                break
            runs = space.drawn(space.moved(cloud, best.run), [best.run], number, _FINALISTS + 1)[1:]

        if any(lap.finish is Finish.OUTRUN for lap in best.laps):  # its range must be its own
            best.laps = []
            self._race([best], self.starts)
        steps = best.laps[best.typical].held_from
        scan = self._scan(best, steps) if space.tunes_rate and steps is not None else []
        by_rate = sorted([best, *scan], key=lambda trial: trial.run.lr)
        best = self._by_merit([best, *(trial for trial in scan if not trial.misses)])[0]
        return Tuned(best, tried + finalists, scan, _working_rates(by_rate, by_rate.index(best)))

    def first_steps(self) -> Params:
        """How far its usual settings go in one stretch, at a few rates. It tells twins."""
        space, start = self.space, self.starts[0]
        rates = [space.rates[len(space.rates) * sixth // 6] for sixth in range(3)] + [_BOLD_RATE]
        usual = space.run._replace(optimizer=space.choices[0])
        trials = [Trial(usual._replace(lr=lr), "") for lr in rates]
        self._race(trials, [start], cutoff=-1)
        return np.concatenate([trial.laps[0].params - start.params for trial in trials])


def _working_rates(trials: Sequence[Trial], best: int) -> tuple[float, float] | None:
    """The ends of an unbroken run of rates that hold from every start: the one nearest the best."""
    working = [position for position, trial in enumerate(trials) if not trial.misses]
    if not working:
        return None
    low = high = min(working, key=lambda position: abs(position - best))
    while low - 1 in working:
        low -= 1
    while high + 1 in working:
        high += 1
    return trials[low].run.lr, trials[high].run.lr
