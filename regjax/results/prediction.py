"""Predictions from a run's record alone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from regjax.data.cells import parse
from regjax.data.load import as_columns, is_named, make_table
from regjax.data.table import Column, Table
from regjax.data.variables import Variable
from regjax.errors import InputError, listed
from regjax.models.curve import Curve
from regjax.report.layout import Block, Grid
from regjax.settings import Source


def match_columns(inputs: Sequence[Variable], values: Any) -> list[Column]:
    """A table's columns by name, and an array's by position. A flat list is one row if there are several inputs."""
    names = [variable.name for variable in inputs]
    if hasattr(values, "iloc") and values.ndim == 1 and len(names) > 1:  # a row of a DataFrame
        values = values.to_dict()
    if is_named(values):
        values = (
            {k: [v] if np.ndim(v) == 0 else v for k, v in values.items()} if isinstance(values, Mapping) else values
        )
        table = make_table(as_columns(values, "x"))
        unnamed = names in (["x"], [f"x{i}" for i in range(len(names))]) and len(table.columns) == len(names)
        if not unnamed or {column.name for column in table.columns} == set(names):
            return [table.find(name) for name in names]
        return table.columns
    columns = as_columns([values] if isinstance(values, str) or not hasattr(values, "__len__") else values, "x")
    if len(columns) == 1 and len(columns[0].cells) == len(names) > 1:
        columns = as_columns([list(values)], "x")
    if len(columns) != len(names):
        raise InputError(f"Each point needs {len(names)} values ({listed(names)}), in a list of lists.")
    return [Column(name, column.cells) for name, column in zip(names, columns)]


def find_columns(inputs: Sequence[Variable], table: Table, source: Source) -> list[Column]:
    if source.x and len(source.x) != len(inputs):
        raise InputError(f"data.x must name {len(inputs)} columns, to stand for {listed(v.name for v in inputs)}.")
    return [table.find(name) for name in source.x or [variable.name for variable in inputs]]


def encode(inputs: Sequence[Variable], columns: Sequence[Column], source: Source) -> np.ndarray:
    """(rows, model inputs)"""
    found = (variable.encode(parse(column, source, variable.kind), column) for variable, column in zip(inputs, columns))
    return np.concatenate([values if c.joined is None else values[:, c.joined] for c, values in zip(columns, found)]).T


class Predictor:
    def __init__(self, record: Mapping[str, Any], function: Callable[..., Any] | None) -> None:
        model = record["model"]
        self.inputs = [Variable(**saved | {"levels": tuple(saved["levels"])}) for saved in model["inputs"]]
        self.target, self.curve = Variable(**model["target"]), Curve.from_saved(model["curve"], function)
        self.low, self.high, self.record = np.array(model["low"]), np.array(model["high"]), record

    def interval(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The exact least-squares fit's 95% prediction interval, where it has one."""
        exact = self.record["exact"]
        if not exact["stderr"] or self.curve.root is None:
            return None
        centre, half = (
            self.curve.exact_curve()(x),
            exact["t95"] * exact["sigma"] * np.sqrt(1 + self.curve.leverage(x)),
        )
        return centre - half, centre + half

    def predict(self, x: np.ndarray, intervals: bool = True) -> dict[str, np.ndarray]:
        if not (self.curve.basis or self.curve.function):
            name = self.record["settings"]["model.function"]
            raise InputError(
                f"This run's model is {name}, which loading never imports. "
                f"Give it again: model.function={name}, or regjax.load(path, model=...)."
            )
        found = {"prediction": self.curve(x)}
        if intervals and self.record["status"] == "converged" and (bounds := self.interval(x)):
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

    def blocks(self, inputs: Sequence[tuple[str, Any]], found: Mapping[str, np.ndarray]) -> list[Block]:
        names = {"prediction": f"predicted {self.target.name}", "lower": "95% lower", "upper": "95% upper"}
        columns = [*inputs, *((names[key], found[key]) for key in names if key in found)]
        rows = list(zip(*(np.asarray(values[:100], object).tolist() for _, values in columns)))
        shown = [[*row, "extrapolated" * bool(outside)] for row, outside in zip(rows, found["extrapolated"])]
        many = len(found["prediction"]) > len(rows)
        notes = {
            f"The first 10 of {len(found['prediction']):,} predictions.": many,
            "The fit is of a logarithm, so these predictions are medians, not means.": self.target.log,
            "The intervals assume an even spread of residuals, which these data lack.": "lower" in found
            and self.record["exact"]["uneven"],
        }
        grid = Grid([name for name, _ in columns] + [""], shown[:10] if many else shown, 10)
        return [grid, *(note for note, applies in notes.items() if applies), *self.warnings(found)]
