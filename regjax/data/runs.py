"""Finds the runs of lines that have one shape. Each run, with the header above it, may be the table."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile

from regjax.data.header import REACH, Hints, as_name, count_wanted, find_header, is_header, names_in
from regjax.data.lines import EMPTY, MISSING, TEXT, VALUE, Line

_TOTAL = r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg|mittelwert|moyenne)"
# These could be a row's own label, so they mark a summary only beside a total or a mean.
_STATISTIC = (
    r"min(imum)?|max(imum)?|median|count|n|sd|se|sem|cv|variance|(std?|standard)\W*(dev\w*|err\w*)?"
)
_SUMMARY = re.compile(rf"(?:(?P<total>{_TOTAL})|{_STATISTIC})\W*", re.IGNORECASE)


@dataclass
class Run:
    shape: str
    rows: list[Line]  # with any damaged rows among them, which must be errors and not vanish
    matching: int  # how many of the rows have the shape
    header: Line | None = None
    names: list[str] = field(default_factory=list)
    above: list[Line] = field(default_factory=list)  # the lines just above the rows
    interruptions: int = (
        0  # other lines among the rows, apart from comments and repeats of the header
    )

    @property
    def span(self) -> tuple[int, int]:
        return (self.header or self.rows[0]).number, self.rows[-1].number


def _has_shape(line: str, shape: str) -> bool:
    """A missing cell fits any column."""
    clash = any({ours, theirs} == {VALUE, TEXT} for ours, theirs in zip(line, shape))
    return len(line) == len(shape) and VALUE in line and not clash


def _is_labelled(line: Line, shape: str) -> bool:
    """Whether a word stands in place of the first value, as in a summary or a setting."""
    first = len(shape) - len(shape.lstrip())
    cell = as_name(line.cells[first]) if first < len(line.cells) else ""
    if line.shape[first : first + 1] != TEXT:
        return False
    return cell.startswith("#") or (shape[first] == VALUE and not any(map(str.isdecimal, cell)))


def _is_like_a_row(line: Line, shape: str, hints: Hints) -> bool:
    """Whether a line at the edge of a run belongs to it, though it may be short, long or damaged."""
    if line.comment or _is_labelled(line, shape):
        return False
    short = len(line.shape) <= shape.rindex(VALUE)
    if line.shape[0] == TEXT and (short or (hints.spaced and len(line.shape) != len(shape))):
        return False
    kinds = [kind for kind, usual in zip(line.shape, shape.ljust(len(line.shape))) if usual != TEXT]
    values = kinds.count(VALUE) + kinds.count(MISSING)
    return values > 0 and values >= kinds.count(TEXT)


def _is_row_within(line: Line, shape: str, hints: Hints) -> bool:
    """Between two rows, a line of their width is a row too, however wrong."""
    if line.comment or (line.text.startswith("#") and line.shape[0] == TEXT):
        return False
    full = len(line.shape) == len(shape) and len(line.shape.strip()) > min(1, len(shape) - 1)
    return (
        full
        or _is_like_a_row(line, shape, hints)
        or (VALUE in line.shape and line.shape[0] != TEXT)
    )


def _start_run(lines: list[Line], first: int, floor: int, shape: str, hints: Hints) -> Run:
    """The run whose first line of the shape is at `first`. Its header stands at `floor` or later."""
    row, start = lines[first], first
    while start > floor and not lines[start].apart and VALUE in lines[start - 1].shape:
        line = lines[start - 1]
        if (
            line.comment
            or is_header(line, row, shape, hints)
            or count_wanted(names_in(line, row, shape, hints), hints)
        ):
            break
        if not (_is_like_a_row(line, shape, hints) or len(line.shape) == len(shape)):
            break
        start -= 1
    above = lines[max(floor, start - REACH) : start]
    header = None if hints.header is not None else find_header(above, lines[start], shape, hints)
    if header is lines[start]:
        above, start = [*above, header], start + 1
    elif header is None and hints.header is None:
        # With no header to close it, the run holds only what is plainly a row. Names may hold numbers.
        start = first
        while (
            start > floor and not lines[start].apart and len(lines[start - 1].shape) == len(shape)
        ):
            if not _is_like_a_row(lines[start - 1], shape, hints):
                header = (
                    None
                    if lines[start - 1].comment or not lines[start - 1].shape.count(VALUE)
                    else lines[start - 1]
                )
                break
            start -= 1
        above = lines[max(floor, start - REACH) : start]
    if header:  # a row of nothing but missing values may stand between
        skipped = [line for line in above if line.number > header.number]
        start -= sum(
            not line.shape.strip(MISSING + EMPTY) and "-" not in line.text for line in skipped[-1:]
        )
    rows = lines[start : first + 1]
    return Run(
        shape,
        rows,
        int(bool(rows)),
        header,
        names_in(header, row, shape, hints) if header else [],
        above,
    )


def _repeats_header(line: Line, run: Run) -> bool:
    own = (each for each in run.above if run.header and each.number >= run.header.number)
    return any(line.cells == each.cells for each in own)


def _ends_before(run: Run, between: list[Line], row: Line, hints: Hints) -> bool:
    """Whether the lines between a run and the next row of its shape start another table."""
    spoken = [
        line for line in between if not line.comment or is_header(line, row, run.shape, hints)
    ]
    repeated = [line for line in spoken if _repeats_header(line, run)]
    others = [line for line in spoken if line not in repeated and not line.comment]
    titled = any(
        not _is_row_within(line, run.shape, hints) and TEXT in line.shape for line in others
    )
    # A further table of the same kind runs through the same times, doses or names again.
    firsts = [each.cells[0] for each in run.rows[:1000]]
    starts_over = len(set(firsts)) == len(firsts) > 2 and row.cells[0] == firsts[0]
    if repeated:
        return titled or (starts_over and repeated[0].apart)
    for line in others:
        if is_header(line, row, run.shape, hints):
            named = count_wanted(names_in(line, row, run.shape, hints), hints)
            if named or line.apart or titled or run.matching < 2:
                return True
    return titled and (starts_over or (not run.header and run.matching < 2))


def _summary_label(row: Line) -> re.Match[str] | None:
    words = (as_name(cell) for cell, kind in zip(row.cells, row.shape) if kind == TEXT)
    return next(filter(None, map(_SUMMARY.fullmatch, words)), None)


def _summary_rows(rows: list[Line]) -> int:
    """How many of the last rows are labelled as totals or statistics, with words that label no other row."""
    labels = list(takewhile(bool, map(_summary_label, reversed(rows[1:]))))
    totals = {label.string for label in labels if label and label["total"]}
    others = rows[: len(rows) - len(labels)] if totals else []
    is_a_level = any(
        not totals.isdisjoint(map(as_name, row.cells)) for row in others if TEXT in row.shape
    )
    return len(labels) if totals and not is_a_level else 0


def _without_summary(rows: list[Line]) -> list[Line]:
    """A summary has its label or, after a blank line, leaves empty a column that every row fills."""
    rows = rows[: len(rows) - _summary_rows(rows)]
    gaps = [index for index, row in enumerate(rows) if row.apart and index]
    for gap in gaps[:1]:
        shapes = ({row.shape for row in part} for part in (rows[:gap], rows[gap:]))
        above, below = ([set(kinds) for kinds in zip(*each)] for each in shapes)
        if gap > 1 and any(
            EMPTY not in ours and theirs == {EMPTY} for ours, theirs in zip(above, below)
        ):
            return rows[:gap]
    return rows


def _finish(run: Run, below: list[Line], hints: Hints) -> Run:
    """Add the rows at the run's end that lack its shape, and drop its summary. A span given by hand is all rows."""
    if hints.span:
        run.rows += [line for line in below if VALUE in line.shape and not line.comment]
        return run
    for line in below if not _summary_rows(run.rows) else ():
        if not _is_like_a_row(line, run.shape, hints) or (line.apart and VALUE in line.shape):
            break
        run.rows.append(line)
    run.rows = _without_summary(run.rows)
    return run


