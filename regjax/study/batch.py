"""Trains one batch of runs and gives each its row: the verdict, the losses and the coefficients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regjax.config.settings import Settings
from regjax.core.optimizers import behaviour
from regjax.data.dataset import Dataset
from regjax.data.split import Split, Splits
from regjax.errors import Undetermined, listed
from regjax.exact.inference import leave_one_out, mean_and_error
from regjax.exact.losses import make_loss
from regjax.study.causes import Symptoms, find_cause, stable_rate
from regjax.study.choice import merit
from regjax.study.custom import Custom
from regjax.study.descent import descend
from regjax.study.engine import Devices
from regjax.study.gradient import GradientCheck
from regjax.study.problem import Judgement, Problem
from regjax.study.record import make_record
from regjax.study.tracker import State, Tracker

Row = dict[str, Any]


def _threshold(run: Settings, found: Judgement) -> float:
    return found.threshold if run.tol in ("auto", 0) else float(run.tol)


class Outcome:
    """The runs of a batch after training, each with the state that it reports."""

    def __init__(
        self,
        problem: Problem,
        runs: list[Settings],
        optimizer: Any,
        tracker: Tracker,
        gradient_check: GradientCheck,
    ) -> None:
        self.problem, self.runs, self.tracker, self.gradient_check = (
            problem,
            runs,
            tracker,
            gradient_check,
        )
        self.optimizer, run = optimizer, runs[0]
        self.threshold = problem.converged_gap(run)
        # A kinked loss does not fall at each step, and Adam can leave an optimum that it has reached.
        self.keeps_best = run.schedule.name == "auto" and not run.smooth
        reached = (tracker.best.score <= self.threshold) & (run.tol == "auto")
        if isinstance(
            problem, Custom
        ):  # its scores are rounding near the optimum, so the last step stands unless it has left again
            reached &= tracker.last.score > tracker.best.score + problem.score_rounding
        self.use_best = reached | (self.keeps_best & ~tracker.blown)
        self.scores = np.where(self.use_best, tracker.best.score, tracker.last.score)
        self.params = np.where(self.use_best[:, None], tracker.best.params, tracker.last.params)
        # Of a run's several starts, the one with the least loss stands for it.
        self.lanes = run.starts * np.arange(len(runs))
        if isinstance(problem, Custom):
            each = zip(np.split(self.params, len(runs)), np.split(self.scores, len(runs)))
            self.lanes += [problem.nearest_best(*starts) for starts in each]

    def end(self, lane: int, status: str) -> State:
        return (
            self.tracker.best
            if self.use_best[lane] and status == "converged" and self.runs[0].tol != 0
            else self.tracker.last
        )

    def status(self, run: Settings, lane: int, found: Judgement) -> str:
        tracker, score = self.tracker, self.scores[lane]
        if found.gap <= _threshold(run, found) and found.exact.confirmed:
            return "converged"
        start, best, halfway = (
            max(tracker.start[lane], 1.0),
            tracker.best.score[lane],
            tracker.halfway[lane],
        )
        rising, curvature = score >= tracker.worst[lane] and score > best, self.problem.curvature
        limit = curvature and stable_rate(behaviour(self.optimizer, run.optimizer), curvature)
        unstable = (
            limit
            and run.lr > limit
            and score > best
            and not run.batch_size
            and run.schedule.name in ("auto", "constant")
        )
        if (
            tracker.blown[lane]
            or not score < 1e6 * start
            or (rising and score > 2 * start)
            or unstable
        ):
            return "diverged"
        if (
            tracker.last.step[lane] < run.budget(self.problem.count)
            or found.exact.weak
            or tracker.is_noisy(lane)
        ):
            return "stalled"
        if tracker.last.step[lane] == 0:
            return "unfinished"
        falling = score <= best < halfway * (1 - 1e-13) or best < halfway / 2
        return "unfinished" if falling and found.gap > 1e-28 else "stalled"

    def symptoms(self, run: Settings, lane: int, status: str, found: Judgement) -> Symptoms:
        problem, exact = self.problem, found.exact
        start_gap = (
            self.tracker.start[lane] * problem.unit + (problem.base_loss - exact.loss)
        ) / found.unit
        steps, noisy = run.budget(problem.count), self.tracker.is_noisy(lane)
        return Symptoms(
            status,
            found.gap,
            float(start_gap),
            steps,
            noisy,
            problem.curvature,
            exact.weak,
            exact.confirmed,
        )

    def held_out_loss(self, index: int, found: Judgement, x: np.ndarray, y: np.ndarray) -> float:
        lane = self.lanes[index]
        if self.tracker.blown[lane] and not self.use_best[lane]:
            return np.nan
        return self.problem.user_loss(self.problem.curve(self.params[lane], found.exact)(x), y)

    def judge(self) -> list[Judgement]:
        return self.problem.judge(self.params[self.lanes], self.scores[self.lanes])

    def history(self, index: int, row: Row, unit: float) -> dict[str, np.ndarray]:
        problem, lane = self.problem, self.lanes[index]
        steps, scores, params = self.tracker.history(lane, self.end(lane, row["status"]))
        gaps = np.maximum(scores + (problem.base_loss - row["exact_loss"]) / problem.unit, 0) * (
            problem.unit / unit
        )
        gaps[steps == row.get("reported_step", steps[-1])] = row["gap"]
        return {
            "step": steps,
            "loss": row["exact_loss"] + gaps * unit,
            "gap": gaps,
            "coefficients": problem.coefficients(params),
        }


def _rows(outcome: Outcome, judgements: list[Judgement]) -> list[Row]:
    problem, tracker, first = outcome.problem, outcome.tracker, outcome.runs[0]
    gradient_error, gradient_agrees = outcome.gradient_check
    shared: Row = {"gradient_error": gradient_error, "compile_seconds": tracker.compile_seconds}
    shared["step_seconds"] = tracker.seconds / (tracker.last.step + 1).sum()
    coefficients, rows = problem.coefficients(outcome.params[outcome.lanes]).tolist(), []
    left_out: dict[int, Row] = {}
    for run, lane, found, values in zip(
        outcome.runs, outcome.lanes.tolist(), judgements, coefficients
    ):
        status, exact = outcome.status(run, lane, found), found.exact
        row: Row = shared | {
            "status": status,
            "steps_taken": int(outcome.end(lane, status).step[lane]),
            "final_loss": found.loss,
            "exact_loss": exact.loss,
            "gap": found.gap,
            "threshold": _threshold(run, found),
            "coefficients": values,
            "cause": None,
            "failed_checks": ["gradient"] * (not gradient_agrees)
            + ["optimum"] * (not found.consistent),
            "reached": int(tracker.first_hit[lane]),
        }
        if status != "converged":
            row["symptoms"] = outcome.symptoms(run, lane, status, found)
            row["cause"] = find_cause(
                run, behaviour(outcome.optimizer, run.optimizer), row["symptoms"]
            )
        if outcome.use_best[lane] and tracker.best.step[lane] != row["steps_taken"]:
            row["reported_step"] = int(tracker.best.step[lane])
        if exact.influence and id(exact) not in left_out:
            loo = leave_one_out(make_loss(first.loss.name), exact.residuals, exact.influence)
            left_out[id(exact)] = dict(zip(("loo_loss", "loo_se"), loo))
        if run.target:
            hit, settled = int(tracker.first_hit[lane]), int(tracker.settled[lane])
            row |= {
                "first_hit": hit if hit >= 0 else None,
                "settled_step": settled if settled >= 0 else None,
            }
            row["evaluations"] = int(tracker.evaluations[lane]) if settled >= 0 else None
        rows.append(row | left_out.get(id(exact), {}))
    return rows


def train_batch(
    runs: list[Settings],
    data: Dataset,
    splits: Splits,
    problem_for: Callable[[int], Problem],
    optimizer: Any,
    devices: Devices,
    all_histories: bool,
    tick: Callable[[float], None],
) -> list[Row]:
    """The batch's best run also gets its history and its full record, since it may be the best of all."""

    def train(index: int) -> Outcome:
        problem = problem_for(index)
        trained = descend(
            problem, runs, optimizer, devices, lambda done: tick((index + done) / len(splits))
        )
        return Outcome(problem, runs, optimizer, *trained)

    def held_out(outcome: Outcome, judgements: list[Judgement], split: Split) -> list[float]:
        x, y = data.take(split.held_out)
        return [outcome.held_out_loss(i, found, x, y) for i, found in enumerate(judgements)]

    outcome, notes = train(0), []
    problem, judgements = outcome.problem, outcome.judge()
    rows = _rows(outcome, judgements)
    if len(splits.test):
        for row, loss in zip(rows, held_out(outcome, judgements, splits[0])):
            row["test_loss"] = loss
    if splits.unscored:
        named = listed(np.sort(data.rows[splits.unscored] + 1), 8)
        notes.append(
            f"Never held out, since no other training row has their level: data rows {named}."
        )
    if runs[0].folds:
        try:
            folds = [
                held_out(fold := train(i), fold.judge(), splits[i]) for i in range(1, len(splits))
            ]
        except Undetermined as error:
            notes.append(f"No cv_loss, since a fold's rows do not determine the model. {error}")
            folds = []
        for row, losses in zip(rows, np.transpose(folds or [[np.nan] * len(rows)])):
            row["cv_loss"], row["cv_se"] = mean_and_error(losses)

    best = min(range(len(rows)), key=lambda index: merit(rows[index]))
    for index in range(len(rows)) if all_histories else [best]:
        rows[index]["history"] = outcome.history(index, rows[index], judgements[index].unit)
    if isinstance(problem, Custom) and runs[0].starts > 1:
        lanes = slice(best * runs[0].starts, (best + 1) * runs[0].starts)
        rows[best]["optima"] = problem.optima(outcome.params[lanes], outcome.scores[lanes])
    params = outcome.params[outcome.lanes[best]]
    rows[best]["record"] = make_record(
        runs[best], problem, data, splits[0], rows[best], params, judgements[best].exact
    )
    rows[best]["record"]["notes"] += notes
    rows[best].pop("optima", None)
    return rows
