"""Predicts from a saved run. A built-in model needs no JAX."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from regjax.config.groups import plain
from regjax.config.options import checked
from regjax.config.settings import Source, source
from regjax.data.load import load_table
from regjax.data.table import Column
from regjax.data.variables import Variable
from regjax.errors import InputError
from regjax.records import FitRecord
from regjax.report.layout import as_text
from regjax.report.prediction_text import prediction_blocks
from regjax.results import Fit, Suite, Summary, files
from regjax.results.files import Cells, NamedCells
from regjax.results.loading import load
from regjax.results.points import encode, find_columns, match_columns
from regjax.results.prediction import predict_at, prediction_columns
from regjax.studies.request import Request

if TYPE_CHECKING:
    import pandas as pd


class Points(NamedTuple):
    columns: list[Column]  # one for each of the model's variables
    copied: list[NamedCells]  # all that was given, which predictions.csv repeats
    notes: Sequence[str]


def predict(request: Request) -> Path:
    """Predict at `at` or for each row of a file, and give the folder of predictions.csv."""
    options = request.options
    run = checked("run", options.get("run"))
    function = checked("model.function", options.get("model.function"))
    reading = source({key: value for key, value in options.items() if key.startswith("data.")})
    at = request.output("at")
    if not run or bool(reading.path) == bool(at):
        raise InputError(
            "Give run=FOLDER, and either data.path=FILE or at=[...] for the points to predict."
        )
    request.check()

    record = _load_run(run, function)
    inputs = record.model.inputs
    points = _from_file(inputs, reading) if reading.path else _from_option(inputs, at)
    predictions = predict_at(record, encode(inputs, points.columns, reading))

    shown = [(column.name, column.in_table(column.cells)) for column in points.columns]
    request.show(as_text([*prediction_blocks(record, predictions, shown), *points.notes]))
    with files.saving(request.output("out")) as folder:
        files.write_config(folder, plain(options))
        files.write_csv(folder / "predictions.csv", prediction_columns(predictions, points.copied))
    return folder


def _load_run(run: str, function: str | None) -> FitRecord:
    saved = load(run, function, with_history=False)
    if isinstance(saved, Summary | Suite):
        raise InputError(f"{run} holds a {type(saved).__name__.lower()}, not a trained run.")
    return saved.typed if isinstance(saved, Fit) else saved.best.typed


def _from_option(inputs: Sequence[Variable], at: object) -> Points:
    columns = match_columns(inputs, at)
    return Points(columns, [(column.name, column.cells) for column in columns], notes=[])


def _from_file(inputs: Sequence[Variable], reading: Source) -> Points:
    names = tuple(variable.name for variable in inputs)
    # The input is copied as it was typed: a code such as 01001 must not lose its zero.
    table = load_table(reading._replace(x=reading.x or names), as_text=True)
    copied = [(column.name, _as_array(column.in_table(column.cells))) for column in table.columns]
    return Points(find_columns(inputs, table, reading), copied, table.notes)


def _as_array(cells: "pd.Series") -> Cells:
    if cells.dtype == np.float64:
        return cells.to_numpy()
    return cells.astype(object).to_numpy(na_value=None)
