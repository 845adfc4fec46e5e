"""Does following the advice converge?

There are two seeded trials. `settings` runs the linear models with settings drawn at random.
`doses` fits `model=hill`, at its defaults, to data with an unresolved step or a missing plateau.

uv run --group bench python experiments/benchmarks/advice.py [settings|doses [RUNS [FIRST_SEED]]]
"""

import sys
from collections import defaultdict

import numpy as np
from measure import row

from regjax.config.groups import shipped
from tests.helpers.advice import (
    DOSE_KINDS,
    dose_trial,
    draw,
    trial,
)


def main_of_settings(runs=1000, first=0):
    outcomes = defaultdict(dict)
    # Runs that share a compile go together.
    keys = ("optimizer", "loss", "degree", "batch_size")
    order = {
        seed: [str(draw(seed, 0, shipped("optimizer"))[2].get(k)) for k in keys]
        for seed in range(first, first + runs)
    }
    for seed in sorted(order, key=order.get):
        if (cured := trial(seed, seed % 2)) is not None:
            outcomes["with init" if seed % 2 else "without init"][seed] = cured
    row("failed runs", "count", "converged on the advice", "seeds that did not", header=True)
    for name, cured in outcomes.items():
        share = f"{sum(cured.values())} ({np.mean(list(cured.values())):.1%})"
        row(name, len(cured), share, ", ".join(str(seed) for seed in cured if not cured[seed]))


def main_of_doses(runs=400, first=0):
    seeds = range(first, first + runs)
    failed = {seed: followed for seed in seeds if (followed := dose_trial(seed))}
    header = ["data", "runs", "failed", "given a remedy", "converged on it"]
    row(*header, "and within 5%", "most loss, over the failed run's", "missed seeds", header=True)
    for index, kind in enumerate(DOSE_KINDS):
        own = {seed: followed for seed, followed in failed.items() if seed % 2 == index}
        missed = [seed for seed, followed in own.items() if not followed.is_cured]
        row(
            kind,
            sum(seed % 2 == index for seed in seeds),
            len(own),
            sum(followed.has_remedy for followed in own.values()),
            sum(followed.converges for followed in own.values()),
            f"{len(own) - len(missed)} ({1 - len(missed) / max(len(own), 1):.1%})",
            f"{max((followed.beside_failed for followed in own.values()), default=1):.3f}",
            ", ".join(map(str, missed)),
        )


if __name__ == "__main__":
    trials = {"settings": main_of_settings, "doses": main_of_doses}
    for name in sys.argv[1:2] or trials:
        trials[name](*map(int, sys.argv[2:]))
