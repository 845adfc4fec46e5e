"""What is said about a sweep."""

from collections import Counter

from regjax.records import (
    FitRecord,
    RunTable,
    SweepRecord,
)
from regjax.report.fit_text import data_blocks, equation, verdict_line
from regjax.report.layout import Block, Grid, number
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
        *failures(record.table),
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


def failures(table: RunTable) -> list[Block]:
    failed = sum(1 for row in table.rows if row.failed_checks)
    if not failed:
        return []
    return [
        f"CHECK FAILED in {failed:,} runs: see failed_checks in the table. They cannot be trusted."
    ]
