"""Runs a command: Hydra composes its config, a job does the work, and an exit code follows."""

import gc
import os
import pkgutil
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from regjax.errors import InputError, RowsLeftOut

if TYPE_CHECKING:
    from omegaconf import DictConfig

    from regjax.cli.invocation import Invocation
    from regjax.results.base import Result
    from regjax.running.request import Request

_UNTRUSTED = 1
_BAD_INPUT = 2
_INTERRUPTED = 130  # what shells give for Ctrl-C

# Importing makes many objects and no garbage, so scanning them at the usual rate is waste.
_OBJECTS_BETWEEN_SCANS = 200_000

# By name, so that each command imports only what it needs.
_JOBS = {
    "train": "regjax.studies.groups:fit_one_or_many",
    "compare": "regjax.studies.compare:compare",
    "describe": "regjax.studies.describe:describe",
    "predict": "regjax.studies.predict:predict",
}
_WORKERS = {
    "groups": "regjax.studies.groups:work",
    "train": "regjax.studies.sweep:work",
    "compare": "regjax.studies.suite:work",
}
_typed: list[str] = []  # the arguments before they are rewritten for Hydra
_invocation: list["Invocation"] = []  # Hydra hands a sweeper nothing that says which one it serves
_results: list["Result"] = []  # the exit code waits for Hydra's callbacks

_FOLDER_KEYS = ("out=", "hydra.run.dir=", "hydra.sweep.dir=")


def current() -> "Invocation":
    return _invocation[0]


def show(result: object) -> None:
    try:
        print(result, flush=True)
    except BrokenPipeError:  # `| head` has seen enough, but the files must still be written
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def make_request(options: dict[str, object], command: str) -> "Request":
    from regjax.running.request import Request

    arguments = [argument for argument in _typed if not argument.startswith(_FOLDER_KEYS)]
    repeated = shlex.join(["python", "-m", f"regjax.{command}", *arguments])
    return Request(options, command=repeated, save=True, show=show)


def conclude(result: "Result | Path") -> None:
    if isinstance(result, Path):  # predictions, which are only files
        show(f"Saved in {result}")
        return
    show(f"Saved in {result.folder}")
    _results.append(result)


@contextmanager
def _exit_codes() -> Iterator[None]:
    """Bad input is one message and no traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    except KeyboardInterrupt as error:
        print(f"Interrupted. {error}".strip(), file=sys.stderr)
        sys.exit(_INTERRUPTED)


class _WithoutFailureLine:
    """A stream that leaves out the line which Hydra adds to the error of a job."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if text.startswith("Error executing job") else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def quiet_failure() -> Iterator[None]:
    """A job's error must pass through Hydra, which tells the callbacks, and stay one message."""
    try:
        yield
    except Exception:
        sys.stderr = _WithoutFailureLine(sys.stderr)
        raise


def _task(command: str, config: "DictConfig", objective: str | None) -> float | None:
    from hydra.core.hydra_config import HydraConfig
    from hydra.types import RunMode

    from regjax.cli.compile_cache import keep_compiles
    from regjax.cli.config import to_options
    from regjax.cli.objective import objective_of
    from regjax.config.options import FITTING

    if command in FITTING:  # here, since a launcher's worker may have another processor
        keep_compiles()
    if "part" in config:  # a launcher's job
        from regjax.results.parts import SavedParts

        sys.path.append(config.part.cwd)  # where the user's own modules are
        folder = Path(config.part.folder)
        pkgutil.resolve_name(_WORKERS[SavedParts(folder).plan()["command"]])(
            folder, config.part.number
        )
        return None
    options = to_options(config, HydraConfig.get(), command)
    job = pkgutil.resolve_name(_JOBS[command])
    if HydraConfig.get().mode is RunMode.MULTIRUN:
        from regjax.cli.study import run_trial

        value, line = run_trial(job, command, options, objective)
        show(line)
        return value
    result = job(make_request(options, command))
    conclude(result)
    return objective_of(result, objective)


def _run_hydra(invocation: "Invocation", more: list[str], objective: str | None) -> None:
    import hydra

    command = invocation.arguments.command

    def task(config: "DictConfig") -> float | None:
        with quiet_failure():
            return _task(command, config, objective)

    sys.argv[1:] = [*invocation.overrides, *more, *invocation.arguments.hydra_flags()]
    hydra.main(config_path=None, version_base="1.3")(task)()


def _run_study(invocation: "Invocation") -> None:
    from regjax.cli.study import open_study

    with open_study(invocation) as study:
        _run_hydra(invocation, study.overrides, study.objective)
    show(study.summary())


def _run(command: str) -> None:
    from hydra import version

    from regjax.cli.arguments import Mode
    from regjax.cli.folders import chosen_folder, folder_overrides
    from regjax.cli.invocation import invoke

    version.setbase("1.3")
    invocation = invoke(_typed, command)
    _invocation[:] = [invocation]
    arguments = invocation.arguments
    if arguments.objective:
        from regjax.cli.objective import named_objective

        named_objective(arguments.objective)
    if arguments.cfg == "job":
        from regjax.cli.preview import job_config

        show(job_config(invocation))
    elif arguments.only_shows:
        _run_hydra(invocation.without_sweeps(), [], None)
    elif invocation.mode is Mode.STUDY:
        _run_study(invocation)
    else:
        sweeping = invocation.mode is Mode.GRID
        folder = invocation.names_folder and chosen_folder(invocation.config(), arguments, sweeping)
        more = folder_overrides(folder, sweeping) if folder else []
        _run_hydra(invocation, more, arguments.objective)


def main(command: str) -> None:
    _typed[:] = sys.argv[1:]
    _results.clear()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if {"-h", "--help"} & set(_typed):
        from regjax.cli.help import help_text

        show(help_text(command))
        return
    if {"-sc", "--shell-completion"} & set(_typed):
        from regjax.cli.completion import completion

        with _exit_codes():
            show(completion(command, _typed))
        return
    from regjax.config.compose import readable_errors

    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra would catch each error and exit with 1
    # JAX would take most of a GPU at once.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    gc.set_threshold(_OBJECTS_BETWEEN_SCANS)
    warnings.simplefilter("ignore", RowsLeftOut)  # the screen has a note on them
    with _exit_codes(), readable_errors():
        _run(command)
    gc.freeze()  # spares the last scan, at exit
    if not all(result.is_trusted for result in _results):
        sys.exit(_UNTRUSTED)
