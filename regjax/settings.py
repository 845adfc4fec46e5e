"""Turns flat options, such as {"model": "poly", "model.degree": 3}, into validated settings."""

import os
import pkgutil
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from regjax.errors import InputError, listed, unknown
from regjax.options import COMMANDS, GROUPS, OPTIONS, checked, is_list

_PACKAGE = Path(__file__).parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # installed, or a checkout
SQUARED = {"mse": 1.0, "half_mse": 0.5}  # the squared losses, as multiples of mean r²

Options = Mapping[str, Any]


class Choice(NamedTuple):
    """A member of a config group, with its settings."""

    name: str
    settings: tuple[tuple[str, Any], ...] = ()
    factory: Any = None  # optimizers: a dotted name or a callable
    default_lr: float = 0.1
    given: Any = None  # the option value that selects this choice

    def get(self, key: str, default: Any = None) -> Any:
        return dict(self.settings).get(key, default)


class Source(NamedTuple):
    """The data.* options: where the table comes from, how to read it, and which columns to use."""

    builtin: Choice
    path: tuple[str, ...]
    x: tuple[str | int, ...]
    y: str | int | None
    sheet: tuple[str | int, ...]
    key: tuple[str | int, ...]
    log: tuple[str | int, ...]
    categorical: tuple[str | int, ...]
    missing: tuple[str, ...]
    decimal: str | None
    encoding: str | None
    separator: str | None
    header: int | None
    dayfirst: bool | None


