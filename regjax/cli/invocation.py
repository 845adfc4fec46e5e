"""From what was typed to what Hydra is given, and what its jobs need to know."""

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
    arguments: Arguments
    mode: Mode
    overrides: list[str]
    names_folder: bool = False  # whether hydra.run.dir or hydra.sweep.dir is set
    grid: SavedGrid = field(default_factory=SavedGrid)

    def config(self) -> DictConfig:
        return _compose(self.arguments, self.overrides)

    def without_sweeps(self) -> "Invocation":
        """What every run starts from. Hydra shows no config that has several values for a key."""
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
    typed = arguments.only(lambda key: key == "hydra.searchpath")
    if not typed.values and arguments.config_name == arguments.command:
        return arguments
    config = _compose(arguments, rewrite(typed, Mode.RUN))
    return replace(arguments, folders=config_folders(config.hydra))


def _outline(arguments: Arguments) -> DictConfig | None:
    """A config with the right `hydra` section, unless that is sure to be the shipped one."""
    # A group within a member, such as optimizer/inner, can be overridden only beside that member.
    outer = {key.lstrip("+").partition("/")[0] for key in arguments.values if "/" in key}
    deciding = arguments.only(lambda key: key not in arguments.options or key in outer)
    if not deciding.values and arguments.config_name == arguments.command:
        return None
    return _compose(arguments, rewrite(deciding, Mode.GRID))


def _mode(arguments: Arguments, outline: DictConfig | None) -> Mode:
    if outline is None:
        return Mode.GRID if arguments.multirun else Mode.RUN
    if not (arguments.multirun or str(outline.hydra.mode).endswith("MULTIRUN")):
        return Mode.RUN
    return Mode.GRID if outline.hydra.sweeper["_target_"].endswith(".RegjaxSweeper") else Mode.STUDY


def invoke(typed: list[str], command: str) -> Invocation:
    arguments, grid = with_saved(parse(typed, command))
    arguments = _with_search_path(arguments)
    outline = _outline(arguments)
    mode = _mode(arguments, outline)
    sweeping = mode is not Mode.RUN
    if sweeping and command not in FITTING:
        raise InputError("Sweeps are for regjax.train and regjax.compare.")
    if grid.axes and mode is not Mode.GRID:
        raise InputError("That config holds a grid, which only regjax's own sweeper runs.")
    if arguments.objective and mode is Mode.GRID:
        raise InputError("objective is for one run, or another sweeper. A grid chooses by itself.")
    folders.refuse_conflicts(arguments, sweeping)
    names_folder = outline is not None and folders.has_folder(outline, sweeping)
    return Invocation(arguments, mode, rewrite(arguments, mode), names_folder, grid)
