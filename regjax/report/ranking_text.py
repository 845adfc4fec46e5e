"""Writes the text of a comparison of optimizers, on one problem or on a suite."""

import math
from collections.abc import Mapping, Sequence

from regjax.records.fit import FitRecord
from regjax.records.studies import (
    ConvergenceRate,
    RankingEntry,
    RankingRecord,
    SuiteProblem,
    SuiteRecord,
)
from regjax.report.fit_text import data_blocks
from regjax.report.layout import Block, Code, Grid, counted, digits_for, number
from regjax.report.study_text import failures

_MOST_SHOWN = 30  # optimizers, or problems, on a terminal
_ON_A_PAGE_ONLY = ("first hit", "final gap", "µs/step", "compile s")
_HOLDING = "A run holds the target from step t if its gap stays under it until step 2t + 8."


def ranking_blocks(record: RankingRecord, winner: FitRecord, full: bool) -> list[Block]:
    blocks: list[Block] = [_headline(record), _table(record.entries, full), _rules(record, winner)]
    if not record.entries[0].solved:
        blocks += [f"Of {record.entries[0].optimizer}: {s}" for s in winner.verdict.advice[:1]]
    if record.theory:
        blocks.append(_theory(record.theory))
    blocks += [*_remarks(record.entries), *data_blocks(winner), *failures(record.runs)]
    if winner.verdict.failed_checks:
        blocks.append("CHECK FAILED in the winner's run: see `best`. The table cannot be trusted.")
    return blocks


def command_blocks(record: RankingRecord) -> list[Block]:
    return ["To repeat each median run:", *(Code(entry.command) for entry in record.entries)]


def _headline(record: RankingRecord) -> str:
    goal, best = f"a gap of {number(record.target)}", record.entries[0]
    winners = [entry.optimizer for entry in record.entries if entry.rank == 1]
    if not best.solved:
        return f"No optimizer holds {goal} within {record.steps:,} steps"
    if not winners:
        return f"{best.optimizer} holds {goal} from step {best.steps:,}, at an unknown cost"
    when = f"after {best.evaluations:,} gradients"
    if record.is_held_to_the_end:
        when = f"from step {best.steps:,}"
    if len(winners) > 1:
        return f"{', '.join(winners[:-1])} and {winners[-1]} tie, the first holding {goal} {when}"
    return f"{winners[0]} wins, holding {goal} {when}"


def _rank(entry: RankingEntry, entries: Sequence[RankingEntry]) -> str:
    if entry.rank is None:
        return "-"
    is_tied = sum(other.rank == entry.rank for other in entries) > 1
    return f"{entry.rank}=" if is_tied else str(entry.rank)


def _span(low: float | None, high: float | None) -> str:
    if low is None:
        return "-"
    return f"{number(low, 3)} to {'miss' if high is None else number(high, 3)}"


def _gradients(entry: RankingEntry) -> str:
    if entry.evaluations is not None:
        return number(entry.evaluations)
    return "(miss)" if entry.steps is None else "(unknown)"


def _range(entry: RankingEntry) -> str:
    """Write the range over the starts: of the gradients if they are known, or else of the steps."""
    if entry.evaluations_min is None:
        return _span(entry.steps_min, None if entry.misses else entry.steps_max)
    return _span(entry.evaluations_min, None if entry.misses else entry.evaluations_max)


def _settings(entry: RankingEntry) -> str:
    tuned = ((key.partition(".")[2], value) for key, value in entry.tuned.items())
    return " ".join(f"{name}={number(value, 8)}" for name, value in tuned if value is not None)


def _table(entries: Sequence[RankingEntry], full: bool) -> Grid:
    has_costs = any(entry.evaluations_min is not None for entry in entries)
    rows = [
        {
            "rank": _rank(entry, entries),
            "optimizer": entry.optimizer,
            "grads": _gradients(entry),
            "spread": number(entry.spread),
            "range" if has_costs else "range of steps": _range(entry),
            "steps": number(entry.steps),
            "best lr": number(entry.lr, 3) + ("*" if entry.on_edge else ""),
            "rates that work": _span(entry.lr_min, entry.lr_max),
            "tuned": _settings(entry),
            "first hit": number(entry.first_hit),
            "final gap": number(entry.final_gap, 1),
            "µs/step": number(entry.step_seconds * 1e6, 2),
            "compile s": f"{entry.compile_seconds:.2f}",
            "trials": number(entry.trials),
        }
        for entry in entries
    ]
    hidden = set() if full else set(_ON_A_PAGE_ONLY)
    if not any(row["tuned"] for row in rows):
        hidden.add("tuned")
    if not has_costs:
        hidden.add("spread")
    if len({entry.trials for entry in entries}) == 1:
        hidden.add("trials")
    if not any(entry.solved for entry in entries):
        hidden.discard("final gap")
    header = [name for name in rows[0] if name not in hidden]
    return Grid(header, [[row[name] for name in header] for row in rows], most=_MOST_SHOWN)


def _names(entries: Sequence[RankingEntry]) -> str:
    return ", ".join(entry.optimizer for entry in entries)


def _twins(entries: Sequence[RankingEntry]) -> list[Block]:
    twins = (entry for entry in entries if entry.same_as)
    return [f"Untuned, {each.optimizer} took the very steps of {each.same_as}." for each in twins]


