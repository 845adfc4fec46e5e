"""Writes the table of predictions, and the warnings that go with it."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from regjax.data.variables import Variable
from regjax.inference.uncertainty import ErrorKind
from regjax.numerics.arrays import PerRow
from regjax.records.fit import FitRecord, Predictions
from regjax.report.errors_text import percent
from regjax.report.layout import Block, Grid, digits_for, number
from regjax.status import Status

Shown = Sequence[tuple[str, Sequence[object] | NDArray[np.generic]]]  # the points, as given

_LISTED = 100  # a page lists up to this many predictions
_FIRST = 10  # of more than that, and on a terminal, only these are shown
_LACKING = {
    ErrorKind.HC3: "an even spread of residuals",
    ErrorKind.NEWEY_WEST: "independent residuals",
}


def point_warnings(predictions: Predictions, why_blank: str) -> list[str]:
    outside = predictions.extrapolated.sum()
    blank = np.isnan(predictions.values).sum()
    sentences = []
    if outside:
        sentences.append(
            f"{outside:,} of {len(predictions.values):,} points are extrapolated "
            "beyond the training range."
        )
    if blank:
        sentences.append(f"No prediction for {blank:,} of the points: {why_blank}.")
    return sentences


def prediction_warnings(record: FitRecord, predictions: Predictions) -> list[str]:
    status = record.verdict.status
    sentences = point_warnings(predictions, "an x is missing, or the model has no value there")
    if status is Status.CONVERGED:
        return sentences
    failure = f"This run had not converged ({status}), so these are not the best fit's predictions."
    return [failure, *sentences]


def prediction_grid(target: Variable, predictions: Predictions, inputs: Shown) -> list[Block]:
    count = len(predictions.values)
    shown = count if count <= _LISTED else _FIRST
    columns = [(name, np.asarray(cells[:shown], object).tolist()) for name, cells in inputs]
    columns += _predicted_columns(target.name, predictions, shown)
    flags = ["extrapolated" if outside else "" for outside in predictions.extrapolated[:shown]]
    columns.append(("", flags))
    header, cells = zip(*columns)

    blocks: list[Block] = [Grid(header, list(zip(*cells)), most=_FIRST)]
    if shown < count:
        blocks.append(f"The first {shown} of {count:,} predictions.")
    if target.log:
        blocks.append("The fit is of a logarithm, so these predictions are medians, not means.")
    if predictions.interval and predictions.kind == "confidence":
        blocks.append("The intervals bound the fitted mean, and not a new observation.")
    return blocks


def prediction_blocks(record: FitRecord, predictions: Predictions, inputs: Shown) -> list[Block]:
    blocks = prediction_grid(record.model.target, predictions, inputs)
    uncertainty = record.reference.uncertainty
    is_of_new = predictions.interval and predictions.kind != "confidence"
    if is_of_new and uncertainty and uncertainty.trusted in _LACKING:
        blocks.append(
            f"The intervals assume {_LACKING[uncertainty.trusted]}, which these data lack."
        )
    return [*blocks, *prediction_warnings(record, predictions)]


def _predicted_columns(
    target: str, predictions: Predictions, shown: int
) -> list[tuple[str, list[str]]]:
    """Write the first predictions, with enough digits to tell each interval's ends apart."""
    columns = {f"predicted {target}": predictions.values}
    half_widths = [math.nan] * shown
    if predictions.interval:
        (lower, upper), level = predictions.interval, percent(predictions.level)
        columns |= {f"{level} lower": lower, f"{level} upper": upper}
        ends = zip(lower[:shown].tolist(), upper[:shown].tolist())
        half_widths = [(high - low) / 2 for low, high in ends]

    def texts(values: PerRow) -> list[str]:
        return [
            str(value) if math.isinf(value) else number(value, digits_for(value, half_width, 6))
            for value, half_width in zip(values[:shown].tolist(), half_widths)
        ]

    return [(name, texts(values)) for name, values in columns.items()]
