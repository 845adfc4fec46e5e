"""The config files in conf/, the choices that they offer, and values as files can hold them."""

import os
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from regjax.config.options import GROUPS, is_list
from regjax.errors import InputError, listed, unknown

_PACKAGE = Path(__file__).parents[1]
CONF = (
    _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
)  # installed, or a checkout
# The members that have code behind their names. Only an optimizer's file names its own code.
_IMPLEMENTED = {
    "data": ("house", "synthetic"),
    "model": ("custom", "linear", "origin", "poly"),
    "loss": ("custom", "half_mse", "huber", "mae", "mse", "quantile"),
    "schedule": ("auto", "constant", "cosine", "exponential"),
}


class Choice(NamedTuple):
    """A member of a config group, with its settings."""

    name: str
    settings: tuple[tuple[str, Any], ...] = ()
    factory: Any = None  # optimizers: a dotted name or a callable
    default_lr: float = 0.0  # optimizers: 0 until it is known, if the file does not say
    given: Any = None  # the option value that selects this choice

    def get(self, key: str, default: Any = None) -> Any:
        return dict(self.settings).get(key, default)


def _read_yaml(path: Path) -> dict[str, Any]:
    from omegaconf import OmegaConf

    try:
        return {
            str(key): value
            for key, value in dict(OmegaConf.to_object(OmegaConf.load(path))).items()
        }  # type: ignore[arg-type]
    except Exception as error:
        raise InputError(f"Cannot read the config {path}: {error}") from None


_read_shipped = cache(_read_yaml)


def literal(value: Any) -> Any:
    """The value with its text escaped, so that OmegaConf does not interpolate a ${...} in it."""
    if isinstance(value, list | dict):
        return (
            [*map(literal, value)]
            if isinstance(value, list)
            else {k: literal(v) for k, v in value.items()}
        )
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def flatten(tree: Mapping[Any, Any]) -> dict[str, Any]:
    """{"model": {"degree": 3}} -> {"model.degree": 3}"""
    flat = {}
    for key, value in tree.items():
        nested = key in GROUPS and isinstance(value, Mapping)
        flat.update(
            {f"{key}.{name}": item for name, item in value.items()} if nested else {key: value}
        )
    return flat


@cache
def defaults(command: str) -> dict[str, Any]:
    tree = dict(_read_shipped(CONF / f"{command}.yaml"))
    values = {}
    for entry in tree.pop("defaults"):
        if isinstance(entry, dict):
            values.update({group: name for group, name in entry.items() if group in GROUPS})
        elif entry != "_self_":
            values.update(defaults(entry))
    tree.pop("hydra", None)
    return values | flatten(tree)


@cache
def shipped(group: str) -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in (CONF / group).glob("*.yaml")))


def refuse_unimplemented(group: str, name: str) -> None:
    """A new file in one of these groups would act as another member, under its own name."""
    if group in _IMPLEMENTED and name not in _IMPLEMENTED[group]:
        raise InputError(
            f"{group}/{name}.yaml cannot add a choice of {group}, since no code stands behind it. "
            f"The choices are {listed(_IMPLEMENTED[group])}. To name a set of options, put a file in experiment/."
        )


def import_function(function: str | Callable[..., Any]) -> Callable[..., Any]:
    if callable(function):
        return function
    try:
        found = pkgutil.resolve_name(function)
    except Exception as error:
        raise InputError(
            f"Cannot import {function} ({type(error).__name__}: {error}). "
            "Name it as module.function, with module.py in the working directory."
        ) from None
    if not callable(found):
        raise InputError(f"{function} is not a function. Name it as module.function.")
    return found


def function_name(function: Any) -> str:
    if isinstance(function, str):
        return function
    return f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', type(function).__name__)}"


def choose(group: str, value: Any) -> Choice:
    """A group's member with its default settings, from a name, a YAML file, or a function."""
    if isinstance(value, Choice):
        return value
    if callable(value) and group in ("model", "loss"):
        return Choice("custom", (("function", value),), given="custom")
    if hasattr(value, "update") and hasattr(value, "init"):
        raise InputError(
            "Give the optimizer's factory, such as optax.adam, so that regjax can set its rate."
        )
    if group == "optimizer" and str(value).endswith((".yaml", ".yml")):
        name, tree = Path(value).stem, _read_yaml(Path(value))
        if "_target_" not in tree:
            raise InputError(f"{value} needs a line such as '_target_: optax.adam'.")
    elif group == "optimizer" and (callable(value) or "." in str(value)):
        name, tree = getattr(value, "__name__", str(value)), {"_target_": value}
    elif isinstance(value, str) and value in shipped(group):
        name, tree = value, dict(_read_shipped(CONF / group / f"{value}.yaml"))
    elif is_list(value):
        raise InputError(f"{group} takes one value. To try several, use -m or regjax.sweep.")
    else:
        raise unknown(group, value, shipped(group))
    factory, default_lr = tree.pop("_target_", None), tree.pop("default_lr", 0.0)
    tree.pop("_partial_", None)
    given = os.fspath(value) if isinstance(value, os.PathLike) else value
    settings = tuple(
        (key, tuple(item) if isinstance(item, list) else item) for key, item in tree.items()
    )
    return Choice(name, settings, factory, default_lr, given)


def plain(value: Any) -> Any:
    """A value as strict JSON can hold it."""
    if isinstance(value, float):
        return float(value) if abs(value) < float("inf") else None
    if isinstance(value, str | int | None):
        return value
    if (
        type(value).__name__ == "ndarray"
        and value.dtype.kind in "if"
        and abs(value).max(initial=0) < float("inf")
    ):
        return value.tolist()
    if isinstance(value, Choice):
        return value.name
    if is_dataclass(value) and not isinstance(value, type):
        return plain(vars(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) or is_list(value):
        return [plain(item) for item in value]
    if callable(value):
        return function_name(value)
    return plain(value.item()) if hasattr(value, "item") else str(value)
