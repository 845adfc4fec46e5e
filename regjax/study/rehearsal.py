"""Tries settings before they are given as advice: on the run's own rows, or on a sample of many."""

from dataclasses import replace
from functools import partial

import numpy as np

from regjax.config.settings import Settings
from regjax.core.optimizers import behaviour, structure
from regjax.data.dataset import Dataset
from regjax.study.advice import Advice, advise
from regjax.study.batch import Row
from regjax.study.causes import Symptoms
from regjax.study.plan import Plan, Shared, dataset_key

# A rehearsal must be quick beside the run itself, so these bound the numbers that one step reads.
_SAMPLED, _MOST = 4_000, 20_000
_KINKED_STEPS = (
    31_500  # the first six cycles of the restart schedule, which do not depend on the budget
)


def _sample(data: Dataset, count: int) -> Dataset:
    rows = np.sort(np.random.default_rng(0).choice(len(data.y), count, replace=False))
    x, y = data.take(rows)
    return replace(data, x=x, y=y, rows=data.rows[rows])


def _converges(data: Dataset, size: int, run: Settings) -> bool | None:
    """Whether a model of `size` parameters converges under these settings; None if that cannot be tried."""
    count = max(_SAMPLED // size, 4 * size)
    if (
        count < len(data.y) and not run.custom
    ):  # a user's function may hold arrays as long as the data
        data = _sample(data, count)
    if len(data.y) * size > _MOST:
        return None
    run = run._replace(
        folds=0, target=None, steps=run.steps if run.smooth else min(run.steps, _KINKED_STEPS)
    )
    plan = Plan([run], None, Shared({dataset_key(run): data}, {}))
    status = plan.train(0, False, lambda done: None)[0]["status"]
    return None if status == "undetermined" else bool(status == "converged")


def rehearsed_advice(row: Row, run: Settings, plan: Plan) -> Advice:
    optimizer = behaviour(plan.optimizers[structure(run.optimizer)], run.optimizer)
    rehearse = partial(_converges, plan.dataset(run), len(row["coefficients"]))
    return advise(run, optimizer, row["cause"], Symptoms(*row["symptoms"]), rehearse)
