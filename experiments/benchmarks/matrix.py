"""Every command and API call, cold and warm, across sizes, losses and batch sizes.

Each measurement is a process of its own. `cold` is the imports and the first call, `warm` a later
call, and `command` the whole command on a file. The floor is one pass over the data, XᵀX. Each peer
does the least that gives an answer: none judges it, and most give no uncertainty.
"""

import json
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from measure import command, make_data, process, row, show, timed

ROWS, FEATURES, LOSSES = (100, 10_000, 1_000_000), (1, 10, 100), ("mse", "mae", "huber", "quantile")
BATCH, STEPS, RATES = 32, 2000, np.geomspace(1e-3, 0.3, 16).tolist()
LIMIT = 25  # seconds after which a peer's process is stopped


def options(call, loss, batch):
    chosen = {"loss": loss} | ({"loss.q": 0.8} if loss == "quantile" else {})
    chosen |= {"batch_size": batch, "steps": STEPS, "tol": 0} if batch else {}
    more = {
        "sweep": {"lr": RATES, "steps": 200, "tol": 0},
    }
    return {} if call in ("describe", "predict") else chosen | more.get(call, {})


def ours(call, folder, x, y, loss, batch):
    import regjax

    if call == "predict":
        fit = regjax.load(Path(folder, "run"))
        return lambda: fit.predict(x)
    if call == "describe":
        return lambda: regjax.summarize(x)
    function = {"train": regjax.fit, "sweep": regjax.sweep}[call]
    return lambda: function(x, y, **options(call, loss, batch))


def peers(call, loss, batch):
    if call == "train" and not batch:
        return {"mse": ["lstsq", "OLS"], "huber": ["L-BFGS-B"]}.get(loss, ["QuantReg"])
    return {"describe": ["pandas"], "predict": ["NumPy"]}.get(call, ["JAX"])


def peer(name, call, x, y, loss, batch):
    def design():
        return np.column_stack([np.ones(len(x)), (x - x.mean(0)) / x.std(0)])

    if name == "lstsq":
        return lambda: np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), y)
    if name == "NumPy":
        return lambda: x @ np.ones(x.shape[1]) + 1
    if name == "pandas":
        import pandas as pd

        return lambda: (pd.DataFrame(x).describe(), pd.DataFrame(x).corr())
    if name in ("OLS", "QuantReg"):
        import statsmodels.api as sm

        return lambda: (
            getattr(sm, name)(y, sm.add_constant(x))
            .fit(**({"q": 0.8} if loss == "quantile" else {}))
            .bse
        )
    if name == "L-BFGS-B":
        from scipy.optimize import minimize

        def huber(w, a):
            r = y - a @ w
            slope = np.clip(r, -1, 1)
            return np.mean(slope * (r - slope / 2)), -slope @ a / len(y)

        return lambda: minimize(huber, np.zeros(x.shape[1] + 1), (design(),), name, jac=True)
    from baseline_vmap import sweep

    def by_hand():
        rng, rows, a = np.random.default_rng(0), None, design()
        if batch:
            epochs = [rng.permutation(len(y)) for _ in range(STEPS * batch // len(y) + 1)]
            rows = np.concatenate(epochs)[: STEPS * batch].reshape(STEPS, batch)
        rates, steps = (np.array([0.1]), STEPS) if batch else (np.array(RATES), 200)
        return np.asarray(sweep("sgd", loss, steps, rates, a, y, rows)[0])

    return by_hand


def worker(who, call, folder, loss, batch):
    data, began = [np.load(Path(folder, f"{name}.npy")) for name in "xy"], time.perf_counter()
    made = (
        ours(call, folder, *data, loss, batch)
        if who == "regjax"
        else peer(who, call, *data, loss, batch)
    )
    setup = time.perf_counter() - began
    first = timed(made)
    print(json.dumps([setup + first, first]), flush=True)
    if first < 5:  # beyond that, compiling is a small part of the first call
        print(json.dumps([setup + first, min(timed(made) for _ in range(1 if first > 1.5 else 3))]))


def _measure(*arguments, limit=900):
    cost = process(Path(__file__).absolute(), json.dumps(arguments), limit=limit)
    cold, warm = json.loads(cost.output.splitlines()[-1]) if cost.output else (np.inf, np.inf)
    return warm, cold, cost.megabytes


def _line(call, folder, file, loss, batch):
    warm, cold, memory = _measure("regjax", call, folder, loss, batch)
    typed = [
        f"{k}={','.join(map(str, v)) if call == 'sweep' and isinstance(v, list) else v}"
        for k, v in options(call, loss, batch).items()
    ]
    typed += [f"run={folder}/run"] if call == "predict" else ["data.x=all", "data.y=y"]
    whole = command(
        "train" if call == "sweep" else call,
        *["-m"] * (call == "sweep"),
        f"data.path={file}",
        "plots=false",
        *typed,
    )
    (peer_warm, peer_cold, peer_memory), name = min(
        (_measure(n, call, folder, loss, batch, limit=LIMIT), n) for n in peers(call, loss, batch)
    )
    ratio = (
        f"{float(f'{warm / peer_warm:.2g}'):g}" if peer_warm < np.inf else f"< {warm / LIMIT:.2g}"
    )
    return [
        show(whole.seconds),
        show(cold),
        show(warm),
        f"{memory:.0f}",
        name,
        show(peer_cold),
        show(peer_warm),
        f"{peer_memory:.0f}",
        ratio,
    ]


def main(only=None):
    import pandas as pd

    floor = process("-c", "import jax, optax, hydra, pandas", repeats=3).seconds
    print(f"\nImport floor: {show(floor)}\n")
    row(
        "rows x features",
        "call",
        "floor",
        "command",
        "cold",
        "warm",
        "MB",
        "peer",
        "cold",
        "warm",
        "MB",
        "warm / peer",
        header=True,
    )
    calls = [("train", loss, batch) for batch in (None, BATCH) for loss in LOSSES]
    calls += [(call, "mse", None) for call in ("sweep", "describe", "predict")]
    for rows, features in product(ROWS, FEATURES):
        if rows <= features:  # 100 rows cannot determine 101 coefficients
            features = rows // 2
        with tempfile.TemporaryDirectory() as folder:
            x, y = make_data(rows, features)
            np.save(Path(folder, "x.npy"), x), np.save(Path(folder, "y.npy"), y)
            floor, file = (
                min(timed(lambda x=x: x.T @ x) for _ in range(3)),
                Path(folder, "data.parquet" if rows > 10**5 else "data.csv"),
            )
            frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
            frame.to_parquet(file) if rows > 10**5 else frame.to_csv(file, index=False)
            del x, frame
            command(
                "train",
                f"data.path={file}",
                "data.x=all",
                "data.y=y",
                "plots=false",
                f"out={folder}/run",
            )
            for call, loss, batch in (each for each in calls if not only or each[0] in only):
                name = call if call != "train" else loss + ", mini-batch" * bool(batch)
                row(
                    f"{rows:,} x {features}",
                    name,
                    show(floor),
                    *_line(call, folder, file, loss, batch),
                )


if __name__ == "__main__":
    worker(*json.loads(sys.argv[1]))
