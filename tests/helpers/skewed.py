"""Seeded problems of awkward kinds for the MAE, quantile and Huber losses."""

import numpy as np

KINDS = ("log-normal y", "counts", "heavy tails", "a missing-value code", "rare categories")
QUANTILES = (0.01, 0.05, 0.1, 0.25, 0.75, 0.9, 0.95, 0.99)


def make_problem(seed):
    """Its kind, x, y, and the options of its loss."""
    rng = np.random.default_rng([seed, 16])
    kind = KINDS[seed % len(KINDS)]
    rows, columns = int(np.exp(rng.uniform(np.log(20), np.log(2000)))), rng.integers(1, 6)
    z = rng.standard_normal((rows, columns)) + rng.uniform(0, 1.5) * rng.standard_normal((rows, 1))
    signal = z @ rng.normal(size=columns) / np.sqrt(columns)
    x = np.where(rng.random(columns) < 0.3, np.exp(z), z) * 10 ** rng.uniform(-2, 3, columns)
    y = signal + 10 ** rng.uniform(-2, 0.5) * rng.standard_normal(rows)
    if kind == "log-normal y":
        y = np.exp(signal + rng.uniform(0.3, 2.5) * rng.standard_normal(rows))
    elif kind == "counts":
        y = rng.poisson(np.exp(rng.uniform(-1, 3) + signal / 2)).astype(float)
    elif kind == "heavy tails":
        y = signal + rng.standard_t(rng.uniform(0.5, 2), rows)
    elif kind == "a missing-value code":
        coded = rng.choice(rows, 1 + int(rng.uniform(0, 0.08) * rows), replace=False)
        y[coded] = rng.choice([-999, 9999, -99999, 99999999])
    else:
        sizes = rng.integers(1, 5, rng.integers(1, 4))
        levels = np.repeat(np.arange(len(sizes) + 1), [rows - sizes.sum(), *sizes])
        x = np.column_stack([x, np.eye(len(sizes) + 1)[levels, 1:]])
        y = y + rng.normal(0, 10, len(sizes) + 1)[levels] + rng.exponential(size=rows) ** 2

    loss = rng.choice(["mae", "quantile", "huber"], p=[0.3, 0.5, 0.2])
    options = {"loss": str(loss)}
    if loss == "quantile":
        options["q"] = rng.choice(QUANTILES)
    elif loss == "huber":
        options["delta"] = (np.median(np.abs(y - np.median(y))) or 1) * 10 ** rng.uniform(-2, 0.5)
    return kind, x, y, options


def digits(fit, x, y):
    """To which every fitted value agrees with the exact one, beside the largest of those.

    Low quantiles of counts have an exact fit of 0 throughout, which a typical y then stands in for.
    """
    design = np.column_stack([np.ones(len(x)), x])
    exact = design @ fit.exact.coefficients
    apart = np.abs(design @ fit.coefficients - exact).max()
    size = max(np.abs(exact).max(), np.median(np.abs(y[y != 0])))
    return -np.log10(max(apart / size, 1e-16))
