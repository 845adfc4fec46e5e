"""MAE, quantile and Huber fits with default settings, on seeded problems of awkward kinds.

uv run python experiments/benchmarks/skewed.py [COUNT [FIRST_SEED [KEY=VALUE ...]]]

The defaults were chosen on seeds from 100,000 up. docs/accuracy.md reports those from 0.
"""

import sys
from collections import defaultdict

import numpy as np
from measure import row

import regjax
from tests.helpers.skewed import KINDS, digits, make_problem


def main(count=1000, first=0, *settings):
    more = dict(setting.split("=") for setting in settings)
    fits = defaultdict(list)
    for seed in range(int(first), int(first) + int(count)):
        kind, x, y, options = make_problem(seed)
        fit = regjax.fit(x, y, **options, **more)
        found = (fit.status == "converged", fit.exact.unique, digits(fit, x, y), fit.steps)
        if fit.failed_checks or not found[0] or (found[1] and found[2] < 6):
            print(f"seed {seed}: {options}, {found}, {fit.failed_checks}", file=sys.stderr)
        fits[kind].append(found)
    fits["all"] = [found for kind in KINDS for found in fits[kind]]

    names = ("kind", "problems", "converged", "one optimum", "of those, to 6 digits", "to 8")
    row(*names, "median steps", "most", header=True)
    for kind, found in fits.items():
        converged, unique, right, steps = np.array(found).T
        counts = [converged.sum(), unique.sum(), unique @ (right >= 6), unique @ (right >= 8)]
        figures = [len(found), *counts, np.median(steps), steps.max()]
        row(kind, *(f"{figure:,.0f}" for figure in figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
