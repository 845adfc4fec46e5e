"""Reads the members of config groups from their YAML files, and builds what they name.

A config group, such as `model`, is a folder in conf/, and each file in it is a member. This module
also converts values to the forms that OmegaConf and JSON can hold.
"""

import inspect
import math
import os
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from enum import Enum
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from regjax.config.kinds import hashable, is_list
from regjax.config.options import GROUPS
from regjax.errors import InputError, first_line, unknown

_INSTALLED_CONF = Path(__file__).parents[1] / "conf"
_CHECKOUT_CONF = Path(__file__).parents[2] / "conf"
CONF = _INSTALLED_CONF if _INSTALLED_CONF.is_dir() else _CHECKOUT_CONF

# These keys in a member's file describe the member, and are not passed to its target as settings.
_OPTIMIZER_METADATA = ("default_lr", "elementwise", "tune", "judged_at", "shrinks_steps")
RESERVED = ("_target_", "_partial_", *_OPTIMIZER_METADATA)

# These tell Hydra how to pass the settings. Like settings, they can be overridden and swept.
_DIRECTIVES = ("_args_", "_convert_", "_recursive_")

# A member of these may be any factory, with any setting in its signature.
OPEN_GROUPS = ("optimizer", "schedule")

Tree = Mapping[str, Any]  # what a YAML file holds


@dataclass(frozen=True)
class Pending:
    """A config value that holds an interpolation, as it was written."""

    written: object

    def __str__(self) -> str:
        return str(self.written)


class Range(NamedTuple):
    """The interval within which a comparison tunes one of an optimizer's settings."""

    setting: str
    low: float
    high: float


class Choice(NamedTuple):
    """A member of a config group, with its settings."""

    name: str
    settings: tuple[tuple[str, Any], ...] = ()
    target: object = None  # what builds it: a dotted name or a callable
    default_lr: float = 0.0  # optimizers: the rate for lr=auto; 0 until known, if the file has none
    given: object = None  # the option value that selects this choice
    elementwise: bool = False  # optimizers: whether each parameter's step ignores the others
    tune: tuple["Range", ...] = ()  # optimizers: the settings that a comparison tunes
    judged_at: object = None  # optimizers: a function of (state, params), or its dotted name
    shrinks_steps: bool = False  # optimizers: whether it needs no decay under a kinked loss
    elsewhere: tuple[tuple[str, Any], ...] = ()  # the options that its file sets outside its group

    def get(self, key: str, default: object = None) -> Any:
        return dict(self.settings).get(key, default)

    @property
    def has_file(self) -> bool:
        """Whether it comes from a YAML file. An optimizer or a schedule may be a function."""
        return self.given != self.target

    def with_settings(self, changes: Mapping[str, object]) -> "Choice":
        return self._replace(settings=tuple({**dict(self.settings), **changes}.items()))

    def options(self, group: str) -> dict[str, Any]:
        """Returns its settings by their full keys, such as model.degree."""
        return {f"{group}.{name}": value for name, value in self.settings}


@cache
def _read_shipped(path: Path) -> Tree:
    from omegaconf import OmegaConf

    tree: Any = OmegaConf.to_object(OmegaConf.load(path))
    return dict(tree)


def flatten(tree: Tree) -> dict[str, Any]:
    """Flattens the groups of a config, so {"model": {"degree": 3}} gives {"model.degree": 3}."""
    flat = {}
    for key, value in tree.items():
        if key in GROUPS and isinstance(value, Mapping):
            flat.update({f"{key}.{name}": item for name, item in value.items()})
        else:
            flat[key] = value
    return flat


@cache
def defaults(command: str) -> dict[str, Any]:
    """Returns the flat options of conf/COMMAND.yaml, as Hydra would compose them."""
    tree = dict(_read_shipped(CONF / f"{command}.yaml"))
    inherited = {}
    for entry in tree.pop("defaults"):
        if isinstance(entry, dict):
            inherited.update({group: name for group, name in entry.items() if group in GROUPS})
        elif entry != "_self_":
            inherited.update(defaults(entry))
    tree.pop("hydra", None)
    return inherited | flatten(tree)


@cache
def shipped(group: str) -> tuple[str, ...]:
    """Returns the names of the group's members that come with regjax."""
    return tuple(sorted(path.stem for path in (CONF / group).glob("*.yaml")))


@cache
def shipped_choices(group: str) -> tuple[Choice, ...]:
    return tuple(choose(group, name) for name in shipped(group))


