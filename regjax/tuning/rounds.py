"""Tunes one optimizer on one problem, in rounds that are the same for every optimizer.

A trial is one choice of settings, and a lap is its run from one start. The early rounds run many
trials from a few starts each, and close in on the leaders. The finals run a few trials from every
start. A last scan varies the winner's rate alone, to find the range of rates that work.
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

_REFINEMENTS = 6  # the rounds between the coarse one and the finals
_LEADERS = 8  # how many of a round's best trials set where the next one looks
_FINALS = 2  # the rounds that run every start
_FINALISTS = 6  # the trials in each of those
_MISS = 4.0  # in tuning, a miss costs this many times the costliest start that held
# The multiples of the best rate that the scan tries: four to a decade, for two decades each way.
_SCANNED = [10 ** (quarter / 4) for quarter in range(-8, 9) if quarter]
WORKING = 10  # a rate works if it arrives within this many times the best rate's steps
_LEAST_WORKING = 100  # or within this many steps
SCAN = "scan"  # the stage of the scan's trials
_BOLD_RATE = 3.0  # a rate so high that a safeguard, such as clipping, changes the steps


class Effort(NamedTuple):
    """How many trials the coarse round has, and how many each refinement has."""

    coarse: int
    fine: int


class Lap(NamedTuple):
    """The outcome of one trial from one start."""

    finish: Finish
    first_hit: int | None  # the first step under the target
    held_from: int | None  # the step from which it held the target; None for a miss
    cost: float  # in gradients; a miss costs infinitely many, never the step limit
    worst: float  # the highest of its last gaps
    gap: float
    steps: int
    params: Params

    def evaluations(self, is_counted: bool) -> int | None:
        """Return the cost in gradients, or None for a miss or if the optimizer has no count."""
        return int(self.cost) if is_counted and self.held_from is not None else None


@dataclass(eq=False)
class Trial:
    """One choice of settings, the round in which it was tried, and its lap from each start."""

    run: Settings
    stage: str
    laps: list[Lap] = field(default_factory=list)

    @property
    def misses(self) -> int:
        return sum(lap.held_from is None for lap in self.laps)

    @cached_property
    def merit(self) -> tuple[int, float]:
        """The key by which trials are sorted, the best first.

        Trials that hold from most starts come first, by the geometric mean of their costs, which
        varies less by luck than a median. Next come those that never blew up, by their worst gap,
        and last the others, by their rate.
        """
        held = [lap.cost + 1 for lap in self.laps if lap.held_from is not None]
        if len(held) > self.misses:
            logs = sum(map(math.log, held)) + self.misses * math.log(_MISS * max(held))
            return 0, logs / len(self.laps)
        if any(lap.finish is Finish.BLOWN_UP for lap in self.laps):
            return 2, self.run.lr
        return 1, max(lap.worst for lap in self.laps)

    @property
    def typical(self) -> int:
        """The position of the lap with the median cost, or the costlier of two middle ones."""
        order = sorted(range(len(self.laps)), key=lambda i: (self.laps[i].cost, self.laps[i].gap))
        return order[len(order) // 2]


class Tuned(NamedTuple):
    """The outcome of tuning one optimizer."""

    best: Trial
    trials: list[Trial]
    scan: list[Trial]  # the finals' winner at other rates
    working_rates: tuple[float, float] | None  # the least and the greatest rate that work


def _laps(standings: Standings) -> list[Lap]:
    """Turn the standings at the end of a race into a lap for each lane."""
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
    """Tunes one optimizer, and keeps count of the time that its compiles and steps take."""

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
        """Make a lane for each trial and each start."""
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
        """Give each trial a lap from each start. Trials that share a compile race together."""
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
        """Sort trials, the best first.

        A tie goes to the rate nearest the usual one, or the search would drift far off.
        """
        usual = min(max(USUAL_RATE, self.space.rates[0]), self.space.rates[-1])
        return sorted(trials, key=lambda trial: (trial.merit, abs(math.log(trial.run.lr / usual))))

    def _few_starts(self, number: int) -> list[Start]:
        """Choose a round's starts. They rotate, so that the search suits none in particular."""
        count = min(len(FACTORS), len(self.starts))
        return [self.starts[(count * number + i) % len(self.starts)] for i in range(count)]

    def _scan(self, best: Trial, steps: int) -> list[Trial]:
        """Try the best trial at other rates: from the first start, and if that holds, the rest."""
        rates = (rounded(best.run.lr * multiple) for multiple in _SCANNED)
        trials = [Trial(best.run._replace(lr=lr), SCAN) for lr in rates]
        cutoff = max(WORKING * steps, _LEAST_WORKING)
        self._race(trials, self.starts[:1], cutoff)
        if self.starts[1:]:
            self._race([trial for trial in trials if not trial.misses], self.starts[1:], cutoff)
        return trials

    def tune(self, effort: Effort, done: Done) -> Tuned:
        """Run the coarse round, the refinements, the finals and the scan, reporting to `done`."""
        space, rounds = self.space, 1 + _REFINEMENTS + _FINALS + 1
        tried: list[Trial] = []
        runs, distribution = space.coarse(effort.coarse), None
        for number in range(1 + _REFINEMENTS if space.dimensions else 0):
            trials = [Trial(run, f"fine {number}" if number else "coarse") for run in runs]
            self._race(trials, self._few_starts(number), places=_LEADERS)
            tried += trials
            leaders = [trial.run for trial in self._by_merit(trials)[:_LEADERS]]
            distribution = space.narrowed(leaders, distribution)
            runs = space.drawn(distribution, leaders, number, effort.fine)
            done((number + 1) / rounds)

        finalists: list[Trial] = []
        runs = [runs[0], *leaders[: _FINALISTS - 1]] if distribution else runs
        for number in range(1 + _REFINEMENTS, 1 + _REFINEMENTS + _FINALS):
            trials = [Trial(run, "final") for run in runs]
            self._race(trials, self.starts, places=1)
            finalists += trials
            best = self._by_merit(finalists)[0]
            done((number + 1) / rounds)
            if not distribution:
                break
            runs = space.drawn(
                space.moved(distribution, best.run), [best.run], number, _FINALISTS + 1
            )[1:]

        if any(lap.finish is Finish.OUTRUN for lap in best.laps):
            # The winner's reported costs must not depend on a cutoff that its rivals set.
            best.laps = []
            self._race([best], self.starts)
        steps = best.laps[best.typical].held_from
        scan = self._scan(best, steps) if space.tunes_rate and steps is not None else []
        by_rate = sorted([best, *scan], key=lambda trial: trial.run.lr)
        best = self._by_merit([best, *(trial for trial in scan if not trial.misses)])[0]
        return Tuned(best, tried + finalists, scan, _working_rates(by_rate, by_rate.index(best)))

    def first_steps(self) -> Params:
        """Return how the parameters move in one chunk, at the usual settings and a few rates.

        Two optimizers for which these agree are the same method under different names.
        """
        space, start = self.space, self.starts[0]
        rates = [space.rates[len(space.rates) * sixth // 6] for sixth in range(3)] + [_BOLD_RATE]
        usual = space.run._replace(optimizer=space.choices[0])
        trials = [Trial(usual._replace(lr=lr), "") for lr in rates]
        self._race(trials, [start], cutoff=-1)
        return np.concatenate([trial.laps[0].params - start.params for trial in trials])


def _working_rates(trials: Sequence[Trial], best: int) -> tuple[float, float] | None:
    """Find the ends of the unbroken run of rates, nearest the best, that hold from every start.

    `trials` are sorted by rate, and `best` is a position among them.
    """
    working = [position for position, trial in enumerate(trials) if not trial.misses]
    if not working:
        return None
    low = high = min(working, key=lambda position: abs(position - best))
    while low - 1 in working:
        low -= 1
    while high + 1 in working:
        high += 1
    return trials[low].run.lr, trials[high].run.lr
