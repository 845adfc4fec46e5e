"""Rewrites typed arguments so that Hydra reads them as they were meant."""

import re
from dataclasses import dataclass
from pathlib import Path

from regjax.cli.quoting import protect, split_items
from regjax.config.groups import CONF, choose
from regjax.config.options import FITTING, GROUPS, KINDS, OPTIONS
from regjax.config.settings import full_key, known_keys, unknown_option
from regjax.errors import InputError, unknown

_CONFIG_DIR_FLAGS = ("--config-dir", "-cd")
_FLAGS_WITH_VALUE = (
    *_CONFIG_DIR_FLAGS,
    *("--config-path", "-cp"),
    *("--config-name", "-cn"),
    *("--cfg", "-c"),
    *("--package", "-p"),
)
_SWEEP_FUNCTION = re.compile(r"(range|glob|sort|shuffle|interval|tag)\(.*\)")
_SEVERAL_VALUES = re.compile(r"(choice|range|glob)\(.*\)")
_CHOICE = re.compile(r"choice\((.*)\)")
# An argument that may bring in a config file of the user's own, and with it new settings.
_OWN_CONFIG = re.compile(r"\.ya?ml|^-c[dpn]|^--config-|hydra\.searchpath")


@dataclass(frozen=True)
class _Arguments:
    flags: list[str]  # Hydra's own
    values: dict[str, str]  # by their full keys
    folders: list[Path]  # that hold configs

    def members(self, group: str) -> dict[str, Path]:
        files = (file for folder in self.folders for file in (folder / group).glob("*.yaml"))
        return {file.stem: file for file in files}

    def is_sweep(self) -> bool:
        if "-m" in self.flags or "--multirun" in self.flags:
            return True
        experiment = self.members("experiment").get(self.values.get("experiment", ""))
        return experiment is not None and b"MULTIRUN" in experiment.read_bytes()


def _key(typed: str, value: str, command: str) -> str:
    name = typed.lstrip("+")
    if name in ("hydra.run.dir", "hydra.sweep.dir"):
        raise InputError(f"regjax guards its own folder, so give out={value} in place of {name}.")
    if name.startswith("hydra"):
        return typed
    if name == "experiment" and command in FITTING:
        return name
    return full_key(name, command)


def _parse(arguments: list[str], command: str) -> _Arguments:
    flags = []
    values = {}
    folders = [CONF]
    remaining = iter(arguments)
    for argument in remaining:
        key, equals, value = argument.partition("=")
        if argument.startswith("-"):
            flags.append(argument)
            if argument in _FLAGS_WITH_VALUE:
                value = next(remaining, "")
                flags.append(value)
            if key in _CONFIG_DIR_FLAGS:
                folders.append(Path(value))
        elif equals:
            values[_key(key, value, command)] = value  # the last wins, so advice can be appended
        else:
            raise InputError(
                f"'{argument}' is not of the form key=value. "
                "For a file, write data.path=FILE; quote a value that holds spaces."
            )
    return _Arguments(flags, values, folders)


def _refuse_unknown_settings(keys: list[str], command: str) -> None:
    """Name a mistyped key before Hydra stumbles over its value, which went unquoted."""
    for key in keys:
        group = key.partition(".")[0]
        is_setting = group in GROUPS and group != "optimizer"  # whose factory may take any key
        if is_setting and key not in OPTIONS and key not in known_keys(command):
            raise unknown_option(key, command)


def _is_text(key: str) -> bool:
    return key in KINDS and KINDS[key].is_text


def _is_several(value: str) -> bool:
    return len(split_items(value)) > 1 or bool(_SEVERAL_VALUES.fullmatch(value))


def _commas_are_text(key: str, value: str) -> bool:
    """Whether even in a sweep this is one value."""
    is_decimal_comma = key == "data.decimal" and value.endswith(",") and value.count(",") == 1
    return is_decimal_comma or value == "," or key == "out"


def _value(key: str, value: str, sweeping: bool) -> str:
    if not _is_text(key) or (sweeping and _SWEEP_FUNCTION.fullmatch(value)):
        return value
    keeps_numbers = key == "at"
    if not sweeping or _commas_are_text(key, value):
        return protect(value, keeps_numbers)
    choice = _CHOICE.fullmatch(value)
    items = split_items(choice[1] if choice else value)
    return ",".join(protect(item, keeps_numbers) for item in items)


def _one_member(group: str, value: str, members: dict[str, Path]) -> str:
    if value in members or (group == "experiment" and value == "null"):
        return f"{group}={value}"
    if group == "experiment":
        raise unknown(group, value, members)
    # It is no file of the group, so it must be the user's own, which Hydra must not look for.
    choose(group, value)
    return f"++own.{group}={protect(value)}"


def _override(key: str, arguments: _Arguments, sweeping: bool) -> str:
    value = arguments.values[key]
    if key.lstrip("+").startswith("hydra"):
        return f"{key}={value}"
    is_group = key in GROUPS or key == "experiment"
    is_several = _is_several(value) and (is_group or not _is_text(key))
    if is_several and not sweeping:
        raise InputError(
            f"{key}={value} gives several values. "
            "Add -m to sweep them; compare takes lists, as [1,2]."
        )
    if not is_group:
        return f"++{key}={_value(key, value, sweeping)}"
    if is_several:
        return f"{key}={_value(key, value, sweeping)}"
    return _one_member(key, value, arguments.members(key))


def rewrite(typed: list[str], command: str) -> list[str]:
    arguments = _parse(typed, command)
    if not any(map(_OWN_CONFIG.search, typed)):
        _refuse_unknown_settings(list(arguments.values), command)
    sweeping = arguments.is_sweep()
    if sweeping and command not in FITTING:
        raise InputError("Sweeps are for regjax.train and regjax.compare.")
    return [*arguments.flags, *(_override(key, arguments, sweeping) for key in arguments.values)]
