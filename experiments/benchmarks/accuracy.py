"""Correct digits on NIST's certified problems, beside other tools: the tables of docs/accuracy.md.

uv run --group bench python experiments/benchmarks/accuracy.py FOLDER

FOLDER holds linear/*.dat and nonlinear/*.dat, from https://www.itl.nist.gov/div898/strd/
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from measure import row
from scipy.optimize import curve_fit
from sklearn.linear_model import LinearRegression

import regjax
from tests.helpers import nist


def linear(folder):
    peers = ["scikit-learn", "statsmodels", "statsmodels QR", "NumPy"]
    row("problem", "regjax exact", "its std. errors", "regjax trained", *peers, header=True)
    for name, options in nist.LINEAR.items():
        x, y, _, certified, stderr = nist.read(folder / f"{name}.dat")
        fit, degree = regjax.fit(x, y, **options), options.get("degree", 1)
        intercept = options.get("model") != "origin"
        columns = x if x.ndim == 2 else np.vander(x, degree + 1, increasing=True)[:, 1:]
        design = sm.add_constant(columns) if intercept else columns
        learned = LinearRegression(fit_intercept=intercept).fit(columns, y)
        is_polynomial = intercept and x.ndim == 1
        found = [
            fit.coefficients,
            np.append([learned.intercept_] * intercept, learned.coef_),
            sm.OLS(y, design).fit().params,
            sm.OLS(y, design).fit(method="qr").params,
            np.polynomial.Polynomial.fit(x, y, degree).convert().coef
            if is_polynomial
            else np.linalg.lstsq(design, y)[0],
        ]
        errors = f"{nist.digits(fit.exact.stderr, stderr):.1f}" if stderr.any() else "all 0"
        digits = [
            f"{nist.digits(each, certified):.1f}" for each in (fit.exact.coefficients, *found)
        ]
        row(name, digits[0], errors, f"{digits[1]} ({fit.status})", *digits[2:])


def nonlinear(folder):
    digits, converged, plain = (
        {"regjax reference": [], "regjax trained": [], "`curve_fit`": []},
        0,
        nist.nonlinear_models(np),
    )
    for name, model in nist.nonlinear_models().items():
        x, y, starts, certified, _ = nist.read(folder / f"{name}.dat")
        for start in starts:
            fit = regjax.fit(x, y, model=model, init=start)
            try:
                theirs = curve_fit(lambda x, *b, f=plain[name]: f(b, x), x, y, start)[0]
            except RuntimeError:
                theirs = np.nan * start
            for tally, found in zip(
                digits.values(), (fit.exact.coefficients, fit.coefficients, theirs)
            ):
                tally.append(nist.digits(found, certified))
            converged += fit.status == "converged"
    row("solver", "starts with 6 digits or more", "median digits", "fewest", header=True)
    for solver, tally in digits.items():
        row(
            solver,
            f"{sum(d >= 6 for d in tally)} of {len(tally)}",
            f"{np.median(tally):.1f}",
            f"{min(tally):.1f}",
        )
    print(f"\n{converged} runs are `converged`.")


def nonlinear_mae(folder):
    statuses = {}
    for name, model in nist.nonlinear_models().items():
        x, y, starts, _, _ = nist.read(folder / f"{name}.dat")
        for number, start in enumerate(starts, 1):
            fit = regjax.fit(x, y, model=model, init=start, loss="mae")
            statuses[f"{name} from start {number}"] = fit.status
    failed = {run: status for run, status in statuses.items() if status != "converged"}
    print(f"Under MAE, {len(statuses) - len(failed)} are. The others: {failed}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    linear(Path(sys.argv[1], "linear"))
    print()
    nonlinear(Path(sys.argv[1], "nonlinear"))
    nonlinear_mae(Path(sys.argv[1], "nonlinear"))
