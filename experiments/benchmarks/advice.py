"""Does following the advice converge?

Seeded runs of the built-in models, with settings drawn at random.

uv run --group bench python experiments/benchmarks/advice.py [RUNS [FIRST_SEED]]
"""

import sys
from collections import defaultdict

import numpy as np
from measure import row

import regjax
from regjax.config.groups import shipped

LOSSES = ["mse", "mse", "half_mse", "mae", "huber", "quantile"]


def draw(seed, with_init, optimizers):
    rng = np.random.default_rng([seed, 12])
    rows, degree = rng.choice([20, 120]), rng.integers(1, 4)
    t = rng.uniform(0, 1, rows) ** rng.choice([1, 3])
    x = (t + rng.choice([0, 0, 100])) * 10.0 ** rng.integers(-2, 4)
    noise = rng.standard_t(rng.choice([2, 30]), rows) * 10 ** rng.uniform(-3, 0)
    y = (np.sin(rng.uniform(1, 6) * t) + noise + rng.choice([0, 50])) * 10.0 ** rng.integers(-2, 5)
    options = {
        "model": "poly",
        "degree": degree,
        "loss": rng.choice(LOSSES),
        "optimizer": rng.choice(optimizers),
        "scaling": rng.choice(["whiten", "standard", "none"]),
        "schedule": rng.choice(["auto", "auto", "constant", "cosine"]),
        "lr": 10 ** rng.uniform(-6, 2),
        "steps": rng.choice([10, 300, 3000]),
    }
    if options["loss"] == "quantile":
        options["q"] = rng.choice([0.05, 0.3, 0.9])
    if rng.random() < 0.15:
        options["batch_size"] = 8
    if with_init:
        options["init"] = rng.choice([0, 1, 1, 100]) * rng.normal(size=degree + 1)
    return (
        x,
        y,
        {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in options.items()
        },
    )


def trial(seed, with_init, optimizers=None):
    """None if the run converged unaided, and otherwise whether it did on the advice."""
    x, y, options = draw(seed, with_init, optimizers or shipped("optimizer"))
    fit = regjax.fit(x, y, **options)
    return (
        None
        if fit.status == "converged"
        else regjax.fit(x, y, **options | fit.remedy).status == "converged"
    )


def main(runs=1000, first=0):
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


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
