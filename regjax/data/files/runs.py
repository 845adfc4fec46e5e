"""Finds the runs of lines that have one shape. Each run, under its header, may be the table.

A run starts at the first line of its shape, and reaches up from there to its header. It goes on
through further lines of the shape until something between two of them starts another table. At its
end it takes the rows that lack the shape, and drops its summary.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from regjax.data.files.header import REACH, HeaderSearch, cell_names
from regjax.data.files.hints import Hints, Span
from regjax.data.files.lines import EMPTY, MISSING, TEXT, VALUE, Line, as_name, is_signs
from regjax.data.files.rows import (
    first_column,
    fits,
    is_directive,
    is_labelled,
    is_long_row,
    is_row_at_edge,
    is_row_of_gaps,
    is_row_within,
)
from regjax.data.files.summaries import count_summary_rows, summary_label, without_summary
from regjax.data.table import fold

# Each shape that is tried costs a pass over the lines.
_COMMONEST_SHAPES = 4
_NUMERIC_SHAPES = 6  # tried as well, since a long preamble can outnumber the table

_ROWS_COMPARED = 1000  # enough to show whether the first column ever repeats itself


@dataclass
class Run:
    """It grows as the lines are read."""

    shape: str
    rows: list[Line]  # with any damaged rows among them
    matching: int  # how many of the rows have the shape
    header: Line | None = None
    names: list[str] = field(default_factory=list)
    above: list[Line] = field(default_factory=list)  # the lines just above the rows
    interruptions: int = 0  # other lines among the rows, but for comments and repeated headers

    @property
    def span(self) -> Span:
        top = self.header or self.rows[0]
        return top.number, self.rows[-1].number

    def repeats_header(self, line: Line) -> bool:
        """Whether the line is a copy of the names, or of the units under them."""
        if self.header is None:
            return False
        top = self.header.number
        return any(line.cells == own.cells for own in self.above if own.number >= top)


# Where a run starts. `lines` end with the first that has the run's shape.


def _may_be_a_row(line: Line, search: HeaderSearch) -> bool:
    """Whether a line above the first plain row is a row too, provided that a header is above it."""
    shape = search.shape
    if line.comment or search.is_header(line) or search.wanted_in(line):
        return False
    if VALUE not in line.shape:
        return is_row_of_gaps(line, shape)
    if is_row_at_edge(line, shape, search.hints):
        return True
    return len(line.shape) == len(shape) and not is_directive(line)


def _reach_up(lines: list[Line], search: HeaderSearch) -> int:
    """The index of the first line that may be a row."""
    start = len(lines) - 1
    while start > 0 and not lines[start].apart and _may_be_a_row(lines[start - 1], search):
        start -= 1
    return start


def _reach_up_unheaded(lines: list[Line], shape: str, hints: Hints) -> tuple[int, Line | None]:
    """With no header of words to close it, a run holds only what is plainly a row.

    The line that stops it may yet be a header, of names that hold numbers.
    """
    start = len(lines) - 1
    while start > 0 and not lines[start].apart:
        line = lines[start - 1]
        if len(line.shape) != len(shape) and not is_long_row(line, shape):
            break
        if not is_row_at_edge(line, shape, hints):
            holds_names = VALUE in line.shape and not line.comment and not is_directive(line)
            return start, line if holds_names else None
        start -= 1
    return start, None


def _is_all_missing(line: Line) -> bool:
    """Dashes are a rule under the names, or their units."""
    return not line.shape.strip(MISSING + EMPTY) and "-" not in line.text


def _start_run(lines: list[Line], shape: str, hints: Hints) -> Run:
    search = HeaderSearch(lines[-1], shape, hints)
    start = _reach_up(lines, search)
    header = None
    if hints.header is None:
        header = HeaderSearch(lines[start], shape, hints).find(lines[:start])
        if header is None:
            start, header = _reach_up_unheaded(lines, shape, hints)
        elif header is lines[start]:
            start += 1
    above = lines[max(0, start - REACH) : start]
    if header and above[-1] is not header and _is_all_missing(above[-1]):
        start -= 1
    rows = lines[start:]
    names = search.names_in(header) if header else []
    return Run(shape, rows, min(1, len(rows)), header, names, above)


# Whether a run goes on. `between` are the lines from its last row to `row`, the next of its shape.


def _starts_over(run: Run, row: Line) -> bool:
    """A further table of the same kind runs through the same times, doses or names again."""
    firsts = [each.cells[0] for each in run.rows[:_ROWS_COMPARED]]
    return len(set(firsts)) == len(firsts) > 2 and row.cells[0] == firsts[0]


def _names_values(line: Line, shape: str) -> bool:
    """Signs in place of every value, as in `BE,:,:`, mark gaps and name nothing."""
    over_values = (cell for cell, usual in zip(line.cells, shape) if usual == VALUE)
    return len(line.cells) != len(shape) or not all(map(is_signs, over_values))


def _is_title(line: Line, search: HeaderSearch, before_a_header: bool) -> bool:
    if is_row_of_gaps(line, search.shape) and line.shape.strip() == TEXT:
        return line.apart or before_a_header  # `Plate 2,,` has the shape of the row `BE,,`
    return TEXT in line.shape and not is_row_within(line, search.shape, search.hints)


def _ends_before(run: Run, between: list[Line], row: Line, hints: Hints) -> bool:
    """Whether the lines between start another table."""
    search = HeaderSearch(row, run.shape, hints)
    spoken = [line for line in between if not line.comment or search.is_header(line)]
    repeats = [line for line in spoken if run.repeats_header(line)]
    others = [line for line in spoken if line not in repeats and not line.comment]
    headers = [line for line in others if search.is_header(line) and _names_values(line, run.shape)]
    titled = any(_is_title(line, search, bool(repeats or headers)) for line in others)
    barely_begun = run.matching < 2

    if repeats:
        return titled or (repeats[0].apart and _starts_over(run, row))
    if any(titled or barely_begun or line.apart or search.wanted_in(line) for line in headers):
        return True
    return titled and (_starts_over(run, row) or (barely_begun and not run.header))


def _take_interruptions(run: Run, between: list[Line], hints: Hints) -> None:
    others = [line for line in between if not line.comment and not run.repeats_header(line)]
    run.rows += [line for line in others if is_row_within(line, run.shape, hints)]
    run.interruptions += len(others)


# Where a run ends. `below` are the lines after the last that has its shape.


def _rows_with_levels(run: Run, below: list[Line], hints: Hints) -> list[Line]:
    """The rows right under a run that have a level, such as `control`, in place of a number.

    A word there is a level, and no footer, if its column is categorical or if it labels two rows.
    """
    column = first_column(run.shape)

    def is_full_row(line: Line) -> bool:
        if line.apart or line.comment or summary_label(line):
            return False
        but_for_label = line.shape[:column] + MISSING + line.shape[column + 1 :]
        return fits(but_for_label, run.shape) and not as_name(line.cells[column]).startswith("#")

    candidates = list(takewhile(is_full_row, below))
    if not any(is_labelled(line, run.shape) for line in candidates):
        return []
    ways_to_name_it = {"0", *map(fold, run.names[column : column + 1])}
    if not ways_to_name_it.isdisjoint(hints.categorical):
        return candidates
    labelled = [line for line in [*run.rows, *candidates] if is_labelled(line, run.shape)]
    uses = Counter(as_name(line.cells[column]) for line in labelled)
    while candidates and uses[as_name(candidates[-1].cells[column])] < 2:
        candidates.pop()
    return candidates


def _finish(run: Run, below: list[Line], hints: Hints) -> None:
    if hints.span:  # lines that were picked by hand are all rows
        run.rows += [line for line in below if VALUE in line.shape and not line.comment]
        return
    if not count_summary_rows(run.rows):
        with_levels = _rows_with_levels(run, below, hints)
        run.rows += with_levels
        for line in below[len(with_levels) :]:
            is_footer = line.apart and VALUE in line.shape
            if is_footer or not is_row_at_edge(line, run.shape, hints):
                break
            run.rows.append(line)
    run.rows = without_summary(run.rows)


def _runs_of(lines: list[Line], shape: str, hints: Hints) -> Iterator[Run]:
    fitting = {own for own in {line.shape for line in lines} if fits(own, shape)}
    run = None
    unclaimed = 0  # the index of the first line that no run has passed
    for index, line in enumerate(lines):
        if line.comment or line.shape not in fitting:
            continue
        if run and run.header and line.cells == run.header.cells:
            continue  # a header of numbers, repeated
        between = lines[unclaimed:index]
        if run and between and not hints.span and _ends_before(run, between, line, hints):
            _finish(run, between, hints)
            yield run
            if run.rows:
                between = [each for each in between if each.number > run.rows[-1].number]
            run = None
        if run is None:
            run = _start_run([*between, line], shape, hints)
        else:
            if between:
                _take_interruptions(run, between, hints)
            run.rows.append(line)
            run.matching += 1
        unclaimed = index + 1
    if run:
        _finish(run, lines[unclaimed:], hints)
        yield run


def _run_of_words(lines: list[Line], hints: Hints) -> Run:
    """A table with no plain value, such as one of labels alone. Its header is its first line."""
    width = Counter(len(line.shape) for line in lines).most_common(1)[0][0]
    first = next(index for index, line in enumerate(lines) if len(line.shape) == width)
    header = lines[first] if hints.header is None else None
    rows = lines[first + 1 :] if header else lines[first:]
    matching = sum(len(line.shape) == width and VALUE not in line.shape for line in rows)
    names = cell_names(header) if header else []
    return Run(TEXT * width, rows, matching, header, names)


def _likely_shapes(lines: list[Line]) -> list[str]:
    """The commonest shapes, and the commonest that hold several values."""
    counts = Counter(line.shape for line in lines if VALUE in line.shape and not line.comment)
    commonest = [shape for shape, _ in counts.most_common(_COMMONEST_SHAPES)]
    numeric_first = sorted(
        counts, key=lambda shape: (shape.count(VALUE) < 2, TEXT in shape, -counts[shape])
    )
    return list(dict.fromkeys(commonest + numeric_first[:_NUMERIC_SHAPES]))


def find_runs(lines: list[Line], hints: Hints) -> list[Run]:
    """Every run that may be the table. Runs of different shapes may overlap."""
    if not lines:
        return []
    runs = [run for shape in _likely_shapes(lines) for run in _runs_of(lines, shape, hints)]
    runs.append(_run_of_words(lines, hints))
    return [run for run in runs if run.rows]
