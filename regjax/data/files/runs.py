"""Searches a file that is not well formed for runs of rows. Each run may be the table.

A run starts at a line that holds a value, and reaches up from there to its header. It goes on
through the lines of the same width, until something between two of them starts another table.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from regjax.data.files.header import HEADER_REACH, HeaderSearch, cell_names
from regjax.data.files.hints import Hints, Span
from regjax.data.files.lines import EMPTY, MISSING, TEXT, VALUE, Line, as_name, is_signs
from regjax.data.files.rows import (
    ROWS_JUDGED,
    RowPattern,
    first_column,
    fits,
    is_long_row,
    is_row_of_gaps,
    starts_with_label,
    usual_shape,
)
from regjax.data.files.summaries import start_of_footer, without_summary

_WIDTHS_TRIED = 8  # only the commonest widths are tried, since each costs a pass over the lines
_ROWS_COMPARED = 1000  # this many rows show whether the first column ever repeats a value


@dataclass
class RowRun:
    """Rows that belong together, and their header. It grows as the lines are read."""

    pattern: RowPattern
    rows: list[Line]  # with any damaged rows among them
    plain_rows: int  # how many of the rows have values and words just where the shape has
    header: Line | None = None
    names: list[str] = field(default_factory=list)
    above: list[Line] = field(default_factory=list)  # the lines just above the rows
    # Damaged rows and other lines among the rows, but for comments and repeated headers.
    interruptions: list[Line] = field(default_factory=list)
    is_well_formed: bool = False

    @property
    def shape(self) -> str:
        return self.pattern.shape

    @property
    def span(self) -> Span:
        """The numbers of its first line, which is its header if it has one, and of its last."""
        top = self.header or self.rows[0]
        return top.number, self.rows[-1].number

    def add(self, row: Line) -> None:
        """Appends a row, and counts it as plain or as an interruption if it is either."""
        self.rows.append(row)
        if row.shape == self.shape or fits(row.shape, self.shape):
            self.plain_rows += 1
        elif self.pattern.count_words(row):
            self.interruptions.append(row)

    def repeats_header(self, line: Line) -> bool:
        """Whether the line is a copy of the names, or of the units under them."""
        if self.header is None:
            return False
        top = self.header.number
        return any(line.cells == own.cells for own in self.above if own.number >= top)


# Where a run starts.


def _may_start_a_run(line: Line, width: int) -> bool:
    return len(line.shape) == width and VALUE in line.shape and not line.comment


def _first_rows(lines: list[Line], start: int) -> list[Line]:
    """Returns the lines from `start` on that are equally wide and hold values, less comments."""
    width = len(lines[start].shape)
    following = (line for line in lines[start : start + ROWS_JUDGED] if not line.comment)
    return list(takewhile(lambda line: _may_start_a_run(line, width), following))


def _is_dashes(line: Line) -> bool:
    """Whether the line is dashes under the names, or in place of their units."""
    return not line.shape.strip(MISSING + EMPTY) and "-" in line.text


def _damaged_rows_above(above: list[Line], search: HeaderSearch, pattern: RowPattern) -> list[Line]:
    """Returns the lines directly above the first plain row that may be rows too."""
    rows = [search.row]
    for line in reversed(above):
        if (
            rows[0].follows_blank
            or search.is_header(line)
            or search.wanted_in(line)
            or _is_dashes(line)
        ):
            break
        if _is_directive(line) or not pattern.is_row_at_edge(line):
            break
        rows.insert(0, line)
    return rows[:-1]


def _holds_names(line: Line, shape: str) -> bool:
    """Whether a line with values also has words where the rows have none, as `Time,1,2` has."""
    over_values = [kind for kind, usual in zip(line.shape, shape) if usual == VALUE]
    return starts_with_label(line, shape) or over_values.count(TEXT) > over_values.count(VALUE)


def _is_directive(line: Line) -> bool:
    """Whether the line is a sign and then mostly words, such as Grace's `@ legend length 2`."""
    starts_with_sign = line.shape[0] == TEXT and is_signs(line.cells[0])
    return starts_with_sign and line.shape[1:].count(TEXT) > line.shape.count(VALUE)


def _is_a_lone_header(first_rows: list[Line], hints: Hints) -> bool:
    """Whether a line with a value has all the names asked for, and no row directly under it."""
    wanted = hints.count_wanted(cell_names(first_rows[0]))
    return len(first_rows) == 1 and 0 < wanted == len(hints.wanted_names)


