"""Are the verdicts on users' own functions true? Seeded problems, against statsmodels and SciPy.

uv run --group bench python experiments/benchmarks/verdicts.py [PROBLEMS [FIRST_SEED]]

tests/helpers/verdicts.py describes the problems.
"""

import sys
from collections import Counter

from measure import row

from tests.helpers.verdicts import (
    KINDS,
    is_fault,
    trial,
)


def main(problems=1000, first=0):
    row("problem", "runs", "hindered", "converged of the others", "why not", "faults", header=True)
    for position, kind in enumerate(KINDS):
        results = {
            seed: trial(kind, seed)
            for seed in range(first + position, first + problems, len(KINDS))
        }
        free = Counter(outcome for hindered, outcome in results.values() if not hindered)
        faults = [
            f"seed {seed}: {outcome}" for seed, (_, outcome) in results.items() if is_fault(outcome)
        ]
        reasons = ", ".join(
            f"{count} {outcome}" for outcome, count in free.items() if outcome != "converged"
        )
        converged = f"{free['converged']} of {free.total()}"
        row(
            kind,
            len(results),
            len(results) - free.total(),
            converged,
            reasons,
            "; ".join(faults) or "none",
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
