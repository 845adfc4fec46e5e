"""Tries settings before they are given as advice.

They train on the failed run's own rows or, if an analytic problem has many, on a sample of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from regjax.config.settings import Settings, usual
from regjax.data.dataset import Dataset
from regjax.exact.losses import exact_form
from regjax.numerics.arrays import Params
from regjax.prepare.prepared import prepare
from regjax.problem import Problem
from regjax.records.runs import RunResult, Trained
from regjax.running.plan import Cache, Plan
from regjax.running.shared import SharedWork
from regjax.status import Status
from regjax.training.devices import computing_on
from regjax.verdict.advice import Advice, Bounded, Failure, advise

# A sample has so many rows that a step reads this many numbers,
_SAMPLED = 4_000
# but at least this many rows for each parameter.
_ROWS_PER_PARAMETER = 4
# A rehearsal must not take much longer than a run, so its steps read at most this many numbers.
_MOST_WORK = 2e9
# A single start is given this many steps all the same.
_FEWEST_STEPS = 256
# A kinked loss gets its first six cycles of restarts, which do not depend on the budget.
_KINKED_STEPS = 31_500
# A fit that removes less than this share of a constant's loss is no better than the constant.
_FLAT = 1e-9


def _sample(problem: Problem) -> Dataset:
    """Return a sample of a large analytic problem's rows. Any other problem may need them all."""
    size = len(problem.model.names)
    count = max(_SAMPLED // size, _ROWS_PER_PARAMETER * size)
    if count >= problem.count or not problem.is_analytic:
        return problem.data
    rows = np.random.default_rng(0).choice(problem.count, count, replace=False)
    return problem.data.subset(np.sort(rows))


def _train(run: Settings, data: Dataset) -> RunResult:
    """Train one run on these rows, without its folds or its target."""
    cache = Cache()
    if run.tol == 0 and cache.parts.optimizer(run.optimizer).searches:
        run = run._replace(tol="auto")  # it stays at the optimum, where its steps are the dearest
    cache.datasets[cache.dataset_key(run)] = data
    return Plan([run._replace(folds=0, target=None)], cache).train(0, lambda done: None)[0]


@dataclass(frozen=True)
class _TrainedRehearsal:
    """A `Rehearsal` that really trains, within a limit on the work."""

    shared: SharedWork
    reference: Params  # the coefficients at which the failed run's reference ended

    def _attempt_on(self, data: Dataset, run: Settings, most_loss: float) -> Settings | None:
        """Train on these rows, and return the settings if they converge with at most this loss."""
        problem, steps = self.shared.whole, run.steps
        size = len(problem.model.names)
        is_compressed = problem.is_analytic and problem.loss.is_quadratic
        affordable = int(
            _MOST_WORK / (run.starts * size * (size if is_compressed else len(data.y)))
        )
        if run.starts > 1 and affordable < _FEWEST_STEPS:
            return None
        if problem.loss.is_kinked and steps <= usual("steps"):
            steps = min(steps, _KINKED_STEPS)
        steps = min(steps, max(affordable, _FEWEST_STEPS))
        if run.schedule.target is not None:  # its course depends on the steps, so they are advised
            run = run._replace(steps=steps)

        result = _train(run._replace(steps=steps), data)
        if result.status is Status.UNDETERMINED and data is not problem.data:
            return self._attempt_on(problem.data, run, most_loss)
        has_converged = result.status is Status.CONVERGED
        if has_converged and result.trained and result.trained.exact_loss <= most_loss:
            return run
        return None

    def attempt(self, run: Settings, most_loss: float) -> Settings | None:
        return self._attempt_on(_sample(self.shared.whole), run, most_loss)

    def bounds(self, leader: str | None) -> Iterator[Bounded]:
        from regjax.exact.local.confine import confinements  # SciPy's solvers are slow to import
        from regjax.verdict.local import make_objective

        prepared = prepare(self.shared.problem(0), start=self.reference)
        assert prepared.surface
        objective, names = make_objective(prepared, prepared.surface), prepared.problem.model.names
        first = names.index(leader) if leader else None
        for box, optimum in confinements(objective, self.reference, first):
            yield Bounded(box, optimum.params, optimum.loss)


def _is_flat(problem: Problem, least_loss: float) -> bool:
    """Say whether a constant has as low a loss. Under a user's own loss, that is not known."""
    loss, y = exact_form(problem.loss), problem.data.y
    if loss is None:
        return False
    of_mean = loss.mean(y - np.average(y, weights=problem.weights), problem.weights)
    of_constant = min(of_mean, loss.mean(y - np.median(y), problem.weights))
    return of_constant > 0 and least_loss >= (1 - _FLAT) * of_constant


def rehearsed_advice(trained: Trained, position: int, plan: Plan) -> Advice:
    """Return the advice for the failed run at this position in a plan."""
    run, (shared, method, _) = plan.runs[position], plan.planned(position)
    verdict, problem = trained.verdict, shared.whole
    assert verdict.cause and trained.symptoms and trained.record
    with computing_on(plan.devices.light):
        failure = Failure(
            run=run,
            problem=problem,
            optimizer=method.optimizer.behaviour(run.optimizer),
            has_constant_rate=method.schedule.is_constant,
            status=verdict.status,
            cause=verdict.cause,
            seen=trained.symptoms,
            loss=verdict.loss,
            is_flat=not problem.is_analytic and _is_flat(shared.problem(0), trained.exact_loss),
        )
        return advise(failure, _TrainedRehearsal(shared, trained.record.reference.coefficients))
