"""A sweep's saved plan and finished batches: what resuming and remote workers share."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from regjax.errors import InputError
from regjax.report.files import check_out, claim, damaged, write

_CHANGES = {
    "version": "another version of regjax",
    "options": "other settings",
    "axes": "another grid",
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
                raise InputError(f"{self.folder} holds a sweep with {what}. Choose another out, or remove it.")

    def _file(self, number: int) -> Path:
        return self.plan_file.with_name(f"{number:05}.json")

    def save(self, number: int, rows: list[dict[str, Any]]) -> None:
        write(self._file(number), json.dumps(rows, default=np.ndarray.tolist))

    def load(self, number: int) -> list[dict[str, Any]] | None:
        """A batch's rows; None if it has yet to run, or must run again."""
        try:
            return list(json.loads(self._file(number).read_bytes()))
        except (OSError, ValueError):
            return None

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
        parts = Parts(claim(out))
        parts.plan_file.parent.mkdir()
        write(parts.plan_file, json.dumps(plan))
    try:
        lock = FileLock(parts.plan_file.with_name("lock")).acquire(timeout=0)  # the system frees it after a kill
    except Timeout:
        raise InputError(f"Another sweep is running in {parts.folder}. Wait for it, or choose another out.") from None
    with lock:
        yield parts
