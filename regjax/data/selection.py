"""Chooses which columns of a table are x and y, and finds those that other settings name."""

from regjax.config.settings import Source
from regjax.data.cells import is_numeric
from regjax.data.table import NAMES_SHOWN, Column, Table, fold
from regjax.data.weights import own_column
from regjax.errors import InputError, listed


def _takes_all(table: Table, source: Source) -> bool:
    """Whether data.x=all asks for every numeric column, and is not the name of one."""
    return source.x == ("all",) and "all" not in table.names


def choose_columns(table: Table, source: Source) -> tuple[list[Column], Column]:
    """Returns the x columns and the y column.

    Any that the settings do not name are taken from the numeric columns that are left, if that
    leaves no doubt. A column of weights or of row labels is taken only if there are too few others.
    """
    if table.target and source.y is None and table.target not in source.x:
        source = source._replace(x=source.x or ("all",), y=table.target)
    takes_all = _takes_all(table, source)
    xs = [] if takes_all else [table.find(name) for name in source.x]
    y = None if source.y is None else table.find(source.y)
    if xs and y:
        if y in xs:
            raise InputError(f"'{y.name}' is both an x and the y. Take it out of data.x.")
        return xs, y

    unnamed = [column for column in table.unreserved if column not in xs and column is not y]
    weights_column = own_column(table, source)
    spare = [column for column in unnamed if is_numeric(column, source)]
    for last_resort in [weights_column, *(column for column in spare if column.holds_row_labels)]:
        if last_resort in spare and len(spare) > (1 if xs or y else 2):
            spare.remove(last_resort)
    if y and (len(spare) == 1 or (spare and takes_all)):
        return spare, y
    if xs and len(spare) == 1:
        return xs, spare[0]
    if not xs and not y and len(spare) == 2:
        return [spare[0]], spare[1]
    if xs and spare:
        raise InputError(
            f"With {listed(column.name for column in xs)} as x, y may be "
            f"{listed((column.name for column in spare), NAMES_SHOWN)}. Name it with data.y."
        )
    raise InputError(
        "Name the columns with data.x and data.y; data.x=all takes every other numeric one. "
        f"The columns are {listed(table.names, NAMES_SHOWN)}."
    )


def marked(
    names: tuple[str | int, ...], key: str, table: Table, xs: list[Column], y: Column | None
) -> list[Column]:
    """Returns the columns that a setting such as data.log names, which the fit must use.

    "x" stands for all the x columns and "y" for y, unless a used column has that name. `key` is the
    setting's name, for the error.
    """
    roles = {"x": xs, "y": [y] if y else []}
    used = xs + roles["y"]
    used_names = {fold(column.name) for column in used}
    found = []
    for name in names:
        if name in roles and name not in used_names:
            found += roles[str(name)]
        else:
            found.append(table.find(name))
    for column in found:
        if column not in used:
            raise InputError(f"{key} names '{column.name}', which is not among the columns used.")
    return found


def unused_notes(table: Table, source: Source, columns: list[Column]) -> list[str]:
    """Says which columns data.x=all left out, and why."""
    if not _takes_all(table, source):
        return []
    used = {*columns, *table.set_aside, own_column(table, source)}
    unused = [column for column in table.columns if column not in used]
    reasons = {
        "row labels": [column.name for column in unused if column.holds_row_labels],
        "not numeric": [column.name for column in unused if not column.holds_row_labels],
    }
    return [
        f"Left out as {reason}: {listed(names)}. To use one, name it among the x columns."
        for reason, names in reasons.items()
        if names
    ]
