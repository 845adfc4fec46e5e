"""Composes an experiment's options and axes for a Python call, just as a command would."""

from collections.abc import Sequence, Set
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig

from regjax.cli.grid import read_grid, refuse_other_sweeper, settle_grid
from regjax.cli.joining import Experiment, join
from regjax.cli.saved import SavedGrid
from regjax.config.compose import compose, config_loader, readable_errors
from regjax.config.grid import Axis, Derived
from regjax.config.groups import is_config_file, shipped
from regjax.config.own_files import compose_with, loader_with
from regjax.errors import InputError, unknown


def _compose(experiment: object, command: str) -> tuple[ConfigLoader, DictConfig]:
    """Compose the command's config with this experiment or with none, and return its loader too."""
    if is_config_file(experiment):
        file = Path(str(experiment)).expanduser()
        if not file.is_file():
            raise InputError(f"There is no experiment file {experiment}.")
        loader = loader_with("experiment", file)
        return loader, compose_with(loader, command, "experiment", file)
    if experiment is not None and experiment not in shipped("experiment"):
        raise unknown("experiment", experiment, shipped("experiment"))
    loader = config_loader(None, None)
    return loader, compose(loader, command, [f"experiment={experiment}"] if experiment else [])


def _label(experiment: object, experiments: Sequence[object]) -> str | None:
    """Return the experiment's name, or its path if another of the experiments has that name too."""
    if experiment is None:
        return None
    name = Path(str(experiment)).stem
    namesakes = {str(each) for each in experiments if Path(str(each)).stem == name}
    return name if len(namesakes) == 1 else str(experiment)


def _read(experiment: object, command: str, given: Set[str]) -> tuple[dict[str, Any], list[Axis]]:
    """Return what an experiment sets and sweeps, without the keys that `given` replaces."""
    replaced = set(given)
    if "epochs" in given:
        replaced.add("steps")
    with readable_errors():
        loader, config = _compose(experiment, command)
        refuse_other_sweeper(config, experiment)
        options, axes = read_grid(loader, config, command, SavedGrid())
    kept = {key: value for key, value in options.items() if key not in replaced}
    return kept, [axis for axis in axes if axis.key not in replaced]


def with_experiment(
    experiment: object, command: str, options: dict[str, Any], axes: list[Axis]
) -> tuple[dict[str, Any], list[Axis], Derived]:
    """Lay a call's options and axes over those of an experiment, or of each in a list of them."""
    given = {*options, *(str(axis.key) for axis in axes)}
    own_options: dict[str, Any]
    if isinstance(experiment, list | tuple):
        read = [
            Experiment({"experiment": _label(each, experiment)}, *_read(each, command, given))
            for each in experiment
        ]
        own_options, joined = join(read, command)
        own_axes = [joined]
    else:
        own_options, own_axes = _read(experiment, command, given)
    with readable_errors():
        return settle_grid(own_options | options, own_axes + axes, command, SavedGrid())
