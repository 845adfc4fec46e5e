"""Trains and judges one batch, which is a set of runs that differ only in numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regjax.config.settings import Settings
from regjax.core.optimizers.factory import numeric_settings
from regjax.errors import Undetermined, listed
from regjax.exact.losses import analytic_form
from regjax.exact.optimum import Optimum
from regjax.inference.uncertainty import leave_one_out, mean_and_error
from regjax.numerics.arrays import Floats, Indices, Params
from regjax.numerics.blocks import passes_over
from regjax.numerics.spacing import thinned_steps
from regjax.prepare.prepared import Prepared
from regjax.records.fit import Estimate, HeldOut, History
from regjax.records.runs import RunResult, Trained
from regjax.records.tuning import merit
from regjax.running.fit_record import fit_record
from regjax.running.history import Detail, held_out_losses, make_history
from regjax.running.shared import SharedWork
from regjax.training.devices import Devices, computing_on
from regjax.training.method import Method
from regjax.training.starts import lane_starts
from regjax.training.trace import Stop
from regjax.training.train import Run, train
from regjax.verdict.judge import Judge, ScoreScale
from regjax.verdict.outcome import Outcome, TrainedBatch, best_lanes, reported_steps

# Compressed folds train as lanes of one call when there are enough to pay for another compile.
_FEWEST_FOLDS_TOGETHER = 8
# The most runs × folds that train together.
_MOST_LANES_TOGETHER = 256

# The problem on one split of the rows, prepared for training, and its judge.
Stage = tuple[Prepared, Judge]


@dataclass(frozen=True)
class Batch:
    """The runs of a batch, and all that they share."""

    runs: Sequence[Settings]
    positions: Sequence[int]  # of the runs in their plan
    shared: SharedWork
    method: Method
    size: int  # the length that the parameter vector is padded to
    devices: Devices
    detail: Detail


def _runs_on(batch: Batch, split: int, stage: Stage) -> list[Run]:
    """Return the batch's runs as training takes them, on one split of the rows."""
    prepared, judge = stage
    model, runs = prepared.problem.model, []
    for run in batch.runs:
        first = prepared.start(model.start(run.init))
        searched = batch.shared.further_starts(split, run)
        starts = lane_starts(prepared, first, searched, run.starts, run.seed)
        numbers = {"learning_rate": run.lr, **numeric_settings(run.optimizer)}
        runs.append(Run(prepared, starts, numbers, judge.criterion))
    return runs


def _train(
    batch: Batch, stages: dict[int, Stage], probe_at: Params | None, tick: Callable[[float], None]
) -> TrainedBatch:
    """Train every run on each of these splits, as the lanes of one call.

    The first split's problem and judge stand for them all in the result.
    """
    runs = [run for split, stage in stages.items() for run in _runs_on(batch, split, stage)]
    trace = train(runs, batch.method, batch.devices, probe_at, tick)
    prepared, judge = stages[min(stages)]
    reported = reported_steps(trace, batch.method, judge)
    return TrainedBatch(prepared, batch.method, judge, trace, reported)


def _held_out_losses(
    batch: Batch, trained: TrainedBatch, prepared: Prepared, lanes: Indices, split: int
) -> list[float]:
    """Return the loss of each of these lanes on a split's held-out rows; NaN if it blew up."""
    data = batch.shared.whole.data.subset(batch.shared.splits[split].held_out)
    has_blown_up = (trained.trace.stop == Stop.BLOWN_UP) & ~trained.reported.is_best
    curves = (prepared.curve(trained.reported.params[lane]) for lane in lanes)
    return [
        np.nan if has_blown_up[lane] else trained.judge.loss_on(curve(data.x), data)
        for lane, curve in zip(lanes, curves)
    ]


