"""Opens a file, unpacks and decodes it, and hands it to the reader of its kind."""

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
from typing import IO, NamedTuple

import chardet
import pandas as pd

from regjax.config.options import MAX_UNPACKED
from regjax.config.settings import Source
from regjax.data.files.bulk import Content
from regjax.data.files.hints import FilePlace, hints_from
from regjax.data.files.text import Reading, read_text
from regjax.data.table import Column, Origin, Table
from regjax.errors import InputError, listed, unknown

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_COMPRESSED = {".gz": gzip.GzipFile, ".bz2": bz2.BZ2File, ".xz": lzma.LZMAFile}
_UNREADABLE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

_UTF8 = ("utf-8", "utf-8-sig")
_ENCODINGS = ["ascii", *_UTF8, "utf-16", "utf-16-le", "cp1252"]
_OTHER_SCRIPTS = (
    "set data.encoding: cp1252 is Western, cp1251 Cyrillic, cp932 Japanese and gb18030 Chinese."
)
_DOS_END_OF_FILE = b"\x1a"
_SEPARATORS_BY_NAME = {"tab": "\t", "space": " "}

# A file of more bytes than this is memory-mapped, since often only its two ends are read here.
_MAPPED_FROM = 2**20
_BLOCK = 2**16  # bytes; the encoding is guessed from two such blocks
_PIECE = 2**24  # bytes unpacked at a time, so that the limit is not passed by much
_FILES_SUGGESTED_FROM = 1000  # the most files to search for one like a mistyped name


class _Unpacked(NamedTuple):
    content: Content
    suffix: str  # which says what kind of file it is


def _read_within_limit(stream: IO[bytes] | io.BufferedIOBase, name: str) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(_PIECE):
        content.write(piece)
        if content.tell() > MAX_UNPACKED:
            raise InputError(
                f"{name} unpacks to more than the limit of {MAX_UNPACKED:,} bytes. Unpack it first."
            )
    return content.getvalue()


def _unzip(path: Path) -> _Unpacked:
    with zipfile.ZipFile(path) as archive:
        members = [
            name
            for name in archive.namelist()
            if not name.endswith("/") and not name.startswith("__MACOSX/")
        ]
        if len(members) != 1:
            raise InputError(
                f"{path.name} holds {len(members)} files ({listed(members, 5)}). "
                "Unpack the one to read."
            )
        with archive.open(members[0]) as stream:
            return _Unpacked(_read_within_limit(stream, path.name), Path(members[0]).suffix.lower())