def summary(group: str, name: str) -> str:
    """Returns the first comment line of a shipped file, which describes it."""
    for line in (CONF / group / f"{name}.yaml").read_text(encoding="utf-8").splitlines():
        if line.startswith("# ") and not line.startswith("# @package"):
            return line.removeprefix("# ")
    return ""


def is_config_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and str(value).endswith((".yaml", ".yml"))


def _ranges(name: str, tree: Tree) -> tuple[Range, ...]:
    """Reads and checks the `tune` entry of an optimizer's file."""
    try:
        ranges = [Range(key, *map(float, ends)) for key, ends in tree.get("tune", {}).items()]
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"In {name}, tune must be like {{momentum: [0.0, 0.999]}}.") from None
    for setting, low, high in ranges:
        if not isinstance(tree.get(setting), float):
            raise InputError(f"{name} tunes {setting}, so it needs a line like '{setting}: 0.9'.")
        if not (0 < low < high < math.inf or 0 == low < high < 1):
            raise InputError(
                f"In {name}, the range of {setting} must be finite, and rise from above 0."
            )
    return tuple(ranges)


def _choice(name: str, tree: Tree, given: object) -> Choice:
    settings = [(key, hashable(value)) for key, value in tree.items() if key not in RESERVED]
    return Choice(
        name=name,
        settings=tuple(settings),
        target=tree.get("_target_"),
        default_lr=tree.get("default_lr", 0.0),
        given=given,
        elementwise=tree.get("elementwise", False),
        tune=_ranges(name, tree),
        judged_at=tree.get("judged_at"),
        shrinks_steps=tree.get("shrinks_steps", False),
    )


def _from_file(group: str, path: str) -> Choice:
    """Makes the choice that a YAML file of the user's own describes."""
    from regjax.config.own_files import read_member  # only a user's own file needs Hydra

    tree, elsewhere = read_member(group, Path(path))
    names_a_table = group == "data" and "path" in tree
    if "_target_" not in tree and not names_a_table:
        otherwise = " For a table, give 'path: FILE'." if group == "data" else ""
        raise InputError(
            f"{path} needs a line '_target_: module.function', which names what it builds."
            + otherwise
        )
    options = tuple((key, hashable(value)) for key, value in elsewhere.items())
    return _choice(Path(path).stem, tree, path)._replace(elsewhere=options)


def choose(group: str, value: object) -> Choice:
    """Returns a group's member with its default settings, given a name, YAML file or function."""
    if isinstance(value, Choice):
        return value
    if isinstance(value, str) and value in shipped(group):
        return _choice(value, _read_shipped(CONF / group / f"{value}.yaml"), value)
    if is_config_file(value):
        return _from_file(group, str(value))
    if callable(value) and group in ("model", "loss"):
        return choose(group, "custom")._replace(settings=(("function", value),))
    if hasattr(value, "update") and hasattr(value, "init"):
        raise InputError(
            "Give the optimizer's factory, such as optax.adam, so that regjax can set its rate."
        )
    if is_list(value):
        raise InputError(f"{group} takes one value. To try several, use -m or regjax.sweep.")
    if group in OPEN_GROUPS and (callable(value) or "." in str(value)):
        name = function_name(value).rpartition(".")[2] if callable(value) else str(value)
        return Choice(name, target=value, given=value)
    raise unknown(group, value, shipped(group))


def with_set_elsewhere(options: Mapping[str, Any]) -> dict[str, Any]:
    """Adds the options that the chosen files set outside their own groups. Given options win."""
    files = [group for group in GROUPS if is_config_file(options.get(group))]
    implied = [pair for group in files for pair in choose(group, options[group]).elsewhere]
    return {**dict(implied), **options}


def is_library_code(target: object) -> bool:
    """Whether it names code that cannot change while the process runs, as a user's can."""
    return isinstance(target, str) and target.startswith(("optax.", "regjax."))


_resolve_once = cache(pkgutil.resolve_name)


def import_function(function: object) -> Callable[..., Any]:
    """Imports a function by its dotted name. A callable is returned as it is."""
    if callable(function):
        return function
    resolve = _resolve_once if is_library_code(function) else pkgutil.resolve_name
    try:
        found: object = resolve(str(function))
    except Exception as error:
        raise InputError(
            f"Cannot import {function} ({type(error).__name__}: {error}). "
            "Name it as module.function, with module.py in the working directory."
        ) from None
    if not callable(found):
        raise InputError(f"{function} is not a function. Name it as module.function.")
    return found


