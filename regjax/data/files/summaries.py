"""Finds the totals and statistics that stand under a table, and that must not be fitted."""

import re

from regjax.data.files.lines import EMPTY, TEXT, Line, as_name

_TOTAL = r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg|mittelwert|moyenne)"
# These could be a row's own label, so they mark a summary only beside a total or a mean.
_STATISTIC = (
    r"min(imum)?|max(imum)?|median|count|n|sd|se|sem|cv|variance|(std?|standard)\W*(dev\w*|err\w*)?"
)
_SUMMARY = re.compile(rf"(?:(?P<total>{_TOTAL})|{_STATISTIC})\W*", re.IGNORECASE)


def summary_label(row: Line) -> re.Match[str] | None:
    """The row's first word that names a total or a statistic."""
    for cell in row.cells_of(TEXT):
        match = _SUMMARY.fullmatch(as_name(cell))
        if match:
            return match
    return None


def count_summary_rows(rows: list[Line]) -> int:
    """How many of the last rows are labelled as a summary, with words that label no other row."""
    count = 0
    totals = set()
    for row in reversed(rows[1:]):
        label = summary_label(row)
        if label is None:
            break
        count += 1
        if label["total"]:
            totals.add(label.string)
    if not totals:
        return 0
    labelled = (row for row in rows[:-count] if TEXT in row.shape)
    is_a_level = any(not totals.isdisjoint(map(as_name, row.cells)) for row in labelled)
    return 0 if is_a_level else count


def _kinds_by_column(rows: list[Line]) -> list[set[str]]:
    shapes = {row.shape for row in rows}
    return [set(kinds) for kinds in zip(*shapes)]


def without_summary(rows: list[Line]) -> list[Line]:
    """A summary has its label or, after a blank line, leaves empty a column that all rows fill."""
    rows = rows[: len(rows) - count_summary_rows(rows)]
    gap = next((index for index, row in enumerate(rows) if index and row.apart), None)
    if gap is None or gap < 2:  # one row does not show which columns are always filled
        return rows
    for above, below in zip(_kinds_by_column(rows[:gap]), _kinds_by_column(rows[gap:])):
        if EMPTY not in above and below == {EMPTY}:
            return rows[:gap]
    return rows
