"""Finds the table in a file's lines, checks it, and says by line number what was left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from regjax.data.files.choice import Candidate, choose, find_candidates
from regjax.data.files.header import looks_numbered
from regjax.data.files.hints import FilePlace, Hints, Span
from regjax.data.files.lines import BLANKS, EMPTY, TEXT, VALUE, Line, Quote
from regjax.data.files.rows import ends_in_words, starts_with_label
from regjax.data.files.runs import RowRun
from regjax.data.files.summaries import labelled_as_summary
from regjax.data.numerals import marks_shown, numeral
from regjax.errors import InputError

# The file's decimal mark is judged from this many values. It is only a default, since each column
# checks its own.
_CELLS_FOR_MARK = 200
_OTHER_TABLES_NAMED = 3  # the most other tables that get a note of their own
_QUOTE_NOTES = {
    Quote.STRAY: "Read the lone quote in {} as a character.",
    Quote.SPANS_ROWS: "A quoted cell in {} goes on over lines that look like rows.",
}


@dataclass(frozen=True)
class Layout:
    """Where the table is, and how it is written."""

    separator: str
    decimal: str | None  # the mark that the first numbers show, if they agree
    header: int | None  # the number of the header's line
    names: list[str]  # empty if there is no header
    rows: list[Line]
    shape: str  # the usual shape of the rows
    left_out: list[Line]  # the lines that are neither rows nor the header
    omission: str | None  # the note on those lines
    notes: list[str]

    @property
    def width(self) -> int:
        return len(self.names or self.shape)


def _surplus_error(row: Line, place: FilePlace, further_remedy: str = "") -> InputError:
    return InputError(
        f"{place.at(row.number)} has more fields than the header. Quote any cell that holds the "
        f"separator, or set data.separator, data.header or data.lines.{further_remedy}"
    )


def refuse_ragged(layout: Layout, place: FilePlace) -> None:
    """Refuses a row whose cells cannot be matched with the columns."""
    width = layout.width
    for row in layout.rows:
        if len(row.shape.rstrip()) > width:
            remedy = ""
            if ends_in_words(row, layout.shape):
                lines = f"{layout.header or layout.rows[0].number}:{layout.rows[-1].number}"
                remedy = f" data.lines={lines} leaves out the words after the last column."
            raise _surplus_error(row, place, remedy)
        if layout.separator == BLANKS and len(row.shape) < width:
            raise InputError(
                f"{place.at(row.number)} has too few fields, and blanks do not show which one is "
                "missing. Write NA in its place, or set data.separator=tab or data.lines."
            )


def _refuse_doubtful_header(run: RowRun, separator: str, place: FilePlace) -> None:
    """Refuses a run with no header if it may have one of numbers, or one with too few names."""
    row = run.rows[0]
    if looks_numbered(row) or (
        starts_with_label(row, run.shape) and len(row.shape) == len(run.shape)
    ):
        raise InputError(
            f"{place.at(row.number)}: these numbers could be column names or data. "
            f"Set data.header={row.number} for names, or data.header=0 for data."
        )
    if not run.above or row.follows_blank or separator == BLANKS:
        return
    above = run.above[-1]
    if not above.comment and VALUE not in above.shape and above.shape.count(TEXT) > 1:
        raise _surplus_error(row, place)


def _spans(lines: list[Line], chosen: list[Line]) -> list[Span]:
    """Returns the ranges that the chosen lines make up. A blank line does not end a range."""
    numbers = {line.number for line in chosen}
    spans: list[Span] = []
    inside = False
    for line in lines:
        if line.number in numbers:
            first = spans.pop()[0] if inside else line.number
            spans.append((first, line.number))
        inside = line.number in numbers
    return spans


def _omission(lines: list[Line], left_out: list[Line], place: FilePlace) -> str:
    """Words the note on the lines that were left out."""
    return (
        f"Left out {place.spans(_spans(lines, left_out))} of {place.label}, "
        "as not rows of the table. data.lines=FROM:TO picks the rows."
    )


def _notes(
    lines: list[Line], run: RowRun, left_out: list[Line], others: list[Candidate], place: FilePlace
) -> list[str]:
    """Returns a note on everything that was left out or assumed in finding the table."""
    notes = []
    if not run.header:
        notes.append(f"{place.label} has no header, so its columns are numbered from 0.")
    elif VALUE in run.header.shape and not run.header.comment:
        header = place.line(run.header.number)
        notes.append(f"Took {header} of {place.label} for the names, numbers and all.")
    if left_out:
        notes.append(_omission(lines, left_out, place))
    if totals := labelled_as_summary(run.rows, run.pattern):
        notes.append(
            f"Kept {place.spans(_spans(lines, totals))} of {place.label} in the table, "
            "although the label is that of a total or a statistic."
        )
    if marked := [row for row in run.rows if row.comment]:
        notes.append(
            f"Kept {place.spans(_spans(lines, marked))} of {place.label} in the table: "
            "a # does not make a comment of a line that has a field for each column."
        )
    for other in others[:_OTHER_TABLES_NAMED]:
        first, last = other.run.span
        where = place.spans([other.run.span])
        notes.append(f"Another table is in {where}: data.lines={first}:{last} reads it.")
    for quote, note in _QUOTE_NOTES.items():
        doubtful = [row for row in run.rows if row.quote is quote]
        if doubtful:
            notes.append(note.format(place.spans(_spans(lines, doubtful))))
    return notes


def _without_flags(
    lines: list[Line], run: RowRun, place: FilePlace
) -> tuple[list[Line], list[str]]:
    """Cuts any words after the last column off the rows. Returns the rows, and a note if so."""
    width = len(run.shape)
    rows = []
    flagged = []
    for row in run.rows:
        if ends_in_words(row, run.shape):
            flagged.append(row)
            rows.append(row._replace(cells=row.cells[:width], shape=row.shape[:width]))
        else:
            rows.append(row)
    if not flagged:
        return rows, []
    return rows, [f"Left out the words at the end of {place.spans(_spans(lines, flagged))}."]


def _with_empty_rows(rows: list[Line], has_header: bool) -> list[Line]:
    """Puts back, as empty rows, the lines of bare separators among the rows or after them."""

    def empty(numbers: Sequence[int]) -> list[Line]:
        width = len(rows[0].shape)
        return [Line(number, [""] * width, EMPTY * width, False) for number in numbers]

    whole: list[Line] = []
    for row in rows:
        if whole or has_header:
            whole += empty(row.empty_rows_above)
        whole.append(row)
    return whole + empty(rows[-1].empty_rows_below)


def _decimal_mark(rows: list[Line]) -> str | None:
    """Returns the decimal mark that the first values show, or None if they show none or both."""
    values = (cell for row in rows for cell in row.cells_of(VALUE))
    written = (cell for cell in islice(values, _CELLS_FOR_MARK) if isinstance(cell, str))
    marks = set(marks_shown(numeral(cell.strip()) for cell in written))
    return marks.pop() if len(marks) == 1 else None


def _all_candidates(
    lines_by_separator: Mapping[str, list[Line]], hints: Hints, place: FilePlace
) -> list[Candidate]:
    """Returns the runs that every separator gives, and raises an error if there is none."""
    if not any(lines_by_separator.values()):
        raise InputError(f"{place.label} is empty.")
    numbers = (line.number for lines in lines_by_separator.values() for line in lines)
    if hints.header and hints.header not in numbers:
        raise InputError(
            f"data.header={hints.header}, but {place.line(hints.header)} of {place.label} is empty."
        )
    candidates = []
    for separator, lines in lines_by_separator.items():
        candidates += find_candidates(lines, separator, hints)
    if candidates:
        return candidates
    if hints.span:
        raise InputError(f"{place.label} has no data rows in data.lines.")
    if hints.header:
        raise InputError(f"{place.label} has no data rows under data.header.")
    raise InputError(f"{place.label} has no data rows.")


def find_layout(
    lines_by_separator: Mapping[str, list[Line]], hints: Hints, place: FilePlace
) -> Layout:
    """Finds the main table among a file's lines.

    `lines_by_separator` holds the lines as each possible separator splits them. In a tie, the
    earlier separator wins.
    """
    main, others = choose(_all_candidates(lines_by_separator, hints, place), place)
    run = main.run
    lines = lines_by_separator[main.separator]
    if not run.header and hints.header is None:
        _refuse_doubtful_header(run, main.separator, place)

    header = run.header.number if run.header else None
    kept = {header, *(row.number for row in run.rows)}
    left_out = [line for line in lines if line.number not in kept]
    notes = _notes(lines, run, left_out, others, place)
    rows = run.rows
    if hints.span:  # the user vouches for the rows
        rows, flag_notes = _without_flags(lines, run, place)
        notes += flag_notes
    return Layout(
        separator=main.separator,
        decimal=_decimal_mark(rows),
        header=header,
        names=run.names,
        rows=_with_empty_rows(rows, bool(run.header)) if hints.keeps_empty_rows else rows,
        shape=run.shape,
        left_out=left_out,
        omission=_omission(lines, left_out, place) if left_out else None,
        notes=notes,
    )
