"""Picks the main table, among the runs that every possible separator gives."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from regjax.data.files.header import HEADER_REACH, HeaderSearch, cell_names, numbers_the_columns
from regjax.data.files.hints import FilePlace, Hints
from regjax.data.files.lines import BLANKS, EMPTY, TEXT, VALUE, Line, within_columns
from regjax.data.files.runs import RowRun, find_runs
from regjax.data.files.well_formed import well_formed_table
from regjax.errors import InputError

_ROWS_WEIGHED = 20  # this many rows show which separator cuts values in two
_MAX_OTHER_TABLES = 100  # the search stops here, since each is compared with all before it


class Likeness(IntEnum):
    """How much a run is like a table of data."""

    NONE = 0  # such as settings or prose, which have few values and no header
    WORDS = 1  # columns of labels alone
    FAIR = 2  # one column of values under a header, or several among words with no header
    STRONG = 3  # several columns of values, with a header or with no words


class Merit(NamedTuple):
    """A run's claim to be the main table. It compares as a tuple, so earlier fields count most."""

    wanted: int  # as in `Candidate`
    is_well_formed: bool
    several_rows: bool
    likeness: Likeness
    rows: int
    # Between two separators for the same lines, the right one leaves the most in whole values.
    characters_in_values: int
    header_is_comment: bool  # its names may be set apart by blanks where the cells are not


@dataclass(frozen=True)
class Candidate:
    """A run of rows that may be the table, and the separator that split its lines."""

    separator: str
    run: RowRun
    # How many of the columns asked for it has, plus one if it is the run just under data.header.
    wanted: int

    @property
    def likeness(self) -> Likeness:
        run = self.run
        if 2 * len(run.interruptions) > run.plain_rows:
            return Likeness.NONE
        values = run.shape.count(VALUE)
        if values == 0:
            has_columns = len(run.shape) > 1 and self.separator != BLANKS
            return Likeness.WORDS if has_columns else Likeness.NONE
        if values == 1:
            return Likeness.FAIR if run.header else Likeness.NONE
        return Likeness.STRONG if run.header or TEXT not in run.shape else Likeness.FAIR

    @cached_property
    def merit(self) -> Merit:
        run = self.run
        values = (cell for row in run.rows[:_ROWS_WEIGHED] for cell in row.cells_of(VALUE))
        return Merit(
            wanted=self.wanted,
            # Blanks may split labels too, so between them a table can be well formed by accident.
            is_well_formed=run.is_well_formed and self.wanted > 0 and self.separator != BLANKS,
            several_rows=run.plain_rows > 1,
            likeness=self.likeness,
            rows=run.plain_rows,
            characters_in_values=sum(len(str(cell).strip()) for cell in values),
            header_is_comment=bool(run.header and run.header.comment),
        )

    @property
    def could_be_data(self) -> bool:
        # Blanks split any sentence into cells, so they must show more.
        needed = Likeness.STRONG if self.separator == BLANKS else Likeness.FAIR
        return self.likeness >= needed and self.run.plain_rows > 1

    def overlaps(self, other: "Candidate") -> bool:
        first, last = self.run.span
        other_first, other_last = other.run.span
        return first <= other_last and other_first <= last


def _with_outside_header(
    run: RowRun, lines: list[Line], given: Line | None, hints: Hints
) -> RowRun:
    """Gives a run the header that data.header names, or that stands just above data.lines."""
    search = HeaderSearch(run.rows[0], run.shape, hints)
    if given:
        return replace(run, header=given, names=search.names_in(given) or cell_names(given))
    if hints.span and hints.header is None and not run.header:
        before = [line for line in lines if line.number < run.rows[0].number]
        if before and VALUE not in before[-1].shape and search.names_in(before[-1]):
            return replace(run, header=before[-1], names=search.names_in(before[-1]))
    return run


