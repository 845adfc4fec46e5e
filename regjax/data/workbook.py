"""Reads a sheet of a workbook."""

import io

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from regjax.data import columns
from regjax.data.header import Hints
from regjax.data.layout import Place, find_layout
from regjax.data.lines import VALUE, Line, sheet_lines
from regjax.data.table import Table, pick
from regjax.errors import InputError, listed


def _lines(book: CalamineWorkbook, index: int) -> list[Line]:
    sheet = book.get_sheet_by_index(index)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:  # a merged cell has its value in each of its rows
            if left < len(row):
                row[left] = rows[top][left]
    return sheet_lines(rows)


def _first_with_values(book: CalamineWorkbook) -> tuple[int, list[Line]]:
    """A cover sheet is passed over, and a hidden one is the last resort."""
    sheets = [
        (index, sheet)
        for index, sheet in enumerate(book.sheets_metadata)
        if sheet.typ == SheetTypeEnum.WorkSheet
    ]
    order = [
        index
        for index, sheet in sorted(
            sheets, key=lambda pair: pair[1].visible != SheetVisibleEnum.Visible
        )
    ]
    for index in order:
        lines = _lines(book, index)
        if sum(VALUE in line.shape for line in lines) > 1:
            return index, lines
    return (order[0], _lines(book, order[0])) if order else (0, [])


def read_sheet(content: bytes, name: str, sheet: str | int | None, hints: Hints) -> Table:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            sheets = book.sheet_names
            if sheet is None:
                index, lines = _first_with_values(book)
            else:
                index = pick(sheets, sheet, "sheet")
                lines = _lines(book, index)
    except CalamineError as error:
        raise InputError(f"Cannot read {name} as a workbook: {error}") from None
    place = Place(name if sheet is None else sheets[index], "row")
    layout = find_layout({"": lines}, hints, place)
    if sheet is None and len(sheets) > 1:
        layout.notes.append(
            f"Read the sheet {sheets[index]}; data.sheet chooses from {listed(sheets)}."
        )
    found, numbers = (
        [cells.infer_objects() for cells in columns.cells_by_column(layout)],
        [row.number for row in layout.rows],
    )
    return columns.make_table(found, layout, place, numbers.__getitem__, bool(hints.span))
