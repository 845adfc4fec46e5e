"""A fair comparison of optimizers, built on the sweep."""

from collections.abc import Mapping
from typing import Any

from regjax.config.grid import Axis, expand, is_axis, spread_out
from regjax.config.groups import Choice, choose, defaults, plain
from regjax.config.options import checked, is_list
from regjax.config.settings import SQUARED, Settings, as_options
from regjax.errors import InputError
from regjax.report.commands import versions
from regjax.results import Ranking
from regjax.studies import Request
from regjax.studies.fit import make_fit, refuse_undetermined, run_command, train
from regjax.studies.sweep import results_table
from regjax.study.batch import Row
from regjax.study.plan import Plan, Shared
from regjax.study.ranking import rank, theory


def _optimizers(given: Any) -> list[Choice]:
    if isinstance(given, Mapping):
        return [
            choose("optimizer", value)._replace(name=str(name)) for name, value in given.items()
        ]
    choices = list(
        dict.fromkeys(
            choose("optimizer", value) for value in (given if is_list(given) else [given])
        )
    )
    if len({choice.name for choice in choices}) < len(choices):
        raise InputError(
            "Two optimizers have one name. Rename one, or give them as a dict of names."
        )
    return choices


def _grid(request: Request) -> tuple[list[Settings], list[str]]:
    """Every run, and the names of the optimizer settings that are tuned."""
    shared = {
        key: defaults("compare")[key] for key in ("optimizers", "lr", "steps", "scaling", "seeds")
    }
    shared["lr"] = [
        float(f"{lr:.3g}") for lr in spread_out(shared["lr"])
    ]  # rates that are easy to type again
    if request.options.get("epochs") is not None:
        del shared["steps"]
    options = shared | request.run_options
    rates, seeds = options.pop("lr"), checked("seeds", options.pop("seeds"))
    axes = [
        Axis("optimizer", "optimizer", _optimizers(options.pop("optimizers"))),
        Axis("lr", "lr", spread_out(rates)),
    ]
    tuned = [
        key for key, value in options.items() if key.startswith("optimizer.") and is_axis(value)
    ]
    axes += [Axis(key, key, spread_out(options.pop(key))) for key in tuned]
    if random := options.get("batch_size"):
        first = checked("seed", options.pop("seed", 0))
        axes.append(Axis("seed", "seed", range(first, first + seeds)))
    elif "seeds" in request.options:
        raise InputError("seeds needs batch_size: on all rows, every seed gives the same run.")
    # Restarts would leave the target again and again, so a rate that must decay does so once, for everyone.
    kinked = options.get("loss") in ("mae", "huber", "quantile")
    if options.get("schedule", "auto") == "auto" and (random or kinked):
        options["schedule"] = "cosine"
    options |= {"tol": 0, "target": options.get("target") or (1e-3 if random else 1e-6)}
    return expand(options, axes)[0], tuned


def compare(request: Request) -> Ranking:
    runs, tuned = _grid(request)
    request.check()
    shared = Shared({}, {})

    def trained(some: list[Settings]) -> list[Row]:
        plan = Plan(some, request.table, shared)
        rows = train(plan, range(len(plan.batches)), histories=True)
        refuse_undetermined(rows)
        return rows

    entries, runs, rows = rank(runs, trained)
    histories = {entry["optimizer"]: entry.pop("history") for entry in entries}
    winners = [entry.pop("settings") for entry in entries]
    for entry, run in zip(entries, winners):
        entry |= {key: run.optimizer.get(key.partition(".")[2]) for key in tuned} | {
            "command": run_command(run, request, lr=run.lr)
        }
    # Only the best run of each batch has a record, so the winner runs again, which repeats it to the bit.
    plan = Plan(winners[:1], request.table, shared)
    best = make_fit(train(plan, [0], histories=False)[0], plan.runs[0], plan, request)
    run, condition = plan.runs[0], best.record["condition_number"]
    labels = [
        {"optimizer": each.optimizer.name, "lr": each.lr}
        | {key: each.optimizer.get(key.partition(".")[2]) for key in tuned}
        | ({"seed": each.seed} if each.batch_size else {})
        for each in runs
    ]
    start, applies = (
        best._history["gap"][0],
        run.loss.name in SQUARED and condition and not run.batch_size,
    )
    settings = {
        key: value
        for key, value in as_options(run).items()
        if not key.startswith(("optimizer", "lr"))
    }
    record = {
        "target": run.target,
        "steps": run.budget(best.rows["train"]),
        "seeds": len({each.seed for each in runs}),
        "tuned": tuned,
        "theory": theory(condition, start, run.target or 0.0) if applies else None,
        "command": request.command,
        "versions": versions(),
        "settings": settings
        | {
            key: plain(request.options.get(key, defaults("compare").get(key)))
            for key in ("optimizers", "lr", "seeds", *tuned)
        },
        "table": plain(entries),
        "runs": results_table(rows, labels),
    }
    return request.finish(Ranking(record, best, histories))
