"""Composes a user's own YAML file, wherever it lies, as a member of a Hydra config group."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError, MissingMandatoryValue

from regjax.config.compose import GIVEN, compose, config_loader, readable_errors
from regjax.config.groups import Pending, defaults, flatten, shipped
from regjax.config.kinds import hashable
from regjax.config.options import GROUPS
from regjax.errors import InputError


class Member(NamedTuple):
    """What a user's file sets, inside its config group and outside it."""

    tree: dict[str, Any]  # what it holds in its own group
    elsewhere: dict[str, Any]  # the options that it sets outside that group, by their full keys


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def _group_folder(group: str, file: Path) -> Path:
    """Returns the nearest folder above the file that has the group's name, or else its own."""
    return next((folder for folder in file.parents if folder.name == group), file.parent)


class _Neighbours(FileConfigSource):
    """Offers Hydra a file as the member GIVEN of a group, and the files around it by name."""

    def __init__(self, group: str, file: Path, on_look: Callable[[Path], object]) -> None:
        folder = _group_folder(group, file)
        is_loose_experiment = group == "experiment" and folder.name != group
        super().__init__("regjax", str(folder if is_loose_experiment else folder.parent))
        self._group = group
        self._file = file
        self._on_look = on_look

    def _find(self, config_path: str) -> Path | None:
        name = config_path.removesuffix(".yaml")
        group, _, member = name.partition("/")
        files = [Path(self.path, f"{name}.yaml"), self._file.parent / f"{name}.yaml"]
        if group == self._group:
            folders = (_group_folder(group, self._file), self._file.parent)
            beside = [folder / f"{member}.yaml" for folder in folders]
            files = [self._file] if member == GIVEN else beside + files
        for file in files:
            self._on_look(file)
            if file.is_file():
                return file
        return None

    def is_config(self, config_path: str) -> bool:
        return self._find(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        file = self._find(config_path)
        assert file  # Hydra has asked `is_config`
        header = self._get_header_dict(file.read_text(encoding="utf-8"))
        if file == self._file and self._group == "experiment":
            header["package"] = header["package"] or "_global_"
        return ConfigResult(self.provider, self.full_path(), OmegaConf.load(file), header)


def _running_search_path() -> tuple[str, ...]:
    """Returns the extra places where the running command, if any, looks for configs."""
    sources = HydraConfig.get().runtime.config_sources if HydraConfig.initialized() else ()
    return tuple(
        f"{source.schema}://{source.path}"
        for source in sources
        if source.provider.startswith(("command-line", "hydra.searchpath"))
    )


def loader_with(
    group: str, file: Path, on_look: Callable[[Path], object] = lambda file: None
) -> ConfigLoader:
    """Makes a loader that finds the shipped configs, and then this file and those around it.

    `on_look` is told of each of the user's files that Hydra looks for.
    """
    loader = config_loader(None, None, _running_search_path())
    sources = loader.get_sources()
    after_shipped = [source.provider for source in sources].index("main") + 1
    sources.insert(after_shipped, _Neighbours(group, file.absolute(), on_look))
    return loader


def compose_with(loader: ConfigLoader, command: str, group: str, file: Path) -> DictConfig:
    """Composes the command's config, with the file of `loader_with` as the group's member."""
    try:
        with readable_errors():
            return compose(loader, command, [f"{group}={GIVEN}"])
    except (InputError, OSError, ValueError) as error:
        cause = str(error).removeprefix("Cannot read the options: ").replace(GIVEN, file.stem)
        raise InputError(f"Cannot read the config {file}: {cause}") from None


def _written(group: str, file: Path, config: DictConfig) -> Member:
    """Extracts what the file adds to the shipped config, with its interpolations unresolved."""
    whole: Any = OmegaConf.to_container(config)
    choices = whole.pop("hydra")["runtime"]["choices"]
    usual = defaults("fit")
    if not isinstance(whole.get(group), dict):
        raise InputError(f"{file} must hold lines of key: value for the group {group}.")
    tree = {  # leave out shared options, such as data.path, unless the file sets them
        name: value
        for name, value in whole.pop(group).items()
        if value is not None or f"{group}.{name}" not in usual
    }
    elsewhere = {key: value for key, value in flatten(whole).items() if key in usual}
    elsewhere = {key: value for key, value in elsewhere.items() if value != usual[key]}
    for other in GROUPS:
        name = choices.get(other)
        if other != group and name not in (None, usual[other]):
            own = _group_folder(group, file).parent / other / f"{name}.yaml"
            elsewhere[other] = name if name in shipped(other) else str(own)
    return Member(tree, elsewhere)


def _resolved(group: str, written: dict[str, Any]) -> dict[str, Any]:
    """Resolves a member's values. One that is missing or needs other options becomes `Pending`."""
    config = OmegaConf.create({group: written})[group]
    tree = {}
    for key in written:
        try:
            value = config[key]
            is_config = OmegaConf.is_config(value)
            tree[str(key)] = OmegaConf.to_container(value, resolve=True) if is_config else value
        except (InterpolationResolutionError, MissingMandatoryValue):
            tree[str(key)] = Pending(hashable(written[key]))
    return tree


# Each run of a sweep asks for its members, and composing is slow. So a member is kept, with the
# contents of the files that were looked for, until one of those changes.
_composed: dict[object, tuple[Member, dict[Path, bytes | None]]] = {}


def read_member(group: str, file: Path) -> Member:
    """Reads a file as a member of the group, with its defaults list applied."""
    if not file.is_file():
        raise InputError(f"Cannot read the config {file}: there is no such file.")
    key = (group, file.absolute(), _running_search_path())
    member, contents = _composed.get(key, (None, {}))
    if member is None or any(_content(each) != content for each, content in contents.items()):
        looked_for: set[Path] = set()
        # Hydra deep-copies its sources, which would copy the set behind a bound method.
        loader = loader_with(group, file, lambda each: looked_for.add(each))
        member = _written(group, file, compose_with(loader, "fit", group, file))
        _composed[key] = member, {each: _content(each) for each in looked_for}
    return member._replace(tree=_resolved(group, member.tree))
