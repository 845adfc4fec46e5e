"""Predictions from a run's record alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regjax.errors import InputError
from regjax.models.basis import not_loaded
from regjax.models.names import distinct
from regjax.numerics.arrays import Floats, Inputs, PerRow
from regjax.records.fit import FitRecord, Predictions
from regjax.records.groups import AnyRecord
from regjax.results.errors import level_of, spread_of
from regjax.results.formats.csv_file import Cells, NamedCells
from regjax.status import Status


def interval_kind(interval: object) -> str | None:
    """The interval that was asked for: "prediction", "confidence" or None."""
    if isinstance(interval, bool | np.bool_):
        return "prediction" if interval else None
    if isinstance(interval, str) and interval in ("prediction", "confidence"):
        return interval
    raise InputError(
        f"interval must be False, True, 'prediction' or 'confidence', not {interval!r}. "
        "For another level, give level=."
    )


def finite_or_nan(values: Floats) -> Floats:
    """The values as they come back from a file, which holds no infinity."""
    return np.where(np.isfinite(values), values, np.nan)


def interval_at(
    record: FitRecord,
    x: Inputs,
    kind: str = "prediction",
    level: float | None = None,
    weights: PerRow | None = None,
) -> tuple[PerRow, PerRow] | None:
    """The exact fit's prediction or confidence interval, where it has one."""
    spread = spread_of(record, kind, level_of(record, level), weights is not None)
    if spread is None:
        return None
    centre = record.model.curve.exact_curve()(x)
    below, above = spread.margins(x, weights)
    return centre - below, centre + above


def refuse_unloaded(record: AnyRecord) -> None:
    curve = record.model.curve
    if not curve.can_predict:
        name = curve.source.name if curve.source else record.settings["model.function"]
        raise not_loaded(str(name))


def predict_at(
    record: FitRecord, x: Inputs, kind: str | None, level: float, weights: PerRow | None = None
) -> Predictions:
    model = record.model
    curve = replace(model.curve, weights=finite_or_nan(model.curve.weights))
    interval = None
    if kind and record.verdict.status is Status.CONVERGED:
        interval = interval_at(record, x, kind, level, weights)
    if interval is not None:
        lower, upper = interval
        interval = model.target.unlogged(lower), model.target.unlogged(upper)
    extrapolated = np.asarray(((x < model.low) | (x > model.high)).any(axis=1))
    return Predictions(model.target.unlogged(curve(x)), interval, extrapolated, kind, level)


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
