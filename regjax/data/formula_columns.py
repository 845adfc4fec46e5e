"""Decides which names in a model's formula are columns, and refuses those that are in doubt."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from regjax.config.settings import Source
from regjax.data.dataset import Dataset, make_dataset
from regjax.data.kinds import Kind
from regjax.data.table import NAMES_SHOWN, Column, Table, fold
from regjax.data.variables import Variable
from regjax.data.weights import own_column
from regjax.errors import InputError, listed, unknown
from regjax.models.formula import CONSTANTS, Equation, Formula


def _with_target(table: Table, source: Source, left: str | None) -> Source:
    """Sets y to the column named before the formula's =. A name that is no column is ignored."""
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
    """Returns the column of an indicator such as group[B]. Any other name is returned as it is."""
    if name in table.names or not (name.endswith("]") and "[" in name):
        return name
    if owners := [column for column in table.names if name.startswith(f"{column}[")]:
        return max(owners, key=len)
    before, _, inside = name[:-1].partition("[")
    if inside in table.names:
        raise InputError(
            f"In model.formula, {name} asks for a parameter for each level of '{inside}', which "
            f"is not supported. Fit each level by itself with by={inside}, or use the indicators "
            f"of its levels, as in ({before} + d*{inside}[LEVEL])."
        )
    choices = f"The columns are {listed(table.names, NAMES_SHOWN)}."
    raise InputError(
        f"In model.formula, {name} must be a column, or the indicator of a level as in "
        f"group[B]. {unknown('column', before, table.names, choices)}"
    )


def named_columns(table: Table, formula: Formula, parameters: Collection[str]) -> list[str]:
    """Returns the names of the columns that a formula uses, directly or by their indicators.

    A name must match to the letter, since k and K are commonly different things.
    """
    owners = [(name, _column_of(name, table)) for name in formula.among(table.names).names]
    used = (owner for name, owner in owners if owner in table.names and name not in parameters)
    return list(dict.fromkeys(used))


def _with_inputs(
    table: Table, source: Source, formula: Formula, parameters: Collection[str]
) -> Source:
    """Sets the x columns to those that the formula names, unless data.x has chosen them."""
    named = named_columns(table, formula, parameters)
    if source.x and source.x != ("all",):
        return source

    y_name = table.target if source.y is None else source.y
    no_inputs = (None if y_name is None else table.find(y_name), own_column(table, source))
    candidates = [column.name for column in table.unreserved if column not in no_inputs]
    names = [name for name in formula.names if name not in parameters]
    if "x" in names and "x" not in candidates:  # it stands for the only x, chosen as for any model
        return source

    inputs = tuple(name for name in named if name in candidates)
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


def _with_first_level(data: Dataset, variable: Variable, names: Collection[str]) -> Dataset:
    """Gives the first level of a text column an indicator, if the formula's `names` include it.

    A level that is not among them becomes the baseline instead.
    """
    levels = variable.levels
    left_out = [level for level in levels if f"{variable.name}[{level}]" not in names]
    if levels[0] in left_out:
        return data
    indicated = [level for level in levels if level not in left_out[:1]]
    changed = replace(variable, levels=(*left_out[:1], *indicated), baseline=bool(left_out))

    start = data.names.index(variable.names[0])
    before, others, after = np.split(data.x.T, [start, start + len(variable.names)])
    by_level = dict(zip(levels, [1 - others.sum(axis=0), *others]))
    notes = [changed.meaning if note == variable.meaning else note for note in data.notes]
    return replace(
        data,
        x=np.vstack([*before, *(by_level[level] for level in indicated), *after]).T,
        inputs=tuple(changed if each is variable else each for each in data.inputs),
        notes=[note for note in notes if note],
    )


def _no_indicator(name: str, column: str, data: Dataset) -> InputError:
    """Makes the error for a name such as group[B] that is not among the data's indicators."""
    variable = next((each for each in data.inputs if each.name == column), None)
    if variable is None:
        problem = f"'{column}' is not among the x columns. Name it in data.x, and write no bare x."
    elif variable.kind is not Kind.LABEL:
        problem = f"'{column}' holds {variable.kind}s. For labels, set data.categorical={column}."
    else:
        choices = f"Those in the rows used are {listed(variable.levels)}."
        problem = str(unknown("level", name[len(column) + 1 : -1], variable.levels, choices))
    return InputError(f"In model.formula, {name} is no indicator of a level: {problem}")


def _may_mean(name: str, column: Column, formula: Formula) -> bool:
    """Whether a name that is not this column's could have been meant for it."""
    joined = f"{column.origin.label}."
    spellings = (column.name, joined + column.name, column.name.removeprefix(joined))
    if len(name) > 1 and fold(name) in map(fold, spellings):
        return True
    is_unquoted = column.name in re.sub("`[^`]*`", "", formula.text)
    is_part = is_unquoted and name in re.findall(r"[\w.]+", column.name)
    return is_part or (column.name == f"log({name})" and f"`{column.name}`" not in formula.text)


def _doubt(name: str, table: Table, data: Dataset, formula: Formula) -> str | None:
    """Says why a name that is no input may not be meant as a parameter, and what to do about it."""
    if name == data.target.name:
        return "which is what it must predict. Write only what it is equal to."
    if name in table.names:
        return (
            f"which is a column, but not one that it takes as an input here. The x columns are "
            f"{listed(data.names)}. To use it, name it in data.x, and write no bare x."
        )
    for column in table.columns:
        if _may_mean(name, column, formula):
            return f"which is not the column '{column.name}'. For that, write `{column.name}`."
    if fold(name) in CONSTANTS and len(name) > 1:
        return "which is not the constant. For that, write pi."
    if name in ("e", "exp") and name in formula.bases:
        return "which is not Euler's number. For a power of that, write exp(...)."
    return None


def _refuse_doubtful_names(
    table: Table, data: Dataset, formula: Formula, parameters: Collection[str]
) -> None:
    """Refuses a name that would be fitted as a parameter but may have been meant otherwise."""
    inputs = {*data.names, *(each.name for each in data.inputs if each.kind is not Kind.LABEL)}
    if "x" in formula.names and "x" not in (*inputs, *table.names):
        inputs = {"x"}  # it stands for the only x, which then has no other name
    for name in formula.names:
        if name in inputs:
            continue
        if (column := _column_of(name, table)) != name:
            raise _no_indicator(name, column, data)
        if name not in parameters and (doubt := _doubt(name, table, data, formula)):
            other = f"If it is a parameter, rename it or give 'init={{{name}:null}}'."
            if name in CONSTANTS:
                other = "For the constant, write acos(-1)."
            raise InputError(f"model.formula uses {name}, {doubt} {other}")


def formula_dataset(
    table: Table, source: Source, equation: Equation, parameters: Collection[str]
) -> Dataset:
    """Builds the dataset that a formula is fitted to.

    `parameters` are the names that are known to be parameters and not columns.
    """
    formula = equation.right.among(table.names)
    source = _with_inputs(table, _with_target(table, source, equation.left), formula, parameters)
    data = make_dataset(table, source)
    for variable in data.inputs:
        if variable.kind is Kind.LABEL:
            data = _with_first_level(data, variable, formula.names)
    _refuse_doubtful_names(table, data, formula, parameters)
    return data
