"""How often 95% intervals hold the truth.

uv run python experiments/benchmarks/intervals.py [COUNT [SECTION ...]]

The sections are answers (of predict, derive and invert), groups and quantiles.
"""

import sys
import warnings
from collections import Counter

import numpy as np
from measure import row
from scipy.signal import lfilter

import regjax
from tests.helpers.bootstrap import coverage

X, NEW = np.repeat([0.5, 1, 2, 5, 10, 20, 50, 100], 3), 7.0
# The options of each kind of data, and its noise at x.
CASES = {
    "even noise": ({}, lambda x: np.full_like(x, 0.5)),
    "`weights=1/x^2`": ({"weights": "1/x^2"}, lambda x: 0.05 * x),
    "`sigma` for each row": ({"sigma": 0.2 * np.sqrt(X)}, lambda x: 0.2 * np.sqrt(x)),
}
GROUP_X, GROUP_LINE = np.linspace(1, 10, 100), np.array([1.0, 2.0])
# From independent normal values, the noise of each group in a column.
GROUP_NOISES = {
    "even noise": lambda normal: normal,
    "noise that grows as x": lambda normal: normal * GROUP_X[:, None] / 5,
    "noise that grows as x²": lambda normal: normal * GROUP_X[:, None] ** 2 / 25,
    "AR(1) noise of 0.7": lambda normal: lfilter([1], [1, -0.7], normal, axis=0),
}
ALONE = 200  # groups that are fitted alone too
# Each quantile on 100 rows, and on the fewest for which the bootstrap gives an interval.
QUANTILE_ROWS = {
    0.5: (20, 50, 100, 500),
    0.8: (80, 100),
    0.9: (100, 180),
    0.95: (100, 380),
    0.99: (100, 1980),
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


def answers(count):
    for number, (name, case) in enumerate(CASES.items()):
        rng, hits = np.random.default_rng([17, number]), Counter()
        with warnings.catch_warnings(action="ignore"):
            for _ in range(count):
                hits.update(trial(*case, rng))
        if not number:
            row("data", *hits, header=True)
        row(name, *(f"{each / count:.1%}" for each in hits.values()))


def trusted(fit):
    """The kind of a fit's errors, and its coefficients' intervals."""
    prefix = {"classical": "", "hc3": "robust_", "newey_west": "newey_west_"}[fit.exact.errors]
    return fit.exact.errors, getattr(fit.exact, f"{prefix}interval")


def groups(count):
    row("groups of 100 rows, with", "intercept", "slope", "as when fitted alone", header=True)
    for number, (name, noise) in enumerate(GROUP_NOISES.items()):
        normal = np.random.default_rng([18, number]).standard_normal((len(GROUP_X), count))
        y = (GROUP_LINE[0] + GROUP_LINE[1] * GROUP_X)[:, None] + noise(normal)
        fits = regjax.fit_groups(GROUP_X, y)
        kinds, ends = zip(*(trusted(fits[group]) for group in fits))
        lower, upper = np.moveaxis(ends, -1, 0)
        shares = np.mean((lower <= GROUP_LINE) & (upper >= GROUP_LINE), axis=0)
        alone = [trusted(regjax.fit(GROUP_X, own)) for own in y.T[:ALONE]]
        same = sum(
            kind == kinds[group] and np.allclose(interval, ends[group], rtol=1e-8, atol=0)
            for group, (kind, interval) in enumerate(alone)
        )
        row(name, *(f"{share:.1%}" for share in shares), f"{same} of {len(alone)}")


def quantiles(count):
    row("quantile", "rows", "intercept", "slope", header=True)
    for q, sizes in QUANTILE_ROWS.items():
        for rows in sizes:
            shares = coverage("quantile", count, rows, {"loss.q": q})
            row(f"{q}", f"{rows:,}", *("none" if np.isnan(s) else f"{s:.1%}" for s in shares))


SECTIONS = {"answers": answers, "groups": groups, "quantiles": quantiles}


def main(count=2000, *names):
    for name in names or SECTIONS:
        SECTIONS[name](int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
