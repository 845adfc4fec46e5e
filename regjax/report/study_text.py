"""Writes the text of a sweep."""

from collections import Counter
from collections.abc import Sequence

from regjax.config.roles import Role
from regjax.records.fit import FitRecord
from regjax.records.studies import RunRow, RunTable, SweepRecord
from regjax.records.tuning import RateLine, Setting, Tuning, effort
from regjax.report.fit_text import data_blocks, equation_with_values, verdict_line
from regjax.report.labels import value_text
from regjax.report.layout import Block, Grid, counted, number
from regjax.status import Status

_SHOWN = 16  # rows, on a terminal
_RATE_DIGITS = 3


def sweep_blocks(record: SweepRecord, tuning: Tuning, best: FitRecord) -> list[Block]:
    rows = record.table.rows
    statuses = Counter(row.status for row in rows)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    blocks: list[Block] = [f"{counted(len(rows), 'run')}: {counts}", *_leaders(record, tuning)]
    shown = (rows[position] for position in record.leaders)
    if "exact_loo_loss" in record.table.columns and any(map(_lacks_loo, shown)):
        blocks.append(
            "Only converged runs have a loo_loss. "
            "The full table has each model's as exact_loo_loss."
        )
    if "converged_at" in record.table.columns:
        blocks.append("Under tol=0 a run takes all its steps; shown are those until it converged.")
    blocks += record.notes
    if Status.UNDETERMINED in statuses:
        blocks.append(next(str(row.cause) for row in rows if row.status is Status.UNDETERMINED))
    return [
        *blocks,
        f"Best: {verdict_line(best)}",
        equation_with_values(best),
        *data_blocks(best),
        *best.verdict.advice,
        *failures(record.table),
    ]


def _lacks_loo(row: RunRow) -> bool:
    return row.status is not Status.CONVERGED


def rate_text(lr: float) -> str:
    return number(lr, _RATE_DIGITS)


def working_range(line: RateLine) -> str:
    """Write the range of rates that converge. An end of the grid is marked, since it may go on."""
    if not line.working:
        return "none"
    low, high = line.working
    if len(line.rates) == 1:
        return rate_text(low)
    start = f"≤{rate_text(low)}" if low == line.rates[0] else rate_text(low)
    end = f"≥{rate_text(high)}" if high == line.rates[-1] else rate_text(high)
    marked = start if low == line.rates[0] else end
    text = f"{start} to {end}" if low < high else f"only {marked}"
    beyond = sum(s.converges for s, lr in zip(line.settings, line.rates) if not low <= lr <= high)
    return f"{text} (+{beyond:,} apart)" if beyond else text


def _results(setting: Setting, columns: Sequence[str], has_seeds: bool) -> dict[str, str]:
    row = setting.row
    cells = {"status": str(row.status), "steps": number(effort(row)), "gap": number(row.gap, 2)}
    if has_seeds:
        converged = sum(each.status is Status.CONVERGED for each in setting.rows)
        cells["seeds converged"] = f"{converged} of {len(setting.rows)}"
    training = "train_loss" if "train_loss" in columns else "final_loss"
    scores = [training, "cv_loss", "cv_se", "loo_loss", "loo_se", "test_loss"]
    if "cv_se" in columns:
        scores.remove("loo_se")
    for name in scores:
        if name in columns:
            cells[name] = number(setting.median(name), 2 if name.endswith("_se") else 6)
    return cells


def _leaders(record: SweepRecord, tuning: Tuning) -> list[Block]:
    """Tabulate each leading line at its best rate, or each rate if there is only one line."""
    by_line = tuning.has_rates and len(tuning.lines) > 1
    names = tuning.line_names
    if not by_line:
        names = tuning.names(*set(Role) - {Role.SEED})
    leading, places = set(record.leaders), {}
    for line in tuning.lines:
        for setting in line.settings:
            for position in leading.intersection(setting.positions):
                places[position] = line, line.best if by_line else setting

    rows = {}
    for line, setting in (places[position] for position in record.leaders):
        swept = [(name, value_text(setting.row.label[name])) for name in names]
        if by_line:
            swept += [("best lr", rate_text(line.best_rate)), ("lr that work", working_range(line))]
        results = _results(setting, record.table.columns, tuning.seeds > 1)
        rows[setting.position] = [*swept, *results.items()]
    header = [name for name, _ in next(iter(rows.values()))]
    cells = [[cell for _, cell in row] for row in rows.values()]
    grid = Grid(header, cells, _SHOWN, total=len(tuning.lines if by_line else tuning.settings))
    if tuning.has_rates and not by_line:
        return [grid, f"The rates that converge: {working_range(tuning.lines[0])}."]
    return [grid]


def failures(table: RunTable) -> list[Block]:
    failed = sum(1 for row in table.rows if row.failed_checks)
    if not failed:
        return []
    return [
        f"CHECK FAILED in {failed:,} runs: see failed_checks in the table. They cannot be trusted."
    ]
