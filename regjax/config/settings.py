"""Turns flat options, such as {"model": "poly", "model.degree": 3}, into validated settings."""

import sys
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

from regjax.config.groups import (
    OPEN_GROUPS,
    Choice,
    choose,
    defaults,
    is_config_file,
    plain,
    shipped_choices,
)
from regjax.config.kinds import ValueKind, kind_like
from regjax.config.options import (
    COMMANDS,
    GROUPS,
    KINDS,
    OPTIONS,
    Init,
    NamedBounds,
    NamedValues,
    Scaling,
    checked,
)
from regjax.errors import InputError, listed, unknown

Options = Mapping[str, Any]  # by their full keys, with values as the user gave them

WARMUP = "schedule.warmup"  # a setting of every schedule, which no file needs to list
BY_PARAMETER = ("init", "bounds", "fixed")  # the options that may name parameters

# Options of train that compare lacks, and what to use there instead.
_IN_COMPARE_USE = {"tol": "target", "optimizer": "optimizers"}


class Source(NamedTuple):
    """The data.* options: where the table comes from, how to read it, and which columns to use."""

    builtin: Choice
    path: tuple[str, ...]
    x: tuple[str | int, ...]
    y: str | int | None
    sheet: tuple[str | int, ...]
    key: tuple[str | int, ...]
    weights: str | int | None
    sigma: str | int | None
    log: tuple[str | int, ...]
    categorical: tuple[str | int, ...]
    numeric: tuple[str | int, ...]
    # None if not given; empty if the user said there are none
    missing: tuple[str, ...] | None
    decimal: tuple[str, ...]  # each a mark, or COLUMN:MARK
    encoding: str | None
    separator: str | None
    header: int | None
    lines: str | None
    dayfirst: bool | None
    is_for_predicting: bool = False  # not an option; if set, there is no y and every row is kept

    @property
    def span(self) -> tuple[int, int] | None:
        """The numbers of the first and the last line of data.lines."""
        if not self.lines:
            return None
        first, last = self.lines.split(":")
        return int(first or 1), int(last or sys.maxsize)


class Settings(NamedTuple):
    """Everything that decides one run."""

    data: Source
    model: Choice
    loss: Choice
    penalty: Choice
    optimizer: Choice
    schedule: Choice
    lr: float
    steps: int
    epochs: int | None
    tol: float | Literal["auto"]
    target: float | None
    scaling: Scaling
    ddof: int
    init: Init
    bounds: NamedBounds
    fixed: NamedValues
    starts: int
    l2: float
    batch_size: int | None
    shuffle: bool
    seed: int
    outliers: str
    test_size: float
    split: str
    folds: int

    def budget(self, rows: int) -> int:
        """Returns the most steps that the run may take on this many training rows."""
        if self.epochs is None:
            return self.steps
        batch_size = self.batch_size or rows
        steps_per_epoch = (rows + batch_size - 1) // batch_size
        return self.epochs * steps_per_epoch

    @property
    def shuffles(self) -> bool:
        return bool(self.batch_size) and self.shuffle

    def choice(self, group: str) -> Choice:
        """Returns the chosen member of a config group."""
        chosen: Choice = self.data.builtin if group == "data" else getattr(self, group)
        return chosen


# The data.* options that apply to any table, and not to one member of the group: key -> field.
TABLE_KEYS = {
    f"data.{field}": field
    for field in Source._fields
    if field not in ("builtin", "is_for_predicting")
}


def usual(key: str) -> Any:
    """Returns an option's default."""
    return defaults("train")[key]


def groups_of(command: str) -> list[str]:
    """Returns the config groups that a command chooses from, as compare does its optimizers."""
    keys = COMMANDS[command]
    return [group for group in GROUPS if group in keys or f"{group}s" in keys]


@cache
def known_keys(command: str) -> list[str]:
    """Returns a command's options, and the settings of the shipped members of its groups."""
    settings = [
        key
        for group in groups_of(command)
        for choice in shipped_choices(group)
        for key in choice.options(group)
    ]
    return list(dict.fromkeys([*COMMANDS[command], *settings]))


