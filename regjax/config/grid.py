"""Expands swept options into distinct, validated runs."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from regjax.config.groups import is_config_file, plain
from regjax.config.kinds import is_list
from regjax.config.options import GROUPS, MAX_RUNS, checked
from regjax.config.settings import Options, Settings, as_options, group_keys, refuse_unused
from regjax.errors import InputError

Label = dict[str, object]  # a run's swept values, by the names of their axes

# A log range is rounded to this many digits, which turns 0.09999999999999999 into 0.1.
_RANGE_DIGITS = 12


class Axis(NamedTuple):
    """One dimension of a sweep: an option, or a list of experiments, and the values to try."""

    name: str  # the option's name, as it was typed
    key: str | None  # its full key; None if each value is an experiment's (label, options) pair
    values: Sequence[Any]
    inner: Sequence[tuple[str, str]] = ()  # for such pairs, the name and key of each column


class Derived(NamedTuple):
    """Options whose values follow from those of some axes, as data.seed=${seed} does."""

    axes: Sequence[int]  # the positions of those axes
    options: Sequence[Options]  # for each combination of their values; the last axis runs fastest

    def at(self, axes: Sequence[Axis], indices: Sequence[int]) -> Options:
        """Returns the derived options at the point that has these indices on the axes."""
        combination = 0
        for position in self.axes:
            combination = combination * len(axes[position].values) + indices[position]
        return self.options[combination]


NOTHING_DERIVED = Derived((), ({},))


class GridPoint(NamedTuple):
    """One combination of the axes' values."""

    options: Options
    label: Label


def log_range(text: str) -> list[float]:
    """Returns the COUNT geometrically spaced values of log:FROM:TO:COUNT."""
    refusal = InputError(
        f"'{text}' must be log:FROM:TO:COUNT, "
        f"with FROM and TO above 0 and a COUNT from 1 to {MAX_RUNS:,}."
    )
    try:
        _, typed_first, typed_last, typed_count = text.split(":")
        first = float(typed_first)
        last = float(typed_last)
        count = int(typed_count)
    except ValueError:
        raise refusal from None
    if not (0 < first < math.inf and 0 < last < math.inf and 1 <= count <= MAX_RUNS):
        raise refusal
    return [float(f"{value:.{_RANGE_DIGITS}g}") for value in np.geomspace(first, last, count)]


