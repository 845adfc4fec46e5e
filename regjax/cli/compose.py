"""Composes a config as Hydra will, but without running a job or writing a file."""

from collections.abc import Sequence
from pathlib import Path

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig

from regjax.config.groups import CONF


def config_loader(config_path: str | None, config_dir: str | None) -> ConfigLoader:
    """Hydra's public `compose` has no --config-dir, and cannot run inside a user's Hydra app."""
    setup_globals()
    Plugins.instance().discover(ConfigSource)
    search_path = create_config_search_path(config_path or str(CONF))
    if config_dir:
        schema = search_path.get_path().pop()  # which must stay the last
        search_path.append("command-line", f"file://{Path(config_dir).absolute()}")
        search_path.append(schema.provider, schema.path)
    return ConfigLoaderImpl(search_path)


def compose(loader: ConfigLoader, name: str, overrides: Sequence[str]) -> DictConfig:
    """A swept key keeps the value that the config gives it."""
    return loader.load_configuration(name, list(overrides), RunMode.MULTIRUN)


def config_folders(hydra: DictConfig) -> list[Path]:
    return [Path(each.path) for each in hydra.runtime.config_sources if each.schema == "file"]
