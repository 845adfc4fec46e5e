"""Timing helpers. Every figure is a ratio of two things measured side by side in one run."""

import os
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
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - began, peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


def process(*arguments, cache=None, then=None):
    """Run Python in a scratch folder, with compiles kept in the folder `cache` or else nowhere.

    `then` reads the scratch folder, and its result stands for the output.
    """
    environment = {name: value for name, value in os.environ.items() if "JAX_" not in name}
    environment |= {"XDG_CACHE_HOME": cache} if cache else {"JAX_ENABLE_COMPILATION_CACHE": "0"}
    with tempfile.TemporaryDirectory() as folder:
        call = [sys.executable, "-S", "-c", _WATCHER, *map(str, arguments)]
        *output, last = subprocess.run(
            call, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout.splitlines()
        return Cost(*map(float, last.split()), then(folder) if then else "\n".join(output))


def command(name, *options, **how):
    return process("-m", f"regjax.{name}", *options, **how)


def least_costs(*runs, repeats=3):
    """Of processes that take turns."""
    rounds = [[run() for run in runs] for _ in range(repeats)]
    return [min(costs, key=lambda cost: cost.seconds) for costs in zip(*rounds)]


def first_and_second(name, *options, repeats=2):
    """A command with an empty compile cache, and again with what that left in it."""
    rounds = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append([command(name, *options, cache=cache) for _ in range(2)])
    return [min(costs) for costs in zip(*rounds)]


class Timed(NamedTuple):
    seconds: float
    answer: object


def warm(*calls, repeats=3):
    """Each is called once for its answer, and then they take turns. The least time counts."""
    answers, seconds = [call() for call in calls], np.full(len(calls), np.inf)
    for _ in range(repeats):
        for index, call in enumerate(calls):
            began = time.perf_counter()
            call()
            seconds[index] = min(seconds[index], time.perf_counter() - began)
    return list(map(Timed, seconds.tolist(), answers))


def agree(ours, theirs, share):
    """Stops the benchmark unless both sides got the same answer, to this share of its size."""
    size = np.abs(np.asarray(theirs, float)).max()
    np.testing.assert_allclose(np.asarray(ours, float), theirs, rtol=0, atol=share * size)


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
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def row(*cells, header=False):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def _met(holds):
    return "yes" if holds else "**no**"


def at_most(case, ours, theirs, most):
    ratio = f"{ours / theirs:.2f}x the time"
    row(case, show(ours), show(theirs), ratio, f"at most {most:.2g}x", _met(ours <= most * theirs))


def faster(case, ours, theirs, least):
    ratio = f"{theirs / ours:.1f}x as fast"
    row(case, show(ours), show(theirs), ratio, f"{least}x", _met(theirs >= least * ours))


def beside(case, ours, theirs):
    """A line for a peer that there is no target against."""
    row(case, show(ours), show(theirs), f"{ours / theirs:.1f}x the time", "", "")


def memory_line(case, megabytes, most):
    row(case, f"{megabytes:,.0f} MB", "", "", f"at most {most:,} MB", _met(megabytes <= most))


def share_line(case, holds, least):
    row(case, f"{np.mean(holds):.2%}", "", "", f"{least:.1%}", _met(np.mean(holds) >= least))
