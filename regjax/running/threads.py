"""Runs numbered jobs on all cores. XLA and NumPy release the interpreter's lock."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from regjax.numerics.cores import CORES

Done = Callable[[float], None]  # hears the share of a job that is done
Tick = Callable[[int, float], None]  # a job's number, and that share


class _Stopped(Exception):
    """Ends a thread once another has failed, or the user has pressed Ctrl-C."""


def on_all_cores(numbers: Sequence[int], job: Callable[[int, Done], None], tick: Tick) -> None:
    stop = threading.Event()

    def work(number: int) -> None:
        def heard(done: float) -> None:
            if stop.is_set():
                raise _Stopped
            tick(number, done)

        heard(0.0)
        job(number, heard)
        tick(number, 1.0)

    if len(numbers) == 1:
        work(numbers[0])
        return
    with ThreadPoolExecutor(CORES) as pool:
        try:
            for future in as_completed([pool.submit(work, number) for number in numbers]):
                future.result()
        finally:
            stop.set()
