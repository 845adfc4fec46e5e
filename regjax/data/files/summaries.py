"""Finds the totals and statistics that stand under a table, and that must not be fitted."""

import re

from regjax.data.files.lines import TEXT, VALUE, Line, as_name
from regjax.data.files.rows import first_column

_TOTAL = r"(grand |sub)?(total[es]?|totaal|sum|summe|suma|gesamt|итого|合計|合计|总计)"
_STATISTIC = (
    r"mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|median|minimum|maximum|variance"
    r"|(std?|standard)\W*(dev|err)\w*"
)
# These could be a row's own label, so they mark a summary only beside one of the words above.
_DOUBTFUL = r"min|max|count|n|sd|se|sem|cv|std?|standard"
_SUMMARY = re.compile(
    rf"(?:(?P<total>{_TOTAL})|{_STATISTIC}|(?P<doubtful>{_DOUBTFUL}))\W*", re.IGNORECASE
)


def _summary_label(row: Line) -> re.Match[str] | None:
    """The word that labels the row as a summary.

    A label stands before the row's values, so `average` in a last column of grades is none. A total
    may follow a value, as in `2020,Total,12`.
    """
    for at, kind in enumerate(row.shape):
        match = _SUMMARY.fullmatch(as_name(row.cells[at])) if kind == TEXT else None
        if match and VALUE not in row.shape[:at]:
            return match
        if match and match["total"] and VALUE in row.shape[at:]:
            return match
    return None


def without_summary(rows: list[Line]) -> list[Line]:
    """The rows, less the last ones that are labelled as a summary and by no other row's label."""
    end = len(rows)
    words = set()
    while end > 1 and (label := _summary_label(rows[end - 1])):
        end -= 1
        if not label["doubtful"]:
            words.add(label.string)
    if not words:
        return rows
    labelled = (row for row in rows[:end] if TEXT in row.shape)
    is_a_level = any(not words.isdisjoint(map(as_name, row.cells)) for row in labelled)
    return rows if is_a_level else rows[:end]


def start_of_footer(rows: list[Line], shape: str) -> int:
    """The index of a last block of lines that is no part of the table, or else the rows' count.

    Such a block follows a blank line, and its first column never holds what the table's does.
    """
    first = first_column(shape)
    end = len(rows)
    while end and rows[end - 1].shape[first : first + 1] != shape[first]:
        end -= 1
    is_set_apart = 1 < end < len(rows) and rows[end].apart and not rows[end - 1].apart
    return end if is_set_apart else len(rows)
