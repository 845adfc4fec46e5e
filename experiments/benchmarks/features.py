"""Each feature through the command and the API, small and large: the table of docs/timings.md."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from measure import agree, first_and_second, make_data, row, show, warm

import regjax
from regjax.report.commands import typed

SEED = 2027  # which nothing was tuned on
SMALL = 100


def plane(rows):
    x, y = make_data(rows, 5, SEED)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def peak(x, a, mu, sigma, c):
    return a * np.exp(-(((x - mu) / sigma) ** 2) / 2) + c


def peaks(rows):
    rng = np.random.default_rng(SEED)
    x = np.resize(np.linspace(400, 700, 25), rows) + rng.normal(size=rows)
    y = peak(x, 8, 530, 35, 1) + 0.2 * rng.normal(size=rows)
    return pd.DataFrame({"x0": x, "y": y, "well": np.arange(rows) // 25})


def design(table):
    return np.column_stack([np.ones(len(table)), table.drop(columns="y")])


def by_lstsq(table):
    a, y = design(table), table.y.to_numpy()
    return lambda: np.linalg.lstsq(a, y)[0]


def by_wls(table):
    from statsmodels.api import WLS

    a, y, weights = design(table), table.y.to_numpy(), 1 / (1 + table.x0.to_numpy() ** 2)

    def solve():
        found = WLS(y, a, weights).fit()
        return found.bse is not None and found.params

    return solve


def by_quant_reg(table):
    from statsmodels.api import QuantReg

    a, y = design(table), table.y.to_numpy()
    return lambda: QuantReg(y, a).fit(q=0.8).params


def by_lbfgs(table):
    return partial(_huber_fit, table.drop(columns="y").to_numpy(), table.y.to_numpy())


def _huber_fit(x, y):
    from scipy.optimize import minimize

    means, sizes = x.mean(axis=0), x.std(axis=0)
    scaled = np.column_stack([np.ones(len(y)), (x - means) / sizes])

    def huber(weights):
        r = y - scaled @ weights
        slope = np.clip(r, -1, 1)
        return np.mean(slope * (r - slope / 2)), -slope @ scaled / len(y)

    weights = minimize(huber, np.zeros(scaled.shape[1]), method="L-BFGS-B", jac=True).x
    return np.append(weights[0] - weights[1:] / sizes @ means, weights[1:] / sizes)


def by_curve_fit(table):
    from scipy.optimize import curve_fit

    x, y = table.x0.to_numpy(), table.y.to_numpy()
    return lambda: curve_fit(peak, x, y, [7, 520, 30, 0.5])[0]


def by_loop(table):
    calls = [by_curve_fit(rows) for _, rows in table.groupby("well")]
    return lambda: [call() for call in calls]


class Feature(NamedTuple):
    name: str
    options: dict
    large: int  # rows
    # Its name, and a function that takes the arrays out of a table and returns the call to time.
    peer: tuple[str, Callable] | None = None
    table: Callable = plane
    call: Callable = regjax.fit
    command: tuple[str, ...] = ("train",)


FEATURES = [
    Feature("least squares", {}, 10**6, ("`lstsq`", by_lstsq)),
    Feature("weights", {"data.weights": "1/(1+x0^2)"}, 10**6, ("`WLS`", by_wls)),
    Feature("a quantile", {"loss": "quantile", "loss.q": 0.8}, 10**6, ("`QuantReg`", by_quant_reg)),
    Feature("Huber", {"loss": "huber"}, 10**6, ("L-BFGS-B", by_lbfgs)),
    Feature("MAE with `bootstrap=1000`", {"loss": "mae", "bootstrap": 1000}, 10**4),
    Feature("`folds=10`", {"folds": 10}, 10**6),
    Feature(
        "a curve with no start",
        {"model": "gaussian"},
        10**6,
        ("`curve_fit` from a good one", by_curve_fit),
        peaks,
    ),
    Feature(
        "such a curve for each 25 rows",
        {"model": "gaussian", "by": "well"},
        10**5,
        ("a loop of those", by_loop),
        peaks,
        regjax.fit_groups,
    ),
    Feature(
        "a sweep of 16 rates",
        {"lr": "log:1e-3:0.5:16"},
        10**6,
        call=regjax.sweep,
        command=("train", "-m"),
    ),
    Feature(
        "a comparison of three",
        {"optimizers": ["sgd", "momentum", "adam"]},
        10**6,
        call=regjax.rank_optimizers,
        command=("compare",),
    ),
]


def _coefficients(result):
    return result.table[result.terms] if isinstance(result, regjax.Groups) else result.coefficients


def _line(feature, rows, folder):
    table = feature.table(rows)
    file, xs = Path(folder, "data.csv"), [name for name in table if name.startswith("x")]
    table.round(6).to_csv(file, index=False)
    arguments = [
        f"{key}={typed(value)}" for key, value in (feature.options | {"data.x": xs}).items()
    ]
    first, second = first_and_second(
        *feature.command, f"data.path={file}", "data.y=y", "plots=false", *arguments, repeats=1
    )
    calls = [partial(feature.call, xs, "y", data=table, **feature.options)]
    calls += [feature.peer[1](table)] if feature.peer else []
    ours, *theirs = warm(*calls, repeats=10 if rows == SMALL else 2)
    of_peer = ["", ""]
    if theirs:
        agree(_coefficients(ours.answer), theirs[0].answer, 1e-3)
        of_peer = [feature.peer[0], show(theirs[0].seconds)]
    times = map(show, (first.seconds, second.seconds))
    row(feature.name, f"{rows:,}", *times, f"{first.megabytes:,.0f}", show(ours.seconds), *of_peer)


def features(chosen=FEATURES):
    print()
    row(
        "feature",
        "rows",
        "first command",
        "second",
        "MB",
        "warm call",
        "peer",
        "its warm call",
        header=True,
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for feature in chosen:
            for rows in (SMALL, feature.large):
                _line(feature, rows, folder)
