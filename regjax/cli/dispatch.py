"""Does what the arguments ask for: shows a config, or has Hydra start a run or a sweep."""

import sys

import hydra
from hydra import version

from regjax.cli.arguments import Mode
from regjax.cli.console import show
from regjax.cli.folders import chosen_folder, folder_overrides
from regjax.cli.invocation import invoke
from regjax.cli.objective import named_objective
from regjax.cli.preview import job_config
from regjax.cli.study import open_study
from regjax.cli.task import Task
from regjax.results.base import Result

_HYDRA_VERSION = "1.3"  # whose defaults Hydra is to use


def dispatch(command: str, typed: list[str]) -> list[Result]:
    """Run a command on the typed arguments, and return the results that decide its exit code."""
    version.setbase(_HYDRA_VERSION)
    invocation = invoke(typed, command)
    arguments = invocation.arguments
    if arguments.objective:
        named_objective(arguments.objective)  # refuses an unknown one before any work

    if arguments.cfg == "job":
        show(job_config(invocation))
        return []
    if arguments.only_shows:
        return _run_hydra(Task(typed, invocation.without_sweeps()), [])
    if invocation.mode is Mode.STUDY:
        with open_study(invocation) as study:
            results = _run_hydra(Task(typed, invocation, study.objective), study.overrides)
        show(study.summary())
        return results
    sweeping = invocation.mode is Mode.GRID
    folder = invocation.names_folder and chosen_folder(invocation.config(), arguments, sweeping)
    overrides = folder_overrides(folder, sweeping) if folder else []
    return _run_hydra(Task(typed, invocation, arguments.objective), overrides)


def _run_hydra(task: Task, more_overrides: list[str]) -> list[Result]:
    """Have Hydra compose the config and call the task. Hydra reads its arguments from sys.argv."""
    invocation = task.invocation
    sys.argv[1:] = [*invocation.overrides, *more_overrides, *invocation.arguments.hydra_flags()]
    hydra.main(config_path=None, version_base=_HYDRA_VERSION)(task)()
    return task.results
