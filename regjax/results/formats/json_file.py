"""Writes and reads the JSON file of any kind of result, with its format and its checksum."""

import json
import zlib
from pathlib import Path
from typing import Any

from regjax.errors import InputError
from regjax.results import files
from regjax.results.formats.migrations import FORMAT, is_checksummed_whole, migrate

Json = dict[str, Any]


def _checksum(record: Json) -> int:
    """Return the CRC-32 of the model that predicts, or of the whole result if it has no model."""
    if is_checksummed_whole(record):
        return zlib.crc32(json.dumps(record).encode())
    return zlib.crc32(json.dumps(record.get("model"), sort_keys=True).encode())


def write_record(path: Path, record: Json) -> None:
    """Write strict JSON, with one key on each line and a checksum that guards against damage."""
    record = {"format": FORMAT, **record}
    record["checksum"] = _checksum(record)
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in record.items()
    )
    files.write(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read_record(path: Path) -> Json:
    """Return what the file holds, in the present layout. A damaged or newer file is refused."""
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
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise files.damaged(path, error) from None
    return record
