"""The work of Hydra's -m: overrides -> one planned grid, and whole batches as a launcher's jobs."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, RangeSweep, Transformer
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext, RunMode, TaskFunction
from omegaconf import DictConfig, OmegaConf

from regjax.cli.config import member, to_options
from regjax.cli.interpolation import defer, derive
from regjax.cli.main import conclude, make_request
from regjax.config.grid import Axis, is_axis, spread_out
from regjax.config.groups import literal
from regjax.config.options import MAX_RUNS
from regjax.config.settings import full_key
from regjax.errors import InputError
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


def _values(override: Override) -> list[Any]:
    if override.is_interval_sweep():
        raise InputError(
            f"{override.input_line}: a grid needs its values listed. Use range(FROM,TO,STEP) or log:FROM:TO:COUNT."
        )
    if not override.is_sweep_override():
        return [defer(override.value())]
    _check_range(override)
    values = list(override.sweep_iterator(Transformer.identity))
    if all(type(value) in (int, float) for value in values):
        return values
    return [defer(Override._convert_value(value)) for value in values]


def _options(config: DictConfig) -> dict[str, Any]:
    written = to_options(config, config.hydra, "train", resolve=False)
    return {key: defer(value) for key, value in written.items()}


def _configured(params: DictConfig | None) -> list[str]:
    """The config's hydra.sweeper.params, as overrides."""
    if not params:
        return []
    written: Any = OmegaConf.to_container(params)
    return [
        f"{key}={params[key] if _SHAPES_THE_GRID.match(str(value)) else value}"
        for key, value in written.items()
    ]


def run_sweep(
    context: HydraContext, task: TaskFunction, config: DictConfig, arguments: list[str]
) -> None:
    loader, hydra = context.config_loader, config.hydra
    options, axes = _options(config), {}
    configured = _configured(hydra.sweeper.params)
    for position, override in enumerate(
        OverridesParser.create(loader).parse_overrides(configured + arguments)
    ):
        name = override.key_or_group.removeprefix("own.")
        values = (
            _values(override)
            if override.is_sweep_override() or position < len(configured)
            else [options.get(name)]
        )
        if name == "experiment":
            if override.is_sweep_override():
                fixed = [
                    each
                    for each in hydra.overrides.task
                    if not OverridesParser.create().parse_overrides([each])[0].is_sweep_override()
                ]
                composed = (
                    loader.load_configuration(
                        "train", [*fixed, f"experiment={v}"], RunMode.MULTIRUN
                    )
                    for v in values
                )
                axes[name] = Axis(name, None, [(v, _options(c)) for v, c in zip(values, composed)])
            continue
        key = full_key(name, "train")
        axes.pop(key, None)  # what is typed replaces what the config sweeps
        if override.is_sweep_override() or (isinstance(values[0], str) and is_axis(values[0])):
            axes[key] = Axis(
                name,
                key,
                [
                    member(hydra, key, value) if key == "optimizer" else value
                    for value in spread_out(values)
                ],
            )
            options.pop(key, None)
        elif position < len(configured):
            options.setdefault(key, values[0])

    def launch(folder: Path, numbers: list[int]) -> None:
        hydra.sweep.dir = literal(str(folder.absolute() / "parts"))
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=task, config=config
        )
        places = [
            f"+part.{key}={QuotedString(literal(str(path.absolute())), Quote.single).with_quotes()}"
            for key, path in (("folder", folder), ("cwd", Path()))
        ]
        for job in launcher.launch(
            [[*places, f"+part.number={number}"] for number in numbers], initial_job_idx=0
        ):
            if job.status != JobStatus.COMPLETED:
                job.return_value  # noqa: B018 (raises what the job raised)

    local = hydra.launcher._target_.endswith(".BasicLauncher")
    grid = list(axes.values())
    options, derived = derive(options, grid)
    conclude(sweep(make_request(options, "train"), grid, None if local else launch, derived))
