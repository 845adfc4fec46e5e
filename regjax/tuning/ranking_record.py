"""Makes the record of a finished comparison of optimizers."""

from collections.abc import Sequence

import numpy as np

from regjax.config.groups import defaults, plain
from regjax.config.settings import Settings, as_options
from regjax.records.fit import Options
from regjax.records.studies import ConvergenceRate, RankingRecord, RunRow, RunTable
from regjax.running.request import Request
from regjax.running.versions import versions
from regjax.status import Cause, Status
from regjax.tuning.comparison import Comparison, Showing
from regjax.tuning.race import Finish
from regjax.tuning.ranking import theory
from regjax.verdict.causes import condition_number

# The status and the cause that the table of trials shows for each way in which a race can end.
_ENDINGS: dict[Finish, tuple[Status, str | None]] = {
    Finish.HELD: (Status.CONVERGED, None),
    Finish.BLOWN_UP: (Status.DIVERGED, Cause.TOO_LARGE),
    Finish.OUT_OF_STEPS: (Status.UNFINISHED, Cause.TOO_FEW),
    Finish.STUCK: (Status.STALLED, Cause.STILL),
    Finish.OUTRUN: (Status.UNFINISHED, "outrun by another trial"),
}
_COLUMNS = ("status", "steps_taken", "final_loss", "exact_loss", "gap", "coefficients")
_COLUMNS_OF_HOLDING = ("first_hit", "settled_step", "evaluations", "cause")


def ranking_record(
    comparison: Comparison, showings: Sequence[Showing], seeds: int, request: Request
) -> RankingRecord:
    return RankingRecord(
        target=comparison.problem.target or 0.0,
        steps=comparison.budget,
        seeds=seeds,
        tuned=tuple(comparison.tuned_keys),
        theory=in_theory(comparison, showings[0]),
        entries=tuple(showing.entry for showing in showings),
        runs=_trials_table(comparison, showings),
        settings=shared_settings(comparison.problem, request.options),
        command=request.command,
        versions=versions(),
    )


def in_theory(comparison: Comparison, showing: Showing) -> dict[str, ConvergenceRate] | None:
    """Return the convergence rates that theory gives, for a quadratic trained on all its rows."""
    condition = condition_number(comparison.prepared.curvature)
    if not condition or comparison.problem.batch_size:
        return None
    return theory(condition, showing.followed.first.gap[0], comparison.problem.target or 0.0)


def shared_settings(problem: Settings, given: Options) -> Options:
    """Return the settings to save: the problem's in full, and the optimizers' as given."""
    own = as_options(problem).items()
    settings = {key: value for key, value in own if not key.startswith(("optimizer", "lr"))}
    for key in ("optimizers", "lr", "seeds", *(key for key in given if "optimizer." in key)):
        settings[key] = plain(given.get(key, defaults("compare").get(key)))
    return settings


def _trials_table(comparison: Comparison, showings: Sequence[Showing]) -> RunTable:
    """Make a table with a row for each trial, which shows the trial's median run."""
    keys, scale, rows = comparison.tuned_keys, comparison.judge.scale, []
    for showing in showings:
        name, trials = showing.entry.optimizer, showing.tuned.trials + showing.tuned.scan
        is_counted = comparison.cache.parts.optimizer(showing.typical.optimizer).is_counted
        laps = [trial.laps[trial.typical] for trial in trials]
        with np.errstate(all="ignore"):
            coefficients = comparison.prepared.coefficients(np.array([lap.params for lap in laps]))
        for trial, lap, values in zip(trials, laps, coefficients.tolist()):
            label = {
                "optimizer": name,
                "lr": trial.run.lr,
                **comparison.tuned_values(trial.run, keys),
            }
            label |= {"round": trial.stage, "starts": len(trial.laps), "misses": trial.misses}
            status, cause = _ENDINGS[lap.finish]
            gap = max(lap.gap, 0.0)
            row = RunRow(
                label=label,
                status=status,
                steps_taken=lap.steps,
                final_loss=scale.least_loss + gap * scale.unit,
                exact_loss=scale.least_loss,
                gap=gap,
                coefficients=values,
                first_hit=lap.first_hit,
                settled_step=lap.held_from,
                evaluations=lap.evaluations(is_counted),
                cause=cause,
            )
            rows.append(row)
    return RunTable(_COLUMNS + _COLUMNS_OF_HOLDING, rows)
