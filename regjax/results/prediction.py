"""Predictions from a run's record alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regjax.arrays import Floats, Inputs, PerRow
from regjax.errors import InputError
from regjax.models.functions import distinct
from regjax.records import FitRecord, Predictions
from regjax.results.files import Cells, NamedCells
from regjax.status import Status


def interval_kind(interval: object) -> str | None:
    """The interval that was asked for: "prediction", "confidence" or None."""
    if isinstance(interval, bool | np.bool_):
        return "prediction" if interval else None
    if isinstance(interval, str) and interval in ("prediction", "confidence"):
        return interval
    raise InputError(
        f"interval must be False, True, 'prediction' or 'confidence', not {interval!r}. "
        "The level is always 95%."
    )


def finite_or_nan(values: Floats) -> Floats:
    """The values as they come back from a file, which holds no infinity."""
    return np.where(np.isfinite(values), values, np.nan)


def interval_at(
    record: FitRecord, x: Inputs, kind: str = "prediction"
) -> tuple[PerRow, PerRow] | None:
    """The exact least-squares fit's 95% prediction or confidence interval, where it has one."""
    uncertainty = record.reference.uncertainty
    curve = record.model.curve
    if uncertainty is None or curve.root is None:
        return None
    variance = curve.leverage(x)  # of the fitted mean, in units of the noise's variance
    if kind == "prediction":
        variance = variance + 1
    centre = curve.exact_curve()(x)
    half_width = uncertainty.t95 * uncertainty.sigma * np.sqrt(variance)
    return centre - half_width, centre + half_width


def predict_at(record: FitRecord, x: Inputs, kind: str | None = "prediction") -> Predictions:
    model = record.model
    if not model.curve.can_predict:
        name = record.settings["model.function"]
        raise InputError(
            f"This run's model is {name}, which loading never imports. "
            f"Give it again: model.function={name}, or regjax.load(path, model=...)."
        )
    curve = replace(model.curve, weights=finite_or_nan(model.curve.weights))
    interval = None
    if kind and record.verdict.status is Status.CONVERGED:
        interval = interval_at(record, x, kind)
    if interval is not None:
        lower, upper = interval
        interval = model.target.unlogged(lower), model.target.unlogged(upper)
    extrapolated = np.asarray(((x < model.low) | (x > model.high)).any(axis=1))
    return Predictions(model.target.unlogged(curve(x)), interval, extrapolated)


def prediction_columns(
    predictions: Predictions, inputs: Sequence[NamedCells] = ()
) -> list[NamedCells]:
    """The inputs and then the predictions, as columns whose names all differ."""
    own: dict[str, Cells] = {"prediction": predictions.values}
    if predictions.interval is not None:
        own["lower"], own["upper"] = predictions.interval
    own["extrapolated"] = predictions.extrapolated
    names = distinct([f"{name} (input)" if name in own else name for name, _ in inputs])
    return [*zip(names, (cells for _, cells in inputs)), *own.items()]
