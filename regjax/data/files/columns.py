"""Turns the rows of a layout into a table of named columns."""

from collections.abc import Callable
from itertools import islice, zip_longest

import numpy as np
import pandas as pd

from regjax.data.files.hints import FilePlace
from regjax.data.files.layout import Layout
from regjax.data.numerals import numeral, plain_numbers
from regjax.data.table import Column, Origin, Table
from regjax.errors import warn_of_rows

_FEWEST_ROWS_SUMMED = 5  # a total needs this many rows above it; fewer may add up by chance
_SUM_TOLERANCE = 1e-9  # relative; it allows for rounding in adding, and for nothing else


def _tidy(cell: object) -> object:
    if isinstance(cell, str):
        return cell.strip() or None
    return cell


def cells_by_column(layout: Layout) -> list[pd.Series]:
    """Transposes the layout's rows into columns, with None for an empty cell."""
    transposed = zip_longest(*(row.cells for row in layout.rows), fillvalue="")
    columns = list(islice(transposed, layout.width))
    while len(columns) < layout.width:  # a name with no cells under it
        columns.append(("",) * len(layout.rows))
    return [pd.Series([_tidy(cell) for cell in cells], dtype=object) for cells in columns]


def _ends_in_its_sum(cells: pd.Series, mark: str | None) -> bool:
    values = plain_numbers(cells, mark or ".")
    if values is None or not values[-1]:
        return False
    return bool(np.isclose(np.nansum(values[:-1]), values[-1], rtol=_SUM_TOLERANCE, atol=0))


def _ends_in_a_total(columns: list[pd.Series], mark: str | None) -> bool:
    """Whether every cell of a last row with no label is the sum of those above it."""
    if len(columns[0]) <= _FEWEST_ROWS_SUMMED:
        return False
    filled = [cells for cells in columns if pd.notna(cells.iloc[-1])]
    if len(filled) < 2 or not all(numeral(str(cells.iloc[-1])) for cells in filled):
        return False
    return all(_ends_in_its_sum(cells, mark) for cells in filled)


def _inside_margins(columns: list[pd.Series], names: list[str]) -> range:
    """Returns the range of columns that is left when empty, unnamed ones at the sides are cut."""
    used = [
        index
        for index, cells in enumerate(columns)
        if names[index] or cells.first_valid_index() is not None
    ]
    return range(used[0], used[-1] + 1) if used else range(len(columns))


def name_columns(
    columns: list[pd.Series],
    layout: Layout,
    place: FilePlace,
    line_of: Callable[[int], int],
    lines_are_given: bool = False,
) -> Table:
    """Makes the table of these columns, and warns of any lines that were left out.

    A column without a name is called by its position. `line_of` gives a row's line number.
    `lines_are_given` says that the user picked the lines with data.lines, which needs no warning.
    """
    notes = list(layout.notes)
    if layout.omission and not lines_are_given:
        warn_of_rows(layout.omission)
    if not lines_are_given and _ends_in_a_total(columns, layout.decimal):
        last = line_of(len(columns[0]) - 1)
        doubt = (
            f"{place.at(last)} is the sum of the rows above it, but has no label such as Total, "
            f"so it is read as a row. data.lines=:{last - 1} leaves it out."
        )
        notes.append(doubt)
    origin = Origin(
        label=place.label,
        locate=lambda row: place.line(line_of(row)),
        decimal=layout.decimal,
        semicolons=layout.separator == ";" and len(columns) > 1,
        laid_out=True,
        is_file=True,
    )
    names = layout.names or [""] * len(columns)
    named = []
    for position, index in enumerate(_inside_margins(columns, names)):
        is_corner = position == 0 and not names[index] and bool(layout.names)
        name = names[index] or str(position)
        named.append(Column(name, columns[index], origin, is_unnamed_corner=is_corner))
    return Table(named, len(columns[0]), notes, has_other_lines=bool(layout.left_out))
