"""Compares optimizers on one budget, each at its own best rate."""

import math
from collections import defaultdict
from collections.abc import Callable
from statistics import median_low
from typing import Any, NamedTuple

from regjax.config.options import MAX_RUNS
from regjax.config.settings import Settings
from regjax.study.batch import Row

EXTENSIONS = 3  # times that an optimizer's grid may grow, by four rates each


class Trial(NamedTuple):
    """One optimizer at one rate and one choice of its settings, over all seeds."""

    runs: list[Settings]
    rows: list[Row]

    @property
    def steps(self) -> list[float]:
        """A miss is infinitely many steps, never the step limit."""
        return [
            math.inf if row["settled_step"] is None else row["settled_step"] for row in self.rows
        ]

    @property
    def merit(self) -> tuple[float, float, float]:
        steps = median_low(self.steps)
        gap = median_low([row["gap"] if row["gap"] < math.inf else math.inf for row in self.rows])
        return self.steps.count(math.inf), steps, gap if steps == math.inf else 0.0

    @property
    def typical(self) -> int:
        """The seed whose run is the median one."""
        order = sorted(range(len(self.rows)), key=lambda i: (self.steps[i], self.rows[i]["gap"]))
        return order[(len(order) - 1) // 2]


def _trials(runs: list[Settings], rows: list[Row]) -> dict[str, list[Trial]]:
    trials: dict[str, dict[Any, Trial]] = defaultdict(dict)
    for run, row in zip(runs, rows):
        trial = trials[run.optimizer.name].setdefault((run.lr, run.optimizer), Trial([], []))
        trial.runs.append(run)
        trial.rows.append(row)
    return {
        name: sorted(found.values(), key=lambda trial: trial.runs[0].lr)
        for name, found in trials.items()
    }


def _best(trials: list[Trial]) -> Trial:
    """Of equally good rates the middle one, which is the safest."""
    least = min(trial.merit for trial in trials)
    tied = [trial for trial in trials if trial.merit == least]
    return tied[len(tied) // 2]


def _edge(trials: list[Trial]) -> list[float]:
    """The next rates beyond the edge that the best rate lies on, if it does."""
    rates, best = sorted({trial.runs[0].lr for trial in trials}), _best(trials)
    if best.merit[2] > 1e6:  # everything diverged, so only smaller rates can help
        best = trials[0]
    for edge, inner in (rates[:2], rates[:-3:-1]) if len(rates) > 1 else ():
        if best.runs[0].lr == edge:
            return [float(f"{edge * (edge / inner) ** k:.6g}") for k in range(1, 5)]
    return []


def _entry(name: str, trials: list[Trial]) -> Row:
    best = _best(trials)
    run, row = best.runs[best.typical], best.rows[best.typical]
    working = [trial.runs[0].lr for trial in trials if not trial.merit[0]]
    steps, rows = (
        [None if count == math.inf else count for count in sorted(best.steps)],
        [r for t in trials for r in t.rows],
    )
    return {
        "rank": None,
        "optimizer": name,
        "lr": run.lr,
        "steps": row["settled_step"],
        "solved": not best.merit[0],
        "misses": best.merit[0],
        "steps_min": steps[0],
        "steps_max": steps[-1],
        "first_hit": row["first_hit"],
        "final_gap": row["gap"],
        "evaluations": row["evaluations"],
        "step_seconds": row["step_seconds"],
        "compile_seconds": max(each["compile_seconds"] for each in rows),
        "lr_min": min(working, default=None),
        "lr_max": max(working, default=None),
        "trials": len(trials),
        "on_edge": bool(_edge(trials)),
        "merit": best.merit,
        "settings": run,
        "history": row["history"],
    }


def rank(
    runs: list[Settings], train: Callable[[list[Settings]], list[Row]]
) -> tuple[list[Row], list[Settings], list[Row]]:
    """The ranking, best first, and all runs with their rows, those of extended grids included."""
    runs, rows = list(runs), train(runs)
    for _ in range(EXTENSIONS):
        more = {
            run._replace(lr=lr): None
            for trials in _trials(runs, rows).values()
            for lr in _edge(trials)
            for trial in trials
            for run in trial.runs
        }
        if not more or len(runs) + len(more) > MAX_RUNS:
            break
        runs, rows = runs + list(more), rows + train(list(more))
    entries = sorted(
        (_entry(name, trials) for name, trials in _trials(runs, rows).items()),
        key=lambda entry: entry["merit"],
    )
    merits = [entry.pop("merit") for entry in entries]
    for entry, merit in zip(entries, merits):
        entry["rank"] = merits.index(merit) + 1 if entry["solved"] else None
    return entries, runs, rows


def theory(condition: float, start_gap: float, target: float) -> dict[str, dict[str, float]]:
    """At the best rate, the factor by which the error shrinks in a step, and the steps that then reach the target."""
    root = math.sqrt(condition)
    shrink = {"plain descent": 2 / (condition + 1), "momentum": 2 / (root + 1)}
    needed = math.log(max(start_gap / target, 1.0)) / 2  # the gap is the square of the error
    return {
        name: {"factor": 1 - s, "steps": math.ceil(needed / -math.log1p(-min(s, 1 - 1e-16)))}
        for name, s in shrink.items()
    }
