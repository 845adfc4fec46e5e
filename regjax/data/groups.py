"""A table's rows, group by group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regjax.data.dataset import Dataset
from regjax.data.kinds import Kind
from regjax.data.labels import NO_GROUP, Names
from regjax.data.variables import Variable
from regjax.errors import InputError, listed
from regjax.numerics.arrays import Floats, Indices


class Grouped(NamedTuple):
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
    dates = [at for at, each in enumerate(_by_column(data.inputs)) if each.kind is Kind.DATE]
    if dates:
        firsts = np.full((len(names), len(dates)), np.inf)
        np.minimum.at(firsts, groups, data.x[:, dates])
        origins[:, dates] = np.nan_to_num(firsts, posinf=0.0)
        for at in dates:
            origins[:, at] = _by_column(data.inputs)[at].whole_microseconds(origins[:, at])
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
