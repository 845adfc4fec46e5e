"""Spreads a pass over many rows across the processor's cores, in threads."""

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

_MOST_THREADS = 16  # with more, they mostly wait for each other's Python code
# The number of cores that this process may use.
_ALLOWED = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
CORES = min(_ALLOWED or 1, _MOST_THREADS)
# Importing one of these loads SciPy's own BLAS, beside NumPy's.
_LOAD_BLAS = ("scipy.linalg", "scipy.special")


@cache
def _blas(imported: tuple[str, ...]) -> "ThreadpoolController":
    """Returns a controller of the BLAS libraries that are loaded.

    `imported` is only the cache's key, so that a new controller is made once SciPy has loaded its
    own.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _OneBlasThread:
    """A context that limits BLAS to one thread. It can be nested, and shared between threads.

    BLAS's own threads spin on after each call, and would take the cores from ours. The limit holds
    for the whole process, so it is lifted only when the last user leaves.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._restore = ExitStack()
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
    """Maps a function over the parts in order, giving each core one contiguous share of them."""
    context = copy_context()  # which holds NumPy's error state

    def run_share(share: range) -> list[Found]:
        own = context.copy()
        return [own.run(function, parts[index]) for index in share]

    edges = [len(parts) * core // CORES for core in range(CORES + 1)]
    with one_blas_thread, ThreadPoolExecutor(CORES) as pool:
        shares = map(range, edges, edges[1:])
        return [found for results in pool.map(run_share, shares) for found in results]
