"""Finds the totals and statistics that stand under a table, and that must not be fitted."""

import re

from regjax.data.files.lines import TEXT, VALUE, Line, as_name
from regjax.data.files.rows import RowPattern, first_column

_TOTAL = (
    r"(grand |sub)?(total[es]?|total général|totaal|sum|summe|suma|gesamt(ergebnis)?"
    r"|итого|合計|合计|总计)"
)
_STATISTIC = (
    r"mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|median|minimum|maximum|variance"
    r"|(std?|standard)\W*(dev|err)\w*"
)
# These could be a row's own label, so they mark a summary only beside one of the words above.
_DOUBTFUL = r"min|max|count|n|sd|se|sem|std?|standard|range|iqr|q[13]|(% ?)?(cv|rsd)"
_SUMMARY = re.compile(
    rf"(?:(?P<total>{_TOTAL})|{_STATISTIC}|(?P<doubtful>{_DOUBTFUL}))( ?\(.*\))?\W*", re.IGNORECASE
)


def _summary_label(row: Line, pattern: RowPattern) -> re.Match[str] | None:
    """Returns the match of the word that labels the row as a summary, or None.

    A label stands before the row's values, so `average` in a last column of grades is none. A total
    may follow a value, as in `2020,Total,12`. A table beside this one has no say.
    """
    columns = pattern.own_columns
    for at in columns:
        is_word = row.shape[at : at + 1] == TEXT
        match = _SUMMARY.fullmatch(as_name(row.cells[at])) if is_word else None
        if match and VALUE not in row.shape[columns.start : at]:
            return match
        if match and match["total"] and VALUE in row.shape[at : columns.stop]:
            return match
    return None


def labelled_as_summary(rows: list[Line], pattern: RowPattern) -> list[Line]:
    """Returns the rows whose label is surely that of a total or a statistic."""
    labels = ((row, _summary_label(row, pattern)) for row in rows if TEXT in row.shape)
    return [row for row, label in labels if label and not label["doubtful"]]


def without_summary(rows: list[Line], pattern: RowPattern) -> list[Line]:
    """Drops the last rows if they are labelled as a summary, with any footnotes under them.

    A label that other rows have too is a level, and its row stays.
    """
    columns = pattern.own_columns
    end = len(rows)
    labels = {}
    for index in reversed(range(1, len(rows))):
        label = _summary_label(rows[index], pattern)
        if label is None and VALUE in rows[index].shape[columns.start : columns.stop]:
            break
        if label:
            end, labels[index] = index, label
    if not labels:
        return rows
    levels = {as_name(cell) for row in rows[:end] for cell in row.cells_of(TEXT)}
    end = 1 + max((index for index in labels if labels[index].string in levels), default=end - 1)
    is_sure = any(not labels[index]["doubtful"] for index in labels if index >= end)
    return rows[:end] if is_sure else rows


def start_of_footer(rows: list[Line], shape: str) -> int:
    """Returns the index at which a footer starts, or the number of rows if there is none.

    A footer follows a blank line, and its first column never holds what the table's does.
    """
    first = first_column(shape)
    end = len(rows)
    while end and rows[end - 1].shape[first : first + 1] != shape[first]:
        end -= 1
    is_set_apart = (
        1 < end < len(rows) and rows[end].follows_blank and not rows[end - 1].follows_blank
    )
    return end if is_set_apart else len(rows)