def unknown_option(key: str, command: str, own: Iterable[str] = ()) -> InputError:
    known = [*known_keys(command), *(each.partition(".")[2] for each in own)]
    return unknown("option", key, known, f"python -m regjax.{command} --help lists the options.")


def _ending_in(name: str, keys: Iterable[str]) -> list[str]:
    return [key for key in keys if key.partition(".")[2] == name]


def full_key(key: str, command: str, own: Iterable[str] = ()) -> str:
    """Expands a typed name to its full key: `degree` is `model.degree`, `b1` is `optimizer.b1`.

    `own` are the keys of the settings in the user's own config files. Any GROUP.NAME passes here,
    since only the chosen member can tell whether it has that setting: see `refuse_unused`.
    """
    keys = COMMANDS[command]
    if key in keys:
        return key
    group, _, name = key.partition(".")
    if name and group in groups_of(command) and key not in OPTIONS:
        return key

    own = list(own)
    meanings = _ending_in(key, own)
    if meanings and f"data.{key}" not in TABLE_KEYS:
        if len(meanings) > 1:
            raise InputError(f"{key} may be {' or '.join(meanings)}. Give the full key.")
        return meanings[0]
    meanings = _ending_in(key, keys) or _ending_in(key, known_keys(command))
    if meanings:
        return meanings[0]

    if key not in OPTIONS:
        raise unknown_option(key, command, own)
    message = f"{key} is not an option of {command}."
    if command == "compare" and key in _IN_COMPARE_USE:
        message += f" Use {_IN_COMPARE_USE[key]}."
    raise InputError(message)


def group_keys(options: Options) -> set[str]:
    """Returns the given keys that are settings of a group's member, such as model.degree."""
    typed = (key for key, value in options.items() if value is not None)  # null unsets a key
    return {key for key in typed if "." in key and key not in TABLE_KEYS}


def setting_kind(group: str, choice: Choice, name: str) -> ValueKind:
    """Returns the kind of value that a member's setting takes.

    The declared kinds hold for shipped code and for every optimizer. In a user's own member the
    same name may mean something else, so there the kind is inferred from the default.
    """
    key = f"{group}.{name}"
    is_shipped_code = any(choice.target == each.target for each in shipped_choices(group))
    is_regjaxs_own = is_shipped_code or group == "optimizer" or key in (WARMUP, *TABLE_KEYS)
    if key in KINDS and is_regjaxs_own:
        return KINDS[key]
    return kind_like(choice.get(name))


def _configured(group: str, value: object, options: Options, used: set[str]) -> Choice:
    """Returns the chosen member with the settings in `options`, and adds their keys to `used`."""
    choice = choose(group, value)
    settings = dict(choice.settings)
    for name in settings:
        key = f"{group}.{name}"
        if key in TABLE_KEYS:
            raise InputError(
                f"{choice.given} cannot have a setting '{name}', since {key} is an option of "
                "every table. Rename it."
            )
        if options.get(key) is not None:
            settings[name] = checked(key, options[key], setting_kind(group, choice, name))
            used.add(key)
    if "function" in settings and settings["function"] is None:
        raise InputError(
            f"{group}={choice.name} needs {group}.function, such as {group}.function=curves.decay."
        )
    if "formula" in settings and settings["formula"] is None:
        raise InputError(f"{group}={choice.name} needs {group}.formula, such as a*exp(-k*x)+c.")
    return choice._replace(settings=tuple(settings.items()))


def refuse_unused(options: Options, used: set[str], chosen: Mapping[str, Iterable[Choice]]) -> None:
    """Refuses a setting that no chosen member has, since it would be ignored."""
    unused = group_keys(options) - used
    if not unused:
        return
    key = min(unused)
    group = key.partition(".")[0]
    members = list(chosen.get(group, ()))
    owners = [choice.name for choice in shipped_choices(group) if key in choice.options(group)]
    if not owners:
        own = [each for choice in members for each in choice.options(group)]
        otherwise = f"The settings of {group}=NAME are those in its YAML file."
        if group in OPEN_GROUPS:
            otherwise = f"The {group} has the settings in the signature of its factory."
        raise unknown("option", key, [*known_keys("train"), *own], otherwise)
    names = dict.fromkeys(choice.name for choice in members)
    raise InputError(
        f"{key} does not apply to {group}={listed(names)}. "
        f"It is a setting of {group}={listed(owners)}."
    )