def _unpack(path: Path) -> _Unpacked:
    """Returns a file's bytes, unpacked if it is compressed, and the suffix of what it holds."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return _unzip(path)
    if suffix in _COMPRESSED:
        with _COMPRESSED[suffix](path) as stream:
            return _Unpacked(_read_within_limit(stream, path.name), Path(path.stem).suffix.lower())
    with path.open("rb") as file:
        if path.stat().st_size > _MAPPED_FROM:
            return _Unpacked(mmap(file.fileno(), 0, access=ACCESS_READ), suffix)
        return _Unpacked(file.read(), suffix)


def _read_parquet(file: Path | io.BytesIO, name: str) -> Table:
    """Reads a Parquet file or folder. Named levels of its index become columns."""
    try:
        frame = pd.read_parquet(file)
    except ImportError:
        raise InputError(
            "Reading Parquet needs pyarrow: install regjax with its `parquet` extra."
        ) from None
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot read {name} as Parquet: {error}") from None
    named_levels = [level for level in frame.index.names if level is not None]
    new_columns = [level for level in named_levels if level not in frame.columns]
    frame = frame.reset_index(new_columns).reset_index(drop=True)
    origin = Origin(name, is_file=True)
    return Table([Column(str(key), cells, origin) for key, cells in frame.items()], len(frame))


def _first_block_beyond_ascii(content: Content) -> int:
    """Returns the offset of the first block that is not all ASCII, or 0 if there is none."""
    starts = range(0, len(content), _BLOCK)
    return next((start for start in starts if not content[start : start + _BLOCK].isascii()), 0)


def _guess_encoding(content: Content, name: str) -> str:
    """Guesses the encoding, choosing only among Unicode and Western ones.

    A table has too few words among its digits for a detector to tell more encodings apart.
    """
    start = _first_block_beyond_ascii(content)
    sample = content[start : start + 2 * _BLOCK].removesuffix(_DOS_END_OF_FILE)
    guess = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if not guess:
        raise InputError(
            f"{name} is not text in Unicode or a Western encoding. Save it as CSV in UTF-8, "
            f"or {_OTHER_SCRIPTS}"
        )
    return guess


def _encoding_of(content: Content, name: str, source: Source) -> str:
    encoding = source.encoding or _guess_encoding(content, name)
    try:
        codecs.lookup(encoding)
    except LookupError:
        message = f"data.encoding={encoding} is not an encoding that Python knows."
        raise InputError(message) from None
    return "utf-8" if encoding == "ascii" else encoding


def _read_decoded(path: Path, content: Content, source: Source, as_text: bool) -> Table:
    """Reads a text file, after converting it to UTF-8."""
    encoding = _encoding_of(content, path.name, source)

    def as_utf8(raw: Content) -> Content:
        # Old Mac and DOS files have a few bytes that cp1252 lacks. They spoil no number.
        errors = "backslashreplace" if encoding == "cp1252" and not source.encoding else "strict"
        return raw if encoding in _UTF8 else str(raw, encoding, errors).encode()

    def reload() -> bytes:
        return as_utf8(_unpack(path).content)[:]

    separator = _SEPARATORS_BY_NAME.get(source.separator or "", source.separator)
    reading = Reading(FilePlace(path.name, "line"), hints_from(source), separator, as_text)
    is_packed = path.suffix.lower() in (*_COMPRESSED, ".zip")
    plain_path = path if encoding in _UTF8 and not is_packed else None
    try:
        table = read_text(as_utf8(content), plain_path, reload, reading)
    except UnicodeError as error:
        raise InputError(
            f"Cannot decode {path.name} ({error}). Save it in UTF-8, or {_OTHER_SCRIPTS}"
        ) from None
    if not source.encoding and not encoding.startswith("utf"):
        table.notes.append(
            f"Guessed that {path.name} is in {encoding}. If its words look wrong, {_OTHER_SCRIPTS}"
        )
    return table


def _read_by_kind(path: Path, sheet: str | int | None, source: Source, as_text: bool) -> Table:
    is_plain_parquet = path.is_dir() or path.suffix.lower() in _PARQUET
    content, suffix = _Unpacked(b"", ".parquet") if is_plain_parquet else _unpack(path)
    if suffix in _WORKBOOKS:
        from regjax.data.files.workbook import read_sheet

        return read_sheet(content[:], path.name, sheet, hints_from(source))
    if sheet is not None:
        raise InputError(f"data.sheet is for workbooks, and {path.name} is not one.")
    if suffix not in _PARQUET:
        return _read_decoded(path, content, source, as_text)
    if source.lines:
        raise InputError(f"data.lines is for text files and workbooks, and {path.name} is Parquet.")
    return _read_parquet(path if is_plain_parquet else io.BytesIO(content), path.name)


def _is_parquet_folder(path: Path) -> bool:
    return path.is_dir() and (path.suffix.lower() in _PARQUET or any(path.rglob("*.parquet")))


def read_file(name: str, sheet: str | int | None, source: Source, as_text: bool = False) -> Table:
    """Reads a text file, a workbook's sheet or a Parquet file into a table.

    With `as_text`, a text file's cells stay as they were typed.
    """
    path = Path(name).expanduser()
    if not path.is_file() and not _is_parquet_folder(path):
        neighbours = islice(path.parent.glob("*.*"), _FILES_SUGGESTED_FROM)
        nearby = [str(Path(name).parent / file.name) for file in neighbours]
        raise unknown("file", name, nearby, "data.path must name a file that exists.")
    try:
        return _read_by_kind(path, sheet, source, as_text)
    except _UNREADABLE as error:
        raise InputError(f"Cannot read {path.name}: {error}") from None
