"""Runs a command: Hydra composes its config, a job does the work, and the outcome becomes an exit code."""

import gc
import os
import shlex
import sys
from pathlib import Path
from typing import Any, NoReturn

from regjax.errors import InputError


def show(result: Any) -> None:
    print(result, flush=True)


def make_request(options: dict[str, Any], command: str) -> Any:
    from regjax.jobs import Request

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


def _task(command: str, config: Any) -> None:
    from hydra.core.hydra_config import HydraConfig

    from regjax.cli.config import to_options

    if "part" in config:
        from regjax.jobs.sweep import work

        sys.path.append(config.part.cwd)  # where the user's own modules are
        return work(Path(config.part.folder), config.part.number)
    request = make_request(to_options(config, HydraConfig.get(), command), command)  # type: ignore[arg-type]
    job: Any
    if command == "train":
        from regjax.jobs.fit import fit as job
    elif command == "compare":
        from regjax.jobs.compare import compare as job
    elif command == "describe":
        from regjax.jobs.describe import describe as job
    else:
        from regjax.jobs.saved import predict as job
    return conclude(job(request))


def _run(command: str) -> None:
    import hydra
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException
    from yaml import YAMLError

    from regjax.cli.arguments import rewrite
    from regjax.settings import CONF

    def task(config: Any) -> None:
        _task(command, config)

    sys.argv[1:] = rewrite(_typed, command)
    try:
        hydra.main(str(CONF), command, "1.3")(task)()
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        hint = " Install regjax with its `joblib` or `submitit` extra." * ("hydra/launcher" in str(error))
        lines = [
            line
            for line in str(error).strip().split("\n\n")[0].splitlines()
            if not line.startswith("See http")
        ]
        raise InputError(f"Cannot read the options: {' '.join(lines[:2])}{'.' * bool(hint)}{hint}") from None


def _fail(message: str, code: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(code)


_typed: list[str] = []


def main(command: str) -> None:
    _typed[:] = sys.argv[1:]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if {"-h", "--help"} & set(_typed):
        from regjax.cli.help import help_text

        return show(help_text(command))
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra would catch each error and exit with 1
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of a GPU at once
    gc.set_threshold(
        200_000
    )  # importing makes many objects and no garbage; scanning them is a tenth of a short run
    try:
        _run(command)
    except InputError as error:
        _fail(f"Error: {error}", 2)
    except OSError as error:
        _fail(f"Error: {error}. Check that out can be written.", 2)
    except KeyboardInterrupt as error:
        _fail(f"Interrupted. {error}".strip(), 130)
    finally:
        gc.freeze()  # spares the last collection at exit
    return None
