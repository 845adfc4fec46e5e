"""Plans a request's runs and trains them, with a progress bar. Fits and sweeps share this."""

from collections.abc import Sequence

from regjax.config.settings import Settings
from regjax.errors import InputError
from regjax.inference.derive import read_formula
from regjax.records.runs import RunResult
from regjax.report.progress import progress
from regjax.results.parts import SavedParts
from regjax.results.points import encode, match_columns, read_measured, refuse_uninvertible
from regjax.running.errors import refuse_idle_errors
from regjax.running.plan import Cache, Keep, Plan
from regjax.running.request import Request
from regjax.running.resume import Launch, gather


def make_plan(runs: list[Settings], request: Request) -> Plan:
    """Plan the runs, and refuse output options that their models cannot answer, before training."""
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
    """Train all batches, or those with these numbers, and return the results in the runs' order.

    `keep` is called with each batch's results as that batch finishes.
    """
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
    """Raise the first run's reason if the data determine the model of no run at all."""
    if not any(result.trained for result in results):
        raise InputError(results[0].refusal)


def train_resuming(plan: Plan, parts: SavedParts, launch: Launch | None) -> list[RunResult]:
    """Return every run's result: from its saved batch, or by training and saving that batch now."""

    def make(numbers: list[int]) -> dict[int, list[RunResult]]:
        made = {}

        def keep(number: int, results: list[RunResult]) -> None:
            parts.save(number, results)
            made[number] = results

        train(plan, numbers, keep)
        return made

    batches = gather(parts, len(plan.batches), parts.load, make, launch)
    results = (result for batch in batches for result in batch)
    return sorted(results, key=lambda result: result.run)