def _start_run(above: list[Line], first_rows: list[Line], hints: Hints) -> RowRun:
    """Starts a run at the first of these rows, or under it if that row holds the names.

    `above` are the lines before it, in which the header is looked for.
    """
    row = first_rows[0]
    shape = usual_shape(first_rows)
    search = HeaderSearch(row, shape, hints)
    unnamed = RowPattern.of(shape, [], hints)
    damaged = _damaged_rows_above(above, search, unnamed)
    over_damaged = above[: len(above) - len(damaged)]
    top = damaged[0] if damaged else row
    header = None
    if hints.header is None:
        header = HeaderSearch(top, shape, hints).find(over_damaged)
        may_be_a_row = hints.names_every_column and not unnamed.count_words(row)
        if header is None and _holds_names(row, shape) and not may_be_a_row:
            header = row
    if header is row:
        rows, over_damaged = [], [*above, row]
        shape = usual_shape(first_rows[1:]) or shape
    elif header:
        rows = [*damaged, row]
    else:  # with no header above them, only the lines that have every value are rows
        rows = [*(line for line in damaged if is_long_row(line, shape)), row]
    names = search.names_in(header) if header else []
    pattern = RowPattern.of(shape, names, hints)
    run = RowRun(pattern, rows, min(1, len(rows)), header, names, over_damaged[-HEADER_REACH:])
    if header and header is not row:  # the names show which columns matter in the lines under them
        under = [line for line in over_damaged if line.number > header.number]
        run.rows[:0] = [line for line in under if _is_row_of_unused_words(line, pattern)]
    return run


def _is_row_of_unused_words(line: Line, pattern: RowPattern) -> bool:
    """Whether a line that lacks the fit's values has a marker for them, as `NA,NA,ND` has."""
    is_marked = any(line.shape[at : at + 1] == MISSING for at in pattern.numeric)
    return is_marked and not _is_dashes(line) and pattern.is_row_at_edge(line)


# Whether a run goes on. `between` are the lines from its last row to `row`, the next plain one.


def _starts_over(run: RowRun, row: Line) -> bool:
    """Whether the row repeats the run's first time, dose or name, where no other has repeated."""
    firsts = [each.cells[0] for each in run.rows[:_ROWS_COMPARED]]
    return len(set(firsts)) == len(firsts) > 2 and row.cells[0] == firsts[0]


def _has_names_over_numbers(line: Line, pattern: RowPattern) -> bool:
    """Whether the line has words in the numeric columns. Signs, as in `BE,~,~`, only mark gaps."""
    cells = (line.cells[at] for at in pattern.numeric if line.shape[at : at + 1] == TEXT)
    return not all(map(is_signs, cells))


def _is_title(line: Line, pattern: RowPattern, before_a_header: bool) -> bool:
    """Whether a line between two rows is the title of a further table."""
    if is_row_of_gaps(line, pattern.shape) and line.shape.strip() == TEXT:
        return line.follows_blank or before_a_header  # `Plate 2,,` has the shape of the row `BE,,`
    return TEXT in line.shape and not pattern.is_row_within(line)


def _ends_before(run: RowRun, between: list[Line], row: Line, hints: Hints) -> bool:
    """Whether the run ends before `row`, because the lines between start another table."""
    search = HeaderSearch(row, run.shape, hints)
    relevant = [line for line in between if not line.comment or search.is_header(line)]
    repeats = [line for line in relevant if run.repeats_header(line)]
    others = [line for line in relevant if line not in repeats and not line.comment]
    rows_below = RowPattern.of(row.shape, run.names, hints)
    worded = [line for line in others if _has_names_over_numbers(line, rows_below)]
    headers = [line for line in worded if HeaderSearch(row, row.shape, hints).is_header(line)]
    titles = [line for line in others if _is_title(line, run.pattern, bool(repeats or headers))]
    barely_begun = len(run.rows) < 2
    changes_shape = not fits(row.shape, run.shape)

    if any(line.follows_blank or search.wanted_in(line) for line in headers):
        return True
    if repeats:
        return bool(titles or headers) or (repeats[0].follows_blank and _starts_over(run, row))
    if headers:
        return bool(titles) or barely_begun or changes_shape or not run.header
    holds_only_settings = all(starts_with_label(line, row.shape) for line in run.rows)
    if holds_only_settings and run.rows and not hints.count_wanted(run.names):
        return True
    if any(line.follows_blank for line in titles):
        return True
    return bool(titles) and (_starts_over(run, row) or (barely_begun and not run.header))


