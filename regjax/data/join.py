"""Inner joins on a key."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from regjax.config.settings import Source
from regjax.data.cells import parse
from regjax.data.join_report import Match
from regjax.data.kinds import Kind
from regjax.data.table import Column, Table, fold
from regjax.errors import InputError, listed

_FITS_AN_INT64 = r"-?[0-9]{1,18}"


def _key_columns(tables: list[Table], source: Source) -> list[Column]:
    if len(source.key) not in (1, len(tables)):
        raise InputError(
            f"Joining {len(tables)} tables needs data.key: one column name, or one for each table."
        )
    names = source.key * len(tables) if len(source.key) == 1 else source.key
    keys = []
    for table, name in zip(tables, names):
        try:
            keys.append(table.find(name))
        except InputError as error:
            label = table.columns[0].origin.label
            raise InputError(f"{label}: {error} data.key takes one name for each table.") from None
    return keys


def _holds_whole_numbers(key: Column) -> bool:
    """And none is missing. Such keys are quicker to match as numbers."""
    cells = pd.Series(key.cells, copy=False)
    return not cells.hasnans and cells.astype(str).str.fullmatch(_FITS_AN_INT64).all()


def _rows_by_key(key: Column, source: Source, as_numbers: bool) -> pd.Series:
    """Each key's row. A row without a key matches nothing."""
    cells = pd.Series(key.cells, copy=False)
    if as_numbers:
        rows = pd.Series(np.arange(len(cells)), index=cells.to_numpy(np.int64))
    else:
        found = parse(key, source, Kind.LABEL)
        present = np.flatnonzero(~np.isnan(found.values))
        levels = pd.Index(found.levels, dtype=str).str.casefold().str.removesuffix(" 00:00:00")
        rows = pd.Series(present, index=levels[found.values[present].astype(int)])
    if rows.index.has_duplicates:
        row = rows[rows.index.duplicated()].iloc[0]
        problem = "is a duplicate key, which would multiply rows. Keep one row a key."
        raise key.error(row, cells.iloc[row], problem)
    return rows


def _shared_keys(rows_by_key: list[pd.Series], keys: list[Column]) -> pd.Index:
    """In the order of the first table."""
    shared = rows_by_key[0].index
    for rows in rows_by_key[1:]:
        shared = shared[shared.isin(rows.index)]
    if shared.empty:
        examples = listed(f"{key.origin.label} has {next(iter(key.cells))}" for key in keys)
        raise InputError(f"No key is in every table: {examples}. Check data.key.")
    return shared


def _table_labels(keys: list[Column], source: Source) -> list[str]:
    """Each file's stem or sheet's name, with its number if two are alike."""
    labels = [key.origin.label if source.sheet else Path(key.origin.label).stem for key in keys]
    return [
        label if labels.count(label) == 1 else f"{label}{number}"
        for number, label in enumerate(labels, 1)
    ]


def join(tables: list[Table], source: Source) -> Table:
    """The rows whose key is in every table. A name that two tables share becomes `table.name`."""
    keys = _key_columns(tables, source)
    as_numbers = all(map(_holds_whole_numbers, keys)) and not source.missing
    rows_by_key = [_rows_by_key(key, source, as_numbers) for key in keys]
    shared = _shared_keys(rows_by_key, keys)

    kept = [[column for column in table.columns if column not in keys[1:]] for table in tables]
    uses = Counter(name for own in kept for name in {fold(column.name) for column in own})
    columns = []
    matches = []
    for table, own, label, rows in zip(tables, kept, _table_labels(keys, source), rows_by_key):
        matches.append(Match(label, table.rows, len(shared)))
        taken = rows.loc[shared].to_numpy()
        for column in own:
            name = f"{label}.{column.name}" if uses[fold(column.name)] > 1 else column.name
            origin = replace(column.origin, label=label)
            columns.append(Column(name, column.cells, origin, joined=taken))
    notes = [note for table in tables for note in table.notes]
    return Table(columns, len(shared), notes, matches)
