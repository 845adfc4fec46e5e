"""Which group each row belongs to: by its labels, or by the column that its y is in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regjax.arrays import Floats, Indices
from regjax.config.options import MAX_GROUPS
from regjax.config.settings import Source
from regjax.data.cells import is_numeric, label_of, missing_labels, parse
from regjax.data.dataset import Dataset, sentinel_notes
from regjax.data.kinds import Kind, distinct
from regjax.data.table import Column, Origin, Table
from regjax.data.variables import Variable
from regjax.data.weights import own_column
from regjax.errors import InputError, listed, unknown
from regjax.names import distinct as distinct_names

Label = str | int | float | bool  # which JSON can hold
NO_GROUP = -1
_SUGGESTED_AMONG = 2000  # names, beyond which the search for a near one takes too long


class UnknownGroup(InputError, KeyError):
    __str__ = ValueError.__str__  # a KeyError would put quotes around it


@dataclass(frozen=True)
class Names:
    """What the groups are called: for each column that tells them apart, every group's label."""

    columns: tuple[str, ...]
    labels: tuple[Sequence[Label], ...]

    def __len__(self) -> int:
        return len(self.labels[0])

    def key(self, group: int) -> Label | tuple[Label, ...]:
        own = tuple(labels[group] for labels in self.labels)
        return own if len(own) > 1 else own[0]

    def text(self, group: int) -> str:
        return ", ".join(str(labels[group]) for labels in self.labels)

    @cached_property
    def _positions(self) -> dict[tuple[str, ...], int]:
        spelled = zip(*(map(label_of, labels) for labels in self.labels))
        return {name: group for group, name in enumerate(spelled)}

    def position(self, name: object) -> int:
        """`NO_GROUP` if there is none of that name."""
        parts = name if isinstance(name, tuple | list) else (name,)
        return self._positions.get(tuple(label_of(_plain(part)) for part in parts), NO_GROUP)

    def unknown(self, name: object) -> InputError:
        known = [self.text(group) for group in range(min(len(self), _SUGGESTED_AMONG))]
        shown = ", ".join(known[:8]) if len(self.columns) == 1 else "; ".join(known[:4])
        choices = f"The {len(self):,} groups, by {listed(self.columns)}, begin with {shown}."
        typed = listed(name) if isinstance(name, tuple | list) else name
        return UnknownGroup(unknown("group", typed, known, choices))


def _plain(cell: object) -> Label:
    if isinstance(cell, np.generic) and cell.dtype.kind != "M":
        cell = float(str(cell)) if isinstance(cell, np.floating) else cell.item()
    if isinstance(cell, Label) and cell not in (np.inf, -np.inf):
        return cell
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    return str(cell).removesuffix(" 00:00:00")


def _numbered(values: Indices) -> tuple[Indices, Indices]:
    """Each value's position among the distinct ones, and those. Most come in runs, read once."""
    import pandas as pd

    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])
    codes, found = pd.factorize(values[firsts])
    return np.repeat(codes, np.diff(firsts, append=len(values))), found


def _read_labels(column: Column, source: Source) -> tuple[list[Label], Indices]:
    """The labels as they were first typed, and each row's position among them."""
    if (
        isinstance(column.cells.dtype, np.dtype)
        and column.cells.dtype.kind in "iu"
        and not source.missing
    ):
        codes, numbers = _numbered(np.asarray(column.cells))
        return numbers.tolist(), column.in_table(codes)
    is_narrow = column.cells.dtype.name.lower() in (
        "float32",
        "float16",
    )  # whose 0.1 is not float64's
    cells, codes = distinct(column.cells)
    cells = list(np.array(cells, column.cells.dtype.name.lower())) if is_narrow else cells
    labels = [cell if type(cell) is str else _plain(cell) for cell in cells]
    missing = missing_labels(source)
    firsts: dict[str, int] = {}
    same_as = [
        NO_GROUP if spelled in missing else firsts.setdefault(spelled, position)
        for position, spelled in enumerate(map(label_of, labels))
    ]
    return labels, column.in_table(np.array([*same_as, NO_GROUP])[codes])


def read_groups(columns: Sequence[Column], source: Source) -> tuple[Names, Indices]:
    """The groups in the order of their first rows, and each row's group, or `NO_GROUP`."""
    read = [_read_labels(column, source) for column in columns]
    is_labelled = np.all([codes != NO_GROUP for _, codes in read], axis=0)
    combined = np.zeros(np.count_nonzero(is_labelled), int)
    for labels, codes in read:
        combined, found = _numbered(combined * len(labels) + codes[is_labelled])
    if len(found) > MAX_GROUPS:
        raise InputError(
            f"by gives {len(found):,} groups, more than the limit of {MAX_GROUPS:,}. "
            "Name a column of labels, not of measurements."
        )
    groups, rows = np.full(len(is_labelled), NO_GROUP), np.zeros(len(found), int)
    groups[is_labelled], rows[combined] = combined, np.flatnonzero(is_labelled)
    own = tuple([labels[code] for code in codes[rows].tolist()] for labels, codes in read)
    return Names(tuple(column.name for column in columns), own), groups


