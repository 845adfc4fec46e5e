"""Resumes long jobs, whose numbered parts are saved as they finish.

A part is a batch of a sweep or of groups, or a problem of a suite. It is done in this process, or
by a worker of a Hydra launcher.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from regjax.config.grid import Axis, Derived, with_inner
from regjax.config.groups import plain
from regjax.errors import InputError
from regjax.results.formats.json_file import Json
from regjax.results.parts import SavedParts, resumable
from regjax.running.request import Request
from regjax.running.versions import versions

Part = TypeVar("Part")
Launch = Callable[[Path, list[int]], None]  # has workers do these parts of the plan in a folder


def refuse_swept_outputs(request: Request, axes: list[Axis]) -> None:
    """Refuse a sweep over an output option, such as `out`."""
    for axis in with_inner(axes):
        if axis.key in request.outputs():
            raise InputError(f"{axis.name} applies to the whole sweep, so it takes one value.")


def identify(request: Request, axes: list[Axis], derived: Derived, command: str) -> Json:
    """Describe the job, as the plan in a folder must match it to be resumed.

    If `out` holds another job, that is refused here, before any data are read.
    """
    identity = {
        "version": versions()["regjax"],
        "command": command,
        "options": plain(request.run_options),
        "axes": plain(axes),
        "derived": plain(derived),
    }
    resumable(request.output("out"), identity)
    return identity


def saved_grid(saved: Json) -> tuple[Json, list[Axis], Derived]:
    """Read the options, the axes and the derived values back from what `identify` gave."""
    return saved["options"], [Axis(*axis) for axis in saved["axes"]], Derived(*saved["derived"])


def gather(
    parts: SavedParts,
    count: int,
    load: Callable[[int], Part | None],
    make: Callable[[list[int]], dict[int, Part]],
    launch: Launch | None,
) -> list[Part]:
    """Return all `count` parts in order, loading those that are saved and doing the others.

    `launch` does them if there is one. Otherwise `make` does, and must save each that it makes.
    """
    found = {number: part for number in range(count) if (part := load(number)) is not None}
    missing = [number for number in range(count) if number not in found]
    try:
        if missing and launch:
            launch(parts.folder, missing)
            found |= {number: part for number in missing if (part := load(number)) is not None}
        elif missing:
            found |= make(missing)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"To go on, run the same command with out={parts.folder}") from None
    if len(found) < count:
        raise InputError(
            f"{count - len(found)} batches did not come back. "
            f"Run the same command with out={parts.folder} to retry them."
        )
    return [found[number] for number in range(count)]
