"""Builds the tables of a sweep: a row for each run, and a row for each line of rates."""

from collections.abc import Sequence
from math import nan

from regjax.records.fit import Estimate, Hold, Options
from regjax.records.runs import RunResult, Trained
from regjax.records.studies import RunRow, RunTable
from regjax.records.tuning import Tuning, effort
from regjax.status import Status

_NO_ESTIMATE = Estimate(nan, nan)
_NO_HOLD = Hold(None, None, None)


def results_table(results: Sequence[RunResult], labels: Sequence[Options]) -> RunTable:
    """Make a row for each run. A label holds the run's swept values, as JSON can hold them."""
    trained = [result.trained for result in results if result.trained is not None]
    rows = [_row(result, label) for result, label in zip(results, labels, strict=True)]
    return RunTable(_columns(trained), rows)


def _columns(runs: Sequence[Trained]) -> tuple[str, ...]:
    """Name the columns for which at least one run has a value."""
    columns = ["status", "steps_taken", "final_loss", "exact_loss", "gap", "coefficients"]
    if any(run.penalty for run in runs):
        columns += ["train_loss"]
    if any(run.converged_at not in (None, run.verdict.steps) for run in runs):
        columns += ["converged_at"]
    if any(run.held_out.loo for run in runs):
        columns += ["loo_loss", "loo_se"]
    if any(run.held_out.cv for run in runs):
        columns += ["cv_loss", "cv_se"]
    if any(run.held_out.test is not None for run in runs):
        columns += ["test_loss"]
    if any(run.hold for run in runs):
        columns += ["first_hit", "settled_step"]
    if any(run.held_out.loo and run.verdict.status is not Status.CONVERGED for run in runs):
        columns += ["exact_loo_loss", "exact_loo_se"]
    columns += ["cause"]
    if any(run.verdict.failed_checks for run in runs):
        columns += ["failed_checks"]
    return tuple(columns)


def _row(result: RunResult, label: Options) -> RunRow:
    run = result.trained
    if run is None:
        return RunRow(label, Status.UNDETERMINED, cause=result.refusal)
    verdict = run.verdict
    exact_loo = run.held_out.loo or _NO_ESTIMATE
    # Leaving one out scores the exact fit, so it is a run's own score only if it converged.
    own_loo = exact_loo if verdict.status is Status.CONVERGED else _NO_ESTIMATE
    cv = run.held_out.cv or _NO_ESTIMATE
    hold = run.hold or _NO_HOLD
    return RunRow(
        label=label,
        status=verdict.status,
        steps_taken=verdict.steps,
        converged_at=run.converged_at,
        final_loss=verdict.loss,
        train_loss=verdict.loss - run.penalty,
        exact_loss=run.exact_loss,
        gap=verdict.gap,
        coefficients=run.coefficients,
        loo_loss=own_loo.mean,
        loo_se=own_loo.stderr,
        cv_loss=cv.mean,
        cv_se=cv.stderr,
        test_loss=nan if run.held_out.test is None else run.held_out.test,
        first_hit=hold.first_hit,
        settled_step=hold.settled_step,
        exact_loo_loss=exact_loo.mean,
        exact_loo_se=exact_loo.stderr,
        cause=verdict.cause,
        failed_checks=verdict.failed_checks,
    )


def tuning_rows(tuning: Tuning, columns: Sequence[str]) -> list[dict[str, object]]:
    """Make a row for each line, with its best rate. `columns` are those of the table of runs."""
    scores = [name for name in columns if name.endswith(("_loss", "_se"))]
    rows: list[dict[str, object]] = []
    for line in tuning.lines:
        best = line.best
        lr_min, lr_max = line.working or (None, None)
        own = {
            "best_lr": line.best_rate,
            "lr_min": lr_min,
            "lr_max": lr_max,
            "rates_converged": sum(setting.converges for setting in line.settings),
            "status": str(best.row.status),
            "steps_to_converge": effort(best.row) if best.converges else None,
            "gap": best.row.gap,
        }
        swept = {name: line.label[name] for name in tuning.line_names}
        rows.append(swept | own | {name: best.median(name) for name in scores})
    return rows
