"""Sorts the rows of a dataset into groups."""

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
    """A dataset, and which of its rows each group has."""

    data: Dataset
    names: Names
    order: Indices  # the dataset's rows, sorted by group
    firsts: Indices  # where each group begins in that order
    counts: Indices  # how many rows each group has
    # Shape (groups, columns): what was subtracted from x, so that each group's dates count from its
    # own earliest. It is 0 for other columns.
    origins: Floats

    def dataset(self, group: int) -> Dataset:
        """Returns one group's rows as a dataset of their own."""
        own = self.data.subset(self.rows(group))
        return replace(own, inputs=from_origins(own.inputs, self.origins[group]))

    def rows(self, group: int) -> Indices:
        return self.order[self.firsts[group] :][: self.counts[group]]

    def padded_rows(self, groups: Indices, length: int) -> Indices:
        """Returns a (groups, length) array of row indices. A shorter group repeats its rows."""
        places = np.arange(length)
        if (self.counts[groups] != length).any():
            places = places % self.counts[groups, None]
        return self.order[self.firsts[groups, None] + places]


def group_rows(data: Dataset, names: Names, groups: Indices) -> Grouped:
    """Groups a dataset's rows. A row without a group is left out, and counted as missing.

    `groups` gives the group of each row of the table that the dataset was made from.
    """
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
    """Returns the variable that each column of x comes from."""
    return [variable for variable in inputs for _ in variable.names]


def _with_own_starts(data: Dataset) -> list[str]:
    """Returns the dataset's notes, reworded to say that dates count from each group's first."""
    dates = (variable for variable in data.inputs if variable.kind is Kind.DATE)
    own = {
        each.meaning: f"{each.name} is in {each.unit} since each group's first." for each in dates
    }
    return [own.get(note, note) for note in data.notes]


def from_origins(inputs: Sequence[Variable], origins: Floats) -> tuple[Variable, ...]:
    """Returns the variables of one group, whose dates count from its `origins`."""
    origin_of = dict(zip(_by_column(inputs), origins.tolist()))
    return tuple(variable.starting_at(origin_of[variable]) for variable in inputs)
