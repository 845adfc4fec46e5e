"""Reads a sheet of a workbook."""

import io

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from regjax.data.files.columns import cells_by_column, name_columns
from regjax.data.files.hints import FilePlace, Hints
from regjax.data.files.layout import find_layout
from regjax.data.files.lines import VALUE, Line, sheet_lines
from regjax.data.table import Table, pick
from regjax.errors import InputError, listed


def _lines(book: CalamineWorkbook, index: int, hints: Hints) -> list[Line]:
    """Returns the lines of the sheet at this index."""
    try:
        sheet = book.get_sheet_by_index(index, load_merged_cells=True)
    except MergedCellsNotSupported:
        sheet = book.get_sheet_by_index(index, load_merged_cells=False)
    rows = [
        # An error such as #N/A marks a missing value, whichever it is.
        ["#N/A" if type(cell) is CellError else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:  # a merged cell has its value in each of its rows
            if left < len(row):
                row[left] = rows[top][left]
    return sheet_lines(rows, hints.markers)


def _first_with_values(book: CalamineWorkbook, hints: Hints) -> tuple[int, list[Line]]:
    """Returns the index and the lines of the first sheet that has values in several rows.

    That passes over a cover sheet. Hidden sheets are tried last.
    """
    sheets = book.sheets_metadata
    order = [index for index, sheet in enumerate(sheets) if sheet.typ == SheetTypeEnum.WorkSheet]
    order.sort(key=lambda index: sheets[index].visible != SheetVisibleEnum.Visible)
    if not order:
        return 0, []
    for index in order:
        lines = _lines(book, index, hints)
        if sum(VALUE in line.shape for line in lines) > 1:
            return index, lines
    return order[0], _lines(book, order[0], hints)


def read_sheet(content: bytes, name: str, sheet: str | int | None, hints: Hints) -> Table:
    """Reads the given sheet of a workbook, or by default the first that holds data."""
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            sheets = book.sheet_names
            if sheet is None:
                index, lines = _first_with_values(book, hints)
            else:
                index = pick(sheets, sheet, "sheet")
                lines = _lines(book, index, hints)
    except CalamineError as error:
        raise InputError(f"Cannot read {name} as a workbook: {error}") from None

    place = FilePlace(name if sheet is None else sheets[index], "row")
    layout = find_layout({"": lines}, hints, place)  # a sheet needs no separator
    if sheet is None and len(sheets) > 1:
        layout.notes.append(
            f"Read the sheet {sheets[index]}; data.sheet chooses from {listed(sheets)}."
        )
    columns = [cells.infer_objects() for cells in cells_by_column(layout)]
    numbers = [row.number for row in layout.rows]
    lines_are_given = bool(hints.span)
    return name_columns(columns, layout, place, numbers.__getitem__, lines_are_given)
