"""Groups on disk: what they share as JSON, and their own numbers as NumPy arrays."""

import io
from collections.abc import Callable
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from regjax.config.groups import plain
from regjax.data.labels import Names
from regjax.inference.uncertainty import ErrorKind
from regjax.records.fit import RowCounts
from regjax.records.groups import GroupFits, GroupsRecord, unfitted
from regjax.results import files
from regjax.results.formats.fit import model_from_json, model_to_json
from regjax.results.formats.json_file import Json, join_from_json
from regjax.status import Cause

ARRAYS_FILE = "groups.npz"
_FLAGS = ("is_local", "is_least_squares", "is_rowwise")


def write_fits(path: Path, fits: GroupFits, stamp: int) -> None:
    """The `stamp` ties the file to the plan or the record that it belongs to."""
    content = io.BytesIO()
    np.savez(content, stamp=stamp, **fits._asdict())
    files.write(path, content.getvalue())


def _from_format_2(arrays: dict[str, np.ndarray], record: Json) -> dict[str, np.ndarray]:
    """Add the arrays that format 2 lacks. All its groups had one kind of errors, and no tests.

    Their bases were powers of (x - centre) / scale: Newton polynomials whose nodes are all alike.
    """
    asked, basis = record["settings"]["errors"], record["model"]["curve"]["basis"]
    degree = max(map(len, basis["terms"])) if basis else 0
    for old, new in [("centres", "nodes"), ("scales", "scales")]:
        arrays[new] = np.repeat(arrays[old][..., None], degree, axis=2)
    kind = ErrorKind.HC3 if asked == ErrorKind.HC3 else ErrorKind.CLASSICAL
    sizes = arrays["weights"].shape[1], arrays["low"].shape[1]
    blank = unfitted(arrays["rows"], *sizes, Cause.FEW_ROWS)
    errors = np.where(np.isnan(arrays["sigma"]), "", kind.value)
    return blank._replace(errors=errors)._asdict() | arrays


def read_fits(path: Path, stamp: int, record: Json | None = None) -> GroupFits:
    """Raises ValueError or OSError if it is damaged. The archive holds a checksum of each array.

    A file of format 2 can be read only with `record`, the JSON that it was saved beside.
    """
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
            if saved["stamp"] != stamp:
                raise ValueError(f"{path.name} belongs to another result")
            arrays = {"twin": np.full(saved["weights"].shape, np.nan), **saved}  # new in format 3
        if record and "errors" not in arrays:
            arrays = _from_format_2(arrays, record)
        return GroupFits(*(arrays[name] for name in GroupFits._fields))
    except (BadZipFile, KeyError, EOFError) as error:
        raise ValueError(f"{path.name} is not whole: {error}") from None


def groups_to_json(record: GroupsRecord) -> Json:
    statuses, counts = np.unique(record.fits.status, return_counts=True)
    shared = {
        "statuses": dict(zip(statuses.tolist(), counts.tolist())),
        "by": record.names.columns,
        "terms": record.terms,
        **{name: getattr(record, name) for name in _FLAGS},
        "predicts_y": record.predicts_y,
        "checked_by_differences": record.is_checked_by_differences,
        "rows": record.rows,
        "schedule": record.schedule,
        "notes": record.notes,
        "join": record.join,
        "settings": record.settings,
        "model": model_to_json(record.model),
        "command": record.command,
        "versions": record.versions,
        "stamp": record.stamp,
    }
    return plain(shared) | {"labels": [list(labels) for labels in record.names.labels]}


def groups_from_json(
    saved: Json, folder: Path, function: Callable[..., object] | None
) -> GroupsRecord:
    names = Names(tuple(saved["by"]), tuple(saved["labels"]))
    fits = read_fits(folder / ARRAYS_FILE, saved["stamp"], saved)
    record = GroupsRecord(
        names=names,
        terms=tuple(saved["terms"]),
        fits=fits,
        model=model_from_json(saved["model"], function),
        **{name: saved[name] for name in _FLAGS},
        predicts_y=saved.get("predicts_y", True),
        is_checked_by_differences=saved.get("checked_by_differences", False),
        rows=RowCounts(**saved["rows"]),
        schedule=saved["schedule"],
        notes=tuple(saved["notes"]),
        join=join_from_json(saved["join"]),
        settings=saved["settings"],
        command=saved["command"],
        versions=saved["versions"],
    )
    if record.stamp != saved["stamp"]:
        raise ValueError("its groups do not match their checksum")
    return record
