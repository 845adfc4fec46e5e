"""Writes the command, or the Python call, that repeats a result."""

import re
import shlex
from collections.abc import Mapping

from regjax.config.groups import plain
from regjax.config.settings import full_key
from regjax.errors import InputError

_CALLS = {
    "train": "fit",
    "sweep": "sweep",
    "compare": "rank_optimizers",
    "describe": "summarize",
    "groups": "fit_groups",
}


# The names that arrays of weights and errors get as columns.
GIVEN_AS_ARRAYS = {"data.weights": "given weights", "data.sigma": "given sigma"}
GIVEN_LABELS = "given labels"  # stands in a call for an array of them


def typed(value: object) -> str:
    """Write a value as the command line takes it."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(typed, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        needs_quotes = re.search(r"""^[\s\['"]|[,\]]|\s$|^(-?\d+|null)$""", value)
        return "'" + value.replace("'", "\\'") + "'" if needs_quotes else value
    return "null" if value is None else str(value).lower()


def _keyword(key: str, value: object, command: str) -> str:
    """Write an option as a Python keyword argument, by its short name where that is unambiguous."""
    short = key.rpartition(".")[2]
    if key in GIVEN_AS_ARRAYS and value == GIVEN_AS_ARRAYS[key]:
        return f"{short}={short}"
    if key == "by" and value == GIVEN_LABELS:
        return "by=by"
    try:
        if (
            key == "experiment"
            or full_key(short, "train" if command in ("sweep", "groups") else command) == key
        ):
            return f"{short}={value!r}"
    except InputError:
        pass
    return f"**{{{key!r}: {value!r}}}"


def repeat(
    command: str, options: Mapping[str, object], with_table: bool, in_python: bool = False
) -> str:
    """Write the command for these options, or the Python call if the table was given in Python."""
    if in_python or with_table:
        return _python_call(command, options, with_table)
    return _shell_command(command, options)


def _python_call(command: str, options: Mapping[str, object], with_table: bool) -> str:
    arguments = []
    if with_table and options.get("data.y") == -1:  # x and y were given as arrays
        arguments.append("x, y")
        options = {key: value for key, value in options.items() if key not in ("data.x", "data.y")}
    elif with_table:
        arguments.append("data=data")
    arguments += [_keyword(key, plain(value), command) for key, value in options.items()]
    return f"regjax.{_CALLS[command]}({', '.join(arguments)})"


def takes_table(command: str) -> bool:
    """Say whether this is a call whose data were given in Python."""
    return bool(re.match(r"regjax\.\w+\((x, y|data=data)\b", command))


def _shell_command(command: str, options: Mapping[str, object]) -> str:
    words = ["python", "-m", f"regjax.{command}"]
    for key, value in options.items():
        if key.startswith("data.") and isinstance(value, list) and len(value) == 1:
            value = value[0]
        is_as_typed = key == "model.formula" and isinstance(value, str)  # whatever its commas
        words.append(f"{key}={value if is_as_typed else typed(value)}")
    return shlex.join(words)
