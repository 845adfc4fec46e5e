"""The targets of warm calls. Each function prints its lines of one table.

As a script, with rows, columns and a loss, it makes one fit in a process of its own.
"""

import sys
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
from measure import agree, at_most, faster, make_data, memory_line, process, warm

import regjax


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def _step_cost(rows, steps, **options):
    """The time that as many steps again add. The rate is too small for either run to end."""
    fit = partial(regjax.fit, *make_data(rows, 1), tol=0, lr=1e-9, **options)
    longer, shorter = warm(partial(fit, steps=2 * steps), partial(fit, steps=steps), repeats=5)
    return longer.seconds - shorter.seconds


def large():
    import statsmodels.api as sm

    x, y = make_data(100, 1)

    def summarized():
        found = sm.OLS(y, with_ones(x)).fit()
        return found.summary() and found.params

    ours, theirs = warm(lambda: regjax.fit(x, y).coefficients, summarized, repeats=30)
    agree(ours.answer, theirs.answer, 1e-10)
    at_most("a fit of 100 rows, against `OLS().fit().summary()`", ours.seconds, theirs.seconds, 3)

    for rows, columns, least in [(10**6, 10, 1), (300_000, 100, 2)]:
        x, y = make_data(rows, columns)
        ours, theirs = warm(
            partial(regjax.fit, x, y), partial(np.linalg.lstsq, with_ones(x), y), repeats=5
        )
        agree(ours.answer.coefficients, theirs.answer[0], 1e-10)
        faster(
            f"a judged fit of {rows:,} x {columns}, against bare `lstsq`",
            ours.seconds,
            theirs.seconds,
            least,
        )
    x, y = make_data(10**6, 5)
    ours, theirs = warm(
        lambda: regjax.fit(x, y).exact.stderr, lambda: sm.OLS(y, with_ones(x)).fit().bse, repeats=5
    )
    agree(ours.answer, theirs.answer, 1e-10)
    faster(
        "a fit of 1,000,000 x 5, against `OLS` with standard errors",
        ours.seconds,
        theirs.seconds,
        2,
    )
    for loss, most in [("mse", 1500), ("mae", 2500)]:
        cost = process(__file__, 10**6, 100, loss)
        memory_line(
            f"a fit of 1,000,000 x 100 under {loss}, with its 800 MB of data", cost.megabytes, most
        )

    costs = _step_cost(10**6, 10**6), _step_cost(100, 10**6)
    at_most("a million MSE steps on a million rows, against on 100", *costs, 1.3)
    costs = [_step_cost(rows, 10**5, batch_size=32) for rows in (10**6, 10**4)]
    at_most("100,000 mini-batch steps on a million rows, against on 10,000", *costs, 1.3)


def kinked():
    import statsmodels.api as sm
    from sklearn.linear_model import QuantileRegressor

    x, y = make_data(20_000, 5)
    fastest = QuantileRegressor(alpha=0, solver="highs-ipm")  # its other solvers take far longer
    ours, theirs = warm(partial(regjax.fit, x, y, loss="mae"), partial(fastest.fit, x, y))
    agree(ours.answer.coefficients[1:], theirs.answer.coef_, 1e-7)
    faster(
        "an MAE fit of 20,000 x 5, against `QuantileRegressor`", ours.seconds, theirs.seconds, 30
    )
    x, y = make_data(10**6, 10)
    ours, theirs = warm(
        partial(regjax.fit, x, y, loss="mae"), sm.QuantReg(y, with_ones(x)).fit, repeats=1
    )
    agree(ours.answer.coefficients, theirs.answer.params, 1e-4)
    faster(
        "an MAE fit of 1,000,000 x 10, against the inexact `QuantReg`",
        ours.seconds,
        theirs.seconds,
        2,
    )


def measured():
    import bootstrap

    for rows, columns, repeats in [(100, 1, 30), (10**6, 5, 3)]:
        x, y = make_data(rows, columns)
        weights = np.random.default_rng(1).uniform(0.5, 2, rows)
        for loss in ("mse", "mae"):
            fit = partial(regjax.fit, x, y, loss=loss)
            weighted, plain = warm(partial(fit, weights=weights), fit, repeats=repeats)
            at_most(
                f"weights on {rows:,} rows under {loss}, against none",
                weighted.seconds,
                plain.seconds,
                1.2,
            )
    faster("`fit(bootstrap=1000)` on 235 rows, against a loop of `QuantReg`", *bootstrap.speed(), 5)


def decay(p, x, xp=np):
    return p[0] * xp.exp(-p[1] * x) + p[2]


def damped_wave(p, x, xp=np):
    return p[0] * xp.exp(-p[1] * x) * xp.cos(p[2] * x + p[3])


def _from_each(curve, x, y, starts):
    """The loss at which `curve_fit` ends."""
    from scipy.optimize import curve_fit

    losses = np.full(len(starts), np.inf)
    for index, start in enumerate(starts):
        with suppress(RuntimeError):
            found, _ = curve_fit(lambda x, *p: curve(p, x), x, y, start, check_finite=False)
            losses[index] = np.mean((curve(found, x) - y) ** 2)
    return losses


def custom():
    import jax.numpy as jnp

    warnings.simplefilter("ignore")
    rng, x = np.random.default_rng(3), np.linspace(0, 10, 100)
    for name, curve, truth, init in [
        ("a decay", decay, [2.5, 0.6, 1.0], [1.0, 0.1, 0.5]),
        ("a damped wave", damped_wave, [2, 0.2, 3, 0.5], [1, 0.1, 1, 1]),
    ]:
        y = curve(truth, x) + 0.05 * rng.standard_normal(len(x))
        fit = partial(regjax.fit, x, y, model=partial(curve, xp=jnp))
        # Scattered about init as regjax's starts are, but for the 32 that its search gives.
        starts = init * np.exp(np.random.default_rng([0, 2]).standard_normal((1000, len(init))))
        ours, theirs = warm(
            partial(fit, init=init, starts=1000), partial(_from_each, curve, x, y, starts)
        )
        agree(ours.answer.loss, np.nanmin(theirs.answer), 1e-8)
        faster(
            f"1,000 starts on {name}, against a loop of `curve_fit`",
            ours.seconds,
            theirs.seconds,
            2,
        )
        ours, theirs = warm(
            partial(fit, init=[None] * len(init)), partial(_from_each, curve, x, y, starts[:200])
        )
        agree(ours.answer.loss, np.nanmin(theirs.answer), 1e-8)
        faster(
            f"{name} with no start, against 200 calls of `curve_fit`",
            ours.seconds,
            theirs.seconds,
            1,
        )


if __name__ == "__main__":
    rows, columns, loss = sys.argv[1:]
    assert regjax.fit(*make_data(int(rows), int(columns)), loss=loss).status == "converged"
