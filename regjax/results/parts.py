"""A sweep's saved plan and finished batches: what resuming and remote workers share."""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from regjax.errors import InputError
from regjax.results.files import check_out, damaged, make_folder, saving, write

_CHANGES = {
    "version": "another version of regjax",
    "options": "other settings",
    "axes": "another grid",
    "derived": "other values for its interpolations",
    "checksum": "other data, or other code for a model, loss or optimizer",
}


class Parts:
    def __init__(self, folder: Path) -> None:
        self.folder, self.plan_file = folder, folder / "parts" / "plan.json"

    def plan(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.plan_file.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise damaged(self.plan_file, error) from None

    def refuse_changed(self, plan: dict[str, Any]) -> None:
        saved = self.plan()
        for key, what in _CHANGES.items():
            if key in plan and saved.get(key) != plan[key]:
                raise InputError(
                    f"{self.folder} holds a sweep with {what}. Choose another out, or remove it."
                )

    def _file(self, number: int) -> Path:
        return self.plan_file.with_name(f"{number:05}.json")

    @cached_property
    def _plan_checksum(self) -> int:
        return zlib.crc32(self.plan_file.read_bytes())

    def _checksum(self, number: int, rows: str) -> int:
        """Ties the rows, as JSON, to this batch of this plan."""
        return zlib.crc32(f"{number} {rows}".encode(), self._plan_checksum)

    def save(self, number: int, rows: list[dict[str, Any]]) -> None:
        text = json.dumps(rows, default=np.ndarray.tolist)
        write(self._file(number), f'{{"checksum": {self._checksum(number, text)}, "rows": {text}}}')

    def load(self, number: int) -> list[dict[str, Any]] | None:
        """A batch's rows; None if it has yet to run, or must run again."""
        try:
            part = json.loads(self._file(number).read_bytes())
            intact = part["checksum"] == self._checksum(number, json.dumps(part["rows"]))
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return part["rows"] if intact else None

    def discard(self) -> None:
        shutil.rmtree(self.plan_file.parent, ignore_errors=True)
        (self.folder / "config.yaml").unlink(missing_ok=True)


def resumable(out: str | None, plan: dict[str, Any]) -> Parts | None:
    """The parts of this same sweep in `out`, if it holds them. Anything else there is refused."""
    if out and (parts := Parts(Path(out).expanduser())).plan_file.exists():
        parts.refuse_changed(plan)
        return parts
    check_out(out)
    return None


@contextmanager
def open_parts(out: str | None, plan: dict[str, Any]) -> Iterator[Parts]:
    if not (parts := resumable(out, plan)):
        with saving(out) as folder:  # once the plan is there, a retry resumes
            parts = Parts(folder)
            make_folder(parts.plan_file.parent)
            write(parts.plan_file, json.dumps(plan))
    try:
        lock = FileLock(parts.plan_file.with_name("lock")).acquire(
            timeout=0
        )  # the system frees it after a kill
    except Timeout:
        raise InputError(
            f"Another sweep is running in {parts.folder}. Wait for it, or choose another out."
        ) from None
    with lock:
        yield parts
