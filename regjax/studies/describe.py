"""Descriptive statistics. Needs no JAX."""

import numpy as np

from regjax.config.groups import defaults, plain
from regjax.config.options import MAX_TERMS, checked
from regjax.config.settings import source
from regjax.data.cells import is_numeric, parse
from regjax.data.dataset import join_report, marked, sentinel_row
from regjax.data.load import load_table
from regjax.data.statistics import correlations, summarize_column
from regjax.errors import InputError, listed
from regjax.report.commands import versions
from regjax.results import Summary
from regjax.studies import Request


def describe(request: Request) -> Summary:
    reading, options = source(request.run_options), defaults("describe") | request.options
    ddof, percentiles, rank_of = (
        checked(key, options[key]) for key in ("ddof", "percentiles", "rank_of")
    )
    request.check()
    table = request.table or load_table(reading)
    y = None if reading.y is None else table.find(reading.y)
    every = reading.x in ((), ("all",))
    xs = (
        [c for c in table.columns if is_numeric(c, reading)]
        if every
        else [table.find(name) for name in reading.x]
    )
    columns = [column for column in xs if column is not y] + ([y] if y else [])
    if not 0 < len(columns) <= MAX_TERMS or not table.rows:
        raise InputError(
            f"There are {table.rows:,} rows and {len(columns):,} numeric columns, and describe takes from 1 to "
            f"{MAX_TERMS:,}. The columns are {listed(column.name for column in table.columns)}."
        )
    parsed = [parse(column, reading, "number") for column in columns]
    values = np.array([column.in_table(found.values) for column, found in zip(columns, parsed)])
    logged, names, notes = (
        marked(reading.log, "data.log", table, columns, y),
        [c.name for c in columns],
        list(table.notes),
    )
    for index, column in enumerate(columns):
        notes += parsed[index].notes
        if (row := sentinel_row(column, parsed[index])) is not None:
            code = f"{parsed[index].values[row]:.12g}"
            notes.append(
                f"{code} in {column.name} looks like a code for a missing value: set 'data.missing=[{code}]'."
            )
        if column in logged:
            if count := np.sum(values[index] <= 0):
                notes.append(
                    f"{count:,} values of {column.name} are not positive, and count as missing."
                )
            values[index], names[index] = (
                np.log(np.where(values[index] > 0, values[index], np.nan)),
                f"log({column.name})",
            )
    if every and (others := [column.name for column in table.columns if column not in columns]):
        notes.append(f"Not numeric: {listed(others)}.")
    with np.errstate(all="ignore"):
        stats = [
            {"column": name} | summarize_column(each, ddof, percentiles, rank_of)
            for name, each in zip(names, values)
        ]
        matrix = correlations(values)
    record = {
        "rows": table.rows,
        "ddof": ddof,
        "table": stats,
        "correlations": matrix,
        "join": join_report(table, columns, parsed),
        "notes": notes,
        "command": request.command,
        "versions": versions(),
        "settings": {
            key: value
            for key, value in options.items()
            if key != "data" or not (reading.path or request.table)
        },
    }
    return request.finish(Summary(plain(record), values))
