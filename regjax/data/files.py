"""The one reader: text, Excel and Parquet files -> a table."""

import csv
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd

from regjax.data.cells import BLANKS
from regjax.data.layout import Layout, Line, find_layout, find_separator, is_value, records
from regjax.data.numerals import marks_shown, numeral
from regjax.data.table import Column, Origin, Table, pick
from regjax.errors import InputError, listed, unknown
from regjax.settings import Source

_SAMPLE = 200  # lines in which to look for the layout
_ENCODINGS = ["utf_8", "cp1252", "cp1251", "cp932", "gbk", "utf_16"]
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average)\W*", re.IGNORECASE)
_SURPLUS = (
    "has more fields than the header. Quote any cell that holds the separator, or set data.separator or data.header."
)


def read_file(name: str, sheet: str | int | None, source: Source, as_text: bool = False) -> Table:
    """With `as_text`, a text file's cells stay as they were typed."""
    path = Path(name).expanduser()
    if not path.is_file():
        nearby = [str(Path(name).parent / file.name) for file in islice(path.parent.glob("*.*"), 1000)]
        raise unknown("file", name, nearby, "data.path must name a file that exists.")
    suffix = path.suffix.lower()
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(f"data.sheet is for workbooks, and {path.name} is not one.")
    try:
        if suffix in _WORKBOOKS:
            return _read_sheet(path, sheet, source)
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        return _read_text(path, source, as_text)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot decode {path.name} ({error}). Set data.encoding, such as cp1252.") from None
    except (OSError, csv.Error) as error:
        raise InputError(f"Cannot read {path.name}: {error}") from None


def _read_parquet(path: Path) -> Table:
    try:
        frame = pd.read_parquet(path)
    except ImportError:
        raise InputError("Reading Parquet needs pyarrow: install regjax with its `parquet` extra.") from None
    except ValueError as error:
        raise InputError(f"Cannot read {path.name}: {error}") from None
    frame = frame.reset_index(drop=not any(frame.index.names))
    return Table([Column(str(name), cells, Origin(path.name)) for name, cells in frame.items()], len(frame))


def _holds_numbers(rows: list[list[Any]]) -> bool:
    return sum(any(numeral(str(cell)) for cell in row) for row in rows[:_SAMPLE]) > 1


def _read_sheet(path: Path, sheet: str | int | None, source: Source) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = book.sheet_names

            def cells(index: int) -> list[list[Any]]:
                return book.get_sheet_by_index(index, load_merged_cells=False).to_python(skip_empty_area=False)

            # Unless one is named, the first sheet with two rows of numbers: a cover sheet is passed over.
            found = ((i, cells(i)) for i in (range(len(sheets)) if sheet is None else [pick(sheets, sheet, "sheet")]))
            tables = (each for each in found if sheet is not None or _holds_numbers(each[1]))
            index, rows = next(tables, None) or (0, cells(0))
    except CalamineError as error:
        raise InputError(f"Cannot read {path.name} as a workbook: {error}") from None
    label = path.name if sheet is None else sheets[index]
    typed = [[str(cell).strip().removesuffix(".0" * isinstance(cell, float)) for cell in row] for row in rows[:_SAMPLE]]
    layout = find_layout([Line(i + 1, i, cells) for i, cells in enumerate(typed)], source.header, label)
    if sheet is None and len(sheets) > 1:
        layout.notes.append(f"Read the sheet {sheets[index]}; data.sheet chooses from {listed(sheets)}.")
    start = layout.data[0].record
    frame = pd.DataFrame(rows[start:], dtype=object)
    frame = frame.mask(frame == "").infer_objects().dropna(how="all")
    texts = (cell for row in rows[start:_SAMPLE] for cell in row if isinstance(cell, str))
    return _table(frame, layout, Origin(label, lambda row: f"row {start + row + 1}", _decimal_mark(texts)))


def _decimal_mark(cells: Any) -> str | None:
    marks = set(marks_shown(numeral(cell.strip()) for cell in islice(cells, 1000)))
    return marks.pop() if len(marks) == 1 else None


def _encoding(path: Path) -> str:
    with path.open("rb") as raw:  # ASCII leaves nothing to decide, and deciding takes as long as parsing
        if all(map(bytes.isascii, iter(lambda: raw.read(1 << 18), b""))):
            return "utf-8"
    # A table has too few words for the library's own ranking, so the commonest encoding that fits is taken.
    matches = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1.0)
    fitting = [name for match in matches for name in match.could_be_from_charset]
    if not fitting:
        raise InputError(f"{path.name} is not text in a known encoding. Set data.encoding, or save it as CSV.")
    return min(fitting, key=_ENCODINGS.index)


