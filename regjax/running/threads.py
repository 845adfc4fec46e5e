"""Runs numbered jobs on all cores. Threads suffice, since XLA and NumPy release the GIL."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from regjax.numerics.cores import CORES

Done = Callable[[float], None]  # is told the share of a job that is done
Tick = Callable[[int, float], None]  # is told a job's number, and that share


class _Stopped(Exception):
    """Ends a thread once another has failed, or the user has pressed Ctrl-C."""


def on_all_cores(numbers: Sequence[int], job: Callable[[int, Done], None], tick: Tick) -> None:
    """Call `job(number, done)` for each number, and pass its progress on to `tick`.

    After an error or Ctrl-C, every other job stops when it next reports its progress.
    """
    stop = threading.Event()

    def work(number: int) -> None:
        def report(done: float) -> None:
            if stop.is_set():
                raise _Stopped
            tick(number, done)

        report(0.0)
        job(number, report)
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