class Grouped(NamedTuple):
    """A table's rows, group by group."""

    data: Dataset
    names: Names
    order: Indices  # of the dataset's rows
    firsts: Indices  # where each group begins in that order
    counts: Indices
    origins: Floats  # (groups, columns): what was taken from x, so that dates start at each's first

    def dataset(self, group: int) -> Dataset:
        own = self.data.subset(self.rows(group))
        return replace(own, inputs=from_origins(own.inputs, self.origins[group]))

    def rows(self, group: int) -> Indices:
        return self.order[self.firsts[group] :][: self.counts[group]]

    def padded_rows(self, groups: Indices, length: int) -> Indices:
        """Each group's rows, which begin again as often as the length needs."""
        places = np.arange(length)
        if (self.counts[groups] != length).any():
            places = places % self.counts[groups, None]
        return self.order[self.firsts[groups, None] + places]


def group_rows(data: Dataset, names: Names, groups: Indices) -> Grouped:
    """`groups` has an entry for each row of the table. A row that lacks one counts as missing."""
    groups = groups[data.rows]
    if unlabelled := np.count_nonzero(groups == NO_GROUP):
        if unlabelled == len(groups):
            raise InputError(f"Too few rows: none has a label in {listed(names.columns)}.")
        counts = data.counts | {"missing": data.counts["missing"] + int(unlabelled)}
        data = replace(data.subset(np.flatnonzero(groups != NO_GROUP)), counts=counts)
        groups = groups[groups != NO_GROUP]
    sizes = np.bincount(groups, minlength=len(names))
    order, origins = np.argsort(groups, kind="stable"), np.zeros((len(names), data.x.shape[1]))
    if dates := [
        column for column, each in enumerate(_by_column(data.inputs)) if each.kind is Kind.DATE
    ]:
        firsts = np.full((len(names), len(dates)), np.inf)
        np.minimum.at(firsts, groups, data.x[:, dates])
        origins[:, dates] = np.nan_to_num(firsts, posinf=0.0)
        data = replace(data, x=data.x - origins[groups], notes=_with_own_starts(data))
    return Grouped(data, names, order, sizes.cumsum() - sizes, sizes, origins)


def _by_column(inputs: Sequence[Variable]) -> list[Variable]:
    return [variable for variable in inputs for _ in variable.names]


def _with_own_starts(data: Dataset) -> list[str]:
    dates = (variable for variable in data.inputs if variable.kind is Kind.DATE)
    own = {
        each.meaning: f"{each.name} is in {each.unit} since each group's first." for each in dates
    }
    return [own.get(note, note) for note in data.notes]


def from_origins(inputs: Sequence[Variable], origins: Floats) -> tuple[Variable, ...]:
    """The inputs as one group has them."""
    of_each = dict(zip(_by_column(inputs), origins.tolist()))
    return tuple(variable.starting_at(of_each[variable]) for variable in inputs)


def y_columns(table: Table, source: Source, asked: object, taken: Sequence[Column]) -> list[Column]:
    """Those in a list; or for `all`, every numeric column that has no other use."""
    if isinstance(asked, tuple):
        columns = list(dict.fromkeys(table.find(name) for name in asked))
        if clash := [column.name for column in columns if column in taken]:
            raise InputError(f"'{clash[0]}' is in data.y, but it is an x or a label too.")
    else:
        taken = [*taken, *filter(None, [own_column(table, source)])]
        spare = (column for column in table.columns if column not in taken)
        columns = [each for each in spare if is_numeric(each, source) or _is_empty(each, source)]
    if not columns:
        raise table.error("No numeric column is left to be a y.")
    return columns


def _is_empty(column: Column, source: Source) -> bool:
    return bool(column.name) and set(map(label_of, distinct(column.cells).cells)) <= missing_labels(
        source
    )


def stack_columns(table: Table, source: Source, ys: Sequence[Column]) -> Table:
    """The table again for each of these columns, with two more at its end: that one's name, and it.

    Each is read by itself, so that an error names its cell.
    """
    parsed = [parse(column, source, Kind.NUMBER) for column in ys]
    notes = list(table.notes)
    for column, found in zip(ys, parsed):
        notes += [*found.notes, *sentinel_notes(column, found, source)]
    values = np.concatenate([column.in_table(found.values) for column, found in zip(ys, parsed)])
    owners, rows = np.divmod(np.arange(len(values)), table.rows)
    columns = [
        replace(each, joined=rows if each.joined is None else each.joined[rows])
        for each in table.columns
    ]
    *_, label_name, y_name = distinct_names([*table.names, "column", "y"])
    labels = np.array(distinct_names([column.name for column in ys]), object)
    origin = Origin(locate=lambda cell: f"row {rows[cell] + 1} of {labels[owners[cell]]}")
    columns += [Column(label_name, labels, joined=owners), Column(y_name, values, origin)]
    return Table(columns, len(values), notes)
