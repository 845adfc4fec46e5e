"""The processor's cores, and how a pass over many rows uses them all."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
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

_one_pass_at_a_time = threading.Lock()


@cache
def _blas() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_threads(function: Callable[[Part], Found], parts: Sequence[Part]) -> list[Found]:
    """In their order. BLAS keeps to one thread meanwhile, since its own would only contend."""
    context = copy_context()  # which holds NumPy's error state

    def of_share(share: range) -> list[Found]:
        own = context.copy()
        return [own.run(function, parts[index]) for index in share]

    edges = [len(parts) * core // CORES for core in range(CORES + 1)]
    with (
        _one_pass_at_a_time,
        _blas().limit(limits=1, user_api="blas"),
        ThreadPoolExecutor(CORES) as pool,
    ):
        return [
            found for share in pool.map(of_share, map(range, edges, edges[1:])) for found in share
        ]
