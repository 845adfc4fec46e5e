"""Finds the table in a file's first lines: the separator, the header, and where the data start."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from regjax.data.cells import DATE, NO_NUMBER, TIME
from regjax.data.numerals import numeral
from regjax.errors import InputError

_UNIT = (
    r"(?:[kMGcdmµn]?(?:m|g|s|l|L|V|A|N|W|J|K|Pa|Hz|Wh|mol|bar)|°[CF]?|deg ?[CF]?|[%$€£-]"
    r"|USD|EUR|GBP|min|sec|hr?|ft|in|lbs?|mph|sq ?ft|ppm|days|years)"
)
_UNITS = re.compile(rf"\(.*\)|\[.*\]|{_UNIT}(?:\^?[23²³])?(?:/{_UNIT}(?:\^?[23²³])?)?")


class Line(NamedTuple):
    number: int  # counted from 1
    record: int  # records before this one, which is fewer lines if a cell holds a line break
    cells: list[str]
    text: str = ""


class Layout(NamedTuple):
    names: list[str]
    data: list[Line]  # the sample's lines from the first data row on
    notes: list[str]


def records(lines: Iterable[str], separator: str) -> Iterator[Line]:
    """The records that hold anything, even if only separators. A space stands for any run of blanks."""
    last = [""]

    def prepared() -> Iterator[str]:
        for line in lines:
            last[0] = line.strip()
            yield line.replace("\t", " ").strip() if separator == " " else line

    reader = csv.reader(prepared(), delimiter=separator, skipinitialspace=True)
    number = 1
    for index, cells in enumerate(reader):
        if len(cells) > 1 or last[0]:
            yield Line(number, index, [cell.strip() for cell in cells], last[0])
        number = reader.line_num + 1


@lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    return bool(numeral(cell) or DATE.fullmatch(cell) or TIME.fullmatch(cell))


def _is_text(cell: str) -> bool:
    return cell.casefold() not in NO_NUMBER and not is_value(cell)


def _usual_width(lines: list[Line]) -> int:
    return Counter(len(line.cells) for line in reversed(lines)).most_common(1)[0][0]


def find_separator(sample: list[str]) -> str:
    """The separator that gives the most rows of one width, and among those the most digits in whole cells."""

    def merit(separator: str) -> tuple[bool, int, int]:
        lines = [line for line in records(sample, separator) if not line.text.startswith("#")]
        if not lines or (width := _usual_width(lines)) == 1:
            return False, separator == ";", 0  # a single column: only a semicolon leaves all its cells whole
        digits = sum(len(cell) for line in lines[-20:] for cell in line.cells if is_value(cell))
        return (digits > 0, sum(len(line.cells) == width for line in lines) * (digits > 0 or separator != " "), digits)

    present = set("".join(sample).replace("\t", "\t ") + ";")
    return max((separator for separator in "\t;|, " if separator in present), key=merit)


def _spaced_names(line: Line, width: int) -> list[str]:
    """Names in a line of blank-separated text, where a name may hold a space, or nothing if they do not fit."""
    text = line.text.lstrip("#% ") if line.text.startswith(("#", "% ")) else line.text
    ways = (line.cells, re.split(r"\s+(?![(\[\s])", text), re.split(r"\s{2,}|\t", text))
    return next((names for names in ways if len(names) == width and names[0] not in ("#", "%")), [])


def _find_header(lines: list[Line], valued: list[int], width: int, spaced: bool) -> tuple[int | None, int]:
    """The positions in `lines` of the header, if there is one, and of the first row that looks like data."""
    header, best = None, 0.0
    for position, line in enumerate(lines):
        comment = line.text.startswith("#") and not is_value(line.cells[0][1:])
        cells = [line.cells[i] for i in valued if i < len(line.cells)]
        values, texts = sum(map(is_value, cells)), sum(map(_is_text, cells))
        fits = not spaced or len(line.cells) == width
        if not comment and fits and values > texts and (2 * values > len(valued) or best >= width - 1 > 0):
            return header, position
        names = _spaced_names(line, width) if spaced else line.cells
        merit = len({name for name in names if name and not is_value(name)}) - 0.5 * comment
        if sum(map(bool, names)) < min(2, width - ("" in names[:1])) or (comment and any(map(is_value, names))):
            continue
        # Of equally good lines take the first in the last group, so that a row of bad data is never a header.
        apart = position > 0 and line.record > lines[position - 1].record + 1
        if merit > best or (merit == best > 0 and (apart or comment)):
            header, best = position, merit
    return (header if valued else 0), len(lines)


def find_layout(lines: list[Line], header_line: int | None, label: str, spaced: bool = False) -> Layout:
    lines = [line for line in lines if any(line.cells)]
    if not lines:
        raise InputError(f"{label} is empty.")
    body = [line for line in lines if any(map(is_value, line.cells[:30])) and not line.text.startswith("#")] or lines
    body = body[len(body) // 2 :][-20:]
    width = _usual_width(body)
    columns = [[line.cells[i] for line in body if i < len(line.cells)] for i in range(width)]
    valued = [i for i, cells in enumerate(columns) if sum(map(is_value, cells)) > sum(map(_is_text, cells))]
    header, start = _find_header(lines, valued, width, spaced)
    if header_line:
        header = next((position for position, line in enumerate(lines) if line.number == header_line), None)
        if header is None:
            raise InputError(f"data.header={header_line}, but line {header_line} of {label} is empty.")
    elif header_line == 0:
        header = None
    elif header is None and start < len(lines) and _looks_numbered(lines[start:], valued):
        raise InputError(
            f"{label}, line {lines[start].number}: these numbers could be column names or data. "
            f"Set data.header={lines[start].number} for names, or data.header=0 for data."
        )

    if header is None:
        names, above = [str(position) for position in range(width)], start
        notes = [f"{label} has no header, so its columns are numbered from 0."]
    else:
        names = (spaced and _spaced_names(lines[header], width)) or lines[header].cells
        above, start, notes = header, header + 1, []
        below = [cell for line in lines[start : start + 1] for cell in line.cells if cell]
        if any(map(_is_text, below)) and all(map(_UNITS.fullmatch, below)) and valued:
            notes.append(f"Skipped line {lines[start].number} of {label}, which holds units.")
            start += 1
    if above:
        notes.append(f"Skipped what is above line {lines[above].number} of {label}." if above < len(lines) else "")
    data = [line for line in lines[start:] if not (spaced and line.text.startswith("#"))]
    if not data:
        raise InputError(f"{label} has no data rows.")
    return Layout(names, data, notes)


def _looks_numbered(lines: list[Line], valued: list[int]) -> bool:
    """Whether the first line counts up as years do, or as 0, 1, ... after the empty corner that pandas writes."""
    cells = lines[0].cells
    numbers = [int(cells[i]) for i in valued if i < len(cells) and cells[i].isdecimal()]
    counts_up = len(numbers) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return counts_up and (1800 <= numbers[0] <= 2100 or (numbers[0] == 0 and not cells[0]))
