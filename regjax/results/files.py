"""Result folders and the files in them. Nothing is overwritten, and nothing is ever half written."""

import csv
import json
import os
import re
import secrets
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from regjax.blocks import slices
from regjax.config.groups import literal
from regjax.config.options import GROUPS
from regjax.errors import InputError

FORMAT = 2
_FORMULA = re.compile(r" *(?:[=@\t\r]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?%? *$))")
_OURS = {
    *(
        "config.yaml",
        "report.html",
        "result.json",
        "sweep.json",
        "compare.json",
        "describe.json",
        "parts",
        "best",
    ),
    *(
        f"{name}.csv"
        for name in [
            "history",
            "predictions",
            "diagnostics",
            "results",
            "ranking",
            "summary",
            "rows",
            "correlations",
        ]
    ),
}
_written: ContextVar[list[Path]] = ContextVar("written")  # by the save that is under way


def check_out(out: str | None) -> None:
    """Refuse, before any work, a folder that holds results or that cannot be written."""
    if out is None:
        out = "outputs"
    elif (folder := Path(out).expanduser()).is_dir():
        for file in folder.iterdir():
            if file.name in _OURS or file.suffix == ".png":
                raise InputError(
                    f"{out} already holds results ({file.name}). Choose another out, or remove it."
                )
    existing = next(
        path
        for path in (Path(out).expanduser(), *Path(out).expanduser().absolute().parents)
        if path.exists()
    )
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"Cannot write to {out}: {existing} is not a folder that you can write in. Choose another out."
        )


def claim(out: str | None) -> Path:
    """Make the folder, and reserve it by creating its config, which only one process can do."""
    check_out(out)
    stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    for attempt in count(1):
        folder = (
            Path(out).expanduser()
            if out
            else Path("outputs", stamp if attempt == 1 else f"{stamp}_{attempt}")
        )
        try:
            folder.mkdir(parents=True, exist_ok=bool(out))
            (folder / "config.yaml").touch(exist_ok=False)
            break
        except FileExistsError:
            check_out(out)
    return folder


@contextmanager
def saving(out: str | None) -> Iterator[Path]:
    """Claim a folder to write in. If a write fails, what was written is taken back, for a retry."""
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
    if not path.is_dir():
        path.mkdir()
        _written.get([]).append(path)
    return path


@contextmanager
def _atomic(path: Path) -> Iterator[Path]:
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
    with _atomic(path) as partial:
        partial.write_bytes(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return (
            "'" + value if _FORMULA.match(value) else value
        )  # the apostrophe keeps it text in a spreadsheet
    return (
        json.dumps(value) if isinstance(value, list | dict) else None if value != value else value
    )


def _cells(values: Any) -> Iterable[Any]:
    if not isinstance(values, np.ndarray):
        return map(_cell, values)
    if (
        values.dtype == np.float64
    ):  # orjson prints the shortest exact digits ten times faster than Python does
        text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
        return text[1:-1].replace(b"null", b"").decode().split(",")
    return values.tolist() if values.dtype.kind in "biu" else map(_cell, values.tolist())


def write_csv(path: Path, columns: Iterable[tuple[str, Any]]) -> None:
    """Write (name, values) pairs. A number that is missing or not finite is an empty cell."""
    names, values = zip(*columns)
    with (
        _atomic(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, names))
        for rows in slices(len(values[0]), len(values)):
            writer.writerows(zip(*(_cells(column[rows]) for column in values)))


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    write_csv(path, ((name, [row[name] for row in rows]) for name in rows[0]))


def write_config(folder: Path, options: Mapping[str, Any]) -> None:
    """The resolved options, each group under its name. OmegaConf reads the text back as text."""
    import yaml

    tree: dict[str, Any] = {}
    for key, value in options.items():
        group, _, name = key.partition(".")
        if group in GROUPS:
            tree.setdefault(group, {})[name or "name"] = value
        else:
            tree[key] = value
    write(
        folder / "config.yaml", yaml.safe_dump(literal(tree), sort_keys=False, allow_unicode=True)
    )


def _checksum(record: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(record.get("model"), sort_keys=True).encode())


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Strict JSON, a key a line. A checksum guards the part that predictions are made from."""
    record = {"format": FORMAT, **record, "checksum": _checksum(record)}
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in record.items()
    )
    write(path, "{\n" + ",\n".join(lines) + "\n}\n")


def _migrate_format_1(record: dict[str, Any]) -> None:
    """A fit must go on reading new rows as it read those that it was trained on."""
    record["format"] = 2
    for variable in record["model"]["inputs"] if "model" in record else ():
        variable["as_in_format_1"] = True


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise InputError(
                f"{path} has format {record['format']}, from a newer regjax than this one. Upgrade regjax."
            )
        if record.pop("checksum") != _checksum(record):
            raise ValueError("its model does not match its checksum")
        if record["format"] == 1:
            _migrate_format_1(record)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from None
    return dict(record)


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is damaged ({type(error).__name__}: {error}). Restore it, or train again."
    )
