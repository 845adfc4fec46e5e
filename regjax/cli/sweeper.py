"""The work of Hydra's -m: overrides -> one planned grid, and whole batches as a launcher's jobs."""

from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, Transformer
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext, RunMode, TaskFunction
from omegaconf import DictConfig, OmegaConf

from regjax.cli.config import member, to_options
from regjax.cli.main import conclude, make_request
from regjax.configs import literal
from regjax.errors import InputError
from regjax.jobs.sweep import sweep
from regjax.options import MAX_RUNS
from regjax.settings import full_key
from regjax.study.grid import Axis, is_axis, spread_out


def _values(override: Override) -> list[Any]:
    if override.is_interval_sweep():
        raise InputError(
            f"{override.input_line}: a grid needs its values listed. Use range(FROM,TO,STEP) or log:FROM:TO:COUNT."
        )
    if not override.is_sweep_override():
        return [override.value()]
    values = list(islice(override.sweep_iterator(Transformer.identity), MAX_RUNS + 1))
    if all(type(value) in (int, float) for value in values):
        return values
    # Through OmegaConf, to undo the escape that kept ${...} as text.
    return list(OmegaConf.to_object(OmegaConf.create([Override._convert_value(value) for value in values])))  # type: ignore[arg-type]


def run_sweep(context: HydraContext, task: TaskFunction, config: DictConfig, arguments: list[str]) -> None:
    loader, hydra = context.config_loader, config.hydra
    options, axes = to_options(config, hydra, "train"), {}
    configured = [f"{key}={value}" for key, value in (hydra.sweeper.params or {}).items()]
    for position, override in enumerate(OverridesParser.create(loader).parse_overrides(configured + arguments)):
        name = override.key_or_group.removeprefix("own.")
        values = (
            _values(override) if override.is_sweep_override() or position < len(configured) else [options.get(name)]
        )
        if name == "experiment":
            if override.is_sweep_override():
                fixed = [
                    each
                    for each in hydra.overrides.task
                    if not OverridesParser.create().parse_overrides([each])[0].is_sweep_override()
                ]
                composed = (
                    loader.load_configuration("train", [*fixed, f"experiment={v}"], RunMode.MULTIRUN) for v in values
                )
                axes[name] = Axis(name, None, [(v, to_options(c, c.hydra, "train")) for v, c in zip(values, composed)])
            continue
        key = full_key(name, "train")
        axes.pop(key, None)  # what is typed replaces what the config sweeps
        if override.is_sweep_override() or (isinstance(values[0], str) and is_axis(values[0])):
            axes[key] = Axis(
                name, key, [member(hydra, key, value) if key == "optimizer" else value for value in spread_out(values)]
            )
            options.pop(key, None)
        elif position < len(configured):
            options.setdefault(key, values[0])

    def launch(folder: Path, numbers: list[int]) -> None:
        hydra.sweep.dir = literal(str(folder.absolute() / "parts"))
        launcher = Plugins.instance().instantiate_launcher(hydra_context=context, task_function=task, config=config)
        places = [
            f"+part.{key}={QuotedString(literal(str(path.absolute())), Quote.single).with_quotes()}"
            for key, path in (("folder", folder), ("cwd", Path()))
        ]
        for job in launcher.launch([[*places, f"+part.number={number}"] for number in numbers], initial_job_idx=0):
            if job.status != JobStatus.COMPLETED:
                job.return_value  # noqa: B018 (raises what the job raised)

    local = hydra.launcher._target_.endswith(".BasicLauncher")
    conclude(sweep(make_request(options, "train"), list(axes.values()), None if local else launch))
