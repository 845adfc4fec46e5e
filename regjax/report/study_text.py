"""What is said about a sweep, a comparison and a summary."""

from collections import Counter
from typing import Any

from regjax.report.fit_text import Record, data_blocks, equation, join_blocks, verdict
from regjax.report.layout import Block, Code, Grid, number


def _failures(table: list[dict[str, Any]]) -> list[Block]:
    failed = sum(bool(row.get("failed_checks")) for row in table)
    return [
        f"CHECK FAILED in {failed:,} runs: see failed_checks in the table. They cannot be trusted."
    ] * bool(failed)


def sweep_blocks(record: Record, best: Record) -> list[Block]:
    table = record["table"]
    counts = ", ".join(
        f"{count:,} {status}"
        for status, count in Counter(row["status"] for row in table).most_common()
    )
    scores = [
        key for key in ("cv_loss", "cv_se", "loo_loss", "loo_se", "test_loss") if key in table[0]
    ]
    scores = [key for key in scores if key != "loo_se" or "cv_se" not in scores]
    columns = [*record["swept"], "status", "steps_taken", "gap", "final_loss", *scores]
    digits = {"gap": 2, "cv_se": 2, "loo_se": 2} | dict.fromkeys(record["swept"], 4)
    rows = [
        [number(table[run][key], digits.get(key, 7)) for key in columns]
        for run in record["leaders"][:100]
    ]
    undetermined = [row["cause"] for row in table if row["status"] == "undetermined"][:1]
    whose_score = []
    if "exact_loo_loss" in table[0]:
        whose_score = [
            "Only converged runs have a loo_loss. The full table has each model's as exact_loo_loss."
        ]
    return [
        f"{len(table):,} runs: {counts}",
        Grid(columns, rows, 10, total=len(table)),
        *whose_score,
        *record["notes"],
        *undetermined,
        f"Best: {verdict(best)}",
        equation(best),
        *data_blocks(best),
        *best["advice"],
        *_failures(table),
    ]


def _span(low: Any, high: Any, missing: str = "-") -> str:
    return (
        "-"
        if low is None
        else f"{number(low, 2)} to {missing if high is None else number(high, 2)}"
    )


def ranking_blocks(record: Record, winner: Record) -> list[Block]:
    table, seeds = record["table"], record["seeds"]
    ranks = Counter(row["rank"] for row in table)
    columns: dict[str, Any] = {
        "rank": lambda r: f"{r['rank']}{'=' * (ranks[r['rank']] > 1)}" if r["rank"] else "-",
        "optimizer": lambda r: r["optimizer"],
        "best lr": lambda r: number(r["lr"], 3) + "*" * r["on_edge"],
        "steps": lambda r: number(r["steps"]) if r["steps"] is not None else "(miss)",
        **(
            {"over seeds": lambda r: _span(r["steps_min"], r["steps_max"], "miss")}
            if seeds > 1
            else {}
        ),
        "first hit": lambda r: r["first_hit"],
        "final gap": lambda r: number(r["final_gap"], 1),
        "grads": lambda r: r["evaluations"],
        "µs/step": lambda r: number(r["step_seconds"] * 1e6, 2),
        "compile s": lambda r: f"{r['compile_seconds']:.2f}",
        "rates that work": lambda r: _span(r["lr_min"], r["lr_max"]),
        "trials": lambda r: r["trials"],
    }
    if all(row["evaluations"] == row["steps"] for row in table):  # no line search took part
        del columns["grads"]
    first = [row["optimizer"] for row in table if row["rank"] == 1]
    goal = f"a gap of {number(record['target'])}"
    headline = f"No optimizer holds {goal} within {record['steps']:,} steps"
    if first:
        winners = f"{' and '.join(first)} {'tie' if len(first) > 1 else 'wins'}"
        headline = f"{winners}, holding {goal} from step {table[0]['steps']:,}"
    condition = (
        f" (condition number {number(winner['condition_number'], 4)})"
        if winner["condition_number"]
        else ""
    )
    blocks: list[Block] = [
        headline,
        Grid(list(columns), [[cell(row) for cell in columns.values()] for row in table], 30),
        f"Each had {record['steps']:,} steps, schedule {winner['schedule']} "
        f"and scaling={winner['settings']['scaling']}{condition}. "
        "Steps are those after which the gap stays under the target"
        + f": the median of {seeds} seeds" * (seeds > 1)
        + ".",
    ]
    if record["theory"]:
        rates = (
            f"{name} {number(found['factor'], 5)} a step, or {found['steps']:,} steps"
            for name, found in record["theory"].items()
        )
        blocks.append(
            f"Theory's best factor on the error at this condition number: {'; '.join(rates)}."
        )
    if any(row["on_edge"] for row in table):
        blocks.append("* The best rate lies on the edge even of the extended grid.")
    return [
        *blocks,
        *data_blocks(winner),
        *_failures(record["runs"]),
        "To repeat each best run:",
        *(Code(row["command"]) for row in table),
    ]


def summary_blocks(record: Record) -> list[Block]:
    table, names = record["table"], [row["column"] for row in record["table"]]
    blocks: list[Block] = [f"{record['rows']:,} rows, {len(names)} numeric columns"]
    for start in range(0, min(len(table), 15), 5):
        part = table[start : start + 5]
        blocks.append(
            Grid(
                ["", *names[start : start + 5]],
                [[key, *(row[key] for row in part)] for key in list(table[0])[1:]],
                60,
            )
        )
    if len(table) > 15:
        blocks.append(f"{len(table) - 15:,} more columns are in the full table.")
    blocks.append(
        f"The variance and std divide by n{' - 1' * record['ddof']}. "
        "Outliers lie beyond the fences, 1.5 IQR outside the quartiles."
        + " A rank is the percentage of values below."
        * any(key.startswith("rank_of") for key in table[0])
    )
    pairs = [
        (a, names[j], r)
        for i, a in enumerate(names)
        for j, r in enumerate(record["correlations"][i][:i])
        if r is not None
    ]
    if pairs:
        strongest = sorted(pairs, key=lambda pair: -abs(pair[2]))[:100]
        blocks.append(
            Grid(
                ["column", "with", "correlation"],
                [[b, a, f"{r:.4f}"] for a, b, r in strongest],
                5,
                total=len(pairs),
            )
        )
    return [*blocks, *join_blocks(record["join"]), *record["notes"]]
