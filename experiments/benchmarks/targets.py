"""The speed and memory targets. Each function prints its lines of one table."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import bootstrap
import numpy as np
from groups import groups
from measure import at_most, command, faster, make_data, megabytes, process, row, timed, warm

import regjax

HERE = Path(__file__).parent.absolute()
RUNS_PER_OPTIMIZER = (100 + 6 * 32) * 3 + 2 * 6 * 15


def train():
    import statsmodels.api as sm

    floor = process("-c", "import jax, optax, hydra, pandas", repeats=5).seconds
    bare = command("train", "plots=false", repeats=5).seconds
    at_most("default command, against importing jax, optax, hydra and pandas", bare, floor, 1.7)
    at_most(
        "what figures and report add, against the command without",
        command("train", repeats=3).seconds - bare,
        bare,
        1.5,
    )

    def step_cost(rows, steps, **options):
        x, y = make_data(rows, 1)
        options["lr"] = 1e-9  # so that both runs fail, and spend the same time on their advice
        longer = warm(lambda: regjax.fit(x, y, tol=0, steps=2 * steps, **options), 5)
        return longer - warm(lambda: regjax.fit(x, y, tol=0, steps=steps, **options), 5)

    # Ten times the steps of interest, so that the difference stands clear of the factorization's
    # noise.
    at_most(
        "100,000 MSE steps on a million rows, against on 100",
        step_cost(10**6, 10**5),
        step_cost(100, 10**5),
        1.3,
    )
    for loss in ("mse", "mae"):
        costs = [step_cost(rows, 10**5, batch_size=32, loss=loss) for rows in (10**6, 10**4)]
        at_most(
            f"100,000 mini-batch steps ({loss}) on a million rows, against on 10,000", *costs, 1.3
        )
    x, y = make_data(100, 1)
    peer = warm(lambda: sm.OLS(y, sm.add_constant(x)).fit().summary(), 30)
    at_most(
        "warm `fit` on 100 rows, against `OLS().fit().summary()`",
        warm(lambda: regjax.fit(x, y), 30),
        peer,
        3,
    )


def sweep():
    def ours(rows, loss="mse", rates=16, repeats=1):
        grid = [
            "-m",
            "model=poly",
            "model.degree=1,2,3,4",
            "optimizer=sgd,adam",
            f"lr=log:1e-4:1:{rates}",
        ]
        return command(
            "train",
            *grid,
            f"data.rows={rows}",
            f"loss={loss}",
            "plots=false",
            "tol=0",
            "steps=1000",
            repeats=repeats,
        ).seconds

    def expert(rows, loss="mse", repeats=1):
        return process(
            HERE / "baseline_vmap.py",
            rows,
            loss,
            1000,
            "1,2,3,4",
            "sgd,adam",
            "1e-4:1:16",
            repeats=repeats,
        ).seconds

    small, rates = ours(500, repeats=3), ",".join(map(str, np.geomspace(1e-4, 1, 16)))
    usual = process(
        HERE / "baseline_hydra.py", "-m", "degree=1,2,3,4", "optimizer=sgd,adam", f"lr={rates}"
    ).seconds
    faster("128 runs, 500 rows, against A", small, usual, 15)
    faster("128 runs, 500 rows, against B", small, expert(500, repeats=3), 1)
    faster(
        "128 runs, 200,000 rows, against B",
        ours(200_000, repeats=3),
        expert(200_000, repeats=3),
        1.5,
    )
    faster(
        "128 runs, 200,000 rows, MAE, against B", ours(200_000, "mae"), expert(200_000, "mae"), 10
    )
    rates = ["-m", "model=poly", "loss=mae", "lr=log:1e-3:1:8", "data.rows=200000", "plots=false"]
    at_most(
        "8 MAE rates on 200,000 rows to convergence, against B's 1,000 steps of each",
        command("train", *rates, repeats=2).seconds,
        process(HERE / "baseline_vmap.py", 200_000, "mae", 1000, 3, "sgd", "1e-3:1:8").seconds,
        1,
    )
    at_most("10,000 runs, against 128", ours(500, rates=1250, repeats=3), small, 2.5)
    big = command(
        "train",
        "-m",
        "data.rows=1000000",
        "loss=mae",
        "lr=log:1e-4:1:256",
        "steps=20",
        "tol=0",
        "plots=false",
    )
    at_most("memory of 256 MAE runs on a million rows", big.megabytes, 1000, 1, megabytes)


def files():
    import pandas as pd

    from regjax.config.settings import source
    from regjax.data.load import load_table

    with tempfile.TemporaryDirectory() as folder:
        small, large, run = (Path(folder, name) for name in ("small.csv", "large.csv", "run"))
        x, y = make_data(10**6, 2)
        text = pd.DataFrame(np.column_stack([x, y]).round(6)).to_csv(index=False, header=False)
        small.write_text("a,b,y\n" + text)
        large.write_text("a,b,y\n" + text * 10)
        reading = source({"data.path": small})
        at_most(
            "reading a million-row CSV, against `pandas.read_csv`",
            warm(lambda: load_table(reading), 7),
            warm(lambda: pd.read_csv(small), 7),
            1.3,
        )
        one, ten = (
            command("train", f"data.path={file}", "data.x=all", "data.y=y", "plots=false")
            for file in (small, large)
        )
        at_most(
            "training on ten million CSV rows, against one million", ten.seconds, one.seconds, 12
        )
        at_most("its memory", ten.megabytes, one.megabytes, 12, megabytes)
        small.write_text("a,b,y\n" + text[: text.index("\n", 30_000)])
        command(
            "train", f"data.path={small}", "data.x=all", "data.y=y", f"out={run}", "plots=false"
        )
        floor = process("-c", "import hydra, pandas", repeats=5).seconds
        for name, options in (("describe", []), ("predict", [f"run={run}"])):
            cost = command(name, f"data.path={small}", *options, "plots=false", repeats=5).seconds
            at_most(f"`{name}` on 1,000 rows, against importing hydra and pandas", cost, floor, 2)


def compare():
    names = "sgd,momentum,nesterov,adam,nadam,amsgrad,adamax,adabelief,rmsprop,adagrad,lion,lbfgs"
    bare = command("compare", "data.rows=20000", "plots=false", repeats=2).seconds
    # As many runs of each optimizer as a comparison's trials have starts.
    grid = f"1e-4:100:{RUNS_PER_OPTIMIZER}"
    expert = process(HERE / "baseline_vmap.py", 20_000, "mse", 5000, 1, names, grid)
    case = "default compare on 20,000 rows, against B on as many runs"
    faster(case, bare, expert.seconds, 2)
    at_most(
        "what its figures and report add",
        command("compare", "data.rows=20000", repeats=2).seconds - bare,
        bare,
        1.5,
    )
    one = command("compare", "data=spectrum", "plots=false").seconds
    suite = command("compare", "experiment=optimizer_suite", "plots=false").seconds
    at_most("a suite of 24 problems x 12 optimizers, against one comparison", suite, one, 5)


def reference():
    import statsmodels.api as sm
    from sklearn.linear_model import QuantileRegressor, SGDRegressor
    from sklearn.preprocessing import scale

    x, y = make_data(20_000, 5)
    peer = warm(lambda: QuantileRegressor(alpha=0, solver="highs-ipm").fit(x, y))
    faster(
        "MAE `fit`, 20,000 rows, against `QuantileRegressor` with `highs-ipm`",
        warm(lambda: regjax.fit(x, y, loss="mae")),
        peer,
        30,
    )
    for rows in (200_000, 10**6):
        x, y = make_data(rows, 5)
        peer = timed(lambda x=x, y=y: sm.QuantReg(y, sm.add_constant(x)).fit())
        faster(
            f"exact MAE (`steps=0`), {rows:,} rows, against `QuantReg`",
            warm(lambda x=x, y=y: regjax.fit(x, y, loss="mae", steps=0), 2),
            peer,
            2,
        )
    wide = make_data(10**6, 10)
    faster(
        "MAE `fit`, a million rows of 10 columns, against `QuantReg`",
        warm(lambda: regjax.fit(*wide, loss="mae"), 2),
        timed(lambda: sm.QuantReg(wide[1], sm.add_constant(wide[0])).fit()),
        2,
    )
    ours = warm(lambda: regjax.fit(x, y), 5)
    faster(
        "MSE `fit`, a million rows, against `OLS` with standard errors",
        ours,
        warm(lambda: sm.OLS(y, sm.add_constant(x)).fit().bse, 5),
        1,
    )
    faster(
        "the same, against `SGDRegressor`",
        ours,
        warm(lambda: SGDRegressor(random_state=0).fit(scale(x), y), 1),
        2,
    )


def measured():
    for rows, columns in ((100, 1), (10**6, 5)):
        x, y = make_data(rows, columns)
        weights = np.random.default_rng(1).uniform(0.5, 2, rows)
        for loss in ("mse", "mae"):
            repeats = 30 if rows == 100 else 3
            at_most(
                f"weights on {rows:,} rows under {loss}, against none",
                warm(partial(regjax.fit, x, y, loss=loss, weights=weights), repeats),
                warm(partial(regjax.fit, x, y, loss=loss), repeats),
                1.2,
            )
    faster("1,000 bootstrap draws of 235 rows, against a loop of `QuantReg`", *bootstrap.speed(), 5)


def custom():
    import jax.numpy as jnp
    from scipy.optimize import curve_fit

    rng, x = np.random.default_rng(3), np.linspace(0, 10, 100)
    problems = {
        "a decay": (
            lambda xp: lambda p, x: p[0] * xp.exp(-p[1] * x) + p[2],
            [2.5, 0.6, 1.0],
            [1.0, 0.1, 0.5],
        ),
        "a damped wave": (
            lambda xp: lambda p, x: p[0] * xp.exp(-p[1] * x) * xp.cos(p[2] * x + p[3]),
            [2, 0.2, 3, 0.5],
            [1, 0.1, 1, 1],
        ),
    }
    for name, (make, truth, init) in problems.items():
        model, plain = make(jnp), make(np)
        y = plain(truth, x) + 0.05 * rng.standard_normal(100)
        # Scattered about init as regjax's starts are, but for the 32 that its search gives.
        draws = np.random.default_rng([0, 2]).standard_normal((1000, len(init)))
        draws[0] = 0
        losses = []

        def loop(y=y, plain=plain, starts=init * np.exp(draws), losses=losses):  # noqa: B008
            losses.clear()
            for start in starts:
                try:
                    losses.append(
                        np.mean(
                            (plain(curve_fit(lambda x, *p: plain(p, x), x, y, start)[0], x) - y)
                            ** 2
                        )
                    )
                except RuntimeError:
                    continue

        def ours(y=y, model=model, init=init):
            return regjax.fit(x, y, model=model, init=init, starts=1000)

        with warnings.catch_warnings(action="ignore"):
            faster(
                f"1,000 starts on {name}, against a loop of `curve_fit`",
                warm(ours),
                warm(loop, 2),
                2,
            )
        best = ours().optima[0]
        theirs = sum(loss <= best["loss"] * (1 + 1e-6) for loss in losses)
        row(
            "starts that find its best optimum",
            best["starts"],
            theirs,
            "",
            "as many",
            "yes" if best["starts"] >= theirs else "**no**",
        )


SECTIONS = {
    section.__name__: section
    for section in (train, sweep, files, compare, reference, measured, custom, groups)
}
