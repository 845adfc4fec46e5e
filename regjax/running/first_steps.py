"""Works out a run's first steps as a student would: in the user's units, with each gradient."""

from itertools import islice, repeat

import jax
import numpy as np

from regjax.config.options import Scaling
from regjax.core.geometry import Sample, gradient_of
from regjax.numerics.arrays import Indices, Params
from regjax.prepare.factor import factor
from regjax.prepare.tracing import penalty_gradient, trace_loss, trace_model
from regjax.prepare.whiten import coordinates
from regjax.problem import Problem
from regjax.records.fit import FirstStep, History
from regjax.training.method import Method
from regjax.training.shuffle import batches

_SHOWN = 5  # steps


def first_steps(problem: Problem, method: Method, history: History) -> tuple[FirstStep, ...]:
    """Return the loss, the coefficients and the gradient before each of the first steps.

    With mini-batches, each gradient is on the rows of that step.
    """
    count = int(np.sum(history.step[:_SHOWN] == np.arange(len(history.step[:_SHOWN]))))
    raw = coordinates(factor(problem), Scaling.NONE) if problem.model.terms else None
    data, weights = problem.data, problem.weights
    settings = problem.loss.traced_settings

    def gradient(point: Params, rows: Indices) -> Params:
        x = raw.features(data.x[rows]) if raw else data.x[rows].T
        y = data.y[rows]
        model = trace_model(problem.model, point, x).guarded(point, x)
        loss = trace_loss(problem.loss, y).guarded(y, y)
        sample = Sample(x, y, None if weights is None else weights[rows], settings)
        found = np.asarray(gradient_of(model, loss, point, sample))
        return found + penalty_gradient(raw, point) if raw else found

    all_rows = repeat(np.arange(problem.count))
    rows = batches(problem.count, method.batch_size, method.seed) if method.batch_size else all_rows
    with jax.enable_x64(True), np.errstate(all="ignore"):
        return tuple(
            FirstStep(float(loss), point, gradient(point, own))
            for loss, point, own in zip(history.loss, history.coefficients, islice(rows, count))
        )