def is_log_range(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and value.startswith("log:")


def is_axis(value: object) -> bool:
    return is_list(value) or is_log_range(value)


def spread_out(values: object) -> list[Any]:
    """Returns the values of an axis as a list, with each log range written out."""
    spread: list[object] = []
    for value in values if is_list(values) else [values]:
        if is_log_range(value):
            spread += log_range(value)
        else:
            spread.append(value)
    return spread


def with_inner(axes: Sequence[Axis]) -> list[Axis]:
    """Returns an axis for each swept column of the results table.

    An axis of experiments is replaced by its inner columns, as axes with no values.
    """
    columns = []
    for axis in axes:
        columns += [axis] if axis.key else [Axis(name, key, ()) for name, key in axis.inner]
    return columns


def check_size(axes: Sequence[Axis]) -> None:
    """Refuses an empty axis, and a grid with too many runs."""
    for axis in axes:
        if not len(axis.values):
            raise InputError(f"{axis.name} has no values to try.")
    if math.prod(len(axis.values) for axis in axes) > MAX_RUNS:
        raise InputError(
            f"The grid has more than the limit of {MAX_RUNS:,} runs. Sweep fewer values."
        )


def all_indices(axes: Sequence[Axis]) -> "product[tuple[int, ...]]":
    """Yields the index on each axis for every point of the grid. The last axis runs fastest."""
    return product(*(range(len(axis.values)) for axis in axes))


def _function_label(axis: Axis, index: int) -> str:
    """Labels a swept function by its name, plus a number if an earlier one has that name."""
    function = axis.values[index]
    namesakes = list(dict.fromkeys(each for each in axis.values if plain(each) == plain(function)))
    place = namesakes.index(function) + 1
    return plain(function) if place == 1 else f"{plain(function)} ({place})"


def _file_label(axis: Axis, file: object) -> str:
    """Labels a swept config file by its stem, or by its path if another has that stem too."""
    name = Path(str(file)).stem
    namesakes = {str(each) for each in axis.values if Path(str(each)).stem == name}
    return name if len(namesakes) == 1 else str(file)


def grid_point(
    options: Options, axes: Sequence[Axis], indices: Sequence[int], derived: Options
) -> GridPoint:
    """Returns the options and the label of the point that has these indices on the axes.

    Derived values override swept ones, which override an experiment's, which override `options`.
    """
    bundled: dict[str, object] = {}
    swept = {}
    label: Label = {}
    for axis, index in zip(axes, indices):
        if axis.key is None:
            chosen, bundle = axis.values[index]
            label |= chosen
            bundled |= bundle
            continue
        value = derived.get(axis.key, axis.values[index])
        swept[axis.key] = value
        label[axis.name] = _function_label(axis, index) if callable(value) else plain(value)
        if axis.key in GROUPS and is_config_file(value):
            label[axis.name] = _file_label(axis, value)
    return GridPoint({**options, **bundled, **swept, **derived}, label)


def _inner_label(key: str, options: Options, run: Settings) -> object:
    """Returns a run's value of a key that some experiment sweeps, even if its own does not."""
    if key in GROUPS:
        return run.choice(key).name
    return plain(options[key]) if key in options else as_options(run).get(key)


def _rate_axis(axes: Sequence[Axis], derived: Derived) -> int | None:
    """Returns the position of the learning rate's axis, if no other option depends on it.

    It is None too if the rates include auto, which depends on the optimizer.
    """
    for position, axis in enumerate(axes):
        if axis.key == "lr" and "auto" not in map(str, axis.values):
            return None if position in derived.axes else position
    return None


def expand(
    options: Options,
    axes: Sequence[Axis],
    derived: Derived,
    resolve: Callable[[Options, set[str]], Settings],
) -> tuple[list[Settings], list[Label]]:
    """Returns the settings of each distinct run in the grid, and a label of its swept values.

    A label has None for a setting that does not apply to the run, such as the degree of a line.
    A run that two experiments share is listed for each, so that each has its whole sweep.
    """
    check_size(axes)
    given = group_keys(options)
    used: set[str] = set()
    columns = with_inner(axes)

    def resolve_at(indices: tuple[int, ...]) -> tuple[Settings, Label]:
        point = grid_point(options, axes, indices, derived.at(axes, indices))
        applied: set[str] = set()
        run = resolve(point.options, applied)
        settings = group_keys(point.options)
        given.update(settings)
        used.update(applied)
        idle = settings - applied
        label = {
            axis.name: point.label[axis.name]
            if axis.name in point.label
            else _inner_label(str(axis.key), point.options, run)
            for axis in columns
        }
        return run, label | {axis.name: None for axis in columns if axis.key in idle}

    # The rates are most of a large grid, so all else is resolved once, at the first rate.
    rate_axis = _rate_axis(axes, derived)
    rates = [] if rate_axis is None else [checked("lr", lr) for lr in axes[rate_axis].values]
    resolved: dict[tuple[int, ...], tuple[Settings, Label]] = {}
    runs: dict[tuple[Settings, object], Label] = {}
    for indices in all_indices(axes):
        first = indices
        if rate_axis is not None:
            first = (*indices[:rate_axis], 0, *indices[rate_axis + 1 :])
        if first not in resolved:
            resolved[first] = resolve_at(first)
        run, label = resolved[first]
        if rate_axis is not None:
            lr = rates[indices[rate_axis]]
            run = run._replace(lr=lr)
            label = label | {axes[rate_axis].name: lr}
        runs.setdefault((run, label.get("experiment")), label)

    chosen = {group: [run.choice(group) for run, _ in resolved.values()] for group in GROUPS}
    refuse_unused(dict.fromkeys(given, True), used, chosen)
    return [run for run, _ in runs], list(runs.values())
