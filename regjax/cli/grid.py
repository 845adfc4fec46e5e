"""Reads a grid from Hydra's overrides and config: the options that runs share, and the axes."""

import re
from collections.abc import Set
from itertools import islice, product
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString, RangeSweep, Transformer
from omegaconf import DictConfig, OmegaConf

from regjax.cli.config import member, to_options
from regjax.cli.interpolation import defer, derive
from regjax.cli.joining import Experiment, as_tuned, join
from regjax.cli.saved import SavedGrid
from regjax.config.compose import compose
from regjax.config.grid import Axis, Derived, check_size, is_log_range, spread_out
from regjax.config.groups import plain
from regjax.config.options import GROUPS, MAX_RUNS, OPTIONS, OUTPUT_KEYS
from regjax.config.settings import full_key
from regjax.errors import InputError

# In a sweeper's parameter these spell out the values to sweep, so they cannot wait for a run:
# range(${folds}), log:1e-4:1:${folds} and ${oc.env:SEEDS}.
_SHAPES_THE_GRID = re.compile(r"^\w+\(|^log:|^\$\{[\w.]+:")


def _check_range(override: Override) -> None:
    """Refuse a range with too many values before Hydra lists it whole, as it does to shuffle it."""
    values = override.value()
    if not isinstance(values, RangeSweep):
        return
    typed = str(override.input_line).lstrip("+")
    if not values.step:
        raise InputError(f"{typed}: the step of a range cannot be 0.")
    if len(list(islice(values.range(), MAX_RUNS + 1))) > MAX_RUNS:
        raise InputError(
            f"{typed} has more than the limit of {MAX_RUNS:,} runs. Sweep fewer values."
        )


def _unquoted(value: object) -> object:
    """Replace the quoted strings in a value from Hydra's parser with plain text."""
    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {_unquoted(key): _unquoted(item) for key, item in value.items()}
    return value


def _swept_values(override: Override) -> list[object]:
    if override.is_interval_sweep():
        raise InputError(
            f"{override.input_line}: a grid needs its values listed. "
            "Use range(FROM,TO,STEP) or log:FROM:TO:COUNT."
        )
    _check_range(override)
    values: list[object] = list(override.sweep_iterator(Transformer.identity))
    if all(type(value) in (int, float) for value in values):  # a long range holds no text
        return values
    return [defer(_unquoted(value)) for value in values]


def _options(config: DictConfig, command: str) -> dict[str, object]:
    written = to_options(config, config.hydra, command, resolve=False)
    return {key: defer(value) for key, value in written.items()}


def _configured(params: DictConfig | None) -> list[str]:
    """Return the config's hydra.sweeper.params as overrides."""
    if not params:
        return []
    written: Any = OmegaConf.to_container(params)
    overrides = []
    for key, value in written.items():
        resolves_now = _SHAPES_THE_GRID.match(str(value))
        overrides.append(f"{key}={params[key] if resolves_now else value}")
    return overrides


def refuse_other_sweeper(config: DictConfig, experiment: object) -> None:
    if not config.hydra.sweeper["_target_"].endswith(".RegjaxSweeper"):
        raise InputError(f"{experiment} needs another sweeper, so run it alone, as a command.")


def _name(override: Override) -> str:
    """Return an override's key, with its package if it has one."""
    return override.get_key_element().lstrip("+~").removeprefix("own.")


def _needs_composing(name: str, loader: ConfigLoader) -> bool:
    """Say whether a name is an experiment, another config group or a nested config's key."""
    group = name.partition("@")[0]
    return name not in OPTIONS and (name.count(".") > 1 or bool(loader.get_group_options(group)))


def _read_options(
    loader: ConfigLoader, config: DictConfig, command: str, saved: SavedGrid
) -> tuple[dict[str, object], list[Axis]]:
    """Return the shared options and the axes. What is typed replaces what the config sweeps."""
    options = _options(config, command)
    axes = {axis.key or axis.name: axis for axis in saved.axes}
    configured = _configured(config.hydra.sweeper.params)
    overrides = [*configured, *config.hydra.overrides.task]
    for position, override in enumerate(OverridesParser.create(loader).parse_overrides(overrides)):
        name = _name(override)
        is_swept = override.is_sweep_override()
        is_configured = position < len(configured)
        is_applied = name in config.hydra.runtime.choices and name not in GROUPS
        if is_applied or _needs_composing(name, loader):
            continue

        key = full_key(name, command)
        if is_swept:
            values = _swept_values(override)
        elif is_configured:
            values = [defer(override.value())]
        else:
            values = [options.get(name)]  # Hydra has composed it already
        values = [member(config.hydra, key, value) for value in values]

        axes.pop(key, None)  # what is typed replaces what the config sweeps
        if is_swept or is_log_range(values[0]):
            axes[key] = Axis(name, key, spread_out(values))
            options.pop(key, None)
        elif is_configured:
            options.setdefault(key, values[0])
    return options, list(axes.values())


