"""Runs a command: Hydra composes its config, a job does the work, and the outcome becomes an exit code."""

import gc
import os
import pkgutil
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from regjax.errors import InputError

# By name, so that each command imports only what it needs.
_JOBS = {
    "train": "regjax.studies.fit:fit",
    "compare": "regjax.studies.compare:compare",
    "describe": "regjax.studies.describe:describe",
    "predict": "regjax.studies.saved:predict",
}
_typed: list[str] = []  # the arguments before they are rewritten for Hydra


def show(result: Any) -> None:
    try:
        print(result, flush=True)
    except BrokenPipeError:  # `| head` has seen enough, but the files must still be written
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def make_request(options: dict[str, Any], command: str) -> Any:
    from regjax.studies import Request

    typed = shlex.join(
        ["python", "-m", f"regjax.{command}", *(a for a in _typed if not a.startswith("out="))]
    )
    return Request(options, command=typed, save=True, show=show)


def conclude(result: Any) -> None:
    """Say where the result is, and exit with 1 if it cannot be trusted."""
    record = getattr(result, "record", {})
    show(f"Saved in {getattr(result, 'folder', result)}")
    runs = [record, *record.get("runs", record.get("table", []))]
    if record.get("status") == "diverged" or any(run.get("failed_checks") for run in runs):
        sys.exit(1)


@contextmanager
def _exit_codes() -> Iterator[None]:
    """Bad input is one message and no traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt as error:
        print(f"Interrupted. {error}".strip(), file=sys.stderr)
        sys.exit(130)


def _task(command: str, config: Any) -> None:
    from hydra.core.hydra_config import HydraConfig

    from regjax.cli.config import to_options

    if "part" in config:  # a launcher's job
        from regjax.studies.sweep import work

        sys.path.append(config.part.cwd)  # where the user's own modules are
        return work(Path(config.part.folder), config.part.number)
    with _exit_codes():  # here, or Hydra would add a line of its own
        job = pkgutil.resolve_name(_JOBS[command])
        return conclude(job(make_request(to_options(config, HydraConfig.get(), command), command)))


def _run(command: str) -> None:
    import hydra
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException
    from yaml import YAMLError

    from regjax.cli.arguments import rewrite
    from regjax.config.groups import CONF

    def task(config: Any) -> None:
        _task(command, config)

    sys.argv[1:] = rewrite(_typed, command)
    try:
        hydra.main(str(CONF), command, "1.3")(task)()
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        lines = [
            line
            for line in str(error).strip().split("\n\n")[0].splitlines()
            if not line.startswith("See http")
        ]
        hint = ". Install regjax with its `joblib` or `submitit` extra." * (
            "hydra/launcher" in str(error)
        )
        raise InputError(f"Cannot read the options: {' '.join(lines[:2])}{hint}") from None


def main(command: str) -> None:
    _typed[:] = sys.argv[1:]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if {"-h", "--help"} & set(_typed):
        from regjax.cli.help import help_text

        show(help_text(command))
        return
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra would catch each error and exit with 1
    os.environ.setdefault(
        "XLA_PYTHON_CLIENT_PREALLOCATE", "false"
    )  # JAX would take most of a GPU at once
    gc.set_threshold(
        200_000
    )  # importing makes many objects and no garbage, so scanning them is waste
    with _exit_codes():
        _run(command)
    gc.freeze()  # spares the last scan, at exit
