"""Rewrites typed arguments so that Hydra reads them as they were meant."""

import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from regjax.config.groups import CONF, choose, literal
from regjax.config.options import GROUPS, LIST_KEYS
from regjax.config.settings import full_key
from regjax.errors import InputError, unknown

# Paths, names and dates: text that Hydra's grammar would reject or interpolate.
_TEXT_KEYS = {
    *LIST_KEYS,
    "data.y",
    "data.decimal",
    "data.separator",
    "data.lines",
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
    if value == "null" or re.fullmatch(
        r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?" if numbers else r"0|-?[1-9]\d*", value
    ):
        if numbers and re.fullmatch(
            r"\d+\.\d*[1-9]0+", value
        ):  # it may be a label, and 3.10 is not 3.1
            return f"'{value}'"
        return repr(float(value)) if numbers and re.match(r"[-+]?0\d", value) else value
    if re.fullmatch(_QUOTED, value):
        value = value[1:-1].replace("\\" + value[0], value[0])
    return QuotedString(literal(value), Quote.single).with_quotes()


def _value(key: str, value: str, sweeping: bool) -> str:
    if key not in _TEXT_KEYS or (sweeping and _SWEEP.fullmatch(value)):
        return value
    if (
        sweeping
        and not (key == "data.decimal" and value.endswith(",") and value.count(",") == 1)
        and value != ","
        and key != "out"
    ):
        inner = value[7:-1] if re.fullmatch(r"choice\(.*\)", value) else value
        return ",".join(_protect(item, key == "at") for item in _split(inner))
    return _protect(value, key == "at")


def _parse(arguments: list[str], command: str) -> tuple[list[str], dict[str, str], list[Path]]:
    """Hydra's flags, the key=value pairs, and the folders that hold configs."""
    flags, typed, folders, remaining = [], {}, [CONF], iter(arguments)
    for argument in remaining:
        key, equals, value = argument.partition("=")
        name = key.lstrip("+")
        if argument.startswith("-"):
            flags += (
                [argument, next(remaining, "")] if argument in _FLAGS_WITH_VALUE else [argument]
            )
            folders += [Path(value or flags[-1])] if key in ("-cd", "--config-dir") else []
        elif not equals:
            raise InputError(
                f"'{argument}' is not of the form key=value. "
                "For a file, write data.path=FILE; quote a value that holds spaces."
            )
        elif name in ("hydra.run.dir", "hydra.sweep.dir"):
            raise InputError(
                f"regjax guards its own folder, so give out={value} in place of {name}."
            )
        elif name.startswith("hydra") or (name == "experiment" and command in ("train", "compare")):
            typed[name if name == "experiment" else key] = value
        else:
            typed[full_key(name, command)] = value  # the last one wins, so advice can be appended
    return flags, typed, folders


def _is_several(value: str) -> bool:
    return len(_split(value)) > 1 or bool(re.fullmatch(r"(choice|range|glob)\(.*\)", value))


def _members(folders: list[Path], group: str) -> dict[str, Path]:
    return {file.stem: file for folder in folders for file in (folder / group).glob("*.yaml")}


def _override(key: str, value: str, sweeping: bool, folders: list[Path]) -> str:
    if key.lstrip("+").startswith("hydra"):
        return f"{key}={value}"
    if _is_several(value) and not sweeping and key not in _TEXT_KEYS - {"optimizer"}:
        raise InputError(
            f"{key}={value} gives several values. Add -m to sweep them; compare takes lists, as [1,2]."
        )
    if key not in (*GROUPS, "experiment"):
        return f"++{key}={_value(key, value, sweeping)}"
    if _is_several(value):
        return f"{key}={_value(key, value, sweeping)}"
    if value in _members(folders, key) or (key, value) == ("experiment", "null"):
        return f"{key}={value}"
    if key == "experiment":
        raise unknown(key, value, _members(folders, key))
    choose(
        key, value
    )  # not a file of the group, so it must be the user's own, which Hydra must not look for
    return f"++own.{key}={_protect(value, False)}"


def rewrite(arguments: list[str], command: str) -> list[str]:
    flags, typed, folders = _parse(arguments, command)
    experiment = _members(folders, "experiment").get(typed.get("experiment", ""))
    sweeping = bool(
        {"-m", "--multirun"} & set(flags) or (experiment and b"MULTIRUN" in experiment.read_bytes())
    )
    if sweeping and command != "train":
        raise InputError(
            "Sweeps are for regjax.train. regjax.compare tunes the settings that are given as lists."
        )
    return [*flags, *(_override(key, value, sweeping, folders) for key, value in typed.items())]
