"""The work of regjax's Hydra sweeper, which `-m` starts through hydra_plugins/regjax_sweeper.

Hydra's own sweeper would start a job for each point. This one plans the whole grid at once, and
gives a launcher whole batches as its jobs.
"""

from functools import partial
from pathlib import Path

from hydra.core.plugins import Plugins
from hydra.core.utils import run_job
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, read_write

from regjax.cli.compile_cache import keep_compiles
from regjax.cli.console import quiet_failure
from regjax.cli.grid import read_grid, settle_grid
from regjax.cli.quoting import quoted
from regjax.cli.task import Task
from regjax.config.groups import literal


def _launch(
    context: HydraContext, task: TaskFunction, config: DictConfig, folder: Path, numbers: list[int]
) -> None:
    """Have Hydra's launcher train these batches of the plan that is saved in the folder."""
    parts = str(folder.absolute() / "parts")
    with read_write(config.hydra):
        config.hydra.sweep.dir = literal(parts)
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=context, task_function=task, config=config
    )
    places = [
        f"hydra.sweep.dir={quoted(parts)}",
        "hydra.sweep.subdir=.",
        f"+part.folder={quoted(str(folder.absolute()))}",
        f"+part.cwd={quoted(str(Path.cwd()))}",
    ]
    jobs = [[*places, f"+part.number={number}"] for number in numbers]
    try:
        returns = launcher.launch(jobs, initial_job_idx=0)
    except RuntimeError as error:
        if type(error).__name__ != "UncompletedJobError":  # submitit's, for a job that was killed
            raise
        return  # the sweep names what is missing, and how to go on
    for job in returns:
        _ = job.return_value  # raises what the job raised


def _sweep(context: HydraContext, task: Task, config: DictConfig) -> None:
    """Read the grid from the config, and run it as a sweep, a suite or a fit of groups."""
    from regjax.running.group_result import asks_for_groups
    from regjax.studies.fit_groups import fit_groups
    from regjax.studies.suite import suite
    from regjax.studies.sweep import sweep

    keep_compiles()
    command, saved = task.command, task.invocation.grid
    written = read_grid(context.config_loader, config, command, saved)
    options, axes, derived = settle_grid(*written, command, saved)
    is_local = config.hydra.launcher["_target_"].endswith(".BasicLauncher")
    launch = None if is_local else partial(_launch, context, task, config)
    if command == "train" and asks_for_groups(options) and not axes:
        task.conclude(fit_groups(task.request(options | dict(derived.options[0])), launch))
        return
    study = suite if command == "compare" else sweep
    task.conclude(study(task.request(options), axes, launch, derived))


def run_sweep(context: HydraContext, task: TaskFunction, config: DictConfig) -> None:
    """Run the grid as a single Hydra job, so that each callback is called once for it."""
    assert isinstance(task, Task)

    def job(_: DictConfig) -> None:
        with quiet_failure():
            _sweep(context, task, config)

    config.hydra.job.num = 0
    config.hydra.job.id = "0"
    _ = run_job(job, config, "hydra.sweep.dir", None, context).return_value
