"""A fair comparison of optimizers: one problem, one budget, and the same grid of rates for each."""

from collections.abc import Mapping
from dataclasses import replace

from regjax.config.grid import Axis, is_axis, spread_out
from regjax.config.groups import Choice, choose, defaults, plain
from regjax.config.options import checked, is_list
from regjax.config.settings import Settings, as_options
from regjax.errors import InputError
from regjax.records import Options, RankingRecord, RunResult
from regjax.report.commands import versions
from regjax.results import Ranking
from regjax.results.table import results_table
from regjax.studies.fit import make_fit, refuse_undetermined, run_command, train
from regjax.studies.plan import Cache, Plan
from regjax.studies.ranking import rank, theory
from regjax.studies.request import Request
from regjax.studies.runs import expand

# The gap to hold. Mini-batches leave a noise floor far above rounding.
_TARGET, _NOISY_TARGET = 1e-6, 1e-3


def compare(request: Request) -> Ranking:
    cache = Cache(request.table, keeps_work=True)
    runs, tuned = _grid(request.run_options, cache)
    request.check()

    def train_runs(some: list[Settings]) -> list[RunResult]:
        results = train(Plan(some, cache), all_histories=True)
        refuse_undetermined(results)
        return results

    contest = rank(runs, train_runs)
    entries, histories = [], {}
    for entry, (run, trained, _) in zip(contest.entries, contest.typical):
        command = run_command(run, cache, lr=run.lr)
        entries.append(replace(entry, tuned=_tuned_values(run, tuned), command=command))
        if trained.history:
            histories[entry.optimizer] = trained.history

    # Only a batch's best run has a record, so the winner runs again, which repeats it to the bit.
    plan = Plan([contest.typical[0].run], cache)
    winner = plan.runs[0]
    best = make_fit(train(plan, all_histories=False)[0], plan, request)
    condition, target = best.typed.condition_number, float(winner.target or 0)
    rates = None
    if condition and cache.parts.loss(winner.loss).is_quadratic and not winner.batch_size:
        rates = theory(condition, histories[winner.optimizer.name].gap[0], target)
    record = RankingRecord(
        target=target,
        steps=winner.budget(best.typed.rows.train),
        seeds=len({run.seed for run in contest.runs}),
        tuned=tuple(tuned),
        theory=rates,
        entries=tuple(entries),
        runs=results_table(contest.results, [_label(run, tuned) for run in contest.runs]),
        settings=_settings(winner, request.options, tuned),
        command=request.command,
        versions=versions(),
    )
    return request.finish(Ranking(record, best, histories))


def _optimizers(given: object) -> list[Choice]:
    if isinstance(given, Mapping):
        return [choose("optimizer", each)._replace(name=str(name)) for name, each in given.items()]
    choices = {choose("optimizer", each): None for each in (given if is_list(given) else [given])}
    if len({choice.name for choice in choices}) < len(choices):
        raise InputError(
            "Two optimizers have one name. Rename one, or give them as a dict of names."
        )
    return list(choices)


def _grid(given: Options, cache: Cache) -> tuple[list[Settings], list[str]]:
    """Every run, and the keys of the optimizer settings that are tuned beside the rate."""
    usual = defaults("compare")
    options = {"scaling": usual["scaling"], **given}
    if options.get("epochs") is None:
        options.setdefault("steps", usual["steps"])
    easy_to_type = [float(f"{lr:.3g}") for lr in spread_out(usual["lr"])]
    axes = [
        Axis("optimizer", "optimizer", _optimizers(options.pop("optimizers", usual["optimizers"]))),
        Axis("lr", "lr", spread_out(options.pop("lr", easy_to_type))),
    ]
    tuned = [key for key in options if key.startswith("optimizer.") and is_axis(options[key])]
    axes += [Axis(key, key, spread_out(options.pop(key))) for key in tuned]

    seeds, is_noisy = (
        checked("seeds", options.pop("seeds", usual["seeds"])),
        given.get("batch_size"),
    )
    if is_noisy:
        first = checked("seed", options.pop("seed", usual["seed"]))
        axes.append(Axis("seed", "seed", range(first, first + seeds)))
    elif "seeds" in given:
        raise InputError("seeds needs batch_size: on all rows, every seed gives the same run.")
    options["tol"] = 0
    options["target"] = options.get("target") or (_NOISY_TARGET if is_noisy else _TARGET)

    runs, _ = expand(options, axes)
    is_automatic = runs[0].schedule.target is None
    if is_automatic and (is_noisy or cache.parts.loss(runs[0].loss).is_kinked):
        # Restarts would leave the target again and again, so the rate decays once, for everyone.
        cosine = choose("schedule", "cosine")
        runs = [run._replace(schedule=cosine) for run in runs]
    return runs, tuned


def _tuned_values(run: Settings, tuned: list[str]) -> Options:
    return {key: plain(run.optimizer.get(key.removeprefix("optimizer."))) for key in tuned}


def _label(run: Settings, tuned: list[str]) -> Options:
    label = {"optimizer": run.optimizer.name, "lr": run.lr, **_tuned_values(run, tuned)}
    return label | {"seed": run.seed} if run.batch_size else label


def _settings(winner: Settings, given: Options, tuned: list[str]) -> Options:
    """Those that all runs share, and those that were swept, as they were given."""
    shared = as_options(winner).items()
    settings = {key: value for key, value in shared if not key.startswith(("optimizer", "lr"))}
    for key in ("optimizers", "lr", "seeds", *tuned):
        settings[key] = plain(given.get(key, defaults("compare").get(key)))
    return settings
