"""From the rows that a layout found to named columns."""

from collections.abc import Callable
from itertools import islice, zip_longest

import numpy as np
import pandas as pd

from regjax.data.layout import Layout, Place, surplus_error
from regjax.data.lines import BLANKS
from regjax.data.numerals import numeral, plain_numbers
from regjax.data.table import Column, Origin, Table
from regjax.errors import InputError


def table_width(layout: Layout) -> int:
    return len(layout.names or layout.shape)


def refuse_ragged(layout: Layout, place: Place) -> None:
    width = table_width(layout)
    for row in layout.rows:
        if len(row.shape.rstrip()) > width:
            raise surplus_error(row, place)
        if layout.separator == BLANKS and len(row.shape) < width:
            raise InputError(
                f"{place.at(row.number)} has too few fields, and blanks do not show which one is missing. "
                "Write NA in its place, or set data.separator=tab or data.lines."
            )


def cells_by_column(layout: Layout) -> list[pd.Series]:
    """With None for an empty cell."""
    found = list(
        islice(zip_longest(*(row.cells for row in layout.rows), fillvalue=""), table_width(layout))
    )
    found += [("",) * len(layout.rows)] * (table_width(layout) - len(found))
    return [
        pd.Series(
            [(cell.strip() or None) if isinstance(cell, str) else cell for cell in cells],
            dtype=object,
        )
        for cells in found
    ]


def _ends_in_its_sum(cells: pd.Series, mark: str | None) -> bool:
    values = plain_numbers(cells, mark or ".")
    if values is None or not values[-1]:
        return False
    return bool(np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-9, atol=0))


def _ends_in_a_total(columns: list[pd.Series], mark: str | None) -> bool:
    """A last row with no label is a total if every cell in it is the sum of those above."""
    filled = [cells for cells in columns if pd.notna(cells.iloc[-1])]
    numbers = len(filled) > 1 and all(numeral(str(cells.iloc[-1])) for cells in filled)
    return (
        len(columns[0]) > 5 and numbers and all(_ends_in_its_sum(cells, mark) for cells in filled)
    )


def make_table(
    columns: list[pd.Series],
    layout: Layout,
    place: Place,
    line_of: Callable[[int], int],
    by_hand: bool,
) -> Table:
    """Columns with no name and no cell are dropped from the table's sides, but not from between its others."""
    mark, notes = layout.decimal, list(layout.notes)
    if not by_hand and _ends_in_a_total(columns, mark):
        total = place.spans([(line_of(len(columns[0]) - 1),) * 2])
        notes.append(
            f"Left out {total} of {place.label}, which is the sum of the rows. data.lines=FROM:TO keeps it."
        )
        columns = [cells.iloc[:-1] for cells in columns]
    names = layout.names or [""] * len(columns)
    used = [
        index
        for index, cells in enumerate(columns)
        if names[index] or cells.first_valid_index() is not None
    ]
    semicolons = layout.separator == ";" and len(columns) > 1
    origin = Origin(
        place.label,
        lambda row: f"{place.unit} {line_of(row)}",
        mark,
        semicolons,
        laid_out=True,
        is_file=True,
    )
    kept = range(used[0], used[-1] + 1) if used else range(len(columns))
    named = [
        Column(names[index] or str(position), columns[index], origin)
        for position, index in enumerate(kept)
    ]
    return Table(named, len(columns[0]), notes)
