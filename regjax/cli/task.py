"""The function that Hydra calls with each composed config, which runs a recipe of `studies`."""

import pkgutil
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from regjax.cli.compile_cache import keep_compiles
from regjax.cli.config import to_options
from regjax.cli.console import quiet_failure, show
from regjax.cli.invocation import Invocation
from regjax.cli.objective import objective_of
from regjax.cli.study import run_trial
from regjax.config.options import FITTING
from regjax.results.base import Result
from regjax.results.parts import SavedParts
from regjax.running.request import Request

# The recipe of each command. They are named, and not imported, so that a command loads only its
# own: describe and predict need no JAX.
_RECIPES = {
    "train": "regjax.studies.fit_groups:fit_one_or_many",
    "compare": "regjax.studies.compare:compare",
    "describe": "regjax.studies.describe:describe",
    "predict": "regjax.studies.predict:predict",
}
# What does one part of a saved plan in a launcher's worker, by the command that the plan names.
_WORKERS = {
    "groups": "regjax.studies.fit_groups:work",
    "train": "regjax.studies.sweep:work",
    "compare": "regjax.studies.suite:work",
}
# The command that repeats a result leaves these out, since that result's folder is taken.
_FOLDER_KEYS = ("out=", "hydra.run.dir=", "hydra.sweep.dir=")


@dataclass(frozen=True)
class Task:
    """Hydra's task function for one command.

    It is an object because Hydra hands it to the sweeper, which learns from it what was typed. A
    launcher pickles it for its workers. The results are collected in it, so that the exit code
    can be chosen after Hydra has called its callbacks.
    """

    typed: list[str]  # the arguments, before they were rewritten for Hydra
    invocation: Invocation
    objective: str | None = None  # the name of the number to return to a sweeper
    results: list[Result] = field(default_factory=list)

    @property
    def command(self) -> str:
        return self.invocation.arguments.command

    def __call__(self, config: DictConfig) -> float | None:
        """Do one run, one trial of a study, or one part of a sweep, and return its objective."""
        with quiet_failure():
            if self.command in FITTING:  # here, since a worker may have another processor
                keep_compiles()
            if "part" in config:
                _work_on(config.part)
                return None
            options = to_options(config, HydraConfig.get(), self.command)
            recipe = pkgutil.resolve_name(_RECIPES[self.command])
            if HydraConfig.get().mode is RunMode.MULTIRUN:
                value, line = run_trial(recipe, self.command, options, self.objective)
                show(line)
                return value
            result = recipe(self.request(options))
            self.conclude(result)
            return objective_of(result, self.objective)

    def request(self, options: dict[str, object]) -> Request:
        """Make the request for these options. A command always prints and saves its result."""
        arguments = [argument for argument in self.typed if not argument.startswith(_FOLDER_KEYS)]
        repeated = shlex.join(["python", "-m", f"regjax.{self.command}", *arguments])
        return Request(options, command=repeated, save=True, show=show)

    def conclude(self, result: Result | Path) -> None:
        """Say where a result was saved, and keep it for the exit code."""
        if isinstance(result, Path):  # predictions, which are only files
            show(f"Saved in {result}")
            return
        show(f"Saved in {result.folder}")
        self.results.append(result)


def _work_on(part: DictConfig) -> None:
    """In a launcher's worker, do the numbered part of the plan that is saved in a folder."""
    sys.path.append(part.cwd)  # where the user's own modules are
    folder = Path(part.folder)
    work = pkgutil.resolve_name(_WORKERS[SavedParts(folder).plan()["command"]])
    work(folder, part.number)
