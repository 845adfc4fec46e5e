"""Which names in a model's formula are columns of the table."""

from collections.abc import Collection

from regjax.config.settings import Source
from regjax.data.table import NAMES_SHOWN, Table, fold
from regjax.data.weights import own_column
from regjax.errors import InputError, listed
from regjax.formula import Equation


def _with_target(table: Table, source: Source, left: str | None) -> Source:
    """A column that is named before the = is y. Any other name there only stands for y."""
    if left is None or fold(left) not in map(fold, table.names):
        return source
    if source.y is None:
        return source._replace(y=left)
    if table.find(source.y) is not table.find(left):
        raise InputError(
            f"model.formula is for '{left}', but y is '{table.find(source.y).name}'. "
            "Change one of them."
        )
    return source


def _column_of(name: str, table: Table) -> str:
    """A name such as group[B] is the indicator of a level of a column."""
    return name if name in table.names else name.partition("[")[0]


def for_formula(
    table: Table, source: Source, equation: Equation, parameters: Collection[str]
) -> Source:
    """With the x and y columns that the formula names. `parameters` are known to be no columns.

    A name must match to the letter, since k and K are commonly different things.
    """
    source = _with_target(table, source, equation.left)
    if source.x and source.x != ("all",):
        return source

    y_name = table.target if source.y is None else source.y
    no_inputs = (None if y_name is None else table.find(y_name), own_column(table, source))
    candidates = [column.name for column in table.unreserved if column not in no_inputs]
    names = [name for name in equation.right.names if name not in parameters]
    if "x" in names and "x" not in candidates:  # it stands for the only x, chosen as for any model
        return source

    columns = dict.fromkeys(_column_of(name, table) for name in names)
    inputs = tuple(name for name in columns if name in candidates)
    if not inputs:
        raise table.error(
            f"model.formula uses no column as an input: its names are {listed(names) or 'none'}, "
            f"and the columns are {listed(table.names, NAMES_SHOWN)}. Spell one exactly, "
            "in backquotes if it is no plain word, or write x for the only x."
        )
    if y_name is None and len(inputs) == len(candidates):
        raise table.error(
            f"model.formula uses every column ({listed(inputs)}), so none is left to be y. "
            "Write only what y is equal to. If one of those names is a parameter, rename it."
        )
    return source._replace(x=inputs)
