"""Joins tables on a key, keeping the rows whose key is in all of them."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from regjax.config.settings import Source
from regjax.data.cells import parse
from regjax.data.join_report import Match
from regjax.data.kinds import NULLS, Kind
from regjax.data.spelling import Matcher, caseless, unpadded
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


def _whole_numbers(key: Column) -> pd.Series | None:
    """Maps each key to its row if the keys are distinct whole numbers, which match quickly."""
    cells = pd.Series(key.cells, copy=False)
    if cells.hasnans or not cells.astype(str).str.fullmatch(_FITS_AN_INT64).all():
        return None
    rows = pd.Series(np.arange(len(cells)), index=cells.to_numpy(np.int64))
    return None if rows.index.has_duplicates else rows


def _duplicate_error(key: Column, row: int) -> InputError:
    problem = "is a duplicate key, which would multiply rows. Keep one row a key."
    return key.error(row, np.asarray(key.cells)[row], problem)


def _labels(key: Column, source: Source) -> pd.Series:
    """Maps each key, read as a label, to its row. A row without a key matches nothing."""
    found = parse(key, source, Kind.LABEL)
    present = np.flatnonzero(~np.isnan(found.values))
    levels = pd.Index(found.levels, dtype=str)
    rows = pd.Series(present, index=levels[found.values[present].astype(int)])
    rows = rows[~rows.index.isin(NULLS)]
    if rows.index.has_duplicates:
        raise _duplicate_error(key, rows[rows.index.duplicated()].iloc[0])
    return rows


def _respelled(rows: pd.Series, key: Column, first_rows: pd.Series, first: Column) -> pd.Series:
    """Maps the first table's keys to the matching rows of another table.

    A key with no exact match may match one that differs only in padding zeros or in case.
    """
    is_exact = rows.index.isin(first_rows.index)
    spare = first_rows[~first_rows.index.isin(rows.index)]
    matcher = Matcher(zip(spare.index), [unpadded, caseless])
    loose: dict[str, int] = {}
    for label, row in rows[~is_exact].items():
        found = matcher.matches(label)
        if len(found) > 1:
            raise _duplicate_error(first, spare.iloc[found[1]])
        if found and loose.setdefault(spare.index[found[0]], row) != row:
            raise _duplicate_error(key, row)
    return pd.concat([rows[is_exact], pd.Series(loose)]) if loose else rows[is_exact]


def _rows_by_key(keys: list[Column], source: Source) -> list[pd.Series]:
    """Returns for each table a map from key to row, with keys as the first table spells them."""
    numbered = [] if source.missing else [_whole_numbers(key) for key in keys]
    if numbered and all(rows is not None for rows in numbered):
        return numbered
    first_rows, *others = (_labels(key, source) for key in keys)
    respelled = (_respelled(rows, key, first_rows, keys[0]) for rows, key in zip(others, keys[1:]))
    return [first_rows, *respelled]


def _shared_keys(rows_by_key: list[pd.Series], keys: list[Column]) -> pd.Index:
    """Returns the keys that are in every table, in the order of the first."""
    shared = rows_by_key[0].index
    for rows in rows_by_key[1:]:
        shared = shared[shared.isin(rows.index)]
    if shared.empty:
        examples = listed(f"{key.origin.label} has {next(iter(key.cells))}" for key in keys)
        raise InputError(f"No key is in every table: {examples}. Check data.key.")
    return shared


def _table_labels(keys: list[Column], source: Source) -> list[str]:
    """Names each table by its file's stem or its sheet, with a number if two are alike."""
    labels = [key.origin.label if source.sheet else Path(key.origin.label).stem for key in keys]
    return [
        label if labels.count(label) == 1 else f"{label}{number}"
        for number, label in enumerate(labels, 1)
    ]


def join(tables: list[Table], source: Source) -> Table:
    """Makes the inner join on data.key. A column name that tables share becomes `table.name`."""
    keys = _key_columns(tables, source)
    rows_by_key = _rows_by_key(keys, source)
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
            columns.append(replace(column, name=name, origin=origin, joined=taken))
    notes = [note for table in tables for note in table.notes]
    has_other_lines = any(table.has_other_lines for table in tables)
    return Table(columns, len(shared), notes, matches, has_other_lines=has_other_lines)
