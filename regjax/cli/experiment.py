"""An experiment's options and axes for a call in Python, composed as on the command line."""

from collections.abc import Set
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from regjax.cli.compose import compose, config_loader
from regjax.cli.main import readable_errors
from regjax.cli.saved import Grid
from regjax.cli.sweeper import read_grid, settle_grid
from regjax.config.grid import Axis, Derived
from regjax.config.groups import is_config_file, shipped
from regjax.errors import InputError, unknown

_STORED_AS = "regjax_given"


def _locate(experiment: object) -> tuple[str, str | None]:
    """Its name in the group, and the folder of the configs that it may refer to."""
    if not is_config_file(experiment):
        if experiment not in shipped("experiment"):
            raise unknown("experiment", experiment, shipped("experiment"))
        return str(experiment), None
    file = Path(str(experiment)).expanduser().absolute()
    if not file.is_file():
        raise InputError(f"There is no experiment file {experiment}.")
    store = ConfigStore.instance()
    store.store(_STORED_AS, OmegaConf.load(file), group="experiment", package="_global_")
    return _STORED_AS, str(file.parent.parent if file.parent.name == "experiment" else file.parent)


def _read(experiment: object, command: str, given: Set[str]) -> tuple[dict[str, Any], list[Axis]]:
    """What it sets and what it sweeps, but for the keys whose place the given options take."""
    replaced = set(given)
    if "epochs" in given:
        replaced.add("steps")
    with readable_errors():
        name, folder = _locate(experiment)
        loader = config_loader(None, folder)
        config = compose(loader, command, [f"experiment={name}"])
        if "params" not in config.hydra.sweeper or "sampler" in config.hydra.sweeper:
            raise InputError(f"{experiment} needs another sweeper, so run it as a command.")
        options, axes = read_grid(loader, config, command, Grid())
    kept = {key: value for key, value in options.items() if key not in replaced}
    return kept, [axis for axis in axes if axis.key not in replaced]


def with_experiment(
    experiment: object, command: str, options: dict[str, Any], axes: list[Axis]
) -> tuple[dict[str, Any], list[Axis], Derived]:
    """A call's options and axes, laid over those of an experiment, or of each of a list of them."""
    given = {*options, *(str(axis.key) for axis in axes)}
    own_options: dict[str, Any]
    if isinstance(experiment, list | tuple):
        bundles = [(Path(str(each)).stem, _read(each, command, given)[0]) for each in experiment]
        own_options, own_axes = {}, [Axis("experiment", None, bundles)]
    else:
        own_options, own_axes = _read(experiment, command, given)
    with readable_errors():
        return settle_grid(own_options | options, own_axes + axes, command, Grid())