def _composed_sweeps(loader: ConfigLoader, config: DictConfig) -> dict[str, Override]:
    """Return the sweeps for which Hydra must compose a config at each value, by their names."""
    parser = OverridesParser.create(loader)
    configured = parser.parse_overrides(_configured(config.hydra.sweeper.params))
    typed = parser.parse_overrides(list(config.hydra.overrides.task))
    sweeps = {_name(each): each for each in configured}
    for override in typed:
        if override.is_sweep_override():
            sweeps[_name(override)] = override
        elif _name(override) != "experiment":  # which may be one that sweeps others
            sweeps.pop(_name(override), None)
    names = [*sweeps, *map(_name, typed)]
    composed = {name for name in names if _needs_composing(name, loader)}
    # A key within a member, such as optimizer.inner.b1, applies only once that member is composed.
    composed |= {re.split("[./]", name)[0] for name in composed}
    return {name: override for name, override in sweeps.items() if name in composed}


def _lines(override: Override) -> list[tuple[object, str]]:
    """Return each of an override's values, with the override that gives that value alone."""
    key = override.get_key_element()
    if not override.is_sweep_override():
        return [(override.value(), str(override.input_line))]
    values = map(plain, _swept_values(override))
    lines = [f"{key}={text}" for text in override.sweep_string_iterator()]
    is_group = "." not in override.key_or_group
    return [
        (value, f"~{_name(override)}" if is_group and value is None else line)
        for value, line in zip(values, lines)
    ]


def read_grid(
    loader: ConfigLoader,
    config: DictConfig,
    command: str,
    saved: SavedGrid,
    done: Set[str] = frozenset(),
) -> tuple[dict[str, object], list[Axis]]:
    """Return the options that all runs share, and the axes.

    Each of several experiments is read as if it were the only one typed, so it brings its own
    sweep. So is each value of another sweep that needs composing, unless it is named in `done`.
    """
    options, axes = _read_options(loader, config, command, saved)
    sweeps = {
        key: each for key, each in _composed_sweeps(loader, config).items() if key not in done
    }
    if not sweeps:
        return options, axes

    overrides = config.hydra.overrides
    typed = {
        _name(each): each for each in OverridesParser.create().parse_overrides([*overrides.task])
    }
    fixed = [str(each.input_line) for name, each in typed.items() if name not in sweeps]
    axes = [axis for axis in axes if axis.name not in sweeps]
    crossed = [axis for axis in axes if axis.name in typed or axis in saved.axes]
    crossed_keys = {axis.key for axis in crossed}
    choices = [Axis(name, name, _lines(override)) for name, override in sweeps.items()]
    check_size(choices)
    experiments = []
    for combination in product(*(axis.values for axis in choices)):
        values, lines = zip(*combination)
        composed = compose(loader, config.hydra.job.config_name, [*overrides.hydra, *fixed, *lines])
        label = dict(zip(sweeps, values))
        refuse_other_sweeper(composed, " ".join(lines))
        own_options, own_axes = read_grid(loader, composed, command, SavedGrid(), {*done, *sweeps})
        own_axes = [axis for axis in own_axes if axis.key is None or axis.key not in crossed_keys]
        experiments.append(Experiment(label, own_options, own_axes))
    shared, joined = join(experiments, command)

    # An experiment that sweeps others keeps what it sets. Otherwise each config has it all.
    sweeps_others = "experiment" in typed and sweeps.get("experiment") not in (
        None,
        typed["experiment"],
    )
    kept = {key: value for key, value in options.items() if sweeps_others or key in OUTPUT_KEYS}
    return kept | shared, [joined, *crossed]


def settle_grid(
    options: dict[str, object], axes: list[Axis], command: str, saved: SavedGrid
) -> tuple[dict[str, object], list[Axis], Derived]:
    """Resolve a grid's interpolations. For a suite, axes about optimizers become lists to tune."""
    if command == "compare":
        options, axes = as_tuned(options, axes)
    options, derived = derive(options, axes)
    if not any(saved.derived.options):
        return options, axes, derived
    if any(derived.options):
        raise InputError("The saved sweep holds interpolations, so no more can be added.")
    return options, axes, saved.derived
