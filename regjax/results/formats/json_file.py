"""A result's file, and what all kinds of them share.

It is strict JSON in a documented layout. A number that is not finite is null there, and comes back
as NaN.
"""

import json
import zlib
from collections.abc import Sequence
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from regjax.data.join_report import JoinReport, Match, Moments, Shift
from regjax.errors import InputError
from regjax.numerics.arrays import Floats
from regjax.results import files
from regjax.results.formats.migrations import FORMAT, migrate

Json = dict[str, Any]


def number_from_json(saved: float | None) -> float:
    return nan if saved is None else saved


def numbers_from_json(saved: Json) -> dict[str, float]:
    return {key: number_from_json(value) for key, value in saved.items()}


def array_from_json(saved: Sequence[object]) -> Floats:
    return np.array(saved, float)


def join_from_json(saved: Json | None) -> JoinReport | None:
    if saved is None:
        return None
    shifts = (
        Shift(
            each["column"],
            Moments(**numbers_from_json(each["before"])),
            Moments(**numbers_from_json(each["after"])),
        )
        for each in saved["columns"]
    )
    return JoinReport(tuple(Match(**table) for table in saved["tables"]), tuple(shifts))


def _checksum(record: Json) -> int:
    """Of the model that predictions are made from, or of the whole of a result that has none.

    Before format 3, every result without a model had the checksum of null.
    """
    if "model" in record or record["format"] < 3:
        return zlib.crc32(json.dumps(record.get("model"), sort_keys=True).encode())
    return zlib.crc32(json.dumps(record).encode())


def write_record(path: Path, record: Json) -> None:
    """Strict JSON, a key a line, with a checksum that guards it against damage."""
    record = {"format": FORMAT, **record}
    record["checksum"] = _checksum(record)
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in record.items()
    )
    files.write(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read_record(path: Path) -> Json:
    """What the file holds, in the present format."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise InputError(
                f"{path} has format {record['format']}, from a newer regjax than this one. "
                "Upgrade regjax."
            )
        if record.pop("checksum") != _checksum(record):
            raise ValueError("it does not match its checksum")
        migrate(record)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise files.damaged(path, error) from None
    return record