def _runs_of(lines: list[Line], shape: str, hints: Hints) -> Iterator[Run]:
    has_shape = cache(lambda other: _has_shape(other, shape))
    run, last = None, -1
    for index, line in enumerate(lines):
        if (
            line.comment
            or not has_shape(line.shape)
            or (run and line.cells == (run.header or line).cells is not line.cells)
        ):
            continue
        between = lines[last + 1 : index]
        if run and between and not hints.span and _ends_before(run, between, line, hints):
            yield _finish(run, between, hints)
            last += sum(each.number <= run.rows[-1].number for each in between) if run.rows else 0
            run = None
        if run is None:
            run = _start_run(lines, index, last + 1, shape, hints)
        else:
            others = [
                each for each in between if not each.comment and not _repeats_header(each, run)
            ]
            run.rows += [each for each in others if _is_row_within(each, shape, hints)]
            run.interruptions += len(others)
            run.rows.append(line)
            run.matching += 1
        last = index
    if run:
        yield _finish(run, lines[last + 1 :], hints)


def _wordy_run(lines: list[Line], hints: Hints) -> Run:
    """A table with no plain value, such as one of labels alone. Its header is its first line."""
    width = Counter(len(line.shape) for line in lines).most_common(1)[0][0]
    first = next(index for index, line in enumerate(lines) if len(line.shape) == width)
    header = lines[first] if hints.header is None else None
    rows = lines[first + bool(header) :]
    matching = sum(len(line.shape) == width and VALUE not in line.shape for line in rows)
    return Run(
        TEXT * width,
        rows,
        matching,
        header,
        [as_name(cell) for cell in header.cells] if header else [],
    )


def find_runs(lines: list[Line], hints: Hints) -> list[Run]:
    """The runs of the commonest shapes, and of the commonest that hold several values."""
    counts = Counter(line.shape for line in lines if VALUE in line.shape and not line.comment)
    numeric = sorted(
        counts, key=lambda shape: (shape.count(VALUE) < 2, TEXT in shape, -counts[shape])
    )
    shapes = dict.fromkeys([*(shape for shape, _ in counts.most_common(4)), *numeric[:6]])
    runs = [run for shape in shapes for run in _runs_of(lines, shape, hints)]
    return [run for run in [*runs, *([_wordy_run(lines, hints)] if lines else [])] if run.rows]
