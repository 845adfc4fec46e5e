"""Converts histories to and from tables: a fit's history.csv, and a sweep's histories.csv."""

import csv
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from regjax.models.names import distinct
from regjax.numerics.arrays import Floats
from regjax.records.fit import History, Options
from regjax.results import files
from regjax.results.formats.csv_file import Cells, NamedCells

_LEADING = ("step", "loss", "gap")
_TRAILING = ("rate", "gradient_norm", "test_loss")  # those that a history has


def _trailing(history: History) -> list[str]:
    return [name for name in _TRAILING if getattr(history, name) is not None]


def history_columns(history: History, terms: Sequence[str]) -> list[NamedCells]:
    """Lay out one run's history, with a column for each coefficient."""
    trailing = _trailing(history)
    names = [f"{term} coefficient" if term in _LEADING else term for term in terms]
    cells = [
        *(getattr(history, name) for name in _LEADING),
        *history.coefficients.T,
        *(getattr(history, name) for name in trailing),
    ]
    return list(zip(distinct([*_LEADING, *names, *trailing]), cells))


def _from_numbers(table: Floats, terms: int) -> History:
    step, loss, gap = table[:, : len(_LEADING)].T
    coefficients, trailing = np.split(table[:, len(_LEADING) :], [terms], axis=1)
    return History(step.astype(np.intp), loss, gap, coefficients, *trailing.T)


def _rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def _numbers(rows: Sequence[Sequence[str]], width: int) -> Floats:
    return np.array([[cell or "nan" for cell in row] for row in rows], float).reshape(-1, width)


def no_history(terms: int) -> History:
    """Return a history of no steps, for a fit that kept none."""
    return _from_numbers(np.empty((0, len(_LEADING) + terms)), terms)


def read_history(path: Path, terms: int) -> History:
    try:
        header, *rows = _rows(path)
        if not 0 <= len(header) - len(_LEADING) - terms <= len(_TRAILING):
            raise ValueError(f"it has {len(header)} columns")
        return _from_numbers(_numbers(rows, len(header)), terms)
    except (ValueError, csv.Error) as error:
        raise files.damaged(path, error) from None


def histories_columns(
    histories: Mapping[int, History], labels: Sequence[Options]
) -> list[NamedCells]:
    """Lay out many runs' histories: each run's row in the table, its swept values and curves."""
    lengths = [len(history.step) for history in histories.values()]
    runs = np.repeat(list(histories), lengths)
    trailing = {name for history in histories.values() for name in _trailing(history)}
    own = [*_LEADING, *(name for name in _TRAILING if name in trailing)]

    def swept(name: str) -> Cells:
        values = np.fromiter((label[name] for label in labels), object)
        return values[runs]

    def joined(name: str) -> Cells:
        curves = (getattr(history, name) for history in histories.values())
        filled = (np.full(n, np.nan) if each is None else each for n, each in zip(lengths, curves))
        return np.concatenate(list(filled))

    return [
        ("run", runs),
        *((f"{name} (swept)" if name in own else name, swept(name)) for name in labels[0]),
        *((name, joined(name)) for name in own),
    ]


def read_histories(path: Path, swept: int) -> dict[int, History]:
    """Read histories.csv, by the runs' positions. `swept` counts its columns of swept values."""
    try:
        header, *rows = _rows(path)
        width = len(header) - 1 - swept
        return {
            int(run): _from_numbers(_numbers([row[-width:] for row in own], width), terms=0)
            for run, own in groupby(rows, lambda row: row[0])
        }
    except (ValueError, csv.Error) as error:
        raise files.damaged(path, error) from None
