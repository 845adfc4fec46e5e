"""Runs a command: Hydra composes its config, a job does the work, and an exit code follows."""

import gc
import os
import pkgutil
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from regjax.errors import InputError

if TYPE_CHECKING:
    from omegaconf import DictConfig

    from regjax.results.base import Result
    from regjax.studies.request import Request

_UNTRUSTED = 1
_BAD_INPUT = 2
_INTERRUPTED = 130  # what shells give for Ctrl-C

# Importing makes many objects and no garbage, so scanning them at the usual rate is waste.
_OBJECTS_BETWEEN_SCANS = 200_000

# By name, so that each command imports only what it needs.
_JOBS = {
    "train": "regjax.studies.fit:fit",
    "compare": "regjax.studies.compare:compare",
    "describe": "regjax.studies.describe:describe",
    "predict": "regjax.studies.predict:predict",
}
_WORKERS = {"train": "regjax.studies.sweep:work", "compare": "regjax.studies.suite:work"}
_typed: list[str] = []  # the arguments before they are rewritten for Hydra
_command: list[str] = []  # Hydra hands a sweeper nothing that says which one it serves


def typed_command() -> str:
    return _command[0]


def show(result: object) -> None:
    try:
        print(result, flush=True)
    except BrokenPipeError:  # `| head` has seen enough, but the files must still be written
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def make_request(options: dict[str, object], command: str) -> "Request":
    from regjax.studies.request import Request

    arguments = [argument for argument in _typed if not argument.startswith("out=")]
    repeated = shlex.join(["python", "-m", f"regjax.{command}", *arguments])
    return Request(options, command=repeated, save=True, show=show)


def conclude(result: "Result | Path") -> None:
    """Say where the result is, and exit with 1 if it cannot be trusted."""
    if isinstance(result, Path):  # predictions, which are only files
        show(f"Saved in {result}")
        return
    show(f"Saved in {result.folder}")
    if not result.is_trusted:
        sys.exit(_UNTRUSTED)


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


def _task(command: str, config: "DictConfig") -> None:
    from hydra.core.hydra_config import HydraConfig

    from regjax.cli.config import to_options

    if "part" in config:  # a launcher's job
        sys.path.append(config.part.cwd)  # where the user's own modules are
        work = pkgutil.resolve_name(_WORKERS[command])
        work(Path(config.part.folder), config.part.number)
        return
    with _exit_codes():  # here, or Hydra would add a line of its own
        options = to_options(config, HydraConfig.get(), command)
        job = pkgutil.resolve_name(_JOBS[command])
        conclude(job(make_request(options, command)))


def _unreadable(error: Exception) -> InputError:
    """The start of Hydra's message, which goes on to list its search path."""
    paragraph = str(error).strip().split("\n\n")[0]
    lines = [line for line in paragraph.splitlines() if not line.startswith("See http")]
    message = f"Cannot read the options: {' '.join(lines[:2])}"
    if "hydra/launcher" in str(error):
        message += ". Install regjax with its `joblib` or `submitit` extra."
    return InputError(message)


def _run(command: str) -> None:
    import hydra
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException
    from yaml import YAMLError

    from regjax.cli.arguments import rewrite
    from regjax.config.groups import CONF

    def task(config: "DictConfig") -> None:
        _task(command, config)

    sys.argv[1:] = rewrite(_typed, command)
    try:
        hydra.main(config_path=str(CONF), config_name=command, version_base="1.3")(task)()
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise _unreadable(error) from None


def main(command: str) -> None:
    _typed[:] = sys.argv[1:]
    _command[:] = [command]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if {"-h", "--help"} & set(_typed):
        from regjax.cli.help import help_text

        show(help_text(command))
        return
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra would catch each error and exit with 1
    # JAX would take most of a GPU at once.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    gc.set_threshold(_OBJECTS_BETWEEN_SCANS)
    with _exit_codes():
        _run(command)
    gc.freeze()  # spares the last scan, at exit
