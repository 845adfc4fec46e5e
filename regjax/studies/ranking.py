"""Ranks optimizers on one budget, each at its own best rate."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

from regjax.config.options import MAX_RUNS
from regjax.config.settings import Settings
from regjax.records import ConvergenceRate, Hold, RankingEntry, RunResult, Trained

_EXTENSIONS, _RATES_PER_EXTENSION = 3, 4  # by which an optimizer's grid of rates may grow
_DIVERGED_GAP = 1e6


class Attempt(NamedTuple):
    """One run, and when it met the target."""

    run: Settings
    trained: Trained
    hold: Hold

    @property
    def steps(self) -> float:
        """A miss is infinitely many steps, never the step limit."""
        return math.inf if self.hold.settled_step is None else self.hold.settled_step

    @property
    def gap(self) -> float:
        gap = self.trained.verdict.gap
        return gap if math.isfinite(gap) else math.inf


class Merit(NamedTuple):
    """Less is better."""

    misses: int
    steps: float
    gap: float  # only where the typical seed misses


@dataclass(frozen=True)
class Trial:
    """One optimizer at one rate and one choice of its settings."""

    seeds: list[Attempt]

    @property
    def lr(self) -> float:
        return self.seeds[0].run.lr

    @property
    def merit(self) -> Merit:
        steps = [attempt.steps for attempt in self.seeds]
        typical = median_low(steps)
        gap = median_low(attempt.gap for attempt in self.seeds) if typical == math.inf else 0.0
        return Merit(steps.count(math.inf), typical, gap)

    @property
    def typical(self) -> Attempt:
        """The median seed's run."""
        ordered = sorted(self.seeds, key=lambda attempt: (attempt.steps, attempt.gap))
        return ordered[(len(ordered) - 1) // 2]


@dataclass(frozen=True)
class Contestant:
    """One optimizer's trials, by rising rate."""

    trials: list[Trial]

    @property
    def best(self) -> Trial:
        """Of equally good rates the middle one, which is the safest."""
        merits = [trial.merit for trial in self.trials]
        least = min(merits)
        tied = [trial for trial, merit in zip(self.trials, merits) if merit == least]
        return tied[len(tied) // 2]

    def rates_beyond_the_edge(self) -> list[float]:
        """The next rates of the grid, if the best lies on its edge."""
        rates, best = sorted({trial.lr for trial in self.trials}), self.best
        if len(rates) < 2:
            return []
        has_only_diverged = best.merit.gap > _DIVERGED_GAP
        if best.lr == rates[0] or has_only_diverged:
            edge, inner = rates[0], rates[1]
        elif best.lr == rates[-1]:
            edge, inner = rates[-1], rates[-2]
        else:
            return []
        beyond = (edge * (edge / inner) ** k for k in range(1, _RATES_PER_EXTENSION + 1))
        return [float(f"{rate:.6g}") for rate in beyond]

    def entry(self, rank: int) -> RankingEntry:
        best = self.best
        run, trained, hold = best.typical
        misses = best.merit.misses
        steps = sorted(attempt.steps for attempt in best.seeds)
        working = [trial.lr for trial in self.trials if not trial.merit.misses]
        attempts = [attempt for trial in self.trials for attempt in trial.seeds]
        return RankingEntry(
            rank=None if misses else rank,
            optimizer=run.optimizer.name,
            lr=run.lr,
            steps=hold.settled_step,
            solved=not misses,
            misses=misses,
            steps_min=None if steps[0] == math.inf else int(steps[0]),
            steps_max=None if steps[-1] == math.inf else int(steps[-1]),
            first_hit=hold.first_hit,
            final_gap=trained.verdict.gap,
            evaluations=hold.evaluations,
            step_seconds=trained.step_seconds,
            compile_seconds=max(attempt.trained.compile_seconds for attempt in attempts),
            lr_min=min(working, default=None),
            lr_max=max(working, default=None),
            trials=len(self.trials),
            on_edge=bool(self.rates_beyond_the_edge()),
        )


def _contestants(runs: Sequence[Settings], results: Sequence[RunResult]) -> list[Contestant]:
    by_name: dict[str, dict[Hashable, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for run, result in zip(runs, results):
        if result.trained and result.trained.hold:
            attempt = Attempt(run, result.trained, result.trained.hold)
            by_name[run.optimizer.name][run.lr, run.optimizer].append(attempt)
    return [
        Contestant(sorted(map(Trial, trials.values()), key=lambda trial: trial.lr))
        for trials in by_name.values()
    ]


class Contest(NamedTuple):
    entries: list[RankingEntry]  # best first
    typical: list[Attempt]  # the run that stands for each entry
    runs: list[Settings]  # all of them, with those of extended grids
    results: list[RunResult]


def rank(runs: list[Settings], train: Callable[[list[Settings]], list[RunResult]]) -> Contest:
    results = train(runs)
    for _ in range(_EXTENSIONS):
        more = dict.fromkeys(
            attempt.run._replace(lr=lr)
            for contestant in _contestants(runs, results)
            for lr in contestant.rates_beyond_the_edge()
            for trial in contestant.trials
            for attempt in trial.seeds
        )
        if not more or len(runs) + len(more) > MAX_RUNS:
            break
        runs, results = [*runs, *more], results + train(list(more))
    ranked = sorted(_contestants(runs, results), key=lambda contestant: contestant.best.merit)
    merits = [contestant.best.merit for contestant in ranked]
    entries = [each.entry(rank=merits.index(merit) + 1) for each, merit in zip(ranked, merits)]
    return Contest(entries, [each.best.typical for each in ranked], runs, results)


def theory(condition: float, start_gap: float, target: float) -> dict[str, ConvergenceRate]:
    """What gradient descent can do on a quadratic with this condition number, at its best rate."""
    needed = math.log(max(start_gap / target, 1.0)) / 2  # the gap is the square of the error

    def rate(effective_condition: float) -> ConvergenceRate:
        shrink = 2 / (effective_condition + 1)
        per_step = -math.log1p(-min(shrink, math.nextafter(1, 0)))
        return ConvergenceRate(factor=1 - shrink, steps=math.ceil(needed / per_step))

    return {"plain descent": rate(condition), "momentum": rate(math.sqrt(condition))}
