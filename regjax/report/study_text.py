"""What is said about a sweep and a comparison."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from regjax.records import (
    ConvergenceRate,
    FitRecord,
    RankingEntry,
    RankingRecord,
    RunTable,
    SweepRecord,
)
from regjax.report.fit_text import data_blocks, equation, verdict_line
from regjax.report.layout import Block, Code, Grid, number
from regjax.status import Status

_MOST_LEADERS = 100  # that a page lists
_ROUGH_COLUMNS = ("gap", "cv_se", "loo_se")  # only their size matters


def sweep_blocks(record: SweepRecord, best: FitRecord) -> list[Block]:
    rows = record.table.rows
    statuses = Counter(row.status for row in rows)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    blocks: list[Block] = [f"{len(rows):,} runs: {counts}", _leaders(record)]
    if "exact_loo_loss" in record.table.columns:
        blocks.append(
            "Only converged runs have a loo_loss. "
            "The full table has each model's as exact_loo_loss."
        )
    blocks += record.notes
    if Status.UNDETERMINED in statuses:
        blocks.append(next(str(row.cause) for row in rows if row.status is Status.UNDETERMINED))
    return [
        *blocks,
        f"Best: {verdict_line(best)}",
        equation(best),
        *data_blocks(best),
        *best.verdict.advice,
        *_failures(record.table),
    ]


def _leaders(record: SweepRecord) -> Grid:
    table = record.table
    scores = ["cv_loss", "cv_se", "loo_loss", "loo_se", "test_loss"]
    if "cv_se" in table.columns:
        scores.remove("loo_se")
    columns = ["status", "steps_taken", "gap", "final_loss"]
    columns += [name for name in scores if name in table.columns]
    cells = []
    for position in record.leaders[:_MOST_LEADERS]:
        row = table.rows[position]
        swept = [number(row.label[key], 4) for key in record.swept]
        results = [
            number(getattr(row, name), 2 if name in _ROUGH_COLUMNS else 7) for name in columns
        ]
        cells.append(swept + results)
    return Grid([*record.swept, *columns], cells, most=10, total=len(table.rows))


def _failures(table: RunTable) -> list[Block]:
    failed = sum(1 for row in table.rows if row.failed_checks)
    if not failed:
        return []
    return [
        f"CHECK FAILED in {failed:,} runs: see failed_checks in the table. They cannot be trusted."
    ]


def ranking_blocks(record: RankingRecord, winner: FitRecord) -> list[Block]:
    blocks: list[Block] = [_headline(record), _ranking(record), _rules(record, winner)]
    if record.theory:
        blocks.append(_theory(record.theory))
    if any(entry.on_edge for entry in record.entries):
        blocks.append("* The best rate lies on the edge even of the extended grid.")
    return [
        *blocks,
        *data_blocks(winner),
        *_failures(record.runs),
        "To repeat each best run:",
        *(Code(entry.command) for entry in record.entries),
    ]


def _headline(record: RankingRecord) -> str:
    goal = f"a gap of {number(record.target)}"
    winners = [entry.optimizer for entry in record.entries if entry.rank == 1]
    if not winners:
        return f"No optimizer holds {goal} within {record.steps:,} steps"
    verb = "tie" if len(winners) > 1 else "wins"
    return f"{' and '.join(winners)} {verb}, holding {goal} from step {record.entries[0].steps:,}"


def _rank(entry: RankingEntry, entries: Sequence[RankingEntry]) -> str:
    if entry.rank is None:
        return "-"
    is_tied = sum(other.rank == entry.rank for other in entries) > 1
    return f"{entry.rank}=" if is_tied else str(entry.rank)


def _span(low: float | None, high: float | None, missing: str = "-") -> str:
    if low is None:
        return "-"
    return f"{number(low, 2)} to {missing if high is None else number(high, 2)}"


def _ranking(record: RankingRecord) -> Grid:
    entries = record.entries
    rows = [
        {
            "rank": _rank(entry, entries),
            "optimizer": entry.optimizer,
            "best lr": number(entry.lr, 3) + ("*" if entry.on_edge else ""),
            "steps": "(miss)" if entry.steps is None else number(entry.steps),
            "over seeds": _span(entry.steps_min, entry.steps_max, "miss"),
            "first hit": number(entry.first_hit),
            "final gap": number(entry.final_gap, 1),
            "grads": number(entry.evaluations),
            "µs/step": number(entry.step_seconds * 1e6, 2),
            "compile s": f"{entry.compile_seconds:.2f}",
            "rates that work": _span(entry.lr_min, entry.lr_max),
            "trials": number(entry.trials),
        }
        for entry in entries
    ]
    header = list(rows[0])
    if record.seeds == 1:
        header.remove("over seeds")
    if all(entry.evaluations == entry.steps for entry in entries):  # no line search took part
        header.remove("grads")
    return Grid(header, [[row[name] for name in header] for row in rows], most=30)


def _rules(record: RankingRecord, winner: FitRecord) -> str:
    budget = (
        f"Each had {record.steps:,} steps, schedule {winner.schedule} "
        f"and scaling={winner.settings['scaling']}"
    )
    if winner.condition_number and math.isfinite(winner.condition_number):
        budget += f" (condition number {number(winner.condition_number, 4)})"
    measure = "Steps are those after which the gap stays under the target"
    if record.seeds > 1:
        measure += f": the median of {record.seeds} seeds"
    return f"{budget}. {measure}."


def _theory(rates: Mapping[str, ConvergenceRate]) -> str:
    each = (
        f"{method} {number(rate.factor, 5)} a step, or {rate.steps:,} steps"
        for method, rate in rates.items()
    )
    return f"Theory's best factor on the error at this condition number: {'; '.join(each)}."
