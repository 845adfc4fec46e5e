"""Tries settings before they are given as advice: on the run's own rows, or on a sample of many."""

from functools import partial

import numpy as np

from regjax.config.settings import Settings
from regjax.problem import Problem
from regjax.records import Trained
from regjax.status import Status
from regjax.studies.plan import Cache, Plan
from regjax.training.devices import computing_on
from regjax.verdict.advice import Advice, Failure, advise

# A rehearsal must be quick beside the run itself, so these bound the numbers that one step reads.
_SAMPLED, _MOST = 4_000, 20_000
_ROWS_PER_PARAMETER = 4  # at the least
_KINKED_STEPS = 31_500  # the first six cycles of restarts, which do not depend on the budget


def _converges(problem: Problem, run: Settings) -> bool | None:
    """None if these settings cannot be tried."""
    data, size = problem.data, len(problem.model.names)
    count = max(_SAMPLED // size, _ROWS_PER_PARAMETER * size)
    if count < problem.count and problem.is_analytic:  # a user's function may need every row
        rows = np.random.default_rng(0).choice(problem.count, count, replace=False)
        data = data.subset(np.sort(rows))
    if len(data.y) * size > _MOST:
        return None
    steps = min(run.steps, _KINKED_STEPS) if problem.loss.is_kinked else run.steps
    cache = Cache()
    if run.tol == 0 and cache.parts.optimizer(run.optimizer).searches:
        run = run._replace(tol="auto")  # it stays at the optimum, where its steps are the dearest
    cache.datasets[cache.dataset_key(run)] = data
    plan = Plan([run._replace(folds=0, target=None, steps=steps)], cache)
    status = plan.train(0, lambda done: None)[0].status
    return None if status is Status.UNDETERMINED else status is Status.CONVERGED


def rehearsed_advice(trained: Trained, position: int, plan: Plan) -> Advice:
    run, (shared, method, _) = plan.runs[position], plan.planned(position)
    verdict, problem = trained.verdict, shared.whole
    assert verdict.cause and trained.symptoms
    with computing_on(plan.devices.light):
        failure = Failure(
            run=run,
            problem=problem,
            optimizer=method.optimizer.behaviour(run.optimizer),
            has_constant_rate=method.schedule.is_constant,
            status=verdict.status,
            cause=verdict.cause,
            seen=trained.symptoms,
        )
        return advise(failure, partial(_converges, problem))
