"""Many small fits, beside the loops and the `vmap` that people write for them.

As a script, with a count of groups, it times one warm job in a process of its own.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from measure import agree, at_most, beside, faster, memory_line, process, share_line, warm
from scipy.optimize import curve_fit

import regjax

DOSES = np.repeat(np.geomspace(0.01, 100, 12), 2)
START = [5.0, 100.0, 1.0, 1.0]
AS_GOOD = 1 + 1e-9  # times a peer's loss


def hill(x, bottom, top, ec50, n):
    return bottom + (top - bottom) / (1 + (ec50 / x) ** n)


def hill_slopes(x, bottom, top, ec50, n):
    power = (ec50 / x) ** n
    share = 1 / (1 + power)
    bend = (bottom - top) * power * share**2
    return np.array([1 - share, share, bend * n / ec50, bend * np.log(ec50 / x)])


def signals(count, seed=21):
    """(groups, doses)"""
    rng = np.random.default_rng(seed)
    bottom, top = rng.normal([5, 100], [3, 15], (count, 2)).T
    truth = np.array([bottom, top, 10 ** rng.uniform(-0.8, 0.8, count), rng.uniform(0.8, 2, count)])
    return hill(DOSES, *truth[..., None]) + 3 * rng.standard_normal((count, len(DOSES)))


def as_table(y):
    names = np.repeat([f"C{number}" for number in range(len(y))], len(DOSES))
    return pd.DataFrame({"compound": names, "dose": np.tile(DOSES, len(y)), "signal": y.ravel()})


def losses(params, y):
    return np.mean((hill(DOSES, *np.transpose(params)[..., None]) - y) ** 2, axis=1)


def by_curve_fit(y, **options):
    return [curve_fit(hill, DOSES, each, START, check_finite=False, **options)[0] for each in y]


def optimistix_solver():
    import jax
    import lineax
    import optimistix

    solver = optimistix.LevenbergMarquardt(
        1e-6, 1e-6, linear_solver=lineax.Normal(lineax.Cholesky())
    )

    def one(y):
        def residuals(params, _):
            return hill(DOSES, *params) - y

        return optimistix.least_squares(
            residuals, solver, jax.numpy.array(START), throw=False
        ).value

    batched = jax.jit(jax.vmap(one))

    def solve(y):
        with jax.enable_x64(True):
            return np.asarray(batched(y))

    return solve


def curves(y):
    def ours(**options):
        return regjax.fit_groups(DOSES, y.T, model="hill", **options).table.loss

    given, searched, loop, with_slopes, vmapped = warm(
        partial(ours, init=START),
        ours,
        partial(by_curve_fit, y),
        partial(by_curve_fit, y, jac=hill_slopes, col_deriv=True),
        partial(optimistix_solver(), y),
        repeats=5,
    )
    fastest = min(loop.seconds, with_slopes.seconds)
    faster(
        "10,000 four-parameter curves, against a loop of `curve_fit`",
        given.seconds,
        loop.seconds,
        15,
    )
    faster(
        "the same, against that loop with a hand-written Jacobian",
        given.seconds,
        with_slopes.seconds,
        15,
    )
    faster("the same, against `jit(vmap(...))` of optimistix", given.seconds, vmapped.seconds, 5)
    faster(
        "the same with no starts, against the faster loop with good ones",
        searched.seconds,
        fastest,
        1,
    )
    least = np.fmin.reduce([losses(peer.answer, y) for peer in (loop, with_slopes, vmapped)])
    worse_of_ours = np.maximum(given.answer, searched.answer)
    share_line(
        "curves with as good a loss as every peer's, both ways",
        worse_of_ours <= AS_GOOD * least,
        0.999,
    )


def lines():
    def ours():
        return regjax.fit_groups("dose", "signal", by="compound", data=table).table

    def theirs():
        groups = table.groupby("compound", sort=False)
        return [np.polyfit(rows.dose, rows.signal, 1) for _, rows in groups]

    def from_sums():
        """The normal equations of all the lines at once, with no errors and no checks."""
        codes = pd.factorize(table.compound)[0]
        x, y = table.dose.to_numpy(), table.signal.to_numpy()
        counts = np.bincount(codes)
        mean_x, mean_y, mean_xx, mean_xy = (
            np.bincount(codes, values) / counts for values in (x, y, x * x, x * y)
        )
        slopes = (mean_xy - mean_x * mean_y) / (mean_xx - mean_x**2)
        return np.column_stack([slopes, mean_y - slopes * mean_x])

    table = as_table(signals(10_000))
    found, expected, summed = warm(ours, theirs, from_sums, repeats=5)
    agree(found.answer[["dose", "intercept"]], summed.answer, 1e-12)
    agree(found.answer[["dose", "intercept"]], expected.answer, 1e-12)
    faster("10,000 lines, against a loop of `np.polyfit`", found.seconds, expected.seconds, 10)
    beside("the same, against sums by `np.bincount`", found.seconds, summed.seconds)


def groups():
    with warnings.catch_warnings(action="ignore"):
        curves(signals(10_000))
    lines()
    small, large = (process(__file__, count) for count in (10_000, 100_000))
    at_most("100,000 curves, against 10,000", float(large.output), float(small.output), 11)
    memory_line("100,000 curves, with their table", large.megabytes, 1500)


if __name__ == "__main__":
    table = as_table(signals(int(sys.argv[1])))
    options = {"by": "compound", "data": table, "model": "hill", "init": START}
    print(warm(lambda: regjax.fit_groups("dose", "signal", **options).table, repeats=5)[0].seconds)
