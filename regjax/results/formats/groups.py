"""The files of a fit of groups.

groups.json holds what the groups share, and their labels. groups.npz holds their own numbers, as
one NumPy array for each field of `GroupFits`.
"""

import io
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from regjax.data.labels import Names
from regjax.records.groups import GroupFits, GroupsRecord
from regjax.results import files
from regjax.results.formats.conversion import Layout, convert, from_json, to_json
from regjax.results.formats.json_file import Json
from regjax.results.formats.migrations import Arrays, migrate_arrays
from regjax.results.formats.model import ModelFunction, model_from_json, model_to_json

ARRAYS_FILE = "groups.npz"

_GROUPS = Layout(
    moved={"checked_by_differences": "is_checked_by_differences"},
    optional={"checked_by_differences": False},
    required=("command", "versions"),
    skipped=("names", "fits"),
)


def groups_to_json(record: GroupsRecord) -> Json:
    statuses, counts = np.unique(record.fits.status, return_counts=True)
    return {
        "statuses": dict(zip(statuses.tolist(), counts.tolist())),
        "by": list(record.names.columns),
        **to_json(record, _GROUPS, model=model_to_json(record.model)),
        "stamp": record.stamp,
        "labels": [list(labels) for labels in record.names.labels],
    }


def groups_from_json(saved: Json, folder: Path, function: ModelFunction | None) -> GroupsRecord:
    """Build the groups' record from their JSON and from the arrays that `folder` holds."""
    arrays = _read_arrays(folder / ARRAYS_FILE, saved["stamp"])
    record = from_json(
        saved,
        GroupsRecord,
        _GROUPS,
        names=Names(convert(saved["by"], tuple[str, ...]), tuple(saved["labels"])),
        fits=_as_fits(migrate_arrays(arrays, saved), ARRAYS_FILE),
        model=model_from_json(saved["model"], function),
    )
    if record.stamp != saved["stamp"]:
        raise ValueError("its groups do not match their checksum")
    return record


def write_fits(path: Path, fits: GroupFits, stamp: int) -> None:
    """Write the arrays, with a `stamp` that ties them to their plan or their record."""
    content = io.BytesIO()
    np.savez(content, stamp=stamp, **fits._asdict())
    files.write(path, content.getvalue())


def read_fits(path: Path, stamp: int) -> GroupFits:
    """Read what `write_fits` wrote. A damaged file raises ValueError or OSError."""
    return _as_fits(_read_arrays(path, stamp), path.name)


def _read_arrays(path: Path, stamp: int) -> Arrays:
    """Read every array of the archive, which checks each against a checksum of its own."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
            if saved["stamp"] != stamp:
                raise ValueError(f"{path.name} belongs to another result")
            return dict(saved)
    except (BadZipFile, KeyError, EOFError) as error:
        raise ValueError(f"{path.name} is not whole: {error}") from None


def _as_fits(arrays: Arrays, file_name: str) -> GroupFits:
    try:
        return GroupFits(*(arrays[name] for name in GroupFits._fields))
    except KeyError as error:
        raise ValueError(f"{file_name} is not whole: {error}") from None