def _take_interruptions(run: RowRun, between: list[Line]) -> None:
    """Records the lines between two plain rows, and adds those that are rows to the run."""
    others = [line for line in between if not line.comment and not run.repeats_header(line)]
    is_row = run.pattern.is_row_within if run.rows else run.pattern.is_row_at_edge
    run.rows += filter(is_row, others)
    run.interruptions += others


# Where a run ends. `below` are the lines after its last plain row.


def _is_footnote(line: Line, pattern: RowPattern) -> bool:
    return pattern.is_setting(line) or not pattern.is_row_at_edge(line)


def _without_footnotes(rows: list[Line], pattern: RowPattern) -> list[Line]:
    """Drops the last rows if they are only words, or a name and a value such as `Checksum,991`.

    A word that comes with different values, as `control` may, is a level, and its rows stay.
    """
    end = len(rows)
    while end > 1 and _is_footnote(rows[end - 1], pattern):
        end -= 1
    if end == len(rows):
        return rows
    first = first_column(pattern.shape)
    settings = {tuple(row.cells) for row in rows if pattern.is_setting(row)}
    words = [as_name(cells[first]) for cells in settings]
    return rows[:end] if len(set(words)) == len(words) else rows


def _finish(run: RowRun, below: list[Line], hints: Hints) -> None:
    """Ends a run. It adds the rows just below it, and drops any footer, totals and footnotes."""
    if hints.span:  # lines that were picked by hand are all rows
        run.rows += [line for line in below if VALUE in line.shape and not line.comment]
        return
    for line in below:
        is_a_note = line.shape.strip() == TEXT and (
            line.follows_blank or not hints.keeps_empty_rows
        )
        is_footer = is_a_note or (line.follows_blank and VALUE in line.shape)
        if is_footer or not run.pattern.is_row_at_edge(line):
            break
        run.rows.append(line)
    run.rows = run.rows[: start_of_footer(run.rows, run.shape)]
    untrimmed = None
    while len(run.rows) != untrimmed:  # totals and footnotes may stand in any order
        untrimmed = len(run.rows)
        run.rows = _without_footnotes(without_summary(run.rows, run.pattern), run.pattern)
    if run.rows:
        run.interruptions = [line for line in run.interruptions if line.number <= run.span[1]]
    run.plain_rows = min(run.plain_rows, len(run.rows))


def _runs_of(lines: list[Line], width: int, hints: Hints) -> Iterator[RowRun]:
    """Yields the runs of lines that have this many cells, from the top of the file down."""
    run = None
    unclaimed = 0  # the index of the first line that no run has passed
    for index, line in enumerate(lines):
        if not _may_start_a_run(line, width):
            continue
        if run and (not run.pattern.is_plain_row(line) or run.repeats_header(line)):
            continue
        between = lines[unclaimed:index]
        has_break = between or line.follows_blank
        if run and has_break and not hints.span and _ends_before(run, between, line, hints):
            _finish(run, list(takewhile(lambda each: VALUE in each.shape, between)), hints)
            yield run
            if run.rows:
                between = [each for each in between if each.number > run.rows[-1].number]
            run = None
        if run is None:
            first_rows = _first_rows(lines, index)
            if _is_directive(line) or _is_a_lone_header(first_rows, hints):
                continue
            run = _start_run(between, first_rows, hints)
        else:
            if between:
                _take_interruptions(run, between)
            run.add(line)
        unclaimed = index + 1
    if run:
        _finish(run, lines[unclaimed:], hints)
        yield run


def _run_of_words(lines: list[Line], hints: Hints) -> RowRun:
    """Takes the lines for a table without values, such as one of labels, under its first line."""
    width = Counter(len(line.shape) for line in lines).most_common(1)[0][0]
    first = next(index for index, line in enumerate(lines) if len(line.shape) == width)
    header = lines[first] if hints.header is None else None
    rows = lines[first + 1 :] if header else lines[first:]
    plain_rows = sum(len(line.shape) == width and VALUE not in line.shape for line in rows)
    names = cell_names(header) if header else []
    return RowRun(
        RowPattern(TEXT * width, (), hints.blank_separated), rows, plain_rows, header, names
    )


def find_runs(lines: list[Line], hints: Hints) -> list[RowRun]:
    """Returns every run that may be the table. Runs of different widths may overlap."""
    widths = Counter(len(line.shape) for line in lines if VALUE in line.shape and not line.comment)
    runs = [
        run
        for width, _ in widths.most_common(_WIDTHS_TRIED)
        for run in _runs_of(lines, width, hints)
    ]
    runs.append(_run_of_words(lines, hints))
    return [run for run in runs if run.rows]
