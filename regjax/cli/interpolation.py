"""Resolves a sweep's ${...} for each run. Workers and resumed sweeps then need only the values."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from regjax.config.grid import NOTHING_DERIVED, Axis, Derived, all_indices, check_size, grid_point
from regjax.config.groups import Pending, choose, defaults, is_config_file, literal, plain
from regjax.config.options import GROUPS, OUTPUT_KEYS
from regjax.errors import InputError

_UNESCAPED = re.compile(r"(?<!\\)(\\\\)*\$\{")


def _interpolates(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_interpolates, value.values()))
    if isinstance(value, list):
        return any(map(_interpolates, value))
    return isinstance(value, str) and bool(_UNESCAPED.search(value))


def defer(value: object) -> object:
    """Wrap a config value as `Pending` if it interpolates, or else remove its text's escapes."""
    if _interpolates(value):
        return Pending(value)
    if "${" not in str(value):
        return value
    return _resolved({"value": value}, ["value"], OmegaConf.create({}))["value"]


def _resolved(
    written: Mapping[str, Any], keys: Sequence[str], memory: DictConfig
) -> dict[str, Any]:
    """Resolve these keys in a config that is built from the flat options.

    `memory` carries the resolvers' answers from call to call, so that ${now:...} is one moment.
    """
    tree: dict[str, Any] = {}
    for key, value in written.items():
        group, _, name = key.rpartition(".")
        branch = tree.setdefault(group, {}) if group else tree
        branch[name] = value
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
    """Resolve one run's interpolations, which use no keys but those named in `words`."""
    values = defaults("train") | dict(point)
    for group in GROUPS:
        member = values.pop(group)
        values = choose(group, member).options(group) | values
    pending = {
        key: plain(value.written) for key, value in values.items() if isinstance(value, Pending)
    }
    # Building a config is slow, so it gets only the keys that may be needed.
    named = {key: literal(value) for key, value in values.items() if _is_named(key, words)}
    return _resolved(named | pending, list(pending), memory)


def _pending_in(axis: Axis) -> list[Pending]:
    values = axis.values
    if axis.key is None:
        values = [value for _, bundle in axis.values for value in bundle.values()]
    return [value for value in values if isinstance(value, Pending)]


def _pending_in_members(axis: Axis) -> list[Pending]:
    """Find the interpolations in the files of a swept group, whose members Hydra never composes."""
    members = [(axis.key, value) for value in axis.values]
    if axis.key is None:
        members = [pair for _, bundle in axis.values for pair in bundle.items()]
    files = {(str(key), file) for key, file in members if key in GROUPS and is_config_file(file)}
    settings = (value for group, file in files for _, value in choose(group, file).settings)
    return [value for value in settings if isinstance(value, Pending)]


def _may_matter(axis: Axis, words: set[str]) -> bool:
    """Say whether interpolations that hold these words can differ along this axis."""
    if axis.key is None or axis.key in GROUPS:  # each value brings settings of its own
        return True
    return _is_named(axis.key, words) or bool(_pending_in(axis))


def _take_shared(key: str, written: Pending, runs: list[dict[str, Any]]) -> object:
    """Take an option out of each run's values, where it must be the same in all."""
    first, *others = [values.pop(key, None) for values in runs]
    if any(other != first for other in others):
        raise InputError(
            f"{key} applies to the whole sweep, so it cannot follow a swept value: {written}"
        )
    return first


def derive(options: Mapping[str, Any], axes: Sequence[Axis]) -> tuple[dict[str, Any], Derived]:
    """Return the options that hold for the whole sweep, and the interpolated values of each run."""
    fixed = {key: value for key, value in options.items() if not isinstance(value, Pending)}
    pending = [value for value in options.values() if isinstance(value, Pending)]
    pending += [value for axis in axes for value in _pending_in(axis)]
    pending += [value for axis in axes for value in _pending_in_members(axis)]
    if not pending:
        return fixed, NOTHING_DERIVED

    check_size(axes)
    words = {word for value in pending for word in re.findall(r"\w+", str(value))}
    positions = [position for position, axis in enumerate(axes) if _may_matter(axis, words)]
    followed = [axes[position] for position in positions]
    memory = OmegaConf.create({})
    found = []
    for indices in all_indices(followed):
        point = grid_point(options, followed, indices, derived={})
        found.append(_resolve_point(point.options, words, memory))
    for key in OUTPUT_KEYS:
        if isinstance(options.get(key), Pending):
            fixed[key] = _take_shared(key, options[key], found)
    return fixed, Derived(positions, found)
