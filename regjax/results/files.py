"""Result folders and their files. Nothing is overwritten, and nothing is ever half written."""

import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any

from regjax.config.groups import literal
from regjax.config.options import GROUPS
from regjax.errors import InputError
from regjax.report.commands import takes_table

STUDY_CONFIG = "multirun.yaml"  # Hydra's name for the config of another sweeper's trials
# A folder that has any of these holds a result already.
_OUR_FILES = {
    STUDY_CONFIG,
    "config.yaml",
    "report.html",
    "descent.gif",
    "result.json",
    "sweep.json",
    "compare.json",
    "suite.json",
    "suite.csv",
    "groups.json",
    "groups.npz",
    "groups.csv",
    "describe.json",
    "parts",
    "best",
    "history.csv",
    "histories.csv",
    "tuning.csv",
    "predictions.csv",
    "diagnostics.csv",
    "derived.csv",
    "inverted.csv",
    "covariance.csv",
    "results.csv",
    "ranking.csv",
    "summary.csv",
    "rows.csv",
    "correlations.csv",
}
VECTOR_SUFFIXES = (".svg", ".pdf")
# The names of all figures. Only an SVG or PDF file with such a name counts as a result, since a
# folder may well hold a paper.
FIGURES = {
    *("fit", "gap", "cost", "residuals", "qq", "bowl", "contours", "surface"),
    *("degrees", "models", "rates", "settings", "heatmap", "curves", "paths"),
    *("scores", "profile", "condition", "histogram", "box", "scatter"),
    *("groups", "parameters"),
}
# The paths that the save under way has written, which are removed again if it fails.
_written: ContextVar[list[Path]] = ContextVar("written")


def check_out(out: str | None) -> None:
    """Refuse, before any work, a folder that holds results or that cannot be written."""
    if out is None:
        out = "outputs"
    else:
        _refuse_results_in(out)
    folder = Path(out).expanduser()
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"Cannot write to {out}: {existing} is not a folder that you can write in. "
            "Choose another out."
        )


def _refuse_results_in(out: str) -> None:
    folder = Path(out).expanduser()
    if not folder.is_dir():
        return
    for file in folder.iterdir():
        is_figure = file.suffix == ".png" or (
            file.suffix in VECTOR_SUFFIXES and file.stem in FIGURES
        )
        if file.name in _OUR_FILES or is_figure:
            raise InputError(
                f"{out} already holds results ({file.name}). Choose another out, or remove it."
            )


def claim(out: str | None, config: str = "config.yaml") -> Path:
    """Make the folder, and reserve it by creating its config, which only one process can do."""
    check_out(out)
    stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    for attempt in count(1):
        dated = stamp if attempt == 1 else f"{stamp}_{attempt}"
        folder = Path(out).expanduser() if out else Path("outputs", dated)
        try:
            folder.mkdir(parents=True, exist_ok=bool(out))
            (folder / config).touch(exist_ok=False)
            break
        except FileExistsError:
            check_out(out)
    return folder


@contextmanager
def saving(out: str | None) -> Iterator[Path]:
    """Claim a folder to write in. If a write fails, all that was written is taken back."""
    existed = out is not None and Path(out).expanduser().exists()
    folder = claim(out)
    written = [folder / "config.yaml"] if existed else [folder, folder / "config.yaml"]
    token = _written.set(written)
    try:
        yield folder
    except OSError:
        for path in reversed(written):
            with suppress(OSError):  # such as a folder that holds somebody else's file
                if path.is_dir():
                    path.rmdir()
                else:
                    path.unlink()
        raise
    finally:
        _written.reset(token)


def make_folder(path: Path) -> Path:
    """Make a folder if it is missing, as part of the save that is under way."""
    if not path.is_dir():
        path.mkdir()
        _written.get([]).append(path)
    return path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` once it is complete."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        yield partial
        partial.replace(path)
        _written.get([]).append(path)
    except OSError as error:  # it names no file, or else the temporary one
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write(path: Path, content: str | bytes) -> None:
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    with atomic(path) as partial:
        partial.write_bytes(content)


def config_tree(options: Mapping[str, object]) -> dict[str, Any]:
    """Nest the options as a config file has them, with each group's options under its name."""
    tree: dict[str, Any] = {}
    for key, value in options.items():
        group, _, name = key.partition(".")
        if group in GROUPS:
            tree.setdefault(group, {})[name or "name"] = value
        else:
            tree[key] = value
    return tree


def write_config(folder: Path, options: Mapping[str, object], command: str = "") -> None:
    """Write the resolved options to config.yaml, from which the run can be repeated.

    Text is escaped, so that OmegaConf does not read it back as an interpolation.
    """
    from omegaconf import OmegaConf

    tree = config_tree({**options, "out": None})  # this folder is taken
    if takes_table(command):
        tree["from_python"] = True
    write(folder / "config.yaml", OmegaConf.to_yaml(literal(tree)))


def damaged(path: Path, error: Exception) -> InputError:
    """Return the error to raise for a saved file that could not be read because of `error`."""
    return InputError(
        f"{path} is damaged ({type(error).__name__}: {error}). Restore it, or train again."
    )