def _fold_losses(batch: Batch, is_compressed: bool, tick: Callable[[float], None]) -> Floats:
    """Train on each fold, and return the held-out losses in an array of (folds, runs).

    Split 0 is the main fit, so the folds are the splits from 1 onward.
    """
    shared, method, split_count = batch.shared, batch.method, len(batch.shared.splits)
    together = min(split_count - 1, shared.folds_that_fit, _MOST_LANES_TOGETHER // len(batch.runs))
    if not is_compressed or method.batch_size or together < _FEWEST_FOLDS_TOGETHER:
        together = 1
    losses = []
    for first in range(1, split_count, together):
        splits = range(first, min(first + together, split_count))
        stages = {split: shared.stage(split, method, batch.size) for split in splits}

        def tick_folds(done: float, splits: range = splits) -> None:
            tick((splits.start + done * len(splits)) / split_count)

        trained = _train(batch, stages, None, tick_folds)
        lanes = best_lanes(trained.reported, trained.judge, method.starts).reshape(len(stages), -1)
        for (split, (prepared, _)), own_lanes in zip(stages.items(), lanes):
            losses.append(_held_out_losses(batch, trained, prepared, own_lanes, split))
    return np.reshape(losses, (-1, len(batch.runs)))


def _held_out(
    batch: Batch, trained: TrainedBatch, outcomes: list[Outcome], tick: Callable[[float], None]
) -> tuple[list[HeldOut], list[str]]:
    """Return each run's losses on rows that it did not train on, and notes about them."""
    splits, problem, notes = batch.shared.splits, trained.prepared.problem, []
    if splits.is_ordered and (len(splits.test) or splits.folds):
        notes.append("split=ordered: held-out rows come after all those that were fitted to.")
    if splits.unscored:
        rows = listed(np.sort(batch.shared.whole.data.rows[splits.unscored] + 1), 8)
        notes.append(
            f"Never held out, since no other training row has their level: data rows {rows}."
        )

    def left_out(optimum: Optimum) -> Estimate | None:
        # Leaving out a row between its neighbours says nothing of the rows to come.
        if splits.is_ordered or not optimum.influence:
            return None
        loss = analytic_form(problem.loss)
        return Estimate(*leave_one_out(loss, optimum.residuals, optimum.influence, problem.weights))

    optima = {id(each.measurement.optimum): each.measurement.optimum for each in outcomes}
    of_optimum = {key: HeldOut(loo=left_out(optimum)) for key, optimum in optima.items()}
    held_out = [of_optimum[id(each.measurement.optimum)] for each in outcomes]
    if len(splits.test):
        lanes = np.array([outcome.lane for outcome in outcomes])
        losses = _held_out_losses(batch, trained, trained.prepared, lanes, 0)
        held_out = [replace(each, test=loss) for each, loss in zip(held_out, losses)]
    if batch.runs[0].folds:
        try:
            by_run = _fold_losses(batch, trained.prepared.is_compressed, tick).T
        except Undetermined as error:
            notes.append(f"No cv_loss, since a fold's rows do not determine the model. {error}")
            by_run = np.full((len(outcomes), len(splits.folds)), np.nan)
        weights = batch.shared.whole.weights
        of_folds = None if weights is None else np.array([weights[f].mean() for f in splits.folds])
        estimates = (Estimate(*mean_and_error(losses, of_folds)) for losses in by_run)
        held_out = [replace(each, cv=estimate) for each, estimate in zip(held_out, estimates)]
    return held_out, notes


def _historian(batch: Batch, trained: TrainedBatch) -> Callable[[Settings, Outcome, bool], History]:
    """Return a function that makes a run's history, either whole or thinned."""
    test, on_test_rows = batch.shared.splits.test, None
    if len(test):
        rows = batch.shared.whole.data.subset(test)
        on_test_rows = held_out_losses(trained.prepared, trained.judge, rows)

    def history(run: Settings, outcome: Outcome, is_whole: bool) -> History:
        course, optimum = trained.course(outcome), outcome.measurement.optimum
        if not is_whole:  # so that the test rows are not scored at steps that are then dropped
            course = course.at(thinned_steps(course.steps))
        scale, schedule = ScoreScale(optimum.loss, optimum.unit), batch.method.schedule
        found = make_history(course, scale, trained.prepared, run.lr, schedule, on_test_rows)
        return found if is_whole else found.thinned()

    return history


def _merit(run: Trained) -> tuple[float, ...]:
    steps = run.verdict.steps if run.converged_at is None else run.converged_at
    return merit(run.verdict.status, steps, run.verdict.gap)


def _results(batch: Batch, tick: Callable[[float], None]) -> list[RunResult]:
    """Train and judge the batch. Only its best run gets a full record."""
    shared, trace_share = batch.shared, 1 / len(batch.shared.splits)
    prepared, judge = shared.stage(0, batch.method, batch.size)
    trained = _train(
        batch, {0: (prepared, judge)}, judge.probe_point(), lambda done: tick(done * trace_share)
    )
    outcomes = trained.outcomes(batch.runs)
    held_out, notes = _held_out(batch, trained, outcomes, tick)

    trace, lanes = trained.trace, [outcome.lane for outcome in outcomes]
    coefficients, step_seconds = (
        prepared.coefficients(trained.reported.params[lanes]),
        trace.step_seconds,
    )
    runs = [
        Trained(
            verdict=outcome.verdict,
            coefficients=tuple(values),
            exact_loss=outcome.measurement.optimum.loss,
            converged_at=trained.converged_at(outcome),
            held_out=scores,
            hold=trained.hold(outcome.lane),
            symptoms=outcome.symptoms,
            step_seconds=step_seconds,
            compile_seconds=trace.compile_seconds,
            penalty=prepared.penalty_at(trained.reported.params[outcome.lane]),
        )
        for outcome, values, scores in zip(outcomes, coefficients.tolist(), held_out)
    ]
    # The batch's best run may be the best of all, so it gets its history and its full record.
    best = min(range(len(runs)), key=lambda index: _merit(runs[index]))
    record = fit_record(batch.runs[best], shared, trained, outcomes[best], runs[best], notes)
    runs[best] = replace(runs[best], record=record)
    history = _historian(batch, trained)
    for index in [best] if batch.detail is Detail.NONE else range(len(runs)):
        is_whole = index == best or batch.detail is Detail.FULL
        own = history(batch.runs[index], outcomes[index], is_whole)
        runs[index] = replace(runs[index], history=own)

    terms, checksum = len(prepared.problem.model.names), prepared.problem.data.checksum
    return [
        RunResult(position, terms, checksum, run) for position, run in zip(batch.positions, runs)
    ]


def train_batch(batch: Batch, tick: Callable[[float], None]) -> list[RunResult]:
    """Return a result for each run, which is `undetermined` if the data cannot fix the model.

    `tick` is told what share of the work is done.
    """
    try:
        with computing_on(batch.devices.light), passes_over(batch.shared.whole.data.x.size):
            return _results(batch, tick)
    except Undetermined as error:
        terms = len(batch.shared.whole.model.names)
        return [RunResult(position, terms, 0, None, str(error)) for position in batch.positions]
