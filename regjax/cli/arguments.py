"""Parses the typed arguments, and rewrites them so that Hydra reads them as they were meant.

Short keys become full ones, text is quoted, and keys that a config may lack get `++`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from hydra._internal.utils import get_args_parser

from regjax.cli.quoting import protect, quoted, quoted_template, split_items
from regjax.config.groups import CONF, OPEN_GROUPS, choose, defaults
from regjax.config.options import FITTING, GROUPS, KINDS, OPTIONS
from regjax.config.settings import BY_PARAMETER, full_key, known_keys, unknown_option
from regjax.errors import InputError, unknown

DIR_KEYS = ("hydra.run.dir", "hydra.sweep.dir")

_SWEEP_FUNCTION = re.compile(r"(range|glob|sort|shuffle|interval|tag)\(.*\)")
_SEVERAL_VALUES = re.compile(r"(choice|range|glob)\(.*\)")
_CHOICE = re.compile(r"choice\((.*)\)")
_ODD_NAME = re.compile(r"\]\s*:|[^\x00-\x7f]")  # in a dict, such as p[0] or a Greek letter
# An argument that may bring in a config file of the user's own, and with it new settings.
_OWN_CONFIG = re.compile(r"\.ya?ml|^-c[dpn]|^--config-|hydra\.searchpath")


class Mode(Enum):
    RUN = auto()
    GRID = auto()  # regjax's sweeper
    STUDY = auto()  # another sweeper, such as Optuna's, whose trials are each a run


@dataclass(frozen=True)
class Arguments:
    """A command line, split into Hydra's flags and the values of its keys."""

    command: str
    flags: list[str]  # Hydra's own, as they were typed
    values: dict[str, str | None]  # by their full keys; None for ~key
    objective: str | None
    config_path: str | None
    config_dir: str | None
    config_name: str
    folders: list[Path]  # that hold configs
    multirun: bool
    cfg: str | None
    package: str | None
    resolve: bool
    only_shows: bool  # whether Hydra will print something, and run nothing

    @property
    def options(self) -> list[str]:
        """The keys that are regjax's own, and not Hydra's or those of other config groups."""
        return [key for key in self.values if key in OPTIONS or key.partition(".")[0] in GROUPS]

    def only(self, is_wanted: Callable[[str], bool]) -> "Arguments":
        values = {key: value for key, value in self.values.items() if is_wanted(key)}
        return replace(self, values=values)

    def members(self, group: str) -> dict[str, Path]:
        """Return the config file of each member of a group, by the member's name."""
        return {
            file.relative_to(folder / group).with_suffix("").as_posix(): file
            for folder in self.folders
            for file in (folder / group).rglob("*.yaml")
        }

    def hydra_flags(self) -> list[str]:
        """Return the flags for Hydra. If one is there twice, the last counts."""
        flags = [*self.flags, f"--config-path={self.config_path or CONF}"]
        flags.append(f"--config-name={self.config_name}")
        return [*flags, f"--config-dir={self.config_dir}"] if self.config_dir else flags


def _key(typed: str, command: str, config_dir: str | None) -> str:
    name = typed.lstrip("+~")
    if name in DIR_KEYS or (name in ("experiment", "objective") and command in FITTING):
        return name
    if name.startswith("hydra"):
        return typed.lstrip("~")
    try:
        return full_key(name, command)
    except InputError:
        is_own_group = name and config_dir and Path(config_dir, name.partition("@")[0]).is_dir()
        if not is_own_group:
            raise
        return typed.lstrip("~")


def _values(overrides: list[str], command: str, config_dir: str | None) -> dict[str, str | None]:
    """Return each override's value by its full key. The last wins, so advice can be appended."""
    values: dict[str, str | None] = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        is_deletion = key.startswith("~") and not key.startswith("~/")
        if not (equals or is_deletion):
            raise InputError(
                f"'{override}' is not of the form key=value. "
                "For a file, write data.path=FILE; quote a value that holds spaces."
            )
        values[_key(key, command, config_dir)] = None if is_deletion else value
    return values


def parse(typed: list[str], command: str) -> Arguments:
    flags = get_args_parser().parse_intermixed_args(typed)
    if flags.resolve and not flags.cfg:
        raise InputError("--resolve goes with --cfg.")
    config_dir = flags.config_dir
    config_path = flags.config_path and str(Path(flags.config_path).absolute())
    if config_path and not config_dir and not Path(config_path, "common.yaml").exists():
        config_path, config_dir = None, config_path  # it cannot stand in for the shipped configs
    if config_dir and not Path(config_dir).is_dir():
        raise InputError(f"There is no config folder {config_dir}.")

    values = _values(flags.overrides, command, config_dir)
    objective = values.pop("objective", None)
    arguments = Arguments(
        command=command,
        flags=[argument for argument in typed if argument not in flags.overrides],
        values=values,
        objective=objective,
        config_path=config_path,
        config_dir=config_dir,
        config_name=flags.config_name or command,
        folders=[Path(folder) for folder in (config_path or CONF, config_dir) if folder],
        multirun=flags.multirun,
        cfg=flags.cfg,
        package=flags.package,
        resolve=flags.resolve,
        only_shows=bool(flags.cfg or flags.info or flags.hydra_help),
    )
    if not any(map(_OWN_CONFIG.search, typed)):
        _refuse_unknown_settings(list(values), command)
    return arguments


