"""Expands swept options into distinct, validated runs."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from regjax.config.groups import plain
from regjax.config.options import GROUPS, MAX_RUNS, checked, is_list
from regjax.config.settings import Options, Settings, group_keys, refuse_unused, resolve
from regjax.core.optimizers import structure, with_default_rate
from regjax.errors import InputError, listed


class Axis(NamedTuple):
    name: str  # as typed
    key: str | None  # None if each value is a (label, options) pair, as an experiment is
    values: Sequence[Any]


class Derived(NamedTuple):
    """Options whose values follow from those of some axes, as data.seed=${seed} does."""

    axes: Sequence[int]  # the positions of those axes
    options: Sequence[Options]  # for each combination of their values; the last axis runs fastest

    def at(self, axes: Sequence[Axis], indices: Sequence[int]) -> Options:
        combination = 0
        for position in self.axes:
            combination = combination * len(axes[position].values) + indices[position]
        return self.options[combination]


NOTHING_DERIVED = Derived((), ({},))


def log_range(text: str) -> list[float]:
    """The values of log:FROM:TO:COUNT."""
    try:
        _, first, last, count = text.split(":")
        if (
            0 < float(first) < math.inf
            and 0 < float(last) < math.inf
            and 1 <= int(count) <= MAX_RUNS
        ):
            return [
                float(f"{value:.12g}")
                for value in np.geomspace(float(first), float(last), int(count))
            ]
    except ValueError:
        pass
    raise InputError(
        f"'{text}' must be log:FROM:TO:COUNT, with FROM and TO above 0 and a COUNT from 1 to {MAX_RUNS:,}."
    )


def _is_range(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("log:")


def is_axis(value: Any) -> bool:
    return is_list(value) or _is_range(value)


def spread_out(values: Any) -> list[Any]:
    """The values of an axis, with each log range written out."""
    ranges = (
        log_range(value) if _is_range(value) else [value]
        for value in (values if is_list(values) else [values])
    )
    return [value for each in ranges for value in each]


def check_size(axes: Sequence[Axis]) -> None:
    for axis in axes:
        if not len(axis.values):
            raise InputError(f"{axis.name} has no values to try.")
    if math.prod(len(axis.values) for axis in axes) > MAX_RUNS:
        raise InputError(
            f"The grid has more than the limit of {MAX_RUNS:,} runs. Sweep fewer values."
        )


def expand(
    options: Options, axes: Sequence[Axis], derived: Derived = NOTHING_DERIVED
) -> tuple[list[Settings], list[dict[str, Any]]]:
    """Each distinct run, and its swept values. A setting that its choice lacks is None there."""
    check_size(axes)
    # The rate is most of a large grid and depends on nothing else, so the rest is resolved once for all rates.
    rates = next(
        (
            i
            for i, axis in enumerate(axes)
            if axis.key == "lr" and "auto" not in map(str, axis.values)
        ),
        None,
    )
    if rates in derived.axes:
        rates = None
    lrs = [checked("lr", value) for value in axes[rates].values] if rates is not None else []
    resolved: dict[tuple[int, ...], tuple[Settings, dict[str, Any]]] = {}
    runs: dict[Settings, dict[str, Any]] = {}
    given, used, rated = group_keys(options), set(), cache(with_default_rate)
    for indices in product(*(range(len(axis.values)) for axis in axes)):
        rest = tuple(0 if i == rates else index for i, index in enumerate(indices))
        if rest not in resolved:
            point, label = grid_point(options, axes, indices, derived.at(axes, indices))
            applied: set[str] = set()
            run = resolve(point, applied)
            default_lr = rated(structure(run.optimizer)).default_lr
            run = run._replace(
                optimizer=run.optimizer._replace(default_lr=default_lr), lr=run.lr or default_lr
            )
            idle = group_keys(point) - applied
            resolved[rest] = (
                run,
                {name: None if key in idle else value for name, (key, value) in label.items()},
            )
            given |= group_keys(point)
            used |= applied
        run, shown = resolved[rest]
        if rates is not None:
            run, shown = (
                run._replace(lr=lrs[indices[rates]]),
                shown | {axes[rates].name: lrs[indices[rates]]},
            )
        runs.setdefault(run, shown)
    firsts = [run for run, _ in resolved.values()]
    names = {
        g: dict.fromkeys(
            (run.data.builtin if g == "data" else getattr(run, g)).name for run in firsts
        )
        for g in GROUPS
    }
    refuse_unused(
        dict.fromkeys(given, True),
        used,
        {group: f"{group}={listed(found)}" for group, found in names.items()},
    )
    return list(runs), list(runs.values())


def grid_point(
    options: Options, axes: Sequence[Axis], indices: Sequence[int], derived: Options
) -> tuple[dict[str, Any], Mapping[str, Any]]:
    """The options at one point, and for each axis its key and the value to show."""
    bundled: dict[str, Any] = {}
    swept, label = {}, {}
    for axis, index in zip(axes, indices):
        value = axis.values[index]
        if axis.key:
            swept[axis.key] = value = derived.get(axis.key, value)
        else:
            value, more = value
            bundled |= more
        label[axis.name] = (axis.key, plain(value))
    return {**options, **bundled, **swept, **derived}, label