def _read_text(path: Path, source: Source, as_text: bool) -> Table:
    encoding = source.encoding or _encoding(path)
    with path.open(encoding=encoding) as file:
        sample = [line.lstrip("\ufeff") for line in islice(file, _SAMPLE + (source.header or 0))]
    separator = {"tab": "\t", "space": " "}.get(source.separator or "", source.separator) or find_separator(sample)
    spaced = separator == " "
    layout = find_layout(list(records(sample, separator)), source.header, path.name, spaced)
    if encoding.startswith(("cp", "gbk")) and not source.encoding:
        layout.notes.append(f"Read {path.name} as {encoding}. If names look wrong, set data.encoding.")
    start, width = layout.data[0].record, max(len(layout.names), *(len(line.cells) for line in layout.data))
    decimal = source.decimal or _decimal_mark(cell for line in layout.data for cell in line.cells)
    semicolons = separator == ";" and width > 1

    def rows() -> Iterator[Line]:
        """The lines that pandas makes rows of, which is slow and only for trouble. An indented comment is one."""
        with path.open(encoding=encoding) as file:
            lines = ('""' if spaced and re.match(r"[ \t]+#", line) else line for line in file)
            yield from (r for r in records(lines, separator) if r.record >= start and not (spaced and r.text[0] == "#"))

    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                path,
                encoding=encoding,
                compression=None,
                sep=r"\s+" if spaced else separator,
                comment="#" if spaced else None,
                skipinitialspace=any(separator + " " in line for line in sample),
                skiprows=start,
                header=None,
                names=range(width),
                dtype=str if as_text else None,
                keep_default_na=False,
                na_values=[""] if as_text else BLANKS,
                # While the mark is in doubt, numbers that hold one stay text, to be settled by their column.
                decimal=decimal or ("\x01" if semicolons else "."),
            )
    except pd.errors.ParserError as error:
        if long := next((line for line in rows() if len(line.cells) > width), None):
            raise InputError(f"{path.name}, line {long.number} {_SURPLUS}") from None
        raise InputError(f"{path.name} has a quote that is never closed ({str(error).strip()}).") from None
    if frame[0].hasnans and len(empty := frame.index[frame.isna().all(axis=1)]):
        # A row of bare separators is no row, but a row of NaN is one with missing values.
        frame = frame.drop(empty[~np.array([any(line.cells) for line in rows()])[empty]])

    def locate(row: int) -> str:
        return f"line {next(islice(rows(), row, None)).number}"

    table = _table(frame, layout, Origin(path.name, locate, decimal, semicolons))
    if spaced and frame[len(layout.names) - 1].iloc[: table.rows].hasnans:
        _refuse_short(islice(rows(), frame.index[table.rows - 1] + 1), len(layout.names), path.name)
    return table


def _refuse_short(lines: Iterator[Line], width: int, name: str) -> None:
    for line in lines:
        if any(line.cells) and len(line.cells) < width:
            raise InputError(
                f"{name}, line {line.number} has too few fields, and blanks do not show which one is missing. "
                "Write NA in its place, or set data.separator=tab."
            )


def _is_footer(frame: pd.DataFrame, first_is_valued: bool) -> bool:
    """Whether the last row is a total or a footnote."""
    last = frame.iloc[-1].dropna()
    texts = {key: cell for key, cell in last.items() if isinstance(cell, str) and not is_value(cell.strip())}
    if any(_SUMMARY.fullmatch(cell.strip()) and (frame[key] == cell).sum() == 1 for key, cell in texts.items()):
        return True
    if texts:
        return list(last.index) == [0] and (first_is_valued or texts[0].startswith("```")) and frame.shape[1] > 1
    # A row with no label is a total if every number in it is the sum of those above.
    return len(frame) > 5 and len(last) > 1 and all(_ends_in_its_sum(frame[key].to_numpy()) for key in last.index)


def _ends_in_its_sum(cells: np.ndarray) -> bool:
    if cells.dtype.kind not in "if" or not cells[-1]:
        return False
    return bool(np.isclose(cells[:-1].sum(where=~np.isnan(cells[:-1])), cells[-1], rtol=1e-9, atol=0))


def _table(frame: pd.DataFrame, layout: Layout, origin: Origin) -> Table:
    """Name the columns, and drop what is not data: empty unnamed columns, totals and footnotes."""
    label, locate = origin.label, origin.locate
    while len(frame) > 1 and _is_footer(frame, is_value(layout.data[0].cells[0])):
        layout.notes.append(f"Left out {locate(frame.index[-1])} of {label}, which is a total or a footnote.")
        frame = frame.iloc[:-1]
    index = frame.index
    origin = replace(origin, locate=lambda row: locate(index[row]))
    named = max((position for position, name in enumerate(layout.names) if name), default=0) + 1
    columns = []
    for position, (_, cells) in enumerate(frame.items()):
        if position >= len(layout.names) and cells.notna().any():
            raise InputError(f"{label}, {locate(cells.first_valid_index())} {_SURPLUS}")
        name = " ".join(layout.names[position].split()) if position < named else ""
        if (name and name != str(position)) or cells.notna().any():
            columns.append(Column(name or str(position), cells.reset_index(drop=True), origin))
    return Table(columns, len(frame), layout.notes)
