"""Runs the trials of another sweeper, such as Optuna's. Each is one run in a folder of its own."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from regjax.cli.config import swept_keys
from regjax.cli.folders import chosen_folder, is_set
from regjax.cli.invocation import Invocation
from regjax.cli.objective import fitting_objective, objective_of
from regjax.cli.quoting import quoted
from regjax.errors import Undetermined
from regjax.report.commands import repeat
from regjax.results import Fit, files
from regjax.running.request import Request


class Study(NamedTuple):
    """Where a study's trials are saved, and the objective that they return."""

    folder: Path
    overrides: list[str]  # that send the trials there
    objective: str | None

    def summary(self) -> str:
        best = self.folder / "optimization_results.yaml"  # Optuna's, which otherwise only logs it
        found = best.read_text(encoding="utf-8") if best.exists() else ""
        return f"{found}Saved in {self.folder}"


def _objective(invocation: Invocation, config: DictConfig) -> str | None:
    """Return the objective that was typed, or for a search the one that suits the swept keys."""
    arguments = invocation.arguments
    is_search = not config.hydra.sweeper["_target_"].endswith(".BasicSweeper")
    if is_search and arguments.command == "train" and not arguments.objective:
        return fitting_objective(swept_keys(config))
    return arguments.objective


@contextmanager
def open_study(invocation: Invocation) -> Iterator[Study]:
    """Claim a folder for the study, which must be as free as one given by `out`."""
    config = invocation.config()
    objective = _objective(invocation, config)
    out = chosen_folder(config, invocation.arguments, sweeping=True)
    folder = files.claim(out, files.STUDY_CONFIG)
    files.write(folder / files.STUDY_CONFIG, OmegaConf.to_yaml(config))
    overrides = [f"hydra.sweep.dir={quoted(str(folder))}"]
    if not is_set(config, "hydra.sweep.subdir"):
        overrides.append("hydra.sweep.subdir=${hydra.job.num}")
    try:
        yield Study(folder, overrides, objective)
    finally:
        if not any(folder.rglob("report.html")):  # so that the mended command can use the folder
            (folder / files.STUDY_CONFIG).unlink()


def run_trial(
    job: Callable[[Request], object],
    command: str,
    options: dict[str, object],
    objective: str | None,
) -> tuple[float | None, str]:
    """Run one trial, and return its objective and a line to print about it."""
    hydra = HydraConfig.get()
    sys.path.append(hydra.runtime.cwd)  # where a worker finds the user's own modules
    options.pop("out", None)  # that is the whole study's
    repeated = repeat(command, options, with_table=False)
    try:
        result = job(Request(options | {"out": hydra.runtime.output_dir}, command=repeated))
    except Undetermined as error:  # in a grid too, that is only a row
        return math.inf, f"Trial {hydra.job.num}: objective inf. {error}"
    value = objective_of(result, objective)
    status = result.status if isinstance(result, Fit) else "ranked"
    return value, f"Trial {hydra.job.num}: {status}, objective {value:.15g}"
