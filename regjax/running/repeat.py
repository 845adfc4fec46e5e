"""Works out what repeats a result: the command of one run, or the settings of a whole grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regjax.config.grid import Axis, Derived
from regjax.config.groups import plain
from regjax.config.settings import Options, Settings, changed_options
from regjax.report.commands import repeat
from regjax.running.plan import Cache
from regjax.running.request import Request


def _without_irrelevant_axes(derived: Derived, axes: Sequence[Axis]) -> Derived:
    """Keep only the axes along which the derived values differ, so the others can be typed anew."""
    table = np.array(derived.options, object).reshape([len(axes[at].values) for at in derived.axes])
    followed = []
    for dimension, position in enumerate(derived.axes):
        first = table.take([0], dimension)
        if (table == first).all():
            table = first
        else:
            followed.append(position)
    return Derived(followed, table.ravel().tolist())


def grid_settings(
    of_one_run: Options,
    runs: Sequence[Settings],
    request: Request,
    axes: Sequence[Axis],
    derived: Derived,
) -> dict[str, Any]:
    """Return the settings to save for a grid: the shared, the given, and a list for each axis.

    What one run resolved for itself, such as its optimizer's own rate, is left out, since it must
    not reach the others when the grid is run again.
    """
    differing = {
        field
        for field, values in zip(Settings._fields, zip(*runs))
        if values.count(values[0]) < len(values)
    }
    if "epochs" in differing:
        differing.add("steps")
    shared = {
        key: value for key, value in of_one_run.items() if key.partition(".")[0] not in differing
    }
    swept: dict[str, object] = {"axes": {axis.name: axis.key or axis.name for axis in axes}}
    if inner := [pair for axis in axes for pair in axis.inner]:
        swept["inner"] = dict(inner)
    if any(derived.options):
        derived = _without_irrelevant_axes(derived, axes)
        swept["derived_from"] = [axes[position].name for position in derived.axes]
        swept["derived"] = derived.options
    lists = {axis.key or axis.name: axis.values for axis in axes}
    given = {key: value for key, value in request.run_options.items() if key not in shared}
    return dict(plain({**shared, **given, **lists, "swept": swept}))


def run_command(run: Settings, cache: Cache, **more: object) -> str:
    """Return the command that repeats one run, with `more` options added."""
    options = changed_options(run)
    if not cache.parts.always_defaults_to_sgd(run):
        options["optimizer"] = plain(run.optimizer.given)
    return repeat("train", options | more, with_table=cache.table is not None)
