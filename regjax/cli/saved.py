"""Starts a command from a config file without a defaults list, such as a saved config.yaml.

The file is laid over the command's own config, and what is typed is laid over the file.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from regjax.cli.arguments import Arguments
from regjax.cli.interpolation import defer
from regjax.config.grid import NOTHING_DERIVED, Axis, Derived
from regjax.config.groups import defaults, flatten, shipped
from regjax.config.options import COMMANDS, FITTING, GROUPS, OPTIONS
from regjax.config.settings import TABLE_KEYS, full_key
from regjax.errors import InputError

_STORED_AS = "regjax_saved"
_OTHER_BUDGET = {"steps": "epochs", "epochs": "steps"}


class SavedGrid(NamedTuple):
    """What a saved sweep or suite swept."""

    axes: tuple[Axis, ...] = ()
    derived: Derived = NOTHING_DERIVED


def _read(arguments: Arguments) -> dict[str, Any] | None:
    """Read the file that --config-name names, or return None if it has a defaults list."""
    name, folder = arguments.config_name, arguments.config_dir
    if name in COMMANDS or not folder:
        return None
    file = Path(folder, name.removesuffix(".yaml") + ".yaml")
    if not file.is_file():
        return None
    tree: Any = OmegaConf.to_container(OmegaConf.load(file))
    if not tree or not isinstance(tree, dict):
        raise InputError(f"{file} holds no options. If its sweep was stopped, resume that.")
    if file.stem == "config" and file.with_name("report.html").exists():
        tree.pop("out", None)  # it lies among its results
    return None if "defaults" in tree else tree


def _flat(tree: Mapping[str, Any], command: str) -> dict[str, Any]:
    """Flatten the file into options, without those that mean nothing to this command."""
    flat = {}
    for key, value in flatten(tree).items():
        group, _, name = key.partition(".")
        is_of_another_command = key in OPTIONS and key not in COMMANDS[command]
        # A comparison saves all of a run's settings, and a summary all of a table's.
        is_idle = is_of_another_command and (value is None or command == "compare")
        if key == "experiment":
            flat[key] = value
        elif not is_idle:
            flat[full_key(group if name == "name" else key, command)] = value
    return flat


def _is_replaced(key: str, typed: Mapping[str, str | None], saved: Mapping[str, Any]) -> bool:
    """Say whether what is typed replaces a saved key. Another member has other settings."""
    group = key.partition(".")[0]
    if key in typed or _OTHER_BUDGET.get(key) in typed:
        return True
    if group == "data" and key not in TABLE_KEYS and "data.path" in typed:
        return True
    if group == "model" and typed.get("model.formula") and "model.formula" not in saved:
        return True
    return group in GROUPS and group in typed and typed[group] != saved.get(group)


def _grid(swept: Mapping[str, Any], saved: Mapping[str, Any], replaced: set[str]) -> SavedGrid:
    """Rebuild the saved sweep's axes and derived values, without the keys that are replaced."""

    def kept(options: Mapping[str, Any]) -> dict[str, Any]:
        return {key: defer(value) for key, value in options.items() if key not in replaced}

    axes = []
    for name, key in swept["axes"].items():
        if key in replaced or key not in saved:
            continue
        if not isinstance(saved[key], list):
            raise InputError(f"The config sweeps {key}, so that must be a list.")
        if key == "experiment":
            # 0.2.0 saved only each experiment's name as its label.
            labels = [each if isinstance(each, dict) else {key: each} for each, _ in saved[key]]
            bundles = list(zip(labels, (kept(each) for _, each in saved[key])))
            columns = swept.get("inner", {name: key})
            inner = [pair for pair in columns.items() if pair[1] not in replaced]
            axes.append(Axis(name, None, bundles, inner))
        else:
            axes.append(Axis(name, key, [defer(value) for value in saved[key]]))

    derived = [kept(each) for each in swept.get("derived", ())]
    if not any(derived):
        return SavedGrid(tuple(axes))
    names = [axis.name for axis in axes]
    for name in swept["derived_from"]:
        if name not in names:
            raise InputError(
                f"In the saved sweep, {', '.join(derived[0])} followed {name}. Give that too."
            )
    return SavedGrid(tuple(axes), Derived(list(map(names.index, swept["derived_from"])), derived))


def _store(options: Mapping[str, Any], hydra: Mapping[str, Any], command: str) -> None:
    """Store the options as a config for Hydra to compose. `to_options` reads `own` and `given`."""
    node: dict[str, Any] = {"defaults": [command, "_self_"], "own": {}, "given": list(options)}
    for key, value in options.items():
        group, _, name = key.partition(".")
        if name:
            node.setdefault(group, {})[name] = value
        elif key in GROUPS or (key == "optimizers" and isinstance(value, dict)):
            node["own"][key] = value
        else:
            node[key] = value
    ConfigStore.instance().store(_STORED_AS, node | {"hydra": dict(hydra)})


def with_saved(arguments: Arguments) -> tuple[Arguments, SavedGrid]:
    """Return the arguments that run such a file, if they name one, and the grid that it holds."""
    tree = _read(arguments)
    if tree is None:
        return arguments, SavedGrid()
    command = arguments.command
    typed = arguments.values
    if tree.pop("from_python", False) and not {"data", "data.path"} & set(typed):
        raise InputError("That result's table was given in Python. Add data.path=FILE.")
    hydra = tree.pop("hydra", {})
    swept = tree.pop("swept", {"axes": {}})
    if swept["axes"] and command in FITTING:
        hydra["mode"] = "MULTIRUN"

    saved = _flat(tree, command)
    replaced = {key for key in saved if _is_replaced(key, typed, saved)} | set(typed)
    grid = _grid(swept, saved, replaced)
    options = {
        key: value
        for key, value in saved.items()
        if key not in replaced and key not in swept["axes"].values()
        if value is not None or defaults(command).get(key) is not None
    }
    members = {
        key: options.pop(key)
        for key, value in list(options.items())
        if key == "experiment" or (key in GROUPS and value in shipped(key))
    }
    _store(options, hydra, command)
    still_typed = {
        key: value for key, value in typed.items() if value is not None or key not in saved
    }
    return replace(arguments, config_name=_STORED_AS, values=members | still_typed), grid