def function_name(function: object) -> str:
    """Returns the dotted name by which a function is shown and saved."""
    if isinstance(function, str):
        return function
    module = getattr(function, "__module__", "")
    name = getattr(function, "__name__", type(function).__name__)
    maker, is_closure, _ = getattr(function, "__qualname__", "").partition(".<locals>")
    if is_closure and module.startswith("optax."):  # each of its schedules is called `schedule`
        return f"optax.{maker}()"
    return f"{module}.{name}"


def signature(choice: Choice) -> list[inspect.Parameter]:
    """Returns the named parameters of the choice's target, less those that `_args_` fills.

    An optimizer's first is the rate.
    """
    if choice.target is None:
        return []
    try:
        found = inspect.signature(import_function(choice.target)).parameters.values()
    except ValueError:  # some callables that are written in C have none
        return []
    named = [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    arguments = choice.get("_args_")
    filled = named[: len(arguments)] if isinstance(arguments, tuple) else []
    return [each for each in named if each not in filled or each.kind is each.KEYWORD_ONLY]


def open_settings(group: str, choice: Choice) -> list[inspect.Parameter]:
    """Returns the target's parameters that can be set although no file lists them."""
    parameters = signature(choice)
    return parameters[1:] if group == "optimizer" else parameters


def _holds_mapping(value: object) -> bool:
    return any(map(_holds_mapping, value)) if type(value) is tuple else isinstance(value, Mapping)


def _as_config(value: Any) -> Any:
    """Converts a setting to the plain lists and dicts that OmegaConf takes."""
    if isinstance(value, Mapping):
        return {key: _as_config(item) for key, item in value.items()}
    return [_as_config(item) for item in value] if type(value) is tuple else value


def _arguments(*args: object, **kwargs: object) -> tuple[tuple[object, ...], dict[str, object]]:
    """Returns its arguments. As Hydra's target, it has them built without calling the real one."""
    return args, kwargs


def bound(choice: Choice) -> partial[Any]:
    """Returns the choice's target with its settings filled in, as a partial.

    Hydra instantiates the settings that are nested configs. Numbers, text and lists of them are
    passed as they are, so the shipped members need no Hydra.
    """
    target, settings = import_function(choice.target), dict(choice.settings)
    for name, value in settings.items():
        if isinstance(value, Pending) or (isinstance(value, str) and value == "???"):
            raise InputError(
                f"Cannot resolve {value} in the config {choice.name} here. "
                f"Give its setting {name} a value yourself."
            )
    nested = {
        name: value
        for name, value in settings.items()
        if name in _DIRECTIVES
        or _holds_mapping(value)
        or ("_convert_" in settings and type(value) is tuple)
    }
    if not nested:
        return partial(target, **settings)

    from hydra.utils import instantiate

    config = literal(_as_config(nested)) | {"_target_": f"{__name__}._arguments"}
    try:
        args, built = instantiate(config)
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).splitlines()[:2])
        raise InputError(f"Cannot build the settings of {choice.name}: {cause}") from error
    flat = {name: value for name, value in settings.items() if name not in nested}
    return partial(target, *args, **flat, **built)


def build(choice: Choice, **usual: object) -> Any:
    """Calls the choice's target with its settings. `usual` fills in any that its file lacks."""
    call = bound(choice)
    try:
        return call(**{name: value for name, value in usual.items() if name not in call.keywords})
    except InputError:
        raise
    except Exception as error:
        name = function_name(choice.target)
        raise InputError(f"{name} failed to build {choice.name} ({first_line(error)}).") from error


def literal(value: object) -> Any:
    """Escapes the text in a value, so that OmegaConf does not interpolate a ${...} in it."""
    if isinstance(value, list):
        return [literal(item) for item in value]
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return value


def _is_finite_array(value: Any) -> bool:
    """Whether this is a NumPy array of finite numbers.

    It does not import NumPy, so that --help need not wait for that.
    """
    if type(value).__name__ != "ndarray" or value.dtype.kind not in "if":
        return False
    return bool(abs(value).max(initial=0) < math.inf)


def plain(value: Any) -> Any:
    """Converts a value to what strict JSON can hold. NaN and infinity become None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str | int | None):
        return value
    if _is_finite_array(value):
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
    if hasattr(value, "item"):  # a NumPy or JAX scalar
        return plain(value.item())
    return str(value)
