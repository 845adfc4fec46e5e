"""Keeps JAX's compiled programs between commands, in the user's own cache folder."""

import os
import platform
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

# JAX looks at every entry before it adds one, so a larger cache would slow each first command.
MOST_BYTES = 50 * 2**20  # about a thousand programs
_CACHE_WARNINGS = ("Error reading persistent compilation", "Error writing persistent compilation")
_LONGEST_WAIT = 0.5  # seconds. A running command holds the lock only to read or write one program


def _processor() -> str:
    """Return a checksum of the processor's features, to name its cache by.

    Machines may share a home folder, and a program suits only the processor that it was built for.
    """
    described = platform.machine() + platform.node()
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        described = next(line for line in lines if line.startswith(("flags", "Features")))
    return f"{zlib.crc32(described.encode()):08x}"


def _own_folder() -> Path | None:
    """Return the cache's folder, if it is writable and private: JAX runs what it finds there."""
    try:
        folder = user_cache_path("regjax", appauthor=False) / f"compiled-{_processor()}"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):  # there may not even be a home
        return None
    is_private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return folder if is_private and os.access(folder, os.W_OK) else None


def _can_lock(folder: Path) -> bool:
    """Say whether JAX's lock on the cache is free. A suspended command can hold it for ever."""
    try:
        with FileLock(folder / ".lockfile", timeout=_LONGEST_WAIT):
            return True
    except (OSError, NotImplementedError):  # the wait ran out, or the file system has no locks
        return False


def _stop_caching() -> None:
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    jax.config.update("jax_enable_compilation_cache", False)
    reset_cache()


def _handle_cache_warnings(folder: Path) -> None:
    """Go on without a cache that has become locked, and empty one that is damaged.

    JAX only warns of these. It would wait for the lock again at every compile, and it never
    replaces a damaged entry.
    """
    show = warnings.showwarning

    def handle(message: Warning | str, *rest: Any, **named: Any) -> None:
        if not str(message).startswith(_CACHE_WARNINGS):
            show(message, *rest, **named)
        elif f": {Timeout.__name__}: " in str(message):
            _stop_caching()
        else:
            with suppress(OSError):
                for entry in folder.glob("[!.]*"):  # all but the lock
                    entry.unlink(missing_ok=True)

    warnings.showwarning = handle
    warnings.filterwarnings("always", "|".join(_CACHE_WARNINGS))


def keep_compiles() -> None:
    """Turn the cache on, unless JAX's own settings turn it off or name another folder."""
    import jax

    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return
    if (folder := _own_folder()) and _can_lock(folder):
        _handle_cache_warnings(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