def with_table_config(options: Options) -> Options:
    """Replaces a `data` file that has no `_target_` by the data.* options that it holds.

    Options that were given directly override the file's.
    """
    choice = choose("data", options["data"]) if is_config_file(options.get("data")) else None
    if choice is None or choice.target:
        return options
    own = choice.options("data")
    if strays := set(own) - set(TABLE_KEYS):
        raise unknown("option", min(strays), TABLE_KEYS)
    return own | {key: value for key, value in options.items() if key != "data"}


def _source(options: Options, used: set[str]) -> Source:
    options = with_table_config(options)
    values = {field: checked(key, options.get(key)) for key, field in TABLE_KEYS.items()}
    if values["weights"] is not None and values["sigma"] is not None:
        raise InputError("Give data.weights or data.sigma, not both.")
    if not values["path"]:
        builtin = _configured("data", options.get("data", usual("data")), options, used)
        return Source(builtin, **values)
    if "data" in options:
        raise InputError("Give data or data.path, not both.")
    return Source(Choice("file"), **values)


def source(options: Options) -> Source:
    """Validates the data options of a command that trains nothing."""
    used: set[str] = set()
    found = _source(options, used)
    refuse_unused(options, used, {"data": [found.builtin]})
    return found


def resolve(options: Options, used: set[str]) -> Settings:
    """Validates one run's options, and adds to `used` the group settings that applied."""
    merged = {**defaults("train"), **options}
    if options.get("model.formula") is not None and "model" not in options:
        merged["model"] = "formula"
    if merged["epochs"] is not None:
        if options.get("steps") is not None:
            raise InputError("Give steps or epochs, not both.")
        merged["steps"] = usual("steps")  # a placeholder, since epochs decides

    values: dict[str, Any] = {}
    for key in Settings._fields:
        if key == "data":
            values[key] = _source(options, used)
        elif key in GROUPS:
            values[key] = _configured(key, merged[key], options, used)
        else:
            values[key] = checked(key, merged[key])
    if values["lr"] == "auto":
        values["lr"] = values["optimizer"].default_lr
    if values["folds"] == 1:
        raise InputError("folds must be 2 or more, or 0 for no cross-validation.")
    return Settings(**values)


def named(run: Settings, key: str) -> dict[str, Any]:
    """Returns the values that init, bounds or fixed gives by parameter name."""
    return dict(entry for entry in getattr(run, key) if isinstance(entry, tuple))


def as_options(run: Settings) -> dict[str, Any]:
    """Returns the flat options that resolve to `run`, in forms that JSON can hold."""
    flat: dict[str, object] = {}
    for key, value in run._asdict().items():
        if key not in GROUPS:
            flat[key] = None if value == () else value
            continue
        choice = run.choice(key)
        if choice.given is not None:
            flat[key] = choice.given
            flat |= choice.options(key)
    for key in BY_PARAMETER:
        flat[key] = named(run, key) or flat[key]
    if run.epochs is not None:
        flat["steps"] = None
    for key, field in TABLE_KEYS.items():
        value = getattr(run.data, field)
        is_unset = value == () and field != "missing"  # there, an empty list says "no markers"
        flat[key] = None if is_unset else value
    return {key: plain(value) for key, value in flat.items()}


def changed_options(run: Settings) -> dict[str, Any]:
    """Returns the options of `run` that differ from their defaults."""
    unchanged = {**defaults("train"), "lr": run.optimizer.default_lr}
    if run.epochs is not None:
        unchanged["steps"] = None
    if run.model.get("formula"):
        unchanged["model"] = "formula"
    for group in GROUPS:
        given = run.choice(group).given
        if given is not None:
            unchanged |= plain(choose(group, given).options(group))
    return {key: value for key, value in as_options(run).items() if value != unchanged.get(key)}
