"""One run, which is a sweep of one; and the steps that every study shares with it."""

from collections.abc import Sequence
from dataclasses import replace

from regjax.config.settings import Settings, usual
from regjax.errors import InputError
from regjax.exact.losses import exact_form
from regjax.inference.misfit import misfit_notes
from regjax.inference.uncertainty import USUAL_LEVEL
from regjax.records.fit import RunResult
from regjax.report.commands import versions
from regjax.report.progress import progress
from regjax.results import Fit, TrainingRows
from regjax.results.derive import read_formula
from regjax.results.invert import read_measured, refuse_uninvertible
from regjax.results.points import encode, match_columns
from regjax.running.errors import refuse_idle_errors, with_errors
from regjax.running.first_steps import first_steps
from regjax.running.plan import Cache, Keep, Plan
from regjax.running.rehearsal import rehearsed_advice
from regjax.running.repeat import run_command
from regjax.running.request import Request
from regjax.running.runs import expand
from regjax.status import Status


def fit(request: Request) -> Fit:
    runs, _ = expand(request.run_options)
    request.check()
    plan = make_plan(runs, request)
    results = train(plan)
    refuse_undetermined(results)
    return request.finish(make_fit(results[0], plan, request))


def make_plan(runs: list[Settings], request: Request) -> Plan:
    """Also refuses questions that the models cannot answer, before any of them trains."""
    plan = Plan(runs, Cache(request.table))
    points = request.output("at")
    if points:
        for key, data in plan.cache.datasets.items():
            encode(data.inputs, match_columns(data.inputs, points), key.source)
    for shared in plan.cache.work.values():
        problem = shared.whole
        refuse_idle_errors(request.output("errors"), request.output("bootstrap"), problem)
        for text in request.output("derive"):
            fixed = [each.name for each in problem.model.shapes.fixed]
            read_formula(text, [*problem.model.names, *fixed])
        if measured := request.output("invert"):
            refuse_uninvertible(problem.data.inputs)
            read_measured(problem.data.target, measured)
    return plan


def train(
    plan: Plan, numbers: Sequence[int] | None = None, keep: Keep | None = None
) -> list[RunResult]:
    """The results of all batches, or of those with these numbers, in the order of the runs."""
    numbers = range(len(plan.batches)) if numbers is None else numbers
    results: list[RunResult] = []

    def collect(number: int, finished: list[RunResult]) -> None:
        results.extend(finished)
        if keep:
            keep(number, finished)

    with progress({number: len(plan.batches[number].positions) for number in numbers}) as tick:
        plan.train_all(numbers, tick, collect)
    return sorted(results, key=lambda result: result.run)


def refuse_undetermined(results: Sequence[RunResult]) -> None:
    if not any(result.trained for result in results):
        raise InputError(results[0].refusal)


def make_fit(result: RunResult, plan: Plan, request: Request) -> Fit:
    """The result of a run that was the best of its batch."""
    trained, run = result.trained, plan.runs[result.run]
    shared, method, _ = plan.planned(result.run)
    assert trained and trained.record and trained.history
    record, outputs = trained.record, request.outputs()

    verdict = record.verdict
    if verdict.status is not Status.CONVERGED:
        advice = rehearsed_advice(trained, result.run, plan)
        verdict = replace(verdict, advice=tuple(advice.sentences), remedy=advice.remedy)
    curve = record.model.curve.with_function(shared.whole.model.function)  # no saved batch has it
    record, problem = replace(record, model=replace(record.model, curve=curve)), shared.problem(0)
    level = USUAL_LEVEL if outputs["level"] == "auto" else outputs["level"]
    errors, bootstrap = outputs["errors"], outputs["bootstrap"]
    record = with_errors(record, problem, errors, bootstrap, level, shared.splits.is_ordered)
    if verdict.status is Status.CONVERGED:
        record = replace(record, notes=(*record.notes, *misfit_notes(problem, curve)))
    if outputs["screen"] == "short":
        steps = first_steps(problem, method, trained.history)
        record = replace(record, first_steps=steps)
    reported = (key for key in outputs if key not in ("out", "plots"))
    asked = {key: outputs[key] for key in reported if outputs[key] not in ([], usual(key))}
    record = replace(
        record,
        verdict=verdict,
        settings={**record.settings, **outputs},
        command=run_command(run, plan.cache, **asked),
        versions=versions(),
    )

    training = TrainingRows(shared.whole.data, shared.splits[0], exact_form(shared.whole.loss))
    return Fit(record, trained.history, training)
