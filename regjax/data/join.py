"""Inner joins on a key."""

from collections import Counter
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from regjax.config.settings import Source
from regjax.data.cells import parse
from regjax.data.join_report import Match
from regjax.data.table import Column, Table, fold
from regjax.errors import InputError, listed


def _holds_whole_numbers(column: Column) -> bool:
    """And none is missing, or too long for an int64."""
    return (
        not column.cells.hasnans and column.cells.astype(str).str.fullmatch(r"-?[0-9]{1,18}").all()
    )


def _rows_by_key(column: Column, source: Source, whole: bool) -> pd.Series:
    """Each key's row. A row without a key matches nothing."""
    if whole:
        rows = pd.Series(np.arange(len(column.cells)), column.cells.to_numpy(np.int64))
    else:
        found = parse(column, source, "label")
        present = np.flatnonzero(~np.isnan(found.values))
        keys = pd.Index(found.levels, dtype=str).str.casefold().str.removesuffix(" 00:00:00")
        rows = pd.Series(present, keys[found.values[present].astype(int)])
    if rows.index.has_duplicates:
        row = rows[rows.index.duplicated()].iloc[0]
        raise column.error(
            row,
            column.cells.iloc[row],
            "is a duplicate key, which would multiply rows. Keep one row a key.",
        )
    return rows


def join(tables: list[Table], source: Source) -> Table:
    if len(source.key) not in (1, len(tables)):
        raise InputError(
            f"Joining {len(tables)} tables needs data.key: one column name, or one for each table."
        )
    keys = []
    for table, key in zip(tables, source.key * len(tables)):
        try:
            keys.append(table.find(key))
        except InputError as error:
            raise InputError(
                f"{table.columns[0].origin.label}: {error} data.key takes one name for each table."
            ) from None
    whole = all(map(_holds_whole_numbers, keys)) and not source.missing
    rows = [_rows_by_key(key, source, whole) for key in keys]
    shared = reduce(lambda a, b: a[a.isin(b)], (each.index for each in rows))
    if shared.empty:
        examples = listed(f"{key.origin.label} has {key.cells.iloc[0]}" for key in keys)
        raise InputError(f"No key is in every table: {examples}. Check data.key.")

    labels = [Path(key.origin.label).stem if not source.sheet else key.origin.label for key in keys]
    labels = [
        label if labels.count(label) == 1 else f"{label}{i + 1}" for i, label in enumerate(labels)
    ]
    kept = [[c for c in table.columns if c not in keys[1:]] for table in tables]
    uses = Counter(name for columns in kept for name in {fold(column.name) for column in columns})
    joined = Table([], len(shared), [note for table in tables for note in table.notes])
    for table, columns, label, each in zip(tables, kept, labels, rows):
        joined.matches.append(Match(label, table.rows, len(shared)))
        taken = each.loc[shared].to_numpy()
        for column in columns:
            name = f"{label}.{column.name}" if uses[fold(column.name)] > 1 else column.name
            joined.columns.append(
                Column(name, column.cells, replace(column.origin, label=label), taken)
            )
    return joined
