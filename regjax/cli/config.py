"""Flattens the config that Hydra composed into regjax's options."""

from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from regjax.config.compose import config_folders
from regjax.config.groups import OPEN_GROUPS, RESERVED, choose, defaults, flatten, shipped
from regjax.config.kinds import hashable
from regjax.config.options import COMMANDS, GROUPS
from regjax.config.settings import full_key
from regjax.errors import InputError


def _file(hydra: DictConfig, group: str, name: object) -> Path | None:
    files = (folder / group / f"{name}.yaml" for folder in config_folders(hydra))
    return next((file for file in files if file.is_file()), None)


def member(hydra: DictConfig, key: str, value: object) -> object:
    """Replace the name of a group's member from --config-dir with its file. Keep all else."""
    if key not in GROUPS or value in shipped(key):
        return value
    file = _file(hydra, key, value)
    return str(file) if file else value


def _experiment_sets(hydra: DictConfig, key: str) -> bool:
    file = _file(hydra, "experiment", hydra.runtime.choices.get("experiment"))
    return file is not None and key in OmegaConf.load(file)


def swept_keys(config: DictConfig) -> dict[str, str]:
    """Return the keys with several values, typed or in hydra.sweeper.params, and those values."""
    params = config.hydra.sweeper.get("params") or {}
    lines = [*(f"{key}={params[key]}" for key in params), *config.hydra.overrides.task]
    overrides = OverridesParser.create().parse_overrides(lines)
    last = {each.key_or_group.removeprefix("own."): each for each in overrides}
    return {
        key: str(override.input_line).partition("=")[2]
        for key, override in last.items()
        if override.is_sweep_override()
    }


def _retargeted(group: str, target: object) -> object:
    """Accept a `_target_` that was set outside the member's file, if its group allows that."""
    if group not in OPEN_GROUPS:
        raise InputError(
            f"{group}._target_ belongs in a file of its own. "
            f"Put it in FOLDER/{group}/NAME.yaml, and give --config-dir FOLDER {group}=NAME."
        )
    return target


def _flat_values(tree: dict[str, Any], hydra: DictConfig) -> dict[str, Any]:
    """Return every value of the config, and for each group the member that Hydra chose."""
    values = flatten(tree)
    for group in GROUPS:
        name = hydra.runtime.choices.get(group)
        if name:
            values[group] = member(hydra, group, name)
        target = values.get(f"{group}._target_")
        if target and not (name and target == choose(group, values[group]).target):
            values[group] = _retargeted(group, target)
        for reserved in RESERVED:
            values.pop(f"{group}.{reserved}", None)
    return values


def _changed_keys(values: dict[str, Any], command: str) -> set[str]:
    """Return the keys whose values differ from the command's defaults or the chosen member's."""
    usual = dict(defaults(command))
    for group in GROUPS:
        if group in values:
            usual |= choose(group, values[group]).options(group)
    return {
        key
        for key, value in values.items()
        if key not in usual or hashable(usual[key]) != hashable(value)
    }


def to_options(
    config: DictConfig, hydra: Any, command: str, resolve: bool = True
) -> dict[str, Any]:
    """Return the options that were typed, or that a config changed from their defaults.

    Without `resolve`, interpolations and escapes stay as they were written.
    """
    job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    tree: Any = OmegaConf.to_container(job, resolve=resolve)
    own_members = tree.pop("own", {})  # which `arguments` hid from Hydra
    typed = set(tree.pop("given", ()))  # by a saved config, and so even at their defaults
    typed |= {override.lstrip("+").partition("=")[0] for override in hydra.overrides.task}
    values = _flat_values(tree, hydra)

    given = _changed_keys(values, command)
    if values.get("epochs") is not None:
        if "epochs" in typed:
            given.discard("steps")  # typed epochs replace a config's steps
        elif _experiment_sets(hydra, "steps"):
            given.add("steps")  # even at its default, it conflicts
    if command == "compare":  # an experiment may set what only train has
        given -= set(COMMANDS["train"]) - set(COMMANDS["compare"])

    options = {key: value for key, value in values.items() if key in typed or key in given}
    if isinstance(options.get("optimizers"), list):
        options["optimizers"] = [member(hydra, "optimizer", name) for name in options["optimizers"]]
    options |= {key: member(hydra, key, value) for key, value in own_members.items()}
    return {full_key(key, command): value for key, value in options.items()}
