"""Plain descent needs steps in proportion to the condition number, and momentum to its root."""

import numpy as np
import pandas as pd
from common import panels, save

import regjax

rng = np.random.default_rng(0)
basis, turn = (np.linalg.qr(rng.normal(size=(rows, 6)))[0] for rows in (100, 6))
optimizers = ["sgd", "momentum", "adam", "lbfgs"]
steps = {}
for condition in (1, 10, 100, 1000, 10_000):
    x = 10 * basis * np.geomspace(1, condition**-0.5, 6) @ turn
    ranking = regjax.rank_optimizers(
        x, basis.sum(axis=1), model="origin", scaling="none", optimizers=optimizers
    )
    steps[condition] = ranking.table.set_index("optimizer").steps
table = pd.DataFrame(steps).T.rename_axis("condition number")
print(
    "Steps to hold a gap of 1e-6; NaN is a miss in 5,000",
    table.assign(winner=table.idxmin(axis=1)),
    sep="\n",
)
figure, ax = panels()
table.plot(
    ax=ax,
    loglog=True,
    style=["o-", "s-", "^-", "D-"],
    ylabel="steps",
    title="Each optimizer at its best settings",
)
save(figure)
