"""How often the 95% intervals of predict, derive and invert hold the truth, with default settings.

uv run python experiments/benchmarks/intervals.py [COUNT]
"""

import sys
import warnings
from collections import Counter

import numpy as np
from measure import row

import regjax

X, NEW = np.repeat([0.5, 1, 2, 5, 10, 20, 50, 100], 3), 7.0
# The options of each kind of data, and its noise at x.
CASES = {
    "even noise": ({}, lambda x: np.full_like(x, 0.5)),
    "`weights=1/x^2`": ({"weights": "1/x^2"}, lambda x: 0.05 * x),
    "`sigma` for each row": ({"sigma": 0.2 * np.sqrt(X)}, lambda x: 0.2 * np.sqrt(x)),
}


def truth(x):
    return 1 + 2 * x - 0.004 * x**2


def trial(options, noise, rng):
    y = truth(X) + noise(X) * rng.standard_normal(len(X))
    measured = truth(NEW) + noise(np.array(NEW)) * rng.standard_normal()
    fit = regjax.fit(X, y, model="poly", degree=2, **options)
    asked = {
        "a new y": (fit.predict([NEW], "prediction"), measured),
        "the mean": (fit.predict([NEW], "confidence"), truth(NEW)),
        "`derive`": (fit.derive("intercept/x"), 1 / 2),
        "`invert`": (fit.invert(measured), NEW),
    }
    return {
        name: int(table.lower.item() <= true <= table.upper.item())
        for name, (table, true) in asked.items()
    }


def main(count=2000):
    for number, (name, case) in enumerate(CASES.items()):
        rng, hits = np.random.default_rng([17, number]), Counter()
        with warnings.catch_warnings(action="ignore"):
            for _ in range(int(count)):
                hits.update(trial(*case, rng))
        if not number:
            row("data", *hits, header=True)
        row(name, *(f"{each / int(count):.1%}" for each in hits.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
