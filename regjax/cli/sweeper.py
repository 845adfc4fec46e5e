"""The work of Hydra's -m: overrides -> one planned grid, with batches as a launcher's jobs."""

import re
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString, RangeSweep, Transformer
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode, TaskFunction
from omegaconf import DictConfig, OmegaConf

from regjax.cli.config import member, to_options
from regjax.cli.interpolation import defer, derive
from regjax.cli.main import conclude, make_request, typed_command
from regjax.cli.quoting import quoted
from regjax.config.grid import Axis, is_log_range, spread_out
from regjax.config.groups import literal
from regjax.config.options import MAX_RUNS
from regjax.config.settings import full_key
from regjax.errors import InputError
from regjax.studies.rules import is_about_optimizers
from regjax.studies.suite import suite
from regjax.studies.sweep import sweep

# In a sweeper's parameter these spell out the values to sweep, so they cannot wait for a run:
# range(${folds}), log:1e-4:1:${folds} and ${oc.env:SEEDS}.
_SHAPES_THE_GRID = re.compile(r"^\w+\(|^log:|^\$\{[\w.]+:")


def _check_range(override: Override) -> None:
    """Count a range before Hydra lists it whole, as it does to shuffle it."""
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
    """A value from Hydra's parser, with plain text in place of its quoted strings."""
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


def _options(config: DictConfig) -> dict[str, object]:
    written = to_options(config, config.hydra, typed_command(), resolve=False)
    return {key: defer(value) for key, value in written.items()}


def _configured(params: DictConfig | None) -> list[str]:
    """The config's hydra.sweeper.params, as overrides."""
    if not params:
        return []
    written: Any = OmegaConf.to_container(params)
    overrides = []
    for key, value in written.items():
        resolves_now = _SHAPES_THE_GRID.match(str(value))
        overrides.append(f"{key}={params[key] if resolves_now else value}")
    return overrides


def _experiment_axis(context: HydraContext, config: DictConfig, override: Override) -> Axis:
    """Each experiment, with the options that it gives beside those that are typed and not swept."""
    parser = OverridesParser.create()
    typed = config.hydra.overrides.task
    fixed = [each for each in typed if not parser.parse_override(each).is_sweep_override()]
    bundles = []
    for name in _swept_values(override):
        overrides = [*fixed, f"experiment={name}"]
        composed = context.config_loader.load_configuration(
            typed_command(), overrides, RunMode.MULTIRUN
        )
        bundles.append((name, _options(composed)))
    return Axis("experiment", None, bundles)


def _grid(
    context: HydraContext, config: DictConfig, arguments: list[str]
) -> tuple[dict[str, object], list[Axis]]:
    """The options that all runs share, and the axes: the config's first, and then the typed."""
    options = _options(config)
    axes: dict[str, Axis] = {}
    configured = _configured(config.hydra.sweeper.params)
    parser = OverridesParser.create(context.config_loader)
    for position, override in enumerate(parser.parse_overrides(configured + arguments)):
        name = override.key_or_group.removeprefix("own.")
        is_swept = override.is_sweep_override()
        is_configured = position < len(configured)
        if name == "experiment":
            if is_swept:
                axes[name] = _experiment_axis(context, config, override)
            continue

        key = full_key(name, typed_command())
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


def _launch(
    context: HydraContext, task: TaskFunction, config: DictConfig, folder: Path, numbers: list[int]
) -> None:
    """Have Hydra's launcher train these batches of the plan that is saved in the folder."""
    config.hydra.sweep.dir = literal(str(folder.absolute() / "parts"))
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=context, task_function=task, config=config
    )
    places = [
        f"+part.folder={quoted(str(folder.absolute()))}",
        f"+part.cwd={quoted(str(Path.cwd()))}",
    ]
    jobs = [[*places, f"+part.number={number}"] for number in numbers]
    for job in launcher.launch(jobs, initial_job_idx=0):
        _ = job.return_value  # raises what the job raised


def run_sweep(
    context: HydraContext, task: TaskFunction, config: DictConfig, arguments: list[str]
) -> None:
    options, axes = _grid(context, config, arguments)
    is_suite = typed_command() == "compare"
    if is_suite:
        options |= {str(axis.key): axis.values for axis in axes if is_about_optimizers(axis.key)}
        axes = [axis for axis in axes if not is_about_optimizers(axis.key)]
    options, derived = derive(options, axes)
    is_local = config.hydra.launcher["_target_"].endswith(".BasicLauncher")
    launch = None if is_local else partial(_launch, context, task, config)
    study = suite if is_suite else sweep
    conclude(study(make_request(options, typed_command()), axes, launch, derived))
