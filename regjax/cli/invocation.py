"""Works out what was asked for on the command line, and the overrides to give Hydra for it."""

from dataclasses import dataclass, field, replace

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from regjax.cli import folders
from regjax.cli.arguments import Arguments, Mode, parse, rewrite
from regjax.cli.saved import SavedGrid, with_saved
from regjax.config.compose import compose, config_folders, config_loader
from regjax.config.options import FITTING
from regjax.errors import InputError


@dataclass(frozen=True)
class Invocation:
    """A command's arguments, whether they mean a run or a sweep, and their rewritten overrides."""

    arguments: Arguments
    mode: Mode
    overrides: list[str]
    names_folder: bool = False  # whether hydra.run.dir or hydra.sweep.dir is set
    grid: SavedGrid = field(default_factory=SavedGrid)

    def config(self) -> DictConfig:
        return _compose(self.arguments, self.overrides)

    def without_sweeps(self) -> "Invocation":
        """Drop the swept overrides, since Hydra shows no config with several values for a key."""
        parser = OverridesParser.create()
        fixed = [
            each for each in self.overrides if not parser.parse_override(each).is_sweep_override()
        ]
        flags = [flag for flag in self.arguments.flags if flag not in ("-m", "--multirun")]
        return replace(self, overrides=fixed, arguments=replace(self.arguments, flags=flags))


def _compose(arguments: Arguments, overrides: list[str]) -> DictConfig:
    loader = config_loader(arguments.config_path, arguments.config_dir)
    return compose(loader, arguments.config_name, overrides)


def _with_search_path(arguments: Arguments) -> Arguments:
    """Add the config folders that hydra.searchpath names."""
    typed = arguments.only(lambda key: key == "hydra.searchpath")
    if not typed.values and arguments.config_name == arguments.command:
        return arguments
    config = _compose(arguments, rewrite(typed, Mode.RUN))
    return replace(arguments, folders=config_folders(config.hydra))


def _hydra_config(arguments: Arguments) -> DictConfig | None:
    """Compose just enough to get the right `hydra` section, or return None for the usual one."""
    # A group within a member, such as optimizer/inner, can be overridden only beside that member.
    outer = {key.lstrip("+").partition("/")[0] for key in arguments.values if "/" in key}
    deciding = arguments.only(lambda key: key not in arguments.options or key in outer)
    if not deciding.values and arguments.config_name == arguments.command:
        return None
    return _compose(arguments, rewrite(deciding, Mode.GRID))


def _mode(arguments: Arguments, config: DictConfig | None) -> Mode:
    if config is None:
        return Mode.GRID if arguments.multirun else Mode.RUN
    if not (arguments.multirun or str(config.hydra.mode).endswith("MULTIRUN")):
        return Mode.RUN
    return Mode.GRID if config.hydra.sweeper["_target_"].endswith(".RegjaxSweeper") else Mode.STUDY


def invoke(typed: list[str], command: str) -> Invocation:
    """Read the typed arguments, and refuse those that do not go together."""
    arguments, grid = with_saved(parse(typed, command))
    arguments = _with_search_path(arguments)
    config = _hydra_config(arguments)
    mode = _mode(arguments, config)
    sweeping = mode is not Mode.RUN
    if sweeping and command not in FITTING:
        raise InputError("Sweeps are for regjax.train and regjax.compare.")
    if grid.axes and mode is not Mode.GRID:
        raise InputError("That config holds a grid, which only regjax's own sweeper runs.")
    if arguments.objective and mode is Mode.GRID:
        raise InputError("objective is for one run, or another sweeper. A grid chooses by itself.")
    folders.refuse_conflicts(arguments, sweeping)
    names_folder = config is not None and folders.has_folder(config, sweeping)
    return Invocation(arguments, mode, rewrite(arguments, mode), names_folder, grid)
