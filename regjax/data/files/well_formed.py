"""Recognizes a well-formed table, which is read as it stands and needs no search.

It has one header line, and then rows with as many fields. Each line is a row, unless it is labelled
as a total or a statistic.
"""

from regjax.data.files.header import HeaderSearch, cell_names
from regjax.data.files.hints import Hints
from regjax.data.files.lines import EMPTY, TEXT, Line
from regjax.data.files.rows import ROWS_JUDGED, RowPattern, first_column, usual_shape
from regjax.data.files.runs import RowRun
from regjax.data.files.summaries import start_of_footer, without_summary


def _is_the_header(first: Line, rows: list[Line], shape: str, hints: Hints) -> bool:
    """Whether the first line is the header.

    No other line may have more of the names asked for. If it has none of them, it must look like a
    header.
    """
    wanted = hints.count_wanted(cell_names(first))
    if wanted < len(hints.wanted_names):
        with_words = (row for row in rows if TEXT in row.shape)
        if any(hints.count_wanted(cell_names(row)) > wanted for row in with_words):
            return False
    return wanted > 0 or HeaderSearch(rows[0], shape, hints).is_header(first)


def _is_no_row(line: Line, header: Line, pattern: RowPattern) -> bool:
    """Whether the line is a comment, a second header, a line of units or a footnote."""
    if line.cells == header.cells:
        return True
    has_words = line.shape != pattern.shape and pattern.count_words(line) > 0
    return has_words and not pattern.is_plain_row(line)


def _has_a_footer(rows: list[Line], pattern: RowPattern) -> bool:
    """Whether a row of empty cells sets apart a footer, whose lines cannot be rows.

    Those leave the first column empty, or have words where the fit needs numbers.
    """
    first = first_column(pattern.shape)
    footer = rows[start_of_footer(rows, pattern.shape) :]
    return bool(footer) and all(
        row.shape[first] == EMPTY or pattern.count_words(row) for row in footer
    )


def well_formed_table(lines: list[Line], hints: Hints) -> RowRun | None:
    """Returns the lines as one run, or None unless they are just a header and its rows."""
    header, *rows = lines
    width = len(header.shape)
    if not rows or any(
        len(row.shape) != width or (row.follows_blank and not row.empty_rows_above) for row in rows
    ):
        return None
    if hints.blank_separated and any(
        line.comment for line in lines
    ):  # any sentence may have that width
        return None
    shape = usual_shape(rows[:ROWS_JUDGED])
    if not _is_the_header(header, rows, shape, hints):
        return None
    names = cell_names(header)
    pattern = RowPattern.of(shape, names, hints)
    if _has_a_footer(rows, pattern) or any(_is_no_row(row, header, pattern) for row in rows):
        return None
    kept = rows if hints.span else without_summary(rows, pattern)
    return RowRun(pattern, kept, len(kept), header, names, [header], is_well_formed=True)
