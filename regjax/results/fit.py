"""The result of one run."""

import csv
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from regjax.config.settings import source
from regjax.data.dataset import Dataset
from regjax.data.split import Split
from regjax.errors import InputError
from regjax.exact.squares import held_out
from regjax.models.functions import distinct
from regjax.report.fit_text import fit_blocks
from regjax.report.layout import Block
from regjax.results import files
from regjax.results.base import Result, frame
from regjax.results.prediction import (
    Predictor,
    beside_inputs,
    encode,
    interval_kind,
    match_columns,
    row_labels,
)


def _field(key: str, doc: str) -> Any:
    return property(lambda self: self.record.get(key), doc=doc)


class Fit(Result):
    """A trained model beside the exact answer. `record` holds all that result.json does."""

    file, title = "result.json", "regjax fit"
    status = _field("status", "converged, unfinished, stalled or diverged")
    steps = _field("steps", "The steps taken.")
    loss = _field("loss", "The trained loss, in the user's units.")
    gap = _field("gap", "(loss - exact loss) / the loss of the best constant.")
    terms = _field("terms", "The names of the coefficients.")
    metrics = _field("metrics", "MSE, MAE and R² on the training and the test rows.")
    rows = _field("rows", "How many rows were read, left out and used.")
    advice = _field("advice", "Sentences on why the run failed.")
    remedy = _field("remedy", "The options to change so that it converges.")
    gradient_error = _field("gradient_error", "How far jax.grad is from an independent derivative.")
    failed_checks = _field(
        "failed_checks", "Empty unless the gradient check or the optimum check failed."
    )
    optima = _field("optima", "With `starts`: the distinct local optima.")

    def __init__(
        self,
        record: dict[str, Any],
        history: dict[str, Any],
        function: Callable[..., Any] | None = None,
        training: tuple[Dataset, Split] | None = None,
    ) -> None:
        self.record, self._training = record, training
        self._history = {
            key: np.array(values, int if key == "step" else float)
            for key, values in history.items()
        }
        self.predictor = Predictor(record, function)
        self.coefficients = np.array(record["coefficients"], float)
        lists = {
            key: np.array(value, float)
            for key, value in record["exact"].items()
            if isinstance(value, list)
        }
        self.exact = SimpleNamespace(**record["exact"] | lists)

    @property
    def params(self) -> dict[str, float]:
        """The trained coefficients by name."""
        return dict(zip(distinct(self.terms), self.coefficients.tolist()))

    def _history_columns(self) -> list[tuple[str, np.ndarray]]:
        fixed = {key: self._history[key] for key in ("step", "loss", "gap")}
        names = distinct([f"{term} coefficient" if term in fixed else term for term in self.terms])
        return [*fixed.items(), *zip(names, self._history["coefficients"].T)]

    @property
    def history(self) -> Any:
        """A DataFrame of the step, the loss, the gap and the coefficients, thinned after step 1,024."""
        return frame(dict(self._history_columns()))

    def _encode(self, x: Any) -> tuple[list[tuple[str, Any]], np.ndarray]:
        columns = match_columns(self.predictor.inputs, x)
        reading = source({"data.dayfirst": self.record["settings"]["data.dayfirst"]})
        return [(column.name, column.cells) for column in columns], encode(
            self.predictor.inputs, columns, reading
        )

    def predict(self, x: Any, interval: bool | str = False) -> Any:
        """Predictions in y's units. A table's columns are matched by name, an array's by position.

        With `interval`, a DataFrame that adds `extrapolated`, and `lower` and `upper` where they are valid.
        They bound 95% of new observations for True or "prediction", and the mean for "confidence".
        The DataFrame has the index of x, if x has one.
        """
        kind = interval_kind(interval)
        found = self.predictor.predict(self._encode(x)[1], kind)
        for sentence in self.predictor.warnings(found):
            warnings.warn(sentence, stacklevel=2)
        if kind is None:
            return found["prediction"]
        labels = row_labels(self.predictor.inputs, x)
        return frame(found) if labels is None else frame(found).set_axis(labels)

    def _at(self) -> tuple[list[tuple[str, Any]], dict[str, np.ndarray]] | None:
        if not self.record["settings"].get("at") or not (
            self.predictor.curve.basis or self.predictor.curve.function
        ):
            return None
        inputs, x = self._encode(self.record["settings"]["at"])
        return inputs, self.predictor.predict(x)

    @property
    def predictions(self) -> Any:
        """A DataFrame of the predictions that `at` asked for."""
        return (found := self._at()) and frame(dict(beside_inputs(*found)))

    def _diagnostics(self) -> dict[str, np.ndarray]:
        if not self._training:
            raise InputError("Diagnostics need the training rows, which a loaded run lacks.")
        data, split = self._training
        (x, y), curve = data.take(split.train), self.predictor.curve.exact_curve()
        fitted = curve(x)
        found = {
            "row": data.rows[split.train] + 1,
            "actual": y,
            "fitted": fitted,
            "residual": y - fitted,
        }
        if curve.root is not None:
            found["leverage"] = leverage = curve.leverage(x)
            if self.record["exact"].get("sigma"):
                found["cooks_distance"] = (
                    (held_out(y - fitted, leverage) / self.exact.sigma) ** 2
                    * leverage
                    / len(self.terms)
                )
        return found

    def diagnostics(self) -> Any:
        """A DataFrame of each training row's residual, leverage and Cook's distance under the exact fit."""
        return frame(self._diagnostics())

    def _blocks(self, full: bool) -> list[Block]:
        return fit_blocks(self.record, full) + (
            self.predictor.blocks(*found) if (found := self._at()) else []
        )

    def _landscape(self) -> Any:
        from regjax.results.landscape import landscape

        if not self._training:
            return None
        data, split = self._training
        return landscape(self.record, self.predictor.curve, *data.take(split.train))

    def _drawings(self) -> Any:
        from regjax.report.figures.fit import Scene, drawings

        scene, at = None, self.record["settings"].get("at")
        if self._training:
            points = self._encode(at)[1] if at else self._training[0].x[:0]
            scene = Scene(*self._training, self.predictor, points, self._landscape())
        return drawings(self.record, self._history, scene)

    def _write_tables(self, folder: Path, plots: bool) -> None:
        files.write_csv(folder / "history.csv", self._history_columns())
        if found := self._at():
            files.write_csv(folder / "predictions.csv", beside_inputs(*found))
        if self.record["settings"].get("diagnostics") and self._training:
            files.write_csv(folder / "diagnostics.csv", self._diagnostics().items())

    @classmethod
    def load(
        cls, folder: Path, function: Callable[..., Any] | None, with_history: bool = True
    ) -> "Fit":
        record, path = files.read_record(folder / cls.file), folder / "history.csv"
        table = np.empty((0, 3))
        if with_history and path.exists():
            try:
                with path.open(encoding="utf-8", newline="") as file:
                    table = np.array(
                        [[cell or "nan" for cell in row] for row in csv.reader(file)][1:], float
                    )
                table = table.reshape(len(table), 3 + len(record["terms"]))
            except (ValueError, KeyError) as error:
                raise files.damaged(path, error) from None
        history = {
            "step": table[:, 0],
            "loss": table[:, 1],
            "gap": table[:, 2],
            "coefficients": table[:, 3:],
        }
        fit = cls(record, history, function)
        fit.folder = folder
        return fit
