"""Compares optimizers on each problem of a suite, and sums up how each did over all of them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import geometric_mean, linear_regression

from regjax.config.grid import Axis, Derived, with_inner
from regjax.errors import InputError, Undetermined
from regjax.records.studies import SuiteLine, SuiteProblem, SuiteRecord
from regjax.report.progress import progress
from regjax.results import Suite
from regjax.results.parts import SavedParts
from regjax.running.plan import Cache, Plan
from regjax.running.repeat import grid_settings
from regjax.running.request import Request
from regjax.running.threads import Tick
from regjax.running.versions import versions
from regjax.tuning.comparison import make_comparison
from regjax.tuning.ranking_record import in_theory, shared_settings
from regjax.tuning.rules import Rules

_LEAST_SPAN = 3  # the ratio of condition numbers over which a slope is worth fitting


def read_problems(rules: Rules, cache: Cache) -> tuple[Cache, int]:
    """Read all the data and refuse any bad input, before any problem is trained.

    It returns the filled cache, and a checksum of the data and the code for resuming.
    """
    choices = (choice for entrant in rules.entrants for choice in entrant.choices)
    entrants = [rules.problems[0]._replace(optimizer=choice) for choice in choices]
    checksum = Plan([*rules.problems, *entrants], cache).checksum()
    return replace(cache, work={}, keeps_work=True), checksum


def compare_on(
    rules: Rules, cache: Cache, parts: SavedParts | None, numbers: list[int]
) -> dict[int, SuiteProblem]:
    """Compare the optimizers on the problems with these numbers, and save each in any `parts`."""
    count, problems = len(rules.entrants), {}
    with progress(dict.fromkeys(range(len(numbers) * count), 1), "tuning") as tick:
        for place, number in enumerate(numbers):

            def own_tick(position: int, done: float, first: int = place * count) -> None:
                tick(first + position, done)

            problems[number] = _problem(rules, number, replace(cache, work={}), own_tick)
            if parts:
                parts.save_problem(number, problems[number])
    return problems


def _problem(rules: Rules, number: int, cache: Cache, tick: Tick) -> SuiteProblem:
    """Rank the optimizers on one problem, or record why its data do not determine the model."""
    label = rules.labels[number]
    try:
        comparison = make_comparison(rules, rules.problems[number], cache)
    except Undetermined as error:
        return SuiteProblem(label, refusal=str(error))
    showings = comparison.run(tick)
    winner = comparison.winning_run(showings[0]).train(0, lambda done: None)[0].trained
    assert winner and winner.record
    return SuiteProblem(
        label=label,
        entries=tuple(showing.entry for showing in showings),
        target=comparison.problem.target,
        steps=comparison.budget,
        condition=winner.record.condition_number,
        theory=in_theory(comparison, showings[0]),
        failed_checks=winner.verdict.failed_checks,
        notes=winner.record.notes,
    )


def _slope(costs: Sequence[tuple[SuiteProblem, int]]) -> float | None:
    """Fit the slope of log cost against log condition number, over the quadratic problems."""
    points = [(problem.condition, cost) for problem, cost in costs if problem.theory]
    logs = [(math.log(condition), math.log(cost)) for condition, cost in points if condition]
    if not logs or max(logs)[0] - min(logs)[0] < math.log(_LEAST_SPAN):
        return None
    return linear_regression([x for x, _ in logs], [y for _, y in logs]).slope


def _line(name: str, problems: Sequence[SuiteProblem]) -> SuiteLine:
    """Sum up how one optimizer did over all the problems."""
    entries = [entry for each in problems for entry in each.entries if entry.optimizer == name]
    costs = [(each, each.costs[name]) for each in problems if name in each.costs]
    ratios = [cost / min(problem.costs.values()) for problem, cost in costs]
    solved = sum(entry.solved for entry in entries)
    return SuiteLine(
        optimizer=name,
        solved=solved,
        share_solved=solved / len(problems),
        cost_against_best=geometric_mean(ratios) if ratios else None,
        wins=sum(entry.rank == 1 for entry in entries),
        slope=_slope(costs),
    )


def make_suite(
    problems: list[SuiteProblem], rules: Rules, axes: list[Axis], request: Request, derived: Derived
) -> Suite:
    """Make the result, with the optimizers in order of problems solved and then of cost."""
    compared = [problem for problem in problems if problem.entries]
    if not compared:
        raise InputError(problems[0].refusal)
    lines = [_line(entrant.name, compared) for entrant in rules.entrants]
    lines.sort(key=lambda line: (-line.solved, line.cost_against_best or math.inf))
    settings = shared_settings(rules.problems[0], request.options)
    record = SuiteRecord(
        swept=tuple(axis.name for axis in with_inner(axes)),
        seeds=rules.seeds,
        lines=tuple(lines),
        problems=tuple(problems),
        settings=grid_settings(settings, rules.problems, request, axes, derived),
        command=request.command,
        versions=versions(),
    )
    return Suite(record)
