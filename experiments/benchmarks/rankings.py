"""Does a ranking survive a second look, and does it agree with theory?

uv run python experiments/benchmarks/rankings.py

None of these problems was used to choose the protocol's settings.
"""

from itertools import combinations

import numpy as np
from measure import make_data, row

import regjax

LOOKS = {
    "other starts": {"seed": 1},
    "grid x 1.3": {"lr": "log:1.3e-4:130:25"},
    "4x the budget": {"steps": 20_000},
}


def problems():
    x = np.random.default_rng(41).uniform(0, 4, 120)
    wave = np.sin(x) + 0.2 * np.random.default_rng(42).standard_normal(120)
    return {
        "a parabola": ((x, wave), {"model": "poly", "degree": 2}),
        "5 correlated columns": (make_data(300, 5, seed=51), {}),
        "2 columns, ridge": (make_data(80, 2, seed=52), {"l2": 0.1}),
        "a spiked spectrum": ((), {"data": "spectrum", "shape": "spiked", "condition": 60}),
        "3 columns, Huber": (make_data(150, 3, seed=53), {"loss": "huber"}),
        "2 columns, MAE": (make_data(100, 2, seed=54), {"loss": "mae"}),
    }


def swaps(first, second):
    """The pairs that change places, although the first look did not tie them."""
    for a, b in combinations(first.dropna(subset="evaluations").index, 2):
        if b not in first.tied_with[a] and second.evaluations[a] > second.evaluations[b]:
            yield f"{a} and {b}"


def stability():
    row("problem", "second look", "largest move", "moves over 15%", "swaps", header=True)
    for name, (data, options) in problems().items():
        first = regjax.rank_optimizers(*data, **options).table.set_index("optimizer")
        for look, change in LOOKS.items():
            second = regjax.rank_optimizers(*data, **options, **change).table.set_index("optimizer")
            # A score that becomes a miss has moved without bound; a miss has no score to move.
            moves = (second.evaluations.fillna(np.inf) / first.evaluations - 1).abs().dropna()
            large = [
                f"{each} {first.evaluations[each]:.0f} to {second.evaluations[each]:.0f}"
                for each in moves.index[moves > 0.15]
            ]
            swapped = ", ".join(swaps(first, second))
            row(name, look, f"{moves.max():.0%}", ", ".join(large) or "none", swapped or "none")


def theory():
    suite = regjax.rank_optimizers(
        data="spectrum",
        condition=[10, 100, 1000, 10_000],
        optimizers=["sgd", "momentum"],
        steps=50_000,
        **{"data.seed": 7},
    )
    row("optimizer", "slope", "steps over theory's, by condition number", header=True)
    slopes = suite.summary.set_index("optimizer").slope
    for name, method in (("sgd", "plain descent"), ("momentum", "momentum")):
        ratios = (each.costs[name] / each.theory[method].steps for each in suite.typed.problems)
        row(name, f"{slopes[name]:.2f}", ", ".join(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    theory()
    print()
    stability()
