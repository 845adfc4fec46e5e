"""Finds the table in a file: the main run of lines with one shape, under the header just above it.

All else is left out, and said to be, by line number.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from regjax.data.header import Hints, as_name, count_wanted, looks_numbered, names_in
from regjax.data.lines import BLANKS, TEXT, VALUE, Line
from regjax.data.numerals import marks_shown, numeral
from regjax.data.runs import Run, find_runs
from regjax.errors import InputError, listed


class Place(NamedTuple):
    """How to speak of a file or a sheet."""

    label: str
    unit: str  # "line" or "row"

    def at(self, number: int) -> str:
        return f"{self.label}, {self.unit} {number}"

    def spans(self, spans: Sequence[tuple[int, int]]) -> str:
        several = len(spans) > 1 or spans[0][0] < spans[0][1]
        shown = (str(first) if first == last else f"{first} to {last}" for first, last in spans)
        return f"{self.unit}{'s' if several else ''} {listed(shown, 8)}"


class Layout(NamedTuple):
    separator: str
    decimal: str | None  # the mark that the first numbers show, if they agree
    header: int | None  # its line
    names: list[str]  # empty if there is no header
    rows: list[Line]
    shape: str
    left_out: list[Line]
    notes: list[str]


class _Candidate(NamedTuple):
    separator: str
    run: Run
    wanted: int  # how many of the names asked for it has

    @property
    def likeness(self) -> int:
        """How much it is like a table of data. Settings and prose have few values, among words, and no header."""
        shape, headed = self.run.shape, bool(self.run.header)
        if 2 * self.run.interruptions > self.run.matching:
            return 0
        if VALUE not in shape:
            return int(len(shape) > 1 and self.separator != BLANKS)
        if shape.count(VALUE) > 1:
            return 3 if headed or TEXT not in shape else 2
        return 2 if headed else 0

    @property
    def merit(self) -> tuple[int, ...]:
        """Between two separators for the same lines, the right one leaves the most in whole values."""
        sample = self.run.rows[:20]
        whole = sum(
            len(str(cell).strip())
            for row in sample
            for cell, kind in zip(row.cells, row.shape)
            if kind == VALUE
        )
        commented = bool(
            self.run.header and self.run.header.comment
        )  # its names are often set apart by blanks
        return (
            self.wanted,
            self.run.matching > 1,
            self.likeness,
            self.run.matching,
            whole,
            commented,
        )

    def is_apart_from(self, other: "_Candidate") -> bool:
        return self.run.span[1] < other.run.span[0] or other.run.span[1] < self.run.span[0]


def _candidates(lines: list[Line], separator: str, hints: Hints) -> list[_Candidate]:
    hints = hints._replace(spaced=separator == BLANKS)
    first, last = hints.span or (0, lines[-1].number)
    first = max(first, (hints.header or 0) + 1)
    header = next((line for line in lines if line.number == hints.header), None)
    found = []
    for run in find_runs([line for line in lines if first <= line.number <= last], hints):
        before = (
            [line for line in lines if line.number < run.rows[0].number][-1:] if hints.span else []
        )
        if hints.header is None and not run.header and before and VALUE not in before[0].shape:
            run.names = names_in(
                before[0], run.rows[0], run.shape, hints
            )  # the lines given start under the header
            run.header = before[0] if run.names else None
        if header:
            run.header = header
            run.names = names_in(header, run.rows[0], run.shape, hints) or list(
                map(as_name, header.cells)
            )
        named = count_wanted(
            run.names or [as_name(cell) for line in run.above[-1:] for cell in line.cells], hints
        )
        # Under a header that was given, the table is the one that starts nearest to it.
        found.append(
            _Candidate(
                separator,
                run,
                named + bool(header and all(VALUE not in each.shape for each in run.above)),
            )
        )
    return found


def _other_tables(main: _Candidate, candidates: list[_Candidate]) -> list[_Candidate]:
    """The other runs that could be a table of data, in order, and each once."""
    others: list[_Candidate] = []
    for each in sorted(candidates, key=lambda candidate: candidate.merit, reverse=True):
        prose = each.separator == BLANKS and each.likeness < 3
        if each.likeness >= 2 and each.run.matching > 1 and not prose and len(others) < 100:
            others += [each] if all(each.is_apart_from(known) for known in (main, *others)) else []
    return sorted(others, key=lambda candidate: candidate.run.span)


def _choose(candidates: list[_Candidate], place: Place) -> tuple[_Candidate, list[_Candidate]]:
    """The main table, and the others. Where nothing tells two tables apart, the user must."""
    main = max(candidates, key=lambda candidate: candidate.merit)
    twins = [
        each
        for each in _other_tables(main, candidates)
        if main.run.names and each.run.names == main.run.names
    ]
    main = min([main, *twins], key=lambda candidate: candidate.run.span)
    others = _other_tables(main, candidates)
    for other in others:
        rows, theirs = main.run.matching, other.run.matching
        if other.likeness == main.likeness:
            rival = other.run.span < main.run.span and 2 * theirs > rows
        else:
            rival = theirs > rows and (other.run.shape.count(VALUE) > 1 or not main.run.header)
        if rival and other.wanted >= main.wanted:
            first, second = sorted([main.run.span, other.run.span])
            raise InputError(
                f"{place.label} holds more than one table. "
                f"Pick one with data.lines={first[0]}:{first[1]} or data.lines={second[0]}:{second[1]}."
            )
    return main, others


def _refuse_doubtful_header(run: Run, separator: str, place: Place) -> None:
    """A run with no header may have one that is all numbers, or one with too few names."""
    row, above = run.rows[0], run.above[-1] if run.above else None
    if looks_numbered(row):
        raise InputError(
            f"{place.at(row.number)}: these numbers could be column names or data. "
            f"Set data.header={row.number} for names, or data.header=0 for data."
        )
    wordy = above and not above.comment and VALUE not in above.shape and above.shape.count(TEXT) > 1
    if wordy and not row.apart and separator != BLANKS:
        raise surplus_error(row, place)


def surplus_error(row: Line, place: Place) -> InputError:
    return InputError(
        f"{place.at(row.number)} has more fields than the header. Quote any cell that holds the separator, "
        "or set data.separator, data.header or data.lines."
    )


def _spans(lines: list[Line], chosen: set[int]) -> list[tuple[int, int]]:
    """The first and last number of each stretch of chosen lines."""
    spans: list[tuple[int, int]] = []
    inside = False
    for line in lines:
        if line.number in chosen:
            spans.append((spans.pop()[0] if inside else line.number, line.number))
        inside = line.number in chosen
    return spans


def _notes(
    lines: list[Line], run: Run, left_out: list[Line], others: list[_Candidate], place: Place
) -> list[str]:
    notes = []
    if not run.header:
        notes.append(f"{place.label} has no header, so its columns are numbered from 0.")
    elif VALUE in run.header.shape and not run.header.comment:
        notes.append(
            f"Took {place.spans([(run.header.number,) * 2])} of {place.label} for the names, numbers and all."
        )
    if left_out:
        spans = place.spans(_spans(lines, {line.number for line in left_out}))
        notes.append(
            f"Left out {spans} of {place.label}, as not rows of the table. data.lines=FROM:TO picks the rows."
        )
    for other in others[:3]:
        first, last = other.run.span
        notes.append(
            f"Another table is in {place.spans([other.run.span])}: data.lines={first}:{last} reads it."
        )
    if strays := {row.number for row in run.rows if row.stray_quote}:
        notes.append(f"Read the lone quote in {place.spans(_spans(lines, strays))} as a character.")
    return notes


def _decimal_mark(rows: list[Line]) -> str | None:
    cells = (cell for row in rows for cell, kind in zip(row.cells, row.shape) if kind == VALUE)
    marks = set(
        marks_shown(numeral(cell.strip()) for cell in islice(cells, 200) if isinstance(cell, str))
    )
    return marks.pop() if len(marks) == 1 else None


def find_layout(ways: Mapping[str, list[Line]], hints: Hints, place: Place) -> Layout:
    """`ways` holds the file's lines as each possible separator splits them. The first wins a tie."""
    if not any(ways.values()):
        raise InputError(f"{place.label} is empty.")
    if hints.header and not any(
        line.number == hints.header for lines in ways.values() for line in lines
    ):
        raise InputError(
            f"data.header={hints.header}, but {place.unit} {hints.header} of {place.label} is empty."
        )
    candidates = [
        each
        for separator, lines in ways.items()
        if lines
        for each in _candidates(lines, separator, hints)
    ]
    if not candidates:
        given = " in data.lines" if hints.span else " under data.header" if hints.header else ""
        raise InputError(f"{place.label} has no data rows{given}.")
    main, others = _choose(candidates, place)
    run, lines = main.run, ways[main.separator]
    if not run.header and hints.header is None:
        _refuse_doubtful_header(run, main.separator, place)
    kept = {line.number for line in (run.header, *run.rows) if line}
    left_out = [line for line in lines if line.number not in kept]
    header = run.header.number if run.header else None
    return Layout(
        main.separator,
        _decimal_mark(run.rows),
        header,
        run.names,
        run.rows,
        run.shape,
        left_out,
        _notes(lines, run, left_out, others, place),
    )
