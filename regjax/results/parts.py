"""The `parts/` folder, which holds the plan and the finished batches of a long piece of work.

A sweep, a suite or a fit of groups resumes from it, and remote workers hand in their batches there.
"""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from regjax.errors import InputError
from regjax.records.groups import GroupFits
from regjax.records.runs import RunResult
from regjax.records.studies import SuiteProblem
from regjax.results.files import check_out, damaged, make_folder, saving, write
from regjax.results.formats.groups import read_fits, write_fits
from regjax.results.formats.json_file import Json
from regjax.results.formats.parts import run_results_from_json, run_results_to_json
from regjax.results.formats.studies import problem_from_json, problem_to_json

# The keys of a plan that must match for it to resume, and how an error names a change in each.
_CHANGES = {
    "version": "another version of regjax",
    "command": "another command",
    "options": "other settings",
    "errors": "other standard errors",
    "axes": "another grid",
    "derived": "other values for its interpolations",
    "checksum": "other data, or other code for a model, loss or optimizer",
}


class SavedParts:
    """The saved plan and batches in one folder. Batches are numbered by their place in the plan."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.plan_file = folder / "parts" / "plan.json"

    def plan(self) -> Json:
        try:
            return dict(json.loads(self.plan_file.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise damaged(self.plan_file, error) from None

    def refuse_changed(self, plan: Json) -> None:
        """Raise an InputError that names the difference if the saved plan is not this one."""
        saved = self.plan()
        kind = "fit of groups" if saved.get("command") == "groups" else "sweep"
        for key, what in _CHANGES.items():
            if key in plan and saved.get(key) != plan[key]:
                raise InputError(
                    f"{self.folder} holds a {kind} with {what}. Choose another out, or remove it."
                )

    def _file(self, number: int) -> Path:
        return self.plan_file.with_name(f"{number:05}.json")

    @cached_property
    def _plan_checksum(self) -> int:
        return zlib.crc32(self.plan_file.read_bytes())

    def _checksum(self, number: int, rows: str) -> int:
        """Return a checksum that ties the rows, given as JSON, to this batch of this plan."""
        return zlib.crc32(f"{number} {rows}".encode(), self._plan_checksum)

    def save(self, number: int, results: list[RunResult]) -> None:
        """Save a batch's results. A user's model function is left out."""
        self._write(number, run_results_to_json(results))

    def load(self, number: int) -> list[RunResult] | None:
        """Return a batch's results, or None if its file is missing or damaged and it must run."""
        try:
            return run_results_from_json(self._read(number))
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save_problem(self, number: int, problem: SuiteProblem) -> None:
        self._write(number, [problem_to_json(problem)])

    def load_problem(self, number: int) -> SuiteProblem | None:
        try:
            return problem_from_json(self._read(number)[0])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save_groups(self, number: int, fits: GroupFits) -> None:
        write_fits(self._file(number).with_suffix(".npz"), fits, self._checksum(number, ""))

    def load_groups(self, number: int) -> GroupFits | None:
        try:
            return read_fits(self._file(number).with_suffix(".npz"), self._checksum(number, ""))
        except (OSError, ValueError):
            return None

    def _write(self, number: int, rows: list[Json]) -> None:
        text = json.dumps(rows)
        write(self._file(number), f'{{"checksum": {self._checksum(number, text)}, "rows": {text}}}')

    def _read(self, number: int) -> list[Json]:
        part = json.loads(self._file(number).read_bytes())
        if part["checksum"] != self._checksum(number, json.dumps(part["rows"])):
            raise ValueError("the rows do not match their checksum")
        return part["rows"]

    def discard(self) -> None:
        """Remove the parts and the config, so that the folder can be used again."""
        shutil.rmtree(self.plan_file.parent, ignore_errors=True)
        (self.folder / "config.yaml").unlink(missing_ok=True)


def resumable(out: str | None, plan: Json) -> SavedParts | None:
    """Return the parts of this same plan if `out` holds them. Other results there are refused."""
    if out:
        parts = SavedParts(Path(out).expanduser())
        if parts.plan_file.exists():
            parts.refuse_changed(plan)
            return parts
    check_out(out)
    return None


@contextmanager
def open_parts(out: str | None, plan: Json) -> Iterator[SavedParts]:
    """Resume the plan in `out` or start it there, and lock the folder against other processes."""
    parts = resumable(out, plan)
    if parts is None:
        with saving(out) as folder:  # once the plan is there, a retry resumes
            parts = SavedParts(folder)
            make_folder(parts.plan_file.parent)
            write(parts.plan_file, json.dumps(plan))
    try:
        # The system frees the lock after a kill.
        lock = FileLock(parts.plan_file.with_name("lock")).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another sweep is running in {parts.folder}. Wait for it, or choose another out."
        ) from None
    with lock:
        yield parts
