"""Composes a config as Hydra will, but without running a job or writing a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from regjax.config.groups import CONF
from regjax.errors import InputError, listed

GIVEN = "regjax_given"  # the name in its group of a file that was given by its path

# A file that occurs this many times in one chain of inclusions is in a cycle. Twice may be meant,
# with another member chosen.
_REPEATS_IN_A_CYCLE = 3


def config_loader(
    config_path: str | None, config_dir: str | None, more: Sequence[str] = ()
) -> ConfigLoader:
    """Makes a Hydra loader that searches `config_path` or conf/, then `config_dir` and `more`.

    Hydra's public `compose` will not do: it has no --config-dir, and cannot run inside a user's
    Hydra app.
    """
    setup_globals()
    Plugins.instance().discover(ConfigSource)
    search_path = create_config_search_path(config_path or str(CONF))
    schema = search_path.get_path().pop()  # which must stay the last
    if config_dir:
        search_path.append("command-line", f"file://{Path(config_dir).absolute()}")
    for place in more:
        search_path.append("command-line", place)
    search_path.append(schema.provider, schema.path)
    return ConfigLoaderImpl(search_path)


def compose(loader: ConfigLoader, name: str, overrides: Sequence[str]) -> DictConfig:
    """Composes a config with these overrides. A swept key keeps the value that the config has."""
    return loader.load_configuration(name, list(overrides), RunMode.MULTIRUN)


def config_folders(hydra: DictConfig) -> list[Path]:
    """Returns the folders on the search path of a Hydra config."""
    return [Path(each.path) for each in hydra.runtime.config_sources if each.schema == "file"]


def _unreadable(error: Exception) -> InputError:
    """Makes an InputError of the start of Hydra's message, without its long search path."""
    paragraph = str(error).strip().split("\n\n")[0]
    lines = [line for line in paragraph.splitlines() if not line.startswith("See http")]
    message = f"Cannot read the options: {' '.join(lines[:2])}"
    if "hydra/launcher" in str(error):
        message += ". Install regjax with its `joblib` or `submitit` extra."
    if "hydra/sweeper" in str(error):
        message += ". Install that sweeper, such as hydra-optuna-sweeper."
    return InputError(message)


def _cycle(error: BaseException) -> list[str]:
    """Returns the configs that Hydra was including over and over when it failed.

    Hydra does not look for cycles. It recurses until Python stops it, so only the stack names them.
    """
    including = Counter(
        frame.f_locals.get("path")
        for frame, _ in walk_tb(error.__traceback__)
        if frame.f_code.co_name == "_create_defaults_tree_impl"
    )
    return [path for path, count in including.items() if path and count >= _REPEATS_IN_A_CYCLE]


@contextmanager
def readable_errors() -> Iterator[None]:
    """Turns what Hydra raises for a bad config into an InputError."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError, RecursionError) as error:
        if cycle := _cycle(error):
            raise InputError(
                f"The defaults list of {listed(cycle)} leads back to itself. "
                "Remove the entry that closes the cycle."
            ) from None
        if isinstance(error, RecursionError):
            raise
        raise _unreadable(error) from None
