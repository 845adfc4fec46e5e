"""A progress bar, which shows only on a terminal and only after two seconds."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def progress(sizes: Mapping[int, int], unit: str = "run") -> Iterator[Callable[[int, float], None]]:
    """Yield a function that takes a batch's number and the share of it that is done.

    `sizes` counts the units in each batch.
    """
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda number, done: None
        return
    from tqdm import tqdm

    shares = dict.fromkeys(sizes, 0.0)
    lock = threading.Lock()
    total = sum(sizes.values())
    layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}"
    with tqdm(
        total=total * (1 + 1e-9),  # so that rounding never takes the bar past its end
        desc=f"{total:,} {unit}s" if total > 1 else f"1 {unit}",
        delay=2,
        leave=False,
        bar_format=layout,
        miniters=0,
    ) as bar:

        def tick(number: int, done: float) -> None:
            with lock:
                bar.update((done - shares[number]) * sizes[number])
                shares[number] = done

        yield tick
