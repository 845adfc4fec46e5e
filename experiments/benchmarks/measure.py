"""Timing helpers. Every figure is a ratio of two things measured side by side in one run."""

import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import numpy as np


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


# A child's peak memory starts at its parent's, so a small process stands between and does the
# measuring.
_WATCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
try:
    subprocess.run([sys.executable, *sys.argv[2:]], check=True, timeout=float(sys.argv[1]))
    seconds = time.perf_counter() - began
except subprocess.TimeoutExpired:
    seconds = float("inf")
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


def process(*arguments, repeats=1, limit=900):
    """Run Python in a scratch folder: the least wall time, and the peak memory.

    Infinite if it passes `limit`.
    """
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            call = [sys.executable, "-S", "-c", _WATCHER, *map(str, [limit, *arguments])]
            *output, last = subprocess.run(
                call, cwd=folder, stdout=subprocess.PIPE, text=True, check=True
            ).stdout.splitlines()
        costs.append(Cost(*map(float, last.split()), "\n".join(output)))
    return min(costs)


def command(name, *options, **how):
    return process("-m", f"regjax.{name}", *options, **how)


def timed(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def warm(call, repeats=3):
    call()
    return min(timed(call) for _ in range(repeats))


def make_data(rows, features, seed=11):
    """Correlated features of unlike sizes, and heavy-tailed noise."""
    rng = np.random.default_rng([seed, rows, features])
    x = rng.standard_normal((rows, features))
    x += 0.6 * rng.standard_normal((rows, 1))
    y = 4 + x @ rng.uniform(-2, 2, features) + rng.standard_t(4, rows)
    x *= rng.lognormal(0, 1, features)
    x += rng.uniform(-5, 5, features)
    return x, y


def show(seconds):
    if seconds == np.inf:
        return "timed out"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def row(*cells, header=False):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def at_most(case, ours, theirs, most, unit=show):
    row(
        case,
        unit(ours),
        unit(theirs),
        f"{ours / theirs:.2f}x the cost",
        f"at most {most}x",
        "yes" if ours <= most * theirs else "**no**",
    )


def faster(case, ours, theirs, least):
    row(
        case,
        show(ours),
        show(theirs),
        f"{theirs / ours:.1f}x faster",
        f"{least}x",
        "yes" if theirs >= least * ours else "**no**",
    )


def megabytes(value):
    return f"{value:,.0f} MB"


def share_line(case, holds, least):
    share = np.mean(holds)
    row(case, f"{share:.2%}", "", "", f"{least:.1%}", "yes" if share >= least else "**no**")
