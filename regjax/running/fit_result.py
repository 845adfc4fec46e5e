"""Makes the `Fit` that a user gets from a finished run."""

from dataclasses import replace

from regjax.config.settings import usual
from regjax.exact.losses import exact_form
from regjax.inference.misfit import misfit_notes
from regjax.inference.uncertainty import USUAL_LEVEL
from regjax.records.runs import RunResult
from regjax.results import Fit, TrainingRows
from regjax.running.errors import with_errors
from regjax.running.first_steps import first_steps
from regjax.running.plan import Plan
from regjax.running.rehearsal import rehearsed_advice
from regjax.running.repeat import run_command
from regjax.running.request import Request
from regjax.running.versions import versions
from regjax.status import Status


def make_fit(result: RunResult, plan: Plan, request: Request) -> Fit:
    """Complete a run's record with what is too costly to work out for every run of a sweep.

    That is tested advice, the requested standard errors, notes on a poor fit, and the first steps
    for the classroom. The run must be the best of its batch, since only that one keeps its record.
    """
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
