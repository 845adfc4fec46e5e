"""Keeps JAX's compiled programs between commands, in the user's own cache folder."""

import os
import platform
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

# JAX looks at every entry before it adds one, so a larger cache would slow each first command.
MOST_BYTES = 50 * 2**20  # about a thousand programs
_COMPLAINTS = ("Error reading persistent compilation", "Error writing persistent compilation")


def _processor() -> str:
    """Machines may share a home folder, and a program suits only the processor that it is for."""
    described = platform.machine() + platform.node()
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        described = next(line for line in lines if line.startswith(("flags", "Features")))
    return f"{zlib.crc32(described.encode()):08x}"


def _own_folder() -> Path | None:
    """None unless it is writable and nobody else's, since JAX runs what it finds there."""
    try:
        folder = user_cache_path("regjax", appauthor=False) / f"compiled-{_processor()}"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):  # there may not even be a home
        return None
    is_private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return folder if is_private and os.access(folder, os.W_OK) else None


def _start_anew_if_damaged(folder: Path) -> None:
    """JAX warns of a damaged entry and compiles without it, but it never replaces one."""
    show = warnings.showwarning

    def heard(message: Warning | str, *rest: Any, **named: Any) -> None:
        if str(message).startswith(_COMPLAINTS):
            with suppress(OSError):
                for entry in folder.glob("[!.]*"):  # all but the lock
                    entry.unlink(missing_ok=True)
        else:
            show(message, *rest, **named)

    warnings.showwarning = heard
    warnings.filterwarnings("always", "|".join(_COMPLAINTS))


def keep_compiles() -> None:
    """JAX's own variables turn the cache off, or move it and leave it to the user."""
    import jax

    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return
    if folder := _own_folder():
        _start_anew_if_damaged(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
