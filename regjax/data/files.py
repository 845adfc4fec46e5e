"""The one reader: it opens a file, unpacks and decodes it, and hands it to the reader of its kind."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import IO

import chardet
import pandas as pd

from regjax.config.options import MAX_UNPACKED
from regjax.config.settings import Source
from regjax.data.header import Hints
from regjax.data.layout import Place
from regjax.data.table import Column, Origin, Table, fold
from regjax.data.text import Reading, read_text
from regjax.errors import InputError, listed, unknown

_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "cp1252",
    "cp1251",
    "cp932",
    "gb18030",
]
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_MAPPED = 2**20  # bytes
_GUESSED_FROM = 200_000  # bytes; chardet looks no further
_PACKED = {".gz": gzip.GzipFile, ".bz2": bz2.BZ2File, ".xz": lzma.LZMAFile}


def _read_within_limit(stream: IO[bytes] | io.BufferedIOBase, name: str) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(2**24):
        if content.write(piece) and content.tell() > MAX_UNPACKED:
            raise InputError(
                f"{name} unpacks to more than the limit of {MAX_UNPACKED:,} bytes. Unpack it first."
            )
    return content.getvalue()


def _unpack(path: Path) -> tuple[bytes | mmap, str]:
    """The content, and the suffix that says what kind it is."""
    suffix = path.suffix.lower()
    if suffix in _PACKED:
        with _PACKED[suffix](path) as stream:
            return _read_within_limit(stream, path.name), Path(path.stem).suffix.lower()
    if suffix != ".zip":
        with path.open("rb") as file:  # mapped, since often only its two ends are looked at here
            large = path.stat().st_size > _MAPPED
            return mmap(file.fileno(), 0, access=ACCESS_READ) if large else file.read(), suffix
    with zipfile.ZipFile(path) as archive:
        members = [
            name
            for name in archive.namelist()
            if not name.endswith("/") and not name.startswith("__MACOSX/")
        ]
        if len(members) != 1:
            raise InputError(
                f"{path.name} holds {len(members)} files ({listed(members, 5)}). Unpack the one to read."
            )
        with archive.open(members[0]) as stream:
            return _read_within_limit(stream, path.name), Path(members[0]).suffix.lower()


def _read_parquet(file: Path | io.BytesIO, name: str) -> Table:
    try:
        frame = pd.read_parquet(file)
    except ImportError:
        raise InputError(
            "Reading Parquet needs pyarrow: install regjax with its `parquet` extra."
        ) from None
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot read {name} as Parquet: {error}") from None
    levels = [
        level for level in frame.index.names if level is not None and level not in frame.columns
    ]
    frame = frame.reset_index(levels).reset_index(drop=True)
    return Table(
        [Column(str(key), cells, Origin(name, is_file=True)) for key, cells in frame.items()],
        len(frame),
    )


def _hints(source: Source) -> Hints:
    asked = (*source.x, source.y, *source.key)
    names = dict.fromkeys(fold(str(name)) for name in asked if name is not None)
    return Hints(tuple(names), source.header, source.span)


def _read_decoded(path: Path, content: bytes | mmap, source: Source, as_text: bool) -> Table:
    guess = (
        source.encoding
        or chardet.detect(
            content[:_GUESSED_FROM], include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
    )
    encoding = (
        "utf-8" if guess == "ascii" else guess
    )  # the guess is from the top of the file, and UTF-8 extends ASCII
    if not encoding:
        raise InputError(
            f"{path.name} is not text in a known encoding. Set data.encoding, or save it as CSV."
        )

    def as_utf8(raw: bytes | mmap) -> bytes | mmap:
        return raw if encoding in ("utf-8", "utf-8-sig") else str(raw, encoding).encode()

    separator = {"tab": "\t", "space": " "}.get(source.separator or "", source.separator)
    reading = Reading(Place(path.name, "line"), _hints(source), separator, as_text)
    plain = encoding in ("utf-8", "utf-8-sig") and path.suffix.lower() not in (*_PACKED, ".zip")
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InputError(
            f"data.encoding={encoding} is not an encoding that Python knows."
        ) from None
    try:
        table = read_text(
            as_utf8(content), path if plain else None, lambda: as_utf8(_unpack(path)[0])[:], reading
        )
    except UnicodeError as error:
        raise InputError(
            f"Cannot decode {path.name} ({error}). Set data.encoding, such as cp1252."
        ) from None
    if not source.encoding and not encoding.startswith("utf"):
        table.notes.append(
            f"Guessed that {path.name} is in {encoding}. If names look wrong, set data.encoding."
        )
    return table


def read_file(name: str, sheet: str | int | None, source: Source, as_text: bool = False) -> Table:
    """With `as_text`, a text file's cells stay as they were typed."""
    path = Path(name).expanduser()
    is_parquet = path.suffix.lower() in _PARQUET or (path.is_dir() and any(path.rglob("*.parquet")))
    if not (path.is_file() or (is_parquet and path.is_dir())):
        nearby = [
            str(Path(name).parent / file.name) for file in islice(path.parent.glob("*.*"), 1000)
        ]
        raise unknown("file", name, nearby, "data.path must name a file that exists.")
    try:
        content, suffix = (b"", ".parquet") if is_parquet else _unpack(path)
        if sheet is not None and suffix not in _WORKBOOKS:
            raise InputError(f"data.sheet is for workbooks, and {path.name} is not one.")
        if suffix in _PARQUET:
            if source.lines:
                raise InputError(
                    f"data.lines is for text files and workbooks, and {path.name} is Parquet."
                )
            return _read_parquet(path if is_parquet else io.BytesIO(content), path.name)
        if suffix in _WORKBOOKS:
            from regjax.data.workbook import read_sheet

            return read_sheet(content[:], path.name, sheet, _hints(source))
        return _read_decoded(path, content, source, as_text)
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"Cannot read {path.name}: {error}") from None
