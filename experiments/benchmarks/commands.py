"""The targets of whole commands. Each function prints its lines of one table."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import (
    agree,
    at_most,
    command,
    faster,
    first_and_second,
    least_costs,
    make_data,
    memory_line,
    process,
    warm,
)

import regjax
from regjax.config.settings import source
from regjax.data.load import load_table
from regjax.tuning.starts import FACTORS

HERE = Path(__file__).parent.absolute()
QUIETLY = ("plots=false", "out=run")

# What `describe` and `predict` write, by pandas and Arrow's CSV writer.
_BY_HAND = """
import sys, pandas as pd, pyarrow as pa, pyarrow.csv
table = pd.read_parquet(sys.argv[2])
if sys.argv[1] == "describe":
    table.describe(), table.corr()
    low, high = table.quantile(0.25), table.quantile(0.75)
    outliers = (table < low - 1.5 * (high - low)) | (table > high + 1.5 * (high - low))
    table = ((table - table.mean()) / table.std()).join(outliers.add_suffix("_outlier"))
else:
    weights = list(map(float, sys.argv[3:]))
    table["prediction"] = weights[0] + table.drop(columns="y") @ weights[1:]
pa.csv.write_csv(pa.Table.from_pandas(table), "rows.csv")
"""


def saved(file, column=None):
    """Reads a table that a process has written."""
    if column is None:
        return lambda folder: pd.read_csv(Path(folder, file))
    return lambda folder: pd.read_csv(Path(folder, file), nrows=1000)[column]


def train():
    floor, bare, whole, formula = least_costs(
        partial(process, "-c", "import jax, optax, hydra, scipy.special"),
        partial(command, "train", "plots=false"),
        partial(command, "train"),
        partial(command, "train", "data=house", "model.formula=a*exp(-k*size)+c", "plots=false"),
        repeats=5,
    )
    at_most(
        "default command, against importing jax, optax, hydra and scipy.special",
        bare.seconds,
        floor.seconds,
        1.7,
    )
    at_most(
        "what figures and report add, against the command without",
        whole.seconds - bare.seconds,
        bare.seconds,
        1.5,
    )
    at_most("a formula with no start, against those imports", formula.seconds, floor.seconds, 2.5)
    first, second = first_and_second("train", "data=house", "model=power", "plots=false", repeats=3)
    at_most("a second fit of a curve, against the first", second.seconds, first.seconds, 0.5)


def _grid(rows, loss="mse", rates=16):
    """Its output is the least loss at each degree."""
    swept = ["model.degree=1,2,3,4", "optimizer=sgd,adam", f"lr=log:1e-4:1:{rates}"]
    fixed = ["model=poly", f"data.rows={rows}", f"loss={loss}", "tol=0", "steps=1000", *QUIETLY]

    def least_losses(folder):
        return saved("run/results.csv")(folder).groupby("model.degree").final_loss.min()

    return partial(command, "train", "-m", *swept, *fixed, then=least_losses)


def _expert(*arguments):
    return partial(process, HERE / "baseline_vmap.py", *arguments)


def _least_by_degree(output, degrees=4):
    """Lines of Hydra's log begin with a bracket."""
    losses = [float(line) for line in output.splitlines() if not line.startswith("[")]
    return np.fmin.reduce(np.reshape(losses, (degrees, -1)), axis=1)


