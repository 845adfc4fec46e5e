"""Writes the text of --cfg job: the options that would really run, as config.yaml holds them."""

from collections.abc import Mapping
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from regjax.cli.arguments import Mode
from regjax.cli.config import swept_keys, to_options
from regjax.cli.folders import chosen_folder
from regjax.cli.grid import read_grid, settle_grid
from regjax.cli.interpolation import defer
from regjax.cli.invocation import Invocation
from regjax.config.compose import config_loader
from regjax.config.grid import NOTHING_DERIVED, Axis, Derived
from regjax.config.groups import Pending, defaults, literal, plain
from regjax.config.options import FITTING, OUTPUT_KEYS
from regjax.config.settings import as_options, source, with_table_config
from regjax.errors import unknown
from regjax.results.files import config_tree
from regjax.running.request import Request


def _fitting_settings(
    request: Request, axes: list[Axis], derived: Derived, command: str
) -> Mapping[str, Any]:
    """Resolve the settings of train or compare, as its result would save them."""
    from regjax.running.group_plan import group_settings
    from regjax.running.group_result import asks_for_groups, saved_settings
    from regjax.running.repeat import grid_settings
    from regjax.running.runs import expand
    from regjax.tuning.ranking_record import shared_settings
    from regjax.tuning.rules import read_rules

    if command == "train" and not axes and asks_for_groups(request.options):
        return saved_settings(group_settings(request.run_options), request)
    if command == "train":
        runs, _ = expand(request.run_options, axes, derived)
        first = as_options(runs[0]) | request.outputs()
    else:
        runs = list(read_rules(request.run_options, axes, derived).problems)
        first = dict(shared_settings(runs[0], request.options))
    return grid_settings(first, runs, request, axes, derived) if axes else first


def _reading_settings(options: Mapping[str, Any], command: str) -> Mapping[str, Any]:
    """Resolve the settings of describe or predict, which train nothing."""
    settings = defaults(command) | dict(with_table_config(options))
    builtin = source(
        {key: value for key, value in options.items() if key.startswith("data")}
    ).builtin
    if command == "describe" and builtin.given:
        return settings | builtin.options("data")
    settings.pop("data", None)
    return settings


def _settings(invocation: Invocation, config: DictConfig) -> dict[str, Any]:
    arguments, command = invocation.arguments, invocation.arguments.command
    axes: list[Axis] = []
    derived = NOTHING_DERIVED
    if invocation.mode is Mode.GRID:
        loader = config_loader(arguments.config_path, arguments.config_dir)
        written = read_grid(loader, config, command, invocation.grid)
        options, axes, derived = settle_grid(*written, command, invocation.grid)
    else:
        options = to_options(config, config.hydra, command)
    if invocation.names_folder:
        options["out"] = chosen_folder(config, arguments, invocation.mode is not Mode.RUN)
    if command not in FITTING:
        return dict(_reading_settings(options, command))
    outputs = {key: value for key, value in options.items() if key in OUTPUT_KEYS}
    return {**_fitting_settings(Request(options), axes, derived, command), **outputs}


def job_config(invocation: Invocation) -> str:
    """Return the YAML that --cfg job prints, following --resolve and --package."""
    arguments = invocation.arguments
    config = invocation.config()
    HydraConfig.instance().set_config(invocation.config())  # for ${hydra:...}
    settings = literal(plain(_settings(invocation, config)))
    if invocation.mode is Mode.STUDY:  # its sweeper will choose these
        settings |= swept_keys(config)
    if not arguments.resolve:
        written = to_options(config, config.hydra, arguments.command, resolve=False)
        settings |= {key: each for key, each in written.items() if isinstance(defer(each), Pending)}
        if "swept" in settings:
            settings["swept"] = {
                key: each for key, each in settings["swept"].items() if "derived" not in key
            }

    shown = config_tree(settings)
    if arguments.package not in (None, "_global_"):
        for name in str(arguments.package).split("."):
            if not isinstance(shown, dict) or name not in shown:
                raise unknown("package", arguments.package, config_tree(settings))
            shown = shown[name]
    text = yaml.safe_dump(shown, sort_keys=False, allow_unicode=True)
    return text.removesuffix("...\n").rstrip()