def _remarks(entries: Sequence[RankingEntry]) -> list[Block]:
    remarks: list[Block] = []
    if leaving := [entry for entry in entries if entry.leaves_again]:
        remarks.append(f"Left the target again after holding it: {_names(leaving)}.")
    if unknown := [each for each in entries if each.steps is not None and each.evaluations is None]:
        remarks.append(
            f"The cost of {_names(unknown)} is unknown, so there is no rank: it calls value_fn, "
            "and its state has no num_linesearch_steps."
        )
    for miss in dict.fromkeys(entry.miss for entry in entries if entry.miss):
        names = _names([entry for entry in entries if entry.miss == miss])
        remarks.append(f"At the best settings found, {names} {miss}.")
    remarks += _twins(entries)
    if any(entry.on_edge for entry in entries):
        remarks.append("* The best rate lies on or beyond the edge of the grid.")
    return remarks


def _rules(record: RankingRecord, winner: FitRecord) -> str:
    schedule = winner.schedule
    if "schedule.half_life" in record.tuned:
        schedule = "halving"
    if warmup := winner.settings.get("schedule.warmup"):
        schedule += f" after a warm-up of {number(warmup)}"
    budget = f"{record.steps:,} steps, schedule {schedule} and scaling={winner.settings['scaling']}"
    if winner.condition_number and math.isfinite(winner.condition_number):
        budget += f" (condition number {number(winner.condition_number, 4)})"
    if record.is_held_to_the_end:
        return (
            f"Each had {budget}. Ranks are by the steps after which the gap stays under the target "
            f"to the end: the median of {record.seeds} runs."
        )
    trials = {entry.trials for entry in record.entries}
    if len(trials) == 1:
        budget = f"{counted(trials.pop(), 'trial')} of up to {budget}"
    return f"Each had {budget}. {_medians(record.seeds)} {_HOLDING}"


def _medians(seeds: int) -> str:
    if seeds == 1:
        return "A score is from one start."
    return f"A score is the median of {seeds} starts. Those within a spread are tied."


def _factor(factor: float) -> str:
    return number(round(factor, 12), digits_for(factor, 1 - factor, 5))


def _theory(rates: Mapping[str, ConvergenceRate]) -> str:
    each = (
        f"{method} {_factor(rate.factor)} a step, or {counted(rate.steps, 'step')}"
        for method, rate in rates.items()
    )
    return f"Theory's best factor on the error at this condition number: {'; '.join(each)}."


def suite_blocks(record: SuiteRecord) -> list[Block]:
    best, compared = record.lines[0], [each for each in record.problems if each.entries]
    headline = f"No optimizer solves any of the {len(compared):,} problems"
    if best.solved:
        headline = f"{best.optimizer} leads, solving {best.solved:,} of {len(compared):,} problems"
    lines = [
        [
            line.optimizer,
            f"{line.share_solved:.0%}",
            number(line.cost_against_best, 3),
            line.wins,
            "-" if line.slope is None else f"{line.slope:.2f}",
        ]
        for line in record.lines
    ]
    header = ["optimizer", "solved", "cost against best", "wins or ties", "slope"]
    blocks: list[Block] = [
        headline,
        Grid(header, lines, most=_MOST_SHOWN),
        "The cost is the geometric mean, over the problems that it solved, of its gradients over "
        "the fewest that any took. The slope is of log gradients against log condition number: in "
        "theory 1 for plain descent and 0.5 for momentum.",
        "Gradients to hold the target, on each problem:",
        _costs(record),
        f"{_medians(record.seeds)} {_HOLDING}",
    ]
    for problem in record.problems:
        if problem.refusal:
            blocks.append(f"Left out, {_named(problem)}: {problem.refusal}")
        if problem.failed_checks:
            blocks.append(f"CHECK FAILED at {_named(problem)}. Its table cannot be trusted.")
    blocks += dict.fromkeys(twin for problem in compared for twin in _twins(problem.entries))
    blocks += dict.fromkeys(note for problem in compared for note in problem.notes)
    return blocks


def problem_blocks(record: SuiteRecord) -> list[Block]:
    """Write the whole table of each problem."""
    blocks: list[Block] = []
    for problem in record.problems:
        if problem.entries:
            title = (
                f"{_named(problem)}: a gap of {number(problem.target)} in {problem.steps:,} steps"
            )
            blocks += [title, _table(problem.entries, full=True), *_remarks(problem.entries)]
    return blocks


def _named(problem: SuiteProblem) -> str:
    shown = (f"{key}={number(value)}" for key, value in problem.label.items() if value is not None)
    return " ".join(shown) or "the problem"


def _costs(record: SuiteRecord) -> Grid:
    names, rows = [line.optimizer for line in record.lines], []
    for problem in record.problems:
        costs = {entry.optimizer: _gradients(entry) for entry in problem.entries}
        label = [number(problem.label[key], 4) for key in record.swept]
        rows.append(label + [costs.get(name, "-") for name in names])
    swept = [key.removeprefix("data.") for key in record.swept]
    return Grid([*swept, *names], rows, most=_MOST_SHOWN)
