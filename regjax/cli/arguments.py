"""Rewrites typed arguments so that Hydra reads them as they were meant."""

import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from regjax.errors import InputError, unknown
from regjax.options import GROUPS, LIST_KEYS
from regjax.settings import CONF, choose, full_key, literal

# Paths, names and dates: text that Hydra's grammar would reject or interpolate.
_TEXT_KEYS = {
    *LIST_KEYS,
    "data.y",
    "data.decimal",
    "data.separator",
    "out",
    "run",
    "optimizers",
    "optimizer",
} - {"init"}
_FLAGS_WITH_VALUE = {
    "--cfg",
    "-c",
    "--package",
    "-p",
    "--config-path",
    "-cp",
    "--config-name",
    "-cn",
    "--config-dir",
    "-cd",
}
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_SWEEP = re.compile(r"(range|glob|sort|shuffle|interval|tag)\(.*\)")


def _split(text: str) -> list[str]:
    """At the commas that are outside brackets and quoted items."""
    items, depth = [""], 0
    for token in re.findall(rf"(?:^|(?<=[,\[( ]))(?:{_QUOTED})|.", text, re.DOTALL):
        depth += (token in tuple("([{")) - (token in tuple(")]}"))
        if token == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items]


def _protect(value: str, numbers: bool) -> str:
    if value.startswith("[") and value.endswith("]"):
        return "[" + ",".join(_protect(item, numbers) for item in _split(value[1:-1]) if item) + "]"
    if value == "null" or re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?" if numbers else r"0|-?[1-9]\d*", value):
        return repr(float(value)) if numbers and re.match(r"[-+]?0\d", value) else value
    if re.fullmatch(_QUOTED, value):
        value = value[1:-1].replace("\\" + value[0], value[0])
    return QuotedString(literal(value), Quote.single).with_quotes()


def _value(key: str, value: str, sweeping: bool) -> str:
    if key not in _TEXT_KEYS or (sweeping and _SWEEP.fullmatch(value)):
        return value
    if sweeping and value != "," and key != "out":
        inner = value[7:-1] if re.fullmatch(r"choice\(.*\)", value) else value
        return ",".join(_protect(item, key == "at") for item in _split(inner))
    return _protect(value, key == "at")


def rewrite(arguments: list[str], command: str) -> list[str]:
    flags, typed, values = [], {}, iter(arguments)
    folders = [CONF]
    for argument in values:
        if argument.startswith("-"):
            flags += [argument, next(values, "")] if argument in _FLAGS_WITH_VALUE else [argument]
            folders += [Path(flags[-1].rpartition("=")[2])] if argument.startswith(("-cd", "--config-dir")) else []
        elif "=" in argument:
            key, _, value = argument.partition("=")
            name = key.lstrip("+")
            is_hydra = name.startswith("hydra") or (name == "experiment" and command in ("train", "compare"))
            typed[key if is_hydra else full_key(name, command)] = value  # the last one wins, so advice can be appended
        else:
            raise InputError(
                f"'{argument}' is not of the form key=value. "
                "For a file, write data.path=FILE; quote a value that holds spaces."
            )

    def members(group: str) -> list[str]:
        return [file.stem for folder in folders for file in (folder / group).glob("*.yaml")]

    multirun = bool({"-m", "--multirun"} & set(flags))
    if multirun and command != "train":
        raise InputError("-m is for regjax.train. regjax.compare tunes the settings that are given as lists.")
    experiment = typed.get("experiment", typed.get("+experiment", "null"))
    if experiment not in ("null", *members("experiment")) and not re.search(r"[,(]", experiment):
        raise unknown("experiment", experiment, members("experiment"))
    sweeping = multirun or any(
        "MULTIRUN" in file.read_text()
        for f in folders
        for file in [f / "experiment" / f"{experiment}.yaml"]
        if file.is_file()
    )
    overrides = []
    for key, value in typed.items():
        several = len(_split(value)) > 1 or re.fullmatch(r"(choice|range|glob)\(.*\)", value)
        if (
            several
            and not sweeping
            and key not in _TEXT_KEYS - {"optimizer"}
            and not key.lstrip("+").startswith("hydra")
        ):
            how = (
                "Add -m to sweep them."
                if command == "train"
                else f"compare tunes lr and optimizer settings, given as '{key}=[...]'."
            )
            raise InputError(f"{key}={value} gives several values. {how}")
        if key.lstrip("+").startswith(("hydra", "experiment")):
            overrides.append(f"{key.lstrip('+') if 'experiment' in key else key}={value}")
        elif key in GROUPS and (several or value in members(key)):
            overrides.append(f"{key}={value if _SWEEP.fullmatch(value) or not several else _value(key, value, True)}")
        elif key in GROUPS:  # not a file of the group, so Hydra must not look for one
            choose(key, value)
            overrides.append(f"++own.{key}={_protect(value, False)}")
        else:
            overrides.append(f"++{key}={_value(key, value, sweeping)}")
    return [*flags, *overrides]
