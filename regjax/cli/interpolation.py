"""Resolves a sweep's ${...} for each run. Workers and resumed sweeps then need only the values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from omegaconf import DictConfig, OmegaConf

from regjax.config.grid import NOTHING_DERIVED, Axis, Derived, check_size, grid_point
from regjax.config.groups import choose, defaults, literal
from regjax.config.options import GROUPS
from regjax.errors import InputError
from regjax.studies import OUTPUT_KEYS

_UNESCAPED = re.compile(r"(?<!\\)(\\\\)*\$\{")


@dataclass(frozen=True)
class Pending:
    """A config value that holds an interpolation, as it was written."""

    written: Any

    def __str__(self) -> str:
        return str(self.written)


def _interpolates(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(_interpolates, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_UNESCAPED.search(value))


def defer(value: Any) -> Any:
    """A config value as Pending if it interpolates, or else without the escapes in its text."""
    if _interpolates(value):
        return Pending(value)
    if "${" not in str(value):
        return value
    return _resolved({"value": value}, ["value"], OmegaConf.create({}))["value"]


def _resolved(
    written: Mapping[str, Any], keys: Sequence[str], memory: DictConfig
) -> dict[str, Any]:
    """The values of these keys, in a config of the flat options.

    `memory` carries the resolvers' answers from call to call, so that ${now:...} is one moment.
    """
    tree: dict[str, Any] = {}
    for key, value in written.items():
        group, _, name = key.rpartition(".")
        (tree.setdefault(group, {}) if group else tree)[name] = value
    config = OmegaConf.create(tree)
    OmegaConf.copy_cache(memory, config)
    found = {}
    for key in keys:
        value = OmegaConf.select(config, key)
        found[key] = OmegaConf.to_object(value) if OmegaConf.is_config(value) else value
    OmegaConf.copy_cache(config, memory)
    return found


def _is_named(key: str, words: set[str]) -> bool:
    return key.rpartition(".")[2] in words


def _resolve_point(point: Mapping[str, Any], words: set[str], memory: DictConfig) -> dict[str, Any]:
    """The values of one run's interpolations, which use no keys but those named in `words`."""
    values = defaults("train") | dict(point)
    for group in GROUPS:
        settings = choose(group, values.pop(group)).settings
        values = {f"{group}.{name}": value for name, value in settings} | values
    pending = {key: value.written for key, value in values.items() if isinstance(value, Pending)}
    # Building a config is slow, so it gets only the keys that may be needed.
    named = {key: literal(value) for key, value in values.items() if _is_named(key, words)}
    return _resolved(named | pending, list(pending), memory)


def _pending_in(axis: Axis) -> list[Pending]:
    values = (
        axis.values
        if axis.key
        else [value for _, bundle in axis.values for value in bundle.values()]
    )
    return [value for value in values if isinstance(value, Pending)]


def derive(options: Mapping[str, Any], axes: Sequence[Axis]) -> tuple[dict[str, Any], Derived]:
    """The options that hold for the whole sweep, and the values of the others in each run."""
    fixed = {key: value for key, value in options.items() if not isinstance(value, Pending)}
    pending = [options[key] for key in options if key not in fixed]
    pending += [value for axis in axes for value in _pending_in(axis)]
    if not pending:
        return fixed, NOTHING_DERIVED
    check_size(axes)
    words = {word for value in pending for word in re.findall(r"\w+", str(value))}
    positions = [
        position
        for position, axis in enumerate(axes)
        if axis.key is None or axis.key in GROUPS or _is_named(axis.key, words) or _pending_in(axis)
    ]
    followed = [axes[position] for position in positions]
    memory = OmegaConf.create({})
    found = [
        _resolve_point(grid_point(options, followed, indices, {})[0], words, memory)
        for indices in product(*(range(len(axis.values)) for axis in followed))
    ]
    for key in OUTPUT_KEYS:
        if key in options and key not in fixed:
            first, *others = (values.pop(key, None) for values in found)
            if any(other != first for other in others):
                raise InputError(
                    f"{key} applies to the whole sweep, so it cannot follow a swept value: {options[key]}"
                )
            fixed[key] = first
    return fixed, Derived(positions, found)