class Settings(NamedTuple):
    """Everything that decides one run."""

    data: Source
    model: Choice
    loss: Choice
    optimizer: Choice
    schedule: Choice
    lr: float
    steps: int
    epochs: int | None
    tol: Any  # "auto" or a number
    target: float | None
    scaling: str
    ddof: int
    init: tuple[Any, ...]
    starts: int
    l2: float
    batch_size: int | None
    seed: int
    outliers: str
    test_size: float
    folds: int

    @property
    def custom(self) -> bool:
        """Whether the model or the loss is the user's own, so that the optimum is a local one."""
        return "custom" in (self.model.name, self.loss.name)

    @property
    def smooth(self) -> bool:
        """Huber's loss does not count: with a small delta it is as sharp as MAE."""
        return self.loss.name in (*SQUARED, "custom")

    @property
    def bitwise(self) -> bool:
        """Whether the run must round alike alone and in a batch: a line search or a target turns on the last bit."""
        return bool(self.target) or (self.optimizer.factory == "optax.lbfgs" and not self.custom)

    @property
    def schedule_name(self) -> str:
        if self.schedule.name != "auto":
            return self.schedule.name
        return "cosine" if self.batch_size else "constant" if self.smooth else "restarts"

    def budget(self, rows: int) -> int:
        """The most steps, on this many training rows."""
        return self.steps if self.epochs is None else self.epochs * -(-rows // (self.batch_size or rows))


def _read_yaml(path: Path) -> dict[str, Any]:
    from omegaconf import OmegaConf

    try:
        return {str(key): value for key, value in dict(OmegaConf.to_object(OmegaConf.load(path))).items()}  # type: ignore[arg-type]
    except Exception as error:
        raise InputError(f"Cannot read the config {path}: {error}") from None


_read_shipped = cache(_read_yaml)


def literal(value: Any) -> Any:
    """The value with its text escaped, so that OmegaConf does not interpolate a ${...} in it."""
    if isinstance(value, list | dict):
        return [*map(literal, value)] if isinstance(value, list) else {k: literal(v) for k, v in value.items()}
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def flatten(tree: Mapping[Any, Any]) -> dict[str, Any]:
    """{"model": {"degree": 3}} -> {"model.degree": 3}"""
    flat = {}
    for key, value in tree.items():
        nested = key in GROUPS and isinstance(value, Mapping)
        flat.update({f"{key}.{name}": item for name, item in value.items()} if nested else {key: value})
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
        raise InputError("Give the optimizer's factory, such as optax.adam, so that regjax can set its rate.")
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
    factory, default_lr = tree.pop("_target_", None), tree.pop("default_lr", 0.1)
    tree.pop("_partial_", None)
    given = os.fspath(value) if isinstance(value, os.PathLike) else value
    settings = tuple((key, tuple(item) if isinstance(item, list) else item) for key, item in tree.items())
    return Choice(name, settings, factory, default_lr, given)


def full_key(key: str, command: str) -> str:
    """The key that a typed name stands for: in Python, `degree` is `model.degree` and `b1` is `optimizer.b1`."""
    keys = COMMANDS[command]
    if key in keys or (key.startswith("optimizer.") and "lr" in keys):
        return key
    if "lr" in keys:
        keys = keys + _optimizer_keys()
    for full in keys:
        if full.partition(".")[2] == key:
            return full
    if key in OPTIONS:
        instead = {"tol": " Use target.", "optimizer": " Use optimizers."}.get(key, "")
        raise InputError(f"{key} is not an option of {command}.{instead if command == 'compare' else ''}")
    raise unknown("option", key, keys, f"python -m regjax.{command} --help lists the options.")


@cache
def _optimizer_keys() -> list[str]:
    return [f"optimizer.{key}" for name in shipped("optimizer") for key, _ in choose("optimizer", name).settings]


def group_keys(options: Options) -> set[str]:
    """The keys that only some members of a group have."""
    return {key for key in options if "." in key and key.removeprefix("data.") not in Source._fields}


def _configured(group: str, value: Any, options: Options, used: set[str]) -> Choice:
    choice = choose(group, value)
    settings = dict(choice.settings)
    for name, default in choice.settings:
        if (key := f"{group}.{name}") in options:
            used.add(key)
            value = checked(key, options[key])
            settings[name] = float(value) if isinstance(default, float) and type(value) is int else value
    if choice.name == "custom" and settings.get("function", "") is None:
        raise InputError(f"{group}=custom needs {group}.function, such as {group}.function=curves.decay.")
    return choice._replace(settings=tuple(settings.items()))


def refuse_unused(options: Options, used: set[str], choices: Mapping[str, Any]) -> None:
    """A setting that no chosen member has would be ignored, so it is an error."""
    for key in sorted(group_keys(options) - used):
        group, _, name = key.partition(".")
        owners = [member for member in shipped(group) if name in dict(choose(group, member).settings)]
        if not owners:
            known = [*OPTIONS, *_optimizer_keys()]
            raise unknown("option", key, known, "An optimizer has the settings in its YAML file.")
        raise InputError(f"{key} does not apply to {choices[group]}. It is a setting of {group}={listed(owners)}.")


def source(options: Options, used: set[str] | None = None) -> Source:
    values = {name: checked(f"data.{name}", options.get(f"data.{name}")) for name in Source._fields[1:]}
    if values["path"] and "data" in options:
        raise InputError("Give data or data.path, not both.")
    builtin = options.get("data", defaults("train")["data"])
    taken = set() if used is None else used
    result = Source(Choice("file") if values["path"] else _configured("data", builtin, options, taken), **values)
    if used is None:
        refuse_unused(options, taken, {"data": result.builtin.name})
    return result


def resolve(options: Options, used: set[str]) -> Settings:
    """Validate one run's options, and add to `used` the group settings that applied."""
    merged = {**defaults("train"), **options}
    values: dict[str, Any] = {"data": source(options, used)}
    for key in Settings._fields[1:]:
        if key == "optimizer" and key not in options and "custom" in (values["model"].name, values["loss"].name):
            merged[key] = "lbfgs"
        values[key] = _configured(key, merged[key], options, used) if key in GROUPS else checked(key, merged[key])
    if values["lr"] == "auto":
        values["lr"] = values["optimizer"].default_lr
    run = Settings(**values)
    _refuse_conflicts(run)
    return run


def _refuse_conflicts(run: Settings) -> None:
    if run.epochs is not None and run.steps != defaults("train")["steps"]:
        raise InputError("Give steps or epochs, not both.")
    if run.folds == 1:
        raise InputError("folds must be 2 or more, or 0 for no cross-validation.")
    if run.l2 and (run.custom or run.loss.name not in SQUARED):
        raise InputError("l2 needs a built-in model, and loss=mse or half_mse.")
    if run.model.name == "custom" and not run.init:
        raise InputError("A custom model needs init: its starting parameters, as a list or a dict.")
    if run.model.name != "custom" and run.init and isinstance(run.init[0], tuple):
        raise InputError("init must be a list for a built-in model.")
    if run.starts > 1 and not run.custom:
        raise InputError("starts is for a custom model or loss; the built-in ones have a single optimum.")


def as_options(run: Settings) -> dict[str, Any]:
    """The flat options that resolve to `run`, with functions by name and lists for tuples."""
    flat: dict[str, Any] = {}
    for key, value in run._asdict().items():
        choice = value.builtin if key == "data" else value
        if not isinstance(choice, Choice):
            flat[key] = dict(value) if key == "init" and value and isinstance(value[0], tuple) else value
        elif choice.given is not None:
            flat |= {key: choice.given} | {f"{key}.{name}": item for name, item in choice.settings}
    flat |= {f"data.{name}": getattr(run.data, name) for name in Source._fields[1:]}
    return {key: None if isinstance(value, tuple) and not value else plain(value) for key, value in flat.items()}


def changed_options(run: Settings) -> dict[str, Any]:
    """The fewest options that resolve to `run`."""
    usual = {**defaults("train"), "lr": run.optimizer.default_lr} | ({"optimizer": "lbfgs"} if run.custom else {})
    for group in GROUPS:
        choice = run.data.builtin if group == "data" else getattr(run, group)
        if choice.given is not None:
            usual |= {f"{group}.{name}": plain(value) for name, value in choose(group, choice.given).settings}
    return {key: value for key, value in as_options(run).items() if value != usual[key]}


def plain(value: Any) -> Any:
    """A value as strict JSON can hold it."""
    if isinstance(value, float):
        return float(value) if abs(value) < float("inf") else None
    if isinstance(value, str | int | None):
        return value
    if type(value).__name__ == "ndarray" and value.dtype.kind in "if" and abs(value).max(initial=0) < float("inf"):
        return value.tolist()
    if isinstance(value, Choice):
        return value.name
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) or is_list(value):
        return [plain(item) for item in value]
    if callable(value):
        return function_name(value)
    return plain(value.item()) if hasattr(value, "item") else str(value)