def _own_columns(lines: list[Line], hints: Hints) -> range | None:
    """Returns the columns of the table with the names asked for, if it stands beside another.

    Its names are then a block between empty cells, in a line that has values outside the block.
    """
    if not hints.wanted_names:
        return None
    for line in lines:
        if VALUE not in line.shape or EMPTY not in line.shape or TEXT not in line.shape:
            continue
        for block in re.finditer(f"{TEXT}{{2,}}", line.shape):
            edges = line.shape[block.start() - 1 : block.start()] + line.shape[block.end() :][:1]
            names = cell_names(line)[block.start() : block.end()]
            if not edges.strip() and hints.count_wanted(names) == len(hints.wanted_names):
                return range(*block.span())
    return None


def _runs_in(lines: list[Line], hints: Hints) -> list[RowRun]:
    """Returns the one run of a well-formed table, or else every run that a search finds."""
    lines = [line for line in lines[:HEADER_REACH] if not numbers_the_columns(line)] + lines[
        HEADER_REACH:
    ]
    if not lines:
        return []
    if hints.header is None and (table := well_formed_table(lines, hints)):
        return [table]
    if columns := _own_columns(lines, hints):
        lines = within_columns(lines, columns)
    return find_runs(lines, hints)


def find_candidates(lines: list[Line], separator: str, hints: Hints) -> list[Candidate]:
    """Finds the runs in the lines that one separator gives, within data.header and data.lines."""
    if not lines:
        return []
    hints = replace(hints, blank_separated=separator == BLANKS)
    first, last = hints.span or (0, lines[-1].number)
    first = max(first, (hints.header or 0) + 1)
    allowed = [line for line in lines if first <= line.number <= last]
    given_header = next((line for line in lines if line.number == hints.header), None)

    candidates = []
    for found in _runs_in(allowed, hints):
        run = _with_outside_header(found, lines, given_header, hints)
        names = run.names
        if not names and run.above:
            names = cell_names(run.above[-1])
        wanted = hints.count_wanted(names)
        if given_header and all(VALUE not in line.shape for line in run.above):
            wanted += 1  # under a header that was given, the table is the one nearest to it
        candidates.append(Candidate(separator, run, wanted))
    return candidates


def _other_tables(main: Candidate, candidates: list[Candidate]) -> list[Candidate]:
    """Returns the other runs that could be tables of data, in file order and with no overlaps."""
    others: list[Candidate] = []
    for each in sorted(candidates, key=lambda candidate: candidate.merit, reverse=True):
        if each.could_be_data and not any(each.overlaps(known) for known in (main, *others)):
            others.append(each)
        if len(others) == _MAX_OTHER_TABLES:
            break
    return sorted(others, key=lambda candidate: candidate.run.span)


def _is_rival(other: Candidate, main: Candidate) -> bool:
    """Whether the user could as well mean the other table."""
    if other.wanted < main.wanted:
        return False
    if other.likeness == main.likeness:
        comes_first = other.run.span < main.run.span
        return comes_first and 2 * other.run.plain_rows > main.run.plain_rows
    is_longer = other.run.plain_rows > main.run.plain_rows
    return is_longer and (other.run.shape.count(VALUE) > 1 or not main.run.header)


def choose(candidates: list[Candidate], place: FilePlace) -> tuple[Candidate, list[Candidate]]:
    """Returns the main table and the others, or refuses a file in which two are equally likely.

    Of several tables with the same column names, the first is the main one.
    """
    best = max(candidates, key=lambda candidate: candidate.merit)
    names = best.run.names
    twins = [each for each in _other_tables(best, candidates) if names and each.run.names == names]
    main = min([best, *twins], key=lambda candidate: candidate.run.span)
    others = _other_tables(main, candidates)
    for other in others:
        if _is_rival(other, main):
            spans = sorted([main.run.span, other.run.span])
            settings = " or ".join(f"data.lines={first}:{last}" for first, last in spans)
            raise InputError(f"{place.label} holds more than one table. Pick one with {settings}.")
    return main, others
