"""A sweep's table, read as the answer to its question: which settings work, and which is best.

Runs that differ only in their seeds are one *setting*, which its median run stands for. Settings
that differ only in their rate are one *line*, which its best setting stands for.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from statistics import median_high
from typing import NamedTuple, TypeVar

from regjax.records.fit import Options, RunRow
from regjax.report.layout import number
from regjax.status import Status

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

_CHOSEN_COLUMNS = ("data.x", "data.log", "data.categorical")


class Role(Enum):
    """What a swept key changes."""

    RATE = auto()
    SEED = auto()
    MODEL = auto()
    PROBLEM = auto()  # the loss or the rows, so that its runs are no rivals
    METHOD = auto()


def role_of(key: str) -> Role:
    group = key.partition(".")[0]
    if key == "lr":
        return Role.RATE
    if key in ("seed", "data.seed"):
        return Role.SEED
    if (
        group in ("model", "penalty", "l2", "bounds", "fixed", "experiment")
        or key in _CHOSEN_COLUMNS
    ):
        return Role.MODEL  # an experiment may set anything
    return Role.PROBLEM if group in ("loss", "data", "test_size", "outliers") else Role.METHOD


def merit(status: Status, steps: int | None, gap: float) -> tuple[float, ...]:
    """Within one model: converged in the fewest steps, or else the least gap. Less is better.

    A run that diverges is stopped as it blows up, so its gap says less than how long it lasted.
    """
    gap = gap if math.isfinite(gap) else math.inf
    if status is Status.CONVERGED:
        return 0, steps or 0, gap
    return (2, -(steps or 0), gap) if status is Status.DIVERGED else (1, gap)


def effort(row: RunRow) -> int | None:
    """The steps that it took to converge, or that it took in vain."""
    return row.steps_taken if row.converged_at is None else row.converged_at


def merit_of(row: RunRow) -> tuple[float, ...]:
    return (3,) if row.status is Status.UNDETERMINED else merit(row.status, effort(row), row.gap)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def values_of(label: Options, names: Iterable[str]) -> tuple[str, ...]:
    """As a key to group by. Lists cannot be one, and True would equal 1."""
    return tuple([str(label[name]) for name in names])


def _item_text(item: object) -> str:
    return "null" if item is None else value_text(item)


def value_text(value: object) -> str:
    """A swept value, much as it is typed."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_item_text, value))}]"
    if isinstance(value, dict):
        pairs = (f"{key}:{_item_text(item)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int) else number(value, 4)


def describe(label: Options, names: Iterable[str] | None = None) -> str:
    """A key without a value is named only if nothing else is, as for batch_size=null."""
    names = list(label if names is None else names)
    given = [f"{name}={value_text(label[name])}" for name in names if label[name] is not None]
    return " ".join(given or [f"{name}=null" for name in names])


class Setting(NamedTuple):
    positions: Sequence[int]  # in the table: of a run for each seed
    rows: Sequence[RunRow]
    position: int  # of the median run; of two, the worse
    row: RunRow

    @property
    def converges(self) -> bool:
        return self.row.status is Status.CONVERGED

    def median(self, column: str) -> float:
        """Over the runs that have a value there."""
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
        """The unbroken range of rates about the best at which it converges."""
        if not self.best.converges:
            return None
        failed = [index for index, setting in enumerate(self.settings) if not setting.converges]
        below = max((index for index in failed if index < self._best), default=-1)
        above = min((index for index in failed if index > self._best), default=len(self.rates))
        return self.rates[below + 1], self.rates[above - 1]


@dataclass(frozen=True)
class Tuning:
    roles: Mapping[str, Role]  # of the swept keys, as they were typed
    lines: Sequence[RateLine]

    def names(self, *roles: Role) -> list[str]:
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
    """`keys` has the full key for each swept name, and `rates` the rate of each row."""
    roles = {name: role_of(key) for name, key in keys.items()}
    names = Tuning(roles, ()).line_names
    by_line = grouped(range(len(table)), lambda position: values_of(table[position].label, names))
    lines = []
    for positions in by_line.values():
        by_rate = grouped(positions, rates.__getitem__)
        rising = sorted(by_rate)
        lines.append(RateLine([_setting(by_rate[lr], table) for lr in rising], rising))
    return Tuning(roles, lines)


def tuning_rows(tuning: Tuning, columns: Sequence[str]) -> list[dict[str, object]]:
    """A row for each line. `columns` are those of the table of runs."""
    scores = [name for name in columns if name.endswith(("_loss", "_se"))]
    rows: list[dict[str, object]] = []
    for line in tuning.lines:
        best = line.best
        lr_min, lr_max = line.working or (None, None)
        own = {
            "best_lr": line.best_rate,
            "lr_min": lr_min,
            "lr_max": lr_max,
            "rates_converged": sum(setting.converges for setting in line.settings),
            "status": str(best.row.status),
            "steps_to_converge": effort(best.row) if best.converges else None,
            "gap": best.row.gap,
        }
        swept = {name: line.label[name] for name in tuning.line_names}
        rows.append(swept | own | {name: best.median(name) for name in scores})
    return rows
