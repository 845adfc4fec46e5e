"""Reads the labels that name groups, and finds the group of each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regjax.config.options import MAX_GROUPS
from regjax.config.settings import Source
from regjax.data.cells import missing_labels
from regjax.data.kinds import distinct
from regjax.data.spelling import Matcher, label_of, unpadded
from regjax.data.table import Column
from regjax.errors import InputError, listed, unknown
from regjax.numerics.arrays import Indices

Label = str | int | float | bool  # the types that JSON can hold
NO_GROUP = -1  # the group of a row that has no label
_SUGGESTED_AMONG = 2000  # the most names to search for a near match, since more take too long


class UnknownGroup(InputError, KeyError):
    __str__ = ValueError.__str__  # a KeyError would put quotes around it


@dataclass(frozen=True)
class Names:
    """The names of the groups. For each of `columns`, `labels` holds every group's label."""

    columns: tuple[str, ...]
    labels: tuple[Sequence[Label], ...]

    def __len__(self) -> int:
        return len(self.labels[0])

    def key(self, group: int) -> Label | tuple[Label, ...]:
        """Returns a group's label, or a tuple of them if there are several columns."""
        own = tuple(labels[group] for labels in self.labels)
        return own if len(own) > 1 else own[0]

    def text(self, group: int) -> str:
        return ", ".join(str(labels[group]) for labels in self.labels)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(zip(*(map(label_of, labels) for labels in self.labels)), [unpadded])

    def position(self, name: object) -> int:
        """Returns the index of the group with this name, or `NO_GROUP` if none or several match."""
        parts = name if isinstance(name, tuple | list) else (name,)
        found = self._matcher.matches(*(label_of(_as_label(part)) for part in parts))
        return found[0] if len(found) == 1 else NO_GROUP

    def unknown(self, name: object) -> InputError:
        """Makes the error for a name that no group has."""
        known = [self.text(group) for group in range(min(len(self), _SUGGESTED_AMONG))]
        shown = ", ".join(known[:8]) if len(self.columns) == 1 else "; ".join(known[:4])
        choices = f"The {len(self):,} groups, by {listed(self.columns)}, begin with {shown}."
        typed = listed(name) if isinstance(name, tuple | list) else name
        return UnknownGroup(unknown("group", typed, known, choices))


def _as_label(cell: object) -> Label:
    """Converts a cell to a label that JSON can hold. A date becomes text."""
    if isinstance(cell, np.generic) and cell.dtype.kind != "M":
        cell = float(str(cell)) if isinstance(cell, np.floating) else cell.item()
    if isinstance(cell, Label) and cell not in (np.inf, -np.inf):
        return cell
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    return str(cell).removesuffix(" 00:00:00")


def _factorize(values: Indices) -> tuple[Indices, Indices]:
    """Returns each value's index among the distinct values, and those in order of appearance.

    Equal values mostly come in runs, so only the first of each run is looked up.
    """
    import pandas as pd

    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])
    codes, found = pd.factorize(values[firsts])
    return np.repeat(codes, np.diff(firsts, append=len(values))), found


def _read_group_labels(column: Column, source: Source) -> tuple[list[Label], Indices]:
    """Returns a column's labels, and each row's index among them or `NO_GROUP`.

    Cells that spell the same label all point to the first of them.
    """
    dtype = column.cells.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iu" and not source.missing:
        codes, numbers = _factorize(np.asarray(column.cells))
        return numbers.tolist(), column.in_table(codes)
    cells, codes = distinct(column.cells)
    if dtype.name.lower() in ("float32", "float16"):  # as a float64, its 0.1 is 0.10000000149
        cells = list(np.array(cells, dtype.name.lower()))
    labels = [cell if type(cell) is str else _as_label(cell) for cell in cells]
    spellings = [label_of(label) for label in labels]
    missing = missing_labels(spellings, source)
    firsts: dict[str, int] = {}
    same_as = [
        NO_GROUP if spelled in missing else firsts.setdefault(spelled, position)
        for position, spelled in enumerate(spellings)
    ]
    return labels, column.in_table(np.array([*same_as, NO_GROUP])[codes])


def read_groups(columns: Sequence[Column], source: Source) -> tuple[Names, Indices]:
    """Returns the groups' names, and each row's group or `NO_GROUP`.

    A group is one combination of the columns' labels. Groups are in the order of their first rows.
    """
    read = [_read_group_labels(column, source) for column in columns]
    is_labelled = np.all([codes != NO_GROUP for _, codes in read], axis=0)
    combined = np.zeros(np.count_nonzero(is_labelled), int)
    for labels, codes in read:
        combined, found = _factorize(combined * len(labels) + codes[is_labelled])
    if len(found) > MAX_GROUPS:
        raise InputError(
            f"by gives {len(found):,} groups, more than the limit of {MAX_GROUPS:,}. "
            "Name a column of labels, not of measurements."
        )
    groups = np.full(len(is_labelled), NO_GROUP)
    groups[is_labelled] = combined
    any_row = np.zeros(len(found), int)  # one row of each group, to take its labels from
    any_row[combined] = np.flatnonzero(is_labelled)
    own = tuple([labels[code] for code in codes[any_row].tolist()] for labels, codes in read)
    return Names(tuple(column.name for column in columns), own), groups
