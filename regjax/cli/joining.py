"""Joins several experiments, each with its own sweep, into one axis of a grid."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from regjax.config.grid import Axis, all_indices, check_size, grid_point
from regjax.errors import InputError, listed


class Experiment(NamedTuple):
    label: dict[str, object]  # what chose it, such as {"experiment": "textbook"}
    options: dict[str, Any]  # what it sets
    axes: list[Axis]  # what it sweeps


def as_tuned(options: dict[str, Any], axes: list[Axis]) -> tuple[dict[str, Any], list[Axis]]:
    """Turn a comparison's axes about optimizers into lists to tune within each problem."""
    from regjax.tuning.rules import is_about_optimizers

    tuned = {str(axis.key): axis.values for axis in axes if is_about_optimizers(axis.key)}
    return options | tuned, [axis for axis in axes if axis.key not in tuned]


def _shared(experiments: Sequence[Experiment]) -> dict[str, Any]:
    """Return the options that every experiment sets to the same value."""
    first, *others = [each.options for each in experiments]
    return {
        key: value
        for key, value in first.items()
        if all(key in other and other[key] == value for other in others)
    }


def _refuse_unlike_tuning(experiments: Sequence[Experiment]) -> None:
    from regjax.tuning.rules import is_about_optimizers

    differing = {key for each in experiments for key in each.options} - set(_shared(experiments))
    if keys := sorted(filter(is_about_optimizers, differing)):
        raise InputError(
            f"The experiments differ in {listed(keys)}, but a suite tunes the optimizers alike on "
            f"every problem. Give {listed(keys)} yourself, or compare on each experiment alone."
        )


def join(experiments: Sequence[Experiment], command: str) -> tuple[dict[str, Any], Axis]:
    """Return the options that all share, and one axis with every point of every one's sweep."""
    if not experiments:
        raise InputError("experiment has no values to try.")
    if command == "compare":
        experiments = [
            Experiment(label, *as_tuned(options, axes)) for label, options, axes in experiments
        ]
        _refuse_unlike_tuning(experiments)
    shared = _shared(experiments)
    points = []
    names = {key: key for key in experiments[0].label}  # of the swept keys
    for label, options, axes in experiments:
        check_size(axes)
        for axis in axes:
            if axis.key is None:
                chosen = " ".join(f"{key}={value}" for key, value in label.items())
                raise InputError(f"{chosen} sweeps config files itself, so run it alone.")
            names.setdefault(axis.key, axis.name)
        own = {key: value for key, value in options.items() if key not in shared}
        if command == "compare" and own.get("epochs") is not None:
            own.setdefault("steps", None)  # or the suite's usual budget would conflict
        points += [(label, grid_point(own, axes, at, {}).options) for at in all_indices(axes)]
    return shared, Axis("experiment", None, points, [(name, key) for key, name in names.items()])
