"""Writes the text of a table's descriptive statistics."""

from collections.abc import Sequence

import numpy as np

from regjax.data.statistics import ColumnSummary
from regjax.records.studies import SummaryRecord
from regjax.report.fit_text import join_blocks
from regjax.report.layout import Block, Grid

_ACROSS = 5  # columns that fit side by side on a terminal
_MOST_COLUMNS = 15
_MOST_PAIRS = 100  # the strongest correlations, which a page lists


def summary_blocks(record: SummaryRecord) -> list[Block]:
    columns = record.columns
    blocks: list[Block] = [f"{record.rows:,} rows, {len(columns)} numeric columns"]
    for start in range(0, min(len(columns), _MOST_COLUMNS), _ACROSS):
        blocks.append(_statistics(columns[start : start + _ACROSS]))
    if len(columns) > _MOST_COLUMNS:
        blocks.append(f"{len(columns) - _MOST_COLUMNS:,} more columns are in the full table.")
    blocks += [_conventions(record), *_correlations(record)]
    return [*blocks, *join_blocks(record.join), *record.notes]


def _statistics(columns: Sequence[ColumnSummary]) -> Grid:
    statistics = [column.statistics() for column in columns]
    rows = [[name, *(each[name] for each in statistics)] for name in statistics[0]]
    return Grid(["", *(column.name for column in columns)], rows, most=60)


def _conventions(record: SummaryRecord) -> str:
    divisor = "n - 1" if record.ddof else "n"
    text = (
        f"The variance and std divide by {divisor}. "
        "Outliers lie beyond the fences, 1.5 IQR outside the quartiles."
    )
    if record.columns[0].ranks:
        text += " A rank is the percentage of values below."
    return text


def _correlations(record: SummaryRecord) -> list[Block]:
    later, earlier = np.nonzero(np.tril(np.isfinite(record.correlations), -1))
    values = record.correlations[later, earlier]
    if not len(values):
        return []
    strongest = np.argsort(-np.abs(values), kind="stable")[:_MOST_PAIRS]
    names = [column.name for column in record.columns]
    rows = [[names[earlier[pair]], names[later[pair]], f"{values[pair]:.4f}"] for pair in strongest]
    return [Grid(["column", "with", "correlation"], rows, most=5, total=len(values))]
