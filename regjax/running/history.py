"""Turns what training recorded into a run's `History`, in the user's units."""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from regjax.core.schedules import Schedule
from regjax.data.dataset import Dataset
from regjax.models.curve import Curve
from regjax.numerics.arrays import Path, PerStep
from regjax.numerics.blocks import slices, triangle
from regjax.prepare.prepared import Prepared
from regjax.records.fit import History
from regjax.records.runs import MOST_HISTORIES
from regjax.training.trace import Course
from regjax.verdict.judge import Judge, ScoreScale

HeldOutLosses = Callable[[Path], PerStep]  # from each step's parameters to its test loss

_MOST_FULL_HISTORIES = 24  # a plan with more runs than this thins their histories


class Detail(Enum):
    """How much of its history each run of a plan keeps. The best of a batch always keeps all."""

    FULL = auto()
    THINNED = auto()  # a few steps in each doubling, and no coefficients
    NONE = auto()


def detail_for(runs: int) -> Detail:
    if runs <= _MOST_FULL_HISTORIES:
        return Detail.FULL
    return Detail.THINNED if runs <= MOST_HISTORIES else Detail.NONE


def _squared_losses(prepared: Prepared, rows: Dataset) -> HeldOutLosses:
    """Make the function for a squared loss, which replaces the test rows with their R factor.

    A step on compressed data never reads the training rows, so scoring it must not read all the
    test rows either.
    """
    assert prepared.coordinates
    coordinates, count = prepared.coordinates, len(rows.y)
    roots = np.ones(count) if rows.weights is None else np.sqrt(rows.weights / rows.weights.mean())

    def block(part: slice) -> Path:
        features = coordinates.features(rows.x[part])
        return np.vstack([features, rows.y[part] - coordinates.offset]) * roots[part]

    r = triangle(lambda: map(block, slices(count, len(coordinates.mix) + 1)))

    def losses(path: Path) -> PerStep:
        residuals = prepared.unpadded(path) @ r[:, :-1].T - r[:, -1]
        return prepared.problem.loss.multiple * np.sum(residuals**2, axis=1) / count

    return losses


def held_out_losses(prepared: Prepared, judge: Judge, rows: Dataset) -> HeldOutLosses:
    """Make the function that gives the loss on these test rows at each step of a run."""
    if prepared.is_compressed:
        return _squared_losses(prepared, rows)

    def losses(path: Path) -> PerStep:
        curves: list[Curve] = [prepared.curve(params) for params in path]
        return np.array([judge.loss_on(each, rows) for each in Curve.of_all(curves, rows.x)])

    return losses


def make_history(
    course: Course,
    scale: ScoreScale,
    prepared: Prepared,
    lr: float,
    schedule: Schedule,
    on_test_rows: HeldOutLosses | None = None,
) -> History:
    """Convert a run's recorded course to a history. Its scores must be gaps on this `scale`."""
    gaps = np.maximum(course.scores, 0)
    return History(
        step=course.steps,
        loss=scale.loss(gaps),
        gap=gaps,
        coefficients=prepared.coefficients(course.params),
        rate=lr * schedule.at(course.steps),
        gradient_norm=course.gradient_norms,
        test_loss=on_test_rows(course.params) if on_test_rows else None,
    )
