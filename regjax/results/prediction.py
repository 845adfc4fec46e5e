"""Predictions from a run's record alone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from regjax.config.settings import Source
from regjax.data.load import as_columns, is_named, make_table
from regjax.data.table import Column, Table
from regjax.data.variables import Variable
from regjax.errors import InputError, listed
from regjax.models.curve import Curve
from regjax.models.functions import distinct
from regjax.report.layout import Block, Grid, digits_for, number

_LISTED = 100  # a page lists up to this many predictions


def interval_kind(interval: object) -> str | None:
    """The interval that was asked for: "prediction", "confidence" or None."""
    if isinstance(interval, bool | np.bool_):
        return "prediction" if interval else None
    if isinstance(interval, str) and interval in ("prediction", "confidence"):
        return interval
    raise InputError(
        f"interval must be False, True, 'prediction' or 'confidence', not {interval!r}. The level is always 95%."
    )


def _is_one_row(inputs: Sequence[Variable], values: Any) -> bool:
    """Whether the values are a row of a DataFrame, which is a Series just as a column is."""
    return hasattr(values, "iloc") and values.ndim == 1 and len(inputs) > 1


def row_labels(inputs: Sequence[Variable], values: Any) -> Any:
    """The index of the points to predict at, if they came from pandas."""
    if _is_one_row(inputs, values):
        return None if values.name is None else [values.name]
    return values.index if hasattr(values, "iloc") else None


def beside_inputs(
    inputs: Sequence[tuple[str, Any]], found: Mapping[str, np.ndarray]
) -> list[tuple[str, Any]]:
    """The inputs and then the predictions, as columns whose names all differ."""
    names = distinct([f"{name} (input)" if name in found else name for name, _ in inputs])
    return [*zip(names, (values for _, values in inputs)), *found.items()]


def match_columns(inputs: Sequence[Variable], values: Any) -> list[Column]:
    """A table's columns by name, and an array's by position. A flat list is one row if there are several inputs."""
    names = [variable.name for variable in inputs]
    if _is_one_row(inputs, values):
        values = values.to_dict()
    if is_named(values):
        values = (
            {k: [v] if np.ndim(v) == 0 else v for k, v in values.items()}
            if isinstance(values, Mapping)
            else values
        )
        table = make_table(as_columns(values, "x"))
        unnamed = names in (["x"], [f"x{i}" for i in range(len(names))]) and len(
            table.columns
        ) == len(names)
        if not unnamed or {column.name for column in table.columns} == set(names):
            return [table.find(name) for name in names]
        return table.columns
    columns = as_columns(
        [values] if isinstance(values, str) or not hasattr(values, "__len__") else values, "x"
    )
    if len(columns) == 1 and len(columns[0].cells) == len(names) > 1:
        columns = as_columns([list(values)], "x")
    if len(columns) != len(names):
        raise InputError(
            f"Each point needs {len(names)} values ({listed(names)}), in a list of lists."
        )
    return [Column(name, column.cells) for name, column in zip(names, columns)]


def find_columns(inputs: Sequence[Variable], table: Table, source: Source) -> list[Column]:
    if source.x and len(source.x) != len(inputs):
        raise InputError(
            f"data.x must name {len(inputs)} columns, to stand for {listed(v.name for v in inputs)}."
        )
    return [table.find(name) for name in source.x or [variable.name for variable in inputs]]


def encode(inputs: Sequence[Variable], columns: Sequence[Column], source: Source) -> np.ndarray:
    """(rows, model inputs)"""
    found = (variable.read(column, source) for variable, column in zip(inputs, columns))
    return np.concatenate(
        [values if c.joined is None else values[:, c.joined] for c, values in zip(columns, found)]
    ).T


def _with_digits(found: Mapping[str, np.ndarray], key: str) -> list[str]:
    """The first values of a column, with enough digits to tell each interval's ends apart."""
    values = found[key][:_LISTED].tolist()
    if "lower" not in found:
        return [number(value) for value in values]
    ends = zip(found["lower"][:_LISTED].tolist(), found["upper"][:_LISTED].tolist())
    return [
        number(value, digits_for(value, (high - low) / 2, 6))
        for value, (low, high) in zip(values, ends)
    ]


class Predictor:
    def __init__(self, record: Mapping[str, Any], function: Callable[..., Any] | None) -> None:
        model = record["model"]
        self.inputs = [
            Variable(**saved | {"levels": tuple(saved["levels"])}) for saved in model["inputs"]
        ]
        self.target, self.curve = (
            Variable(**model["target"]),
            Curve.from_saved(model["curve"], function),
        )
        self.low, self.high, self.record = np.array(model["low"]), np.array(model["high"]), record

    def interval(
        self, x: np.ndarray, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The exact least-squares fit's 95% prediction or confidence interval, where it has one."""
        exact = self.record["exact"]
        if not exact["stderr"] or self.curve.root is None:
            return None
        variance = self.curve.leverage(x)  # of the fitted mean, in units of the noise's variance
        if kind == "prediction":
            variance = variance + 1
        centre, half = (
            self.curve.exact_curve()(x),
            exact["t95"] * exact["sigma"] * np.sqrt(variance),
        )
        return centre - half, centre + half

    def predict(self, x: np.ndarray, kind: str | None = "prediction") -> dict[str, np.ndarray]:
        if not (self.curve.basis or self.curve.function):
            name = self.record["settings"]["model.function"]
            raise InputError(
                f"This run's model is {name}, which loading never imports. "
                f"Give it again: model.function={name}, or regjax.load(path, model=...)."
            )
        found = {"prediction": self.curve(x)}
        if kind and self.record["status"] == "converged" and (bounds := self.interval(x, kind)):
            found["lower"], found["upper"] = bounds
        return {name: self.target.decode(values) for name, values in found.items()} | {
            "extrapolated": np.asarray(((x < self.low) | (x > self.high)).any(axis=1))
        }

    def warnings(self, found: Mapping[str, np.ndarray]) -> list[str]:
        outside, blank, status = (
            found["extrapolated"].sum(),
            np.isnan(found["prediction"]).sum(),
            self.record["status"],
        )
        said = {
            f"This run had not converged ({status}), so these are not the best fit's predictions.": status
            != "converged",
            f"{outside:,} of {len(found['prediction']):,} points are extrapolated beyond the training range.": outside,
            f"No prediction for {blank:,} of the points: an x is missing, or the model has no value there.": blank,
        }
        return [sentence for sentence, applies in said.items() if applies]

    def blocks(
        self, inputs: Sequence[tuple[str, Any]], found: Mapping[str, np.ndarray]
    ) -> list[Block]:
        names = {
            "prediction": f"predicted {self.target.name}",
            "lower": "95% lower",
            "upper": "95% upper",
        }
        columns = [
            *inputs,
            *((names[key], _with_digits(found, key)) for key in names if key in found),
        ]
        rows = list(zip(*(np.asarray(values[:_LISTED], object).tolist() for _, values in columns)))
        shown = [
            [*row, "extrapolated" * bool(outside)]
            for row, outside in zip(rows, found["extrapolated"])
        ]
        many = len(found["prediction"]) > len(rows)
        notes = {
            f"The first 10 of {len(found['prediction']):,} predictions.": many,
            "The fit is of a logarithm, so these predictions are medians, not means.": self.target.log,
            "The intervals assume an even spread of residuals, which these data lack.": "lower"
            in found
            and self.record["exact"]["uneven"],
        }
        grid = Grid([name for name, _ in columns] + [""], shown[:10] if many else shown, 10)
        return [grid, *(note for note, applies in notes.items() if applies), *self.warnings(found)]
