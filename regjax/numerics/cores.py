"""The processor's cores, and how a pass over many rows uses them all."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

Part = TypeVar("Part")
Found = TypeVar("Found")

_MOST_THREADS = 16  # beyond which the Python between stretches keeps them waiting
_ALLOWED = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
CORES = min(_ALLOWED or 1, _MOST_THREADS)
_LOAD_BLAS = ("scipy.linalg", "scipy.special")  # SciPy has a BLAS of its own, beside NumPy's


@cache
def _blas(imported: tuple[str, ...]) -> "ThreadpoolController":
    """A controller of the libraries that are loaded. `imported` only tells when to look again."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _OneBlasThread:
    """BLAS's own threads spin on after each call, and take the cores from ours.

    Its setting is the whole process's, so the last to leave gives it back.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._restore = threading.Lock(), 0, ExitStack()
        self._limited: ThreadpoolController | None = None

    def __enter__(self) -> None:
        with self._lock:
            blas = _blas(tuple(name for name in _LOAD_BLAS if name in sys.modules))
            if not self._users or blas is not self._limited:
                self._restore.enter_context(blas.limit(limits=1, user_api="blas"))
                self._limited = blas
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


one_blas_thread = _OneBlasThread()


def in_threads(function: Callable[[Part], Found], parts: Sequence[Part]) -> list[Found]:
    """In their order."""
    context = copy_context()  # which holds NumPy's error state

    def of_share(share: range) -> list[Found]:
        own = context.copy()
        return [own.run(function, parts[index]) for index in share]

    edges = [len(parts) * core // CORES for core in range(CORES + 1)]
    with one_blas_thread, ThreadPoolExecutor(CORES) as pool:
        return [
            found for share in pool.map(of_share, map(range, edges, edges[1:])) for found in share
        ]
