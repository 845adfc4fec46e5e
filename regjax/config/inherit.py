"""Reads a group member's file with its `defaults` list and interpolations, without Hydra."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError


def _entries(defaults: Any) -> Iterator[tuple[str, str]]:
    """Each file's name, and the key that it goes under. The file itself is last by default."""
    entries = list(defaults)
    for entry in entries if "_self_" in entries else [*entries, "_self_"]:
        if isinstance(entry, str):
            name, _, key = entry.partition("@")
        else:
            ((place, member),) = entry.items()
            group, _, key = place.partition("@")
            name, key = f"{group}/{member}", key or group.strip("/").replace("/", ".")
        yield name.removesuffix(".yaml"), "" if key == "_here_" else key


def _find(name: str, beside: Path, shipped: Path) -> Path:
    """A name that begins with / includes its group."""
    folders = [beside.parent, shipped.parent] if name.startswith("/") else [shipped, beside]
    for folder in folders:
        file = folder / f"{name.lstrip('/')}.yaml"
        if file.is_file():
            return file
    raise FileNotFoundError(f"its defaults name '{name}', and there is no such file")


def _merged(path: Path, shipped: Path, heirs: tuple[Path, ...]) -> Any:
    if path in heirs:
        raise ValueError("its defaults lead back to itself")
    own = OmegaConf.load(path)
    if not isinstance(own, DictConfig):
        raise ValueError("it must hold lines of key: value")
    merged = OmegaConf.create({})
    for name, key in _entries(own.pop("defaults", [])):
        part = own
        if name != "_self_":
            part = _merged(_find(name, path.parent, shipped), shipped, (*heirs, path))
        if key:
            OmegaConf.update(merged, key, part)
        else:
            merged.merge_with(part)
    return merged


def read_member(path: Path, shipped: Path) -> tuple[dict[str, Any], list[str]]:
    """Its values, and the keys of those that follow other options and so stay as written.

    `shipped` is the folder of its group's shipped members.
    """
    group = shipped.name
    config = OmegaConf.create({group: _merged(path.absolute(), shipped, ())})[group]
    written: Any = OmegaConf.to_container(config)
    tree, unresolved = {}, []
    for key in config:
        try:
            value = config[key]
            tree[str(key)] = OmegaConf.to_object(value) if OmegaConf.is_config(value) else value
        except InterpolationResolutionError:
            tree[str(key)] = written[key]
            unresolved.append(str(key))
    return tree, unresolved
