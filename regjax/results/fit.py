"""`Fit`, the result of one run, which can predict, draw and save itself."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from regjax.config.groups import plain
from regjax.config.kinds import whole
from regjax.config.options import checked
from regjax.data.dataset import Dataset
from regjax.data.split import Split
from regjax.errors import InputError
from regjax.exact.linear.leverage import held_out
from regjax.exact.losses import ExactLoss
from regjax.models.names import distinct
from regjax.numerics.arrays import Inputs, Params, PerRow
from regjax.records.fit import FitRecord, History
from regjax.report.fit_text import fit_blocks
from regjax.report.layout import Block
from regjax.results import answers
from regjax.results.animation import Animation
from regjax.results.answers import Answer, Asking
from regjax.results.base import Plots, Result, frame
from regjax.results.errors import coefficient_root, level_of
from regjax.results.formats.csv_file import Cells, NamedCells, write_csv
from regjax.results.formats.fit import fit_to_json, reference_to_json
from regjax.results.formats.json_file import Json
from regjax.results.history import history_columns
from regjax.results.points import encode, match_columns, named_table, read_measured, row_labels
from regjax.results.prediction import (
    finite_or_nan,
    interval_at,
    interval_kind,
)
from regjax.status import Status

if TYPE_CHECKING:
    import pandas as pd

    from regjax.report.figures.ground import CostLandscape
    from regjax.report.figures.scene import Scene
    from regjax.report.figures.style import Drawings


@dataclass(frozen=True)
class TrainingRows:
    """What a run was trained on. Diagnostics and some figures need it, and it is never saved."""

    data: Dataset
    split: Split
    loss: ExactLoss | None  # in the reference's form; None for a user's own


def _warn(answer: Answer) -> None:
    for sentence in answer.warnings:
        warnings.warn(sentence, stacklevel=3)


class Fit(Result):
    """A trained model beside the exact answer.

    Its attributes hold what result.json does, so a single number that is not finite is None.
    """

    file = "result.json"
    title = "regjax fit"
    typed: FitRecord

    def __init__(
        self, record: FitRecord, history: History, training: TrainingRows | None = None
    ) -> None:
        self.typed = record
        self.coefficients: Params = finite_or_nan(record.coefficients)
        self._history = history
        self._training = training

    @property
    def status(self) -> Status:
        """The outcome: converged, unfinished, stalled or diverged."""
        return self.typed.verdict.status

    @property
    def is_trusted(self) -> bool:
        return self.status is not Status.DIVERGED and not self.typed.verdict.failed_checks

    @property
    def steps(self) -> int:
        """The steps taken."""
        return self.typed.verdict.steps

    @property
    def loss(self) -> float | None:
        """The trained loss, in the user's units."""
        return plain(self.typed.verdict.loss)

    @property
    def gap(self) -> float | None:
        """The distance from the optimum: (loss - exact loss) / the best constant's loss."""
        return plain(self.typed.verdict.gap)

    @property
    def advice(self) -> list[str]:
        """Sentences on why the run failed."""
        return list(self.typed.verdict.advice)

    @property
    def remedy(self) -> Json:
        """The options to change so that it converges."""
        return plain(self.typed.verdict.remedy)

    @property
    def gradient_error(self) -> float | None:
        """How far jax.grad is from an independent derivative."""
        return plain(self.typed.verdict.gradient_error)

    @property
    def failed_checks(self) -> list[str]:
        """Empty unless the gradient check or the optimum check failed."""
        return [str(check) for check in self.typed.verdict.failed_checks]

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients."""
        return list(self.typed.terms)

    @property
    def params(self) -> dict[str, float]:
        """The trained coefficients by name, and then any that were fixed."""
        trained = dict(zip(distinct(self.terms), self.coefficients.tolist()))
        return trained | self.typed.model.curve.fixed

    @property
    def metrics(self) -> Json:
        """MSE, MAE and R² on the training and the test rows."""
        return self.record["metrics"]

    @property
    def rows(self) -> dict[str, int]:
        """How many rows were read, left out and used."""
        return plain(self.typed.rows)

    @property
    def optima(self) -> list[Json] | None:
        """The distinct local optima, if several `starts` or the search found any."""
        return plain(self.typed.optima)

    @cached_property
    def exact(self) -> SimpleNamespace:
        """The optimum and its uncertainty, under the keys of result.json's `exact`."""
        values = {
            key: np.array(value, float) if isinstance(value, list) else value
            for key, value in reference_to_json(self.typed.reference).items()
        }
        return SimpleNamespace(**values)

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each step, thinned after step 1,024."""
        return frame(dict(history_columns(self._history, self.terms)))

    @property
    def predictions(self) -> "pd.DataFrame | None":
        """The predictions that `at` asked for."""
        asked = (each for each in self._answers if each.file == "predictions.csv")
        return next((frame(dict(each.columns)) for each in asked), None)

    @property
    def covariance(self) -> "pd.DataFrame":
        """The covariance of the exact coefficients, by the kind of errors that the screen shows."""
        root = coefficient_root(self.typed)
        return frame(root @ root.T).set_axis(self.terms).set_axis(self.terms, axis=1)

    def predict(
        self,
        x: object,
        interval: bool | str = False,
        level: float | None = None,
        weights: object = None,
        sigma: object = None,
    ) -> "PerRow | pd.DataFrame":
        """Predict y at x. A table's columns are matched by name, and an array's by position.

        With `interval`, the result is a DataFrame that adds `extrapolated`, and `lower` and `upper`
        where they are valid. They bound a new observation for True or "prediction", and the mean
        for "confidence". The DataFrame has the index of x, if x has one. A weighted fit may be
        told the `weights` or the `sigma` of the new observations; otherwise it reads them from a
        table that has the columns which it took them from.
        """
        inputs = self.typed.model.inputs
        columns = match_columns(inputs, x)
        asking = self._asking(interval, level, weights, sigma)
        asking = asking.for_table(self.typed, named_table(inputs, x), columns, self._reading)
        answer = answers.predicted(self.typed, encode(inputs, columns, self._reading), asking)
        _warn(answer)
        if asking.kind is None:
            return np.asarray(dict(answer.columns)["prediction"], float)
        table = frame(dict(answer.columns))
        labels = row_labels(inputs, x)
        return table if labels is None else table.set_axis(labels)

    def derive(self, formulas: str | Sequence[str], level: float | None = None) -> "pd.DataFrame":
        """Estimate functions of the coefficients, such as "Vmax/Km".

        The table has a row for each formula, with its `value`, `stderr`, `lower` and `upper`.
        """
        texts = checked("derive", formulas)
        answer = answers.derived(self.typed, texts, level_of(self.typed, level))
        _warn(answer)
        return frame(dict(answer.columns)).set_index("formula")

    def invert(
        self,
        y: object,
        interval: str = "prediction",
        level: float | None = None,
        repeats: int = 1,
        weights: object = None,
        sigma: object = None,
    ) -> "pd.DataFrame":
        """Find the x that gives each measured y, with its `value`, `stderr`, `lower` and `upper`.

        A y with several `solutions` has a row for each, and one with none has NaN. Each y is the
        mean of `repeats` measurements; with `interval="confidence"` it is taken as exact.
        """
        asking = self._asking(interval or "prediction", level, weights, sigma)
        measured = read_measured(self.typed.model.target, y)
        index = row_labels([self.typed.model.target], y)
        labelled = [("", np.asarray(range(len(measured)) if index is None else index))]
        count = checked("repeats", repeats, whole(1, 10**9))
        answer = answers.inverted(self.typed, measured, asking, count, labelled)
        _warn(answer)
        (_, labels), *columns = answer.columns
        return frame(dict(columns)).set_axis(labels)

    def diagnostics(self) -> "pd.DataFrame":
        """List each training row's residual, leverage and Cook's distance under the exact fit."""
        return frame(self._diagnostics())

    def animate(self) -> Animation:
        """Make a GIF of the fit settling on the data, beside its path on the cost."""
        from regjax.report.figures.animation import descent_gif

        scene = self._scene()
        if not len(self._history.step):
            raise InputError("An animation needs the run's history, which a group does not keep.")
        if scene is None:
            raise InputError("An animation needs the training rows, which a loaded run lacks.")
        return Animation(descent_gif(self.typed, self._history, scene))

    def _encode(self, points: object) -> tuple[list[NamedCells], Inputs]:
        """Return the points as they were given, and as the model takes them."""
        inputs = self.typed.model.inputs
        columns = match_columns(inputs, points)
        given = [(column.name, column.cells) for column in columns]
        return given, encode(inputs, columns, self._reading)

    def _asking(self, interval: object, level: object, weights: object, sigma: object) -> Asking:
        given = answers.new_weights(self.typed, weights, sigma)
        return Asking(interval_kind(interval), level_of(self.typed, level), given)

    @cached_property
    def _answers(self) -> list[Answer]:
        """The answers to the options `derive`, `covariance`, `at` and `invert`."""
        record, settings = self.typed, self.typed.settings
        asking = self._asking(
            settings.get("interval", "prediction"), settings.get("level"), None, None
        )
        found = answers.of_coefficients(record, settings, asking.level)
        if not record.model.curve.can_predict:
            return found
        if at := settings.get("at"):
            given, encoded = self._encode(at)
            found.append(answers.predicted(record, encoded, asking, given))
        if measured := settings.get("invert"):
            y = read_measured(record.model.target, measured)
            found.append(answers.inverted(record, y, asking))
        return found

    def _diagnostics(self) -> dict[str, Cells]:
        if self._training is None:
            raise InputError("Diagnostics need the training rows, which a loaded run lacks.")
        data = self._training.data
        rows = self._training.split.train
        x, y = data.take(rows)
        curve = self.typed.model.curve.exact_curve()
        fitted = curve(x)
        residuals = y - fitted
        columns: dict[str, Cells] = {"row": data.rows[rows] + 1, "actual": y, "fitted": fitted}
        if self.typed.predicts_y:
            columns["residual"] = residuals
        if curve.root is None:
            return columns
        weights = 1.0
        if data.weights is not None and data.weighting:
            columns["weight"] = data.weights[rows] * data.weighting.unit
            weights = data.weights[rows] / data.weights[rows].mean()
        leverage = weights * curve.leverage(x)
        columns["leverage"] = leverage
        uncertainty = self.typed.reference.uncertainty
        if uncertainty and 0 < uncertainty.sigma < np.inf:
            standardized = held_out(residuals * np.sqrt(weights), leverage) / uncertainty.sigma
            columns["cooks_distance"] = standardized**2 * leverage / len(self.terms)
        return columns

    def _to_json(self) -> Json:
        return fit_to_json(self.typed)

    def _blocks(self, full: bool) -> list[Block]:
        return fit_blocks(self.typed, full) + [
            block for each in self._answers for block in each.blocks
        ]

    def _landscape(self) -> "CostLandscape | None":
        from regjax.results.landscape import landscape

        training = self._training
        if training is None or training.loss is None:
            return None
        rows = training.data.subset(training.split.train)
        return landscape(self.typed, training.loss, rows.x, rows.y, rows.weights)

    def _scene(self) -> "Scene | None":
        """Gather what the figures need of the training rows, which a loaded fit does not have."""
        from regjax.report.figures.scene import Scene

        if self._training is None:
            return None
        data = self._training.data
        at = self.typed.settings.get("at")
        return Scene(
            data=data,
            split=self._training.split,
            interval=partial(interval_at, self.typed),
            at=self._encode(at)[1] if at else data.x[:0],
            landscape=self._landscape(),
        )

    def _drawings(self) -> "Drawings":
        from regjax.report.figures.fit import drawings

        return drawings(self.typed, self._history, self._scene())

    def _animations(self) -> Iterator[tuple[str, bytes]]:
        if self.typed.settings.get("animate") and self._training:
            yield "descent.gif", self.animate().gif

    def _write_tables(self, folder: Path, plots: Plots) -> None:
        write_csv(folder / "history.csv", history_columns(self._history, self.terms))
        for answer in self._answers:
            if answer.columns:
                write_csv(folder / answer.file, answer.columns)
        if self.typed.settings.get("diagnostics") and self._training:
            write_csv(folder / "diagnostics.csv", self._diagnostics().items())
