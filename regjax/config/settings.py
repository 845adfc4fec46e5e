"""Turns flat options, such as {"model": "poly", "model.degree": 3}, into validated settings."""

import sys
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from regjax.config.groups import Choice, choose, defaults, plain, refuse_unimplemented, shipped
from regjax.config.options import COMMANDS, GROUPS, OPTIONS, checked
from regjax.errors import InputError, listed, unknown

SQUARED = {"mse": 1.0, "half_mse": 0.5}  # the squared losses, as multiples of mean r²

Options = Mapping[str, Any]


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
    missing: tuple[str, ...] | None  # None until the user has said, even if only that there is none
    decimal: tuple[str, ...]  # each a mark, or COLUMN:MARK
    encoding: str | None
    separator: str | None
    header: int | None
    lines: str | None
    dayfirst: bool | None

    @property
    def span(self) -> tuple[int, int] | None:
        """The first and the last of data.lines."""
        if not self.lines:
            return None
        first, last = self.lines.split(":")
        return int(first or 1), int(last or sys.maxsize)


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
    def schedule_name(self) -> str:
        if self.schedule.name != "auto":
            return self.schedule.name
        return "cosine" if self.batch_size else "constant" if self.smooth else "restarts"

    def budget(self, rows: int) -> int:
        """The most steps, on this many training rows."""
        return (
            self.steps
            if self.epochs is None
            else self.epochs * -(-rows // (self.batch_size or rows))
        )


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
        raise InputError(
            f"{key} is not an option of {command}.{instead if command == 'compare' else ''}"
        )
    raise unknown("option", key, keys, f"python -m regjax.{command} --help lists the options.")


@cache
def _optimizer_keys() -> list[str]:
    return [
        f"optimizer.{key}"
        for name in shipped("optimizer")
        for key, _ in choose("optimizer", name).settings
    ]


def group_keys(options: Options) -> set[str]:
    """The keys that only some members of a group have."""
    typed = (
        key for key, value in options.items() if value is not None
    )  # null takes a setting back
    return {key for key in typed if "." in key and key.removeprefix("data.") not in Source._fields}


def _configured(group: str, value: Any, options: Options, used: set[str]) -> Choice:
    choice = choose(group, value)
    refuse_unimplemented(group, choice.name)
    settings = dict(choice.settings)
    for name, default in choice.settings:
        if options.get(key := f"{group}.{name}") is not None:
            used.add(key)
            value = checked(key, options[key])
            settings[name] = (
                float(value) if isinstance(default, float) and type(value) is int else value
            )
    if choice.name == "custom" and settings.get("function", "") is None:
        raise InputError(
            f"{group}=custom needs {group}.function, such as {group}.function=curves.decay."
        )
    return choice._replace(settings=tuple(settings.items()))


def refuse_unused(options: Options, used: set[str], choices: Mapping[str, Any]) -> None:
    """A setting that no chosen member has would be ignored, so it is an error."""
    for key in sorted(group_keys(options) - used):
        group, _, name = key.partition(".")
        owners = [
            member for member in shipped(group) if name in dict(choose(group, member).settings)
        ]
        if not owners:
            known = [*OPTIONS, *_optimizer_keys()]
            raise unknown("option", key, known, "An optimizer has the settings in its YAML file.")
        raise InputError(
            f"{key} does not apply to {choices[group]}. It is a setting of {group}={listed(owners)}."
        )


def source(options: Options, used: set[str] | None = None) -> Source:
    values = {
        name: checked(f"data.{name}", options.get(f"data.{name}")) for name in Source._fields[1:]
    }
    if values["path"] and "data" in options:
        raise InputError("Give data or data.path, not both.")
    builtin = options.get("data", defaults("train")["data"])
    taken = set() if used is None else used
    result = Source(
        Choice("file") if values["path"] else _configured("data", builtin, options, taken), **values
    )
    if used is None:
        refuse_unused(options, taken, {"data": result.builtin.name})
    return result


def resolve(options: Options, used: set[str]) -> Settings:
    """Validate one run's options, and add to `used` the group settings that applied."""
    merged = {**defaults("train"), **options}
    if merged["epochs"] is not None:
        if options.get("steps") is not None:
            raise InputError("Give steps or epochs, not both.")
        merged["steps"] = defaults("train")["steps"]  # stands unused
    values: dict[str, Any] = {"data": source(options, used)}
    for key in Settings._fields[1:]:
        if (
            key == "optimizer"
            and key not in options
            and "custom" in (values["model"].name, values["loss"].name)
        ):
            merged[key] = "lbfgs"
        values[key] = (
            _configured(key, merged[key], options, used)
            if key in GROUPS
            else checked(key, merged[key])
        )
    if values["lr"] == "auto":
        values["lr"] = values["optimizer"].default_lr
    run = Settings(**values)
    _refuse_conflicts(run)
    return run


def _refuse_conflicts(run: Settings) -> None:
    if run.folds == 1:
        raise InputError("folds must be 2 or more, or 0 for no cross-validation.")
    if run.l2 and (run.custom or run.loss.name not in SQUARED):
        raise InputError("l2 needs a built-in model, and loss=mse or half_mse.")
    if run.model.name == "custom" and not run.init:
        raise InputError("A custom model needs init: its starting parameters, as a list or a dict.")
    if run.model.name != "custom" and run.init and isinstance(run.init[0], tuple):
        raise InputError("init must be a list for a built-in model.")
    if run.starts > 1 and not run.custom:
        raise InputError(
            "starts is for a custom model or loss; the built-in ones have a single optimum."
        )


def as_options(run: Settings) -> dict[str, Any]:
    """The flat options that resolve to `run`, with functions by name and lists for tuples."""
    flat: dict[str, Any] = {}
    for key, value in run._asdict().items():
        choice = value.builtin if key == "data" else value
        if not isinstance(choice, Choice):
            flat[key] = (
                dict(value) if key == "init" and value and isinstance(value[0], tuple) else value
            )
        elif choice.given is not None:
            flat |= {key: choice.given} | {f"{key}.{name}": item for name, item in choice.settings}
    if run.epochs is not None:
        flat["steps"] = None
    flat |= {f"data.{name}": getattr(run.data, name) for name in Source._fields[1:]}
    return {
        key: None if value == () and key != "data.missing" else plain(value)
        for key, value in flat.items()
    }


def changed_options(run: Settings) -> dict[str, Any]:
    """The fewest options that resolve to `run`."""
    usual = {**defaults("train"), "lr": run.optimizer.default_lr} | (
        {"optimizer": "lbfgs"} if run.custom else {}
    )
    if run.epochs is not None:
        usual["steps"] = None
    for group in GROUPS:
        choice = run.data.builtin if group == "data" else getattr(run, group)
        if choice.given is not None:
            usual |= {
                f"{group}.{name}": plain(value)
                for name, value in choose(group, choice.given).settings
            }
    return {key: value for key, value in as_options(run).items() if value != usual[key]}
