"""How often the bootstrap's 95% intervals cover the truth, and how fast its draws are.

uv run python experiments/benchmarks/bootstrap.py [SETS [ROWS [CASE ...]]]

The speed is measured if REGJAX_REFERENCE_DATA names a folder with classic/engel.csv.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
from measure import agree, warm

import regjax
from tests.helpers.bootstrap import (
    CASES,
    coverage,
)


def speed(count=1000, repeats=3):
    """The seconds to bootstrap Engel's median regression, by `fit` and by a loop of QuantReg."""
    from statsmodels.regression.quantile_regression import QuantReg

    path = Path(os.environ["REGJAX_REFERENCE_DATA"]) / "classic" / "engel.csv"
    x, y = np.loadtxt(path, delimiter=",", skiprows=1).T
    design = np.column_stack([np.ones(len(x)), x])
    resamples = np.random.default_rng(0).integers(len(x), size=(count, len(x)))

    def by_fit():
        fit = regjax.fit(x, y, loss="mae", bootstrap=count)
        return fit.coefficients, fit.exact.stderr

    def by_loop():
        draws = [QuantReg(y[rows], design[rows]).fit(q=0.5).params for rows in resamples]
        return QuantReg(y, design).fit(q=0.5).params, np.std(draws, axis=0, ddof=1)

    with warnings.catch_warnings(action="ignore"):  # a few stop at QuantReg's limit of iterations
        ours, theirs = warm(by_fit, by_loop, repeats=repeats)
    agree(ours.answer[0], theirs.answer[0], 1e-4)
    # Each side's standard error is itself uncertain by about 1 / √count, or 3% at 1,000 draws.
    np.testing.assert_allclose(ours.answer[1], theirs.answer[1], rtol=4 / np.sqrt(count))
    return ours.seconds, theirs.seconds


def main(sets=2000, rows=100, *names):
    for name in names or CASES:
        shares = ", ".join(f"{share:.1%}" for share in coverage(name, int(sets), int(rows)))
        print(f"{name}: {shares} of {sets} data sets of {rows} rows", flush=True)
    if "REGJAX_REFERENCE_DATA" in os.environ:
        ours, theirs = speed()
        print(f"1,000 draws: {ours:.2f} s, and {theirs:.2f} s by QuantReg ({theirs / ours:.1f}x)")


if __name__ == "__main__":
    main(*sys.argv[1:])