def sweep():
    rates = ",".join(map(str, np.geomspace(1e-4, 1, 16)))
    usual = partial(
        process,
        HERE / "baseline_hydra.py",
        "-m",
        "degree=1,2,3,4",
        "optimizer=sgd,adam",
        f"lr={rates}",
    )
    for rows, loss, peer, repeats, least in [
        (500, "mse", "A", 1, 15),
        (500, "mse", "B", 5, 1),
        (200_000, "mse", "B", 5, 1.5),
        (200_000, "mae", "B", 1, 10),
    ]:
        ours, expert = (
            _grid(rows, loss),
            _expert(rows, loss, 1000, "1,2,3,4", "sgd,adam", "1e-4:1:16"),
        )
        theirs, share = usual if peer == "A" else expert, 1e-6 if loss == "mse" else 1e-4
        ours, theirs = least_costs(ours, theirs, repeats=repeats)
        agree(ours.output, _least_by_degree(theirs.output), share)
        faster(
            f"128 runs of {loss} on {rows:,} rows, against {peer}",
            ours.seconds,
            theirs.seconds,
            least,
        )

    many, few = least_costs(_grid(500, rates=1250), _grid(500))
    at_most("10,000 runs, against 128", many.seconds, few.seconds, 2.5)
    swept = ["-m", "data.rows=1000000", "loss=mae", "lr=log:1e-4:1:256", "steps=20", "tol=0"]
    memory_line(
        "256 MAE runs on a million rows", command("train", *swept, *QUIETLY).megabytes, 1000
    )


def compare():
    ours = command("compare", "data.rows=20000", *QUIETLY, then=lambda at: regjax.load(f"{at}/run"))
    table = ours.output.table
    grid = f"1e-4:100:{round(table.trials.mean() * len(FACTORS))}"
    theirs = _expert(20_000, "mse", 5000, 1, ",".join(table.optimizer), grid)()
    agree(ours.output.best.loss, _least_by_degree(theirs.output, 1), 1e-5)
    faster(
        "default `compare` on 20,000 rows, against B on as many runs",
        ours.seconds,
        theirs.seconds,
        2,
    )
    first, second = first_and_second("compare", "plots=false")
    at_most("a second `compare`, against the first", second.seconds, first.seconds, 0.5)
    one = command("compare", "data=spectrum", "plots=false").seconds
    suite = command("compare", "experiment=optimizer_suite", "plots=false").seconds
    at_most("a suite of 24 problems x 12 optimizers, against one comparison", suite, one, 5)


def _reading(folder):
    small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
    text = pd.DataFrame(np.column_stack(make_data(10**6, 2)).round(6)).to_csv(
        index=False, header=False
    )
    small.write_text("a,b,y\n" + text)
    large.write_text("a,b,y\n" + text * 10)
    reading = source({"data.path": small})
    ours, theirs = warm(lambda: load_table(reading), lambda: pd.read_csv(small), repeats=7)
    agree(ours.answer.columns[2].cells, theirs.answer.y, 1e-15)
    at_most(
        "reading a million-row CSV, against `pandas.read_csv`", ours.seconds, theirs.seconds, 1.3
    )
    one, ten = (
        command("train", f"data.path={file}", "data.x=all", "data.y=y", "plots=false")
        for file in (small, large)
    )
    at_most("training on ten million CSV rows, against one million", ten.seconds, one.seconds, 12)


def files():
    with tempfile.TemporaryDirectory() as folder:
        _reading(folder)
        x, y = make_data(10**6, 10)
        file, table = Path(folder, "data.parquet"), pd.DataFrame(x).add_prefix("x").assign(y=y)
        table.to_parquet(file)
        fit = regjax.fit(table, "y", out=f"{folder}/fit", plots=False)
        for name, options, ours, theirs in [
            ("describe", [], saved("run/rows.csv", "z(y)"), saved("rows.csv", "y")),
            (
                "predict",
                [f"run={fit.folder}"],
                saved("run/predictions.csv", "prediction"),
                saved("rows.csv", "prediction"),
            ),
        ]:
            ours, theirs = least_costs(
                partial(command, name, f"data.path={file}", *options, *QUIETLY, then=ours),
                partial(process, "-c", _BY_HAND, name, file, *fit.coefficients, then=theirs),
            )
            agree(ours.output, theirs.output, 1e-12)
            faster(
                f"`{name}` on 1,000,000 x 10, against pandas and Arrow's writer",
                ours.seconds,
                theirs.seconds,
                1,
            )