def _refuse_unknown_settings(keys: list[str], command: str) -> None:
    """Name a mistyped key before Hydra stumbles over its value, which went unquoted."""
    for key in keys:
        group = key.partition(".")[0]
        is_setting = (
            group in GROUPS and group not in OPEN_GROUPS
        )  # whose factories may take any key
        if is_setting and key not in OPTIONS and key not in known_keys(command):
            raise unknown_option(key, command)


def _is_text(key: str) -> bool:
    return key in KINDS and KINDS[key].is_text


def _is_several(value: str) -> bool:
    return len(split_items(value)) > 1 or bool(_SEVERAL_VALUES.fullmatch(value))


def _commas_are_text(key: str, value: str) -> bool:
    """Say whether this is one value even in a sweep, although it may hold commas."""
    is_decimal_comma = key == "data.decimal" and value.endswith(",") and value.count(",") == 1
    return is_decimal_comma or value == "," or key == "out"


def _value(key: str, value: str, sweeping: bool) -> str:
    """Quote the text in a value, or in each value of a sweep."""
    if key in BY_PARAMETER and _ODD_NAME.search(value):
        return ",".join(quoted(item) if item[:1] == "{" else item for item in split_items(value))
    if not _is_text(key) or (sweeping and _SWEEP_FUNCTION.fullmatch(value)):
        return value
    keeps_numbers = key in ("at", "invert")
    if not sweeping or _commas_are_text(key, value):
        return protect(value, keeps_numbers)
    choice = _CHOICE.fullmatch(value)
    items = split_items(choice[1] if choice else value)
    return ",".join(protect(item, keeps_numbers) for item in items)


def _one_member(group: str, value: str, members: dict[str, Path]) -> str:
    """Write the override that chooses one member of a config group."""
    if value in members:
        return f"{group}={value}"
    if group == "experiment" and value == "null":
        return "~experiment"
    if group == "experiment":
        raise unknown(group, value, members)
    # It is no file of the group, so it must be the user's own, which Hydra must not look for.
    choose(group, value)
    return f"++own.{group}={protect(value)}"


def _several_members(group: str, value: str, arguments: Arguments, mode: Mode) -> str:
    """Write the override that sweeps over members of a config group."""
    members = arguments.members(group)
    is_listed = mode is Mode.STUDY and group in GROUPS and not _SEVERAL_VALUES.fullmatch(value)
    has_own = is_listed and not all(item in members for item in split_items(value))
    # Optuna would keep the quotes in the names that it reports.
    is_bare = is_listed and all(item.isidentifier() for item in split_items(value))
    values = value if is_bare else _value(group, value, sweeping=True)
    return f"{'++own.' if has_own else ''}{group}={values}"


def _prefix(key: str, arguments: Arguments) -> str:
    """Return `++` for a key that the config may lack. It would show in override_dirname."""
    is_shipped_config = arguments.config_name == arguments.command
    return (
        "" if is_shipped_config and "." not in key and key in defaults(arguments.command) else "++"
    )


def _override(key: str, arguments: Arguments, mode: Mode) -> str:
    value = arguments.values[key]
    if value is None:
        return f"~{key}"
    if key in DIR_KEYS:
        return f"{key}={quoted_template(value)}"
    if key != "experiment" and key not in arguments.options:
        return f"{key}={value}"
    is_group = key in GROUPS or key == "experiment"
    is_several = _is_several(value) and (is_group or not _is_text(key))
    if is_several and mode is Mode.RUN:
        raise InputError(
            f"{key}={value} gives several values. "
            "Add -m to sweep them; compare takes lists, as [1,2]."
        )
    if not is_group:
        return f"{_prefix(key, arguments)}{key}={_value(key, value, mode is not Mode.RUN)}"
    if is_several:
        return _several_members(key, value, arguments, mode)
    return _one_member(key, value, arguments.members(key))


def rewrite(arguments: Arguments, mode: Mode) -> list[str]:
    """Return the overrides to give Hydra in place of those that were typed."""
    return [_override(key, arguments, mode) for key in arguments.values]
