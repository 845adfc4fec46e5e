"""Reads a sweep's table of runs to say which learning rates work and which settings are best.

Runs that differ only in their seeds are one *setting*, which its median run stands for. Settings
that differ only in their rate are one *line*, which its best setting stands for. All of this
follows from the table alone, so a loaded sweep gives the same answers as a new one.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_high
from typing import NamedTuple, TypeVar

from regjax.config.roles import Role, role_of
from regjax.records.fit import Options
from regjax.records.studies import RunRow
from regjax.status import Status

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

# The columns of held-out loss that may choose between models, in order of preference.
HELD_OUT_COLUMNS = ("cv_loss", "exact_loo_loss", "loo_loss")


def merit(status: Status, steps: int | None, gap: float) -> tuple[float, ...]:
    """Return a key that sorts the runs of one model from best to worst.

    Converged runs come first, by their steps. Unfinished and stalled runs follow, by their gap.
    Diverged runs come last, by how long they lasted: such a run is stopped as it blows up, so its
    gap says little.
    """
    gap = gap if math.isfinite(gap) else math.inf
    if status is Status.CONVERGED:
        return 0, steps or 0, gap
    return (2, -(steps or 0), gap) if status is Status.DIVERGED else (1, gap)


def effort(row: RunRow) -> int | None:
    """Return the steps that a run took to converge, or all its steps if it did not."""
    return row.steps_taken if row.converged_at is None else row.converged_at


def merit_of(row: RunRow) -> tuple[float, ...]:
    """Return a row's `merit`. A run whose model the data do not determine sorts last."""
    return (3,) if row.status is Status.UNDETERMINED else merit(row.status, effort(row), row.gap)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Collect the items that have the same key, in the order of their first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def values_of(label: Options, names: Iterable[str]) -> tuple[str, ...]:
    """Return these keys' values as text, to group by. Lists are unhashable, and True equals 1."""
    return tuple([str(label[name]) for name in names])


class Setting(NamedTuple):
    """The runs that differ only in their seeds."""

    positions: Sequence[int]  # in the table: of a run for each seed
    rows: Sequence[RunRow]
    position: int  # of the median run; of two, the worse
    row: RunRow

    @property
    def converges(self) -> bool:
        return self.row.status is Status.CONVERGED

    @property
    def has_fit(self) -> bool:
        return self.row.status not in (Status.DIVERGED, Status.UNDETERMINED)

    def median(self, column: str) -> float:
        """Return the median of a column over the runs that have a value there."""
        values = [value for row in self.rows if math.isfinite(value := getattr(row, column))]
        return median_high(values) if values else math.nan


def _setting(positions: list[int], table: Sequence[RunRow]) -> Setting:
    rows = [table[position] for position in positions]
    if len(rows) == 1:
        return Setting(positions, rows, positions[0], rows[0])
    trained = [each for each in positions if table[each].status is not Status.UNDETERMINED]
    in_order = sorted(trained or positions, key=lambda position: merit_of(table[position]))
    middle = in_order[len(in_order) // 2]
    return Setting(positions, rows, middle, table[middle])


@dataclass(frozen=True)
class RateLine:
    """The settings that differ only in their learning rate."""

    settings: Sequence[Setting]  # by rising rate
    rates: Sequence[float]

    @cached_property
    def _best(self) -> int:
        return min(range(len(self.rates)), key=lambda index: merit_of(self.settings[index].row))

    @property
    def best(self) -> Setting:
        return self.settings[self._best]

    @property
    def best_rate(self) -> float:
        return self.rates[self._best]

    @property
    def label(self) -> Options:
        return self.best.row.label

    @cached_property
    def working(self) -> tuple[float, float] | None:
        """The least and greatest rate of the unbroken range about the best one that converges."""
        if not self.best.converges:
            return None
        failed = [index for index, setting in enumerate(self.settings) if not setting.converges]
        below = max((index for index in failed if index < self._best), default=-1)
        above = min((index for index in failed if index > self._best), default=len(self.rates))
        return self.rates[below + 1], self.rates[above - 1]


@dataclass(frozen=True)
class Tuning:
    """A sweep's runs, arranged as lines of settings."""

    roles: Mapping[str, Role]  # of the swept keys, as they were typed
    lines: Sequence[RateLine]

    def names(self, *roles: Role) -> list[str]:
        """Return the swept keys that have any of these roles."""
        return [name for name, role in self.roles.items() if role in roles]

    @property
    def line_names(self) -> list[str]:
        """The swept keys that tell lines apart."""
        return self.names(Role.MODEL, Role.PROBLEM, Role.METHOD)

    @cached_property
    def settings(self) -> list[Setting]:
        return [setting for line in self.lines for setting in line.settings]

    @cached_property
    def seeds(self) -> int:
        return max(len(setting.rows) for setting in self.settings)

    @property
    def has_rates(self) -> bool:
        return any(len(line.rates) > 1 for line in self.lines)


def read_table(table: Sequence[RunRow], keys: Mapping[str, str], rates: Sequence[float]) -> Tuning:
    """Arrange a table's rows as settings and lines.

    `keys` has the full key for each swept name, and `rates` has the learning rate of each row.
    """
    roles = {name: role_of(key) for name, key in keys.items()}
    names = Tuning(roles, ()).line_names
    by_line = grouped(range(len(table)), lambda position: values_of(table[position].label, names))
    lines = []
    for positions in by_line.values():
        by_rate = grouped(positions, rates.__getitem__)
        rising = sorted(by_rate)
        lines.append(RateLine([_setting(by_rate[lr], table) for lr in rising], rising))
    return Tuning(roles, lines)


def deciding_column(columns: Sequence[str]) -> str | None:
    """Return the column of held-out loss that chooses between models, if the table has one."""
    return next((name for name in HELD_OUT_COLUMNS if name in columns), None)


def best_trained(settings: Iterable[Setting]) -> Setting:
    """Return the setting whose median run trained best, in the order of `merit`."""
    return min(settings, key=lambda setting: merit_of(setting.row))


def best_model(settings: Iterable[Setting], column: str) -> Setting | None:
    """Return the setting with the least held-out loss in this column, of those that have a fit."""
    scored = [each for each in settings if each.has_fit and math.isfinite(each.median(column))]
    return min(scored, key=lambda setting: setting.median(column), default=None)


def best_along(role: Role, settings: Sequence[Setting], columns: Sequence[str]) -> Setting | None:
    """Return the best of settings that differ in one key, which has this role.

    The best method converges in the fewest steps, and the best model has the least held-out loss.
    Few steps are no merit in a model or in a problem, so those are never best for that.
    """
    if role is Role.METHOD:
        fastest = best_trained(settings)
        return fastest if fastest.converges else None
    column = deciding_column(columns)
    return best_model(settings, column) if role is Role.MODEL and column else None
