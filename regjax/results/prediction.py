"""Predicts from a run's record alone, so that a loaded fit predicts just as a new one does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regjax.errors import InputError
from regjax.models.basis import not_loaded
from regjax.models.names import distinct
from regjax.numerics.arrays import Floats, Inputs, PerRow
from regjax.records.fit import FitRecord, Predictions
from regjax.records.groups import AnyRecord
from regjax.results.errors import level_of, point_errors
from regjax.results.formats.csv_file import Cells, NamedCells
from regjax.status import Status


def interval_kind(interval: object) -> str | None:
    """Read the argument `interval` as "prediction", "confidence" or None."""
    if isinstance(interval, bool | np.bool_):
        return "prediction" if interval else None
    if isinstance(interval, str) and interval in ("prediction", "confidence"):
        return interval
    raise InputError(
        f"interval must be False, True, 'prediction' or 'confidence', not {interval!r}. "
        "For another level, give level=."
    )


def finite_or_nan(values: Floats) -> Floats:
    """Replace infinities with NaN, as saving does, so a loaded fit has the same values."""
    return np.where(np.isfinite(values), values, np.nan)


def interval_at(
    record: FitRecord,
    x: Inputs,
    kind: str = "prediction",
    level: float | None = None,
    weights: PerRow | None = None,
) -> tuple[PerRow, PerRow] | None:
    """Return the ends of the exact fit's interval at x, or None if it has no such interval."""
    errors = point_errors(record, kind, level_of(record, level), weights is not None)
    if errors is None:
        return None
    centre = record.model.curve.exact_curve()(x)
    below, above = errors.margins(x, weights)
    return centre - below, centre + above


def refuse_unloaded(record: AnyRecord) -> None:
    """Refuse to predict from a loaded run whose own model function was not given again."""
    curve = record.model.curve
    if not curve.can_predict:
        name = curve.source.name if curve.source else record.settings["model.function"]
        raise not_loaded(str(name))


def predict_at(
    record: FitRecord, x: Inputs, kind: str | None, level: float, weights: PerRow | None = None
) -> Predictions:
    """Predict with the trained coefficients, in y's units. Only converged runs get intervals."""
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
    """Lay out the inputs and then the predictions, as columns whose names all differ."""
    own: dict[str, Cells] = {"prediction": predictions.values}
    if predictions.interval is not None:
        own["lower"], own["upper"] = predictions.interval
    own["extrapolated"] = predictions.extrapolated
    names = distinct([f"{name} (input)" if name in own else name for name, _ in inputs])
    return [*zip(names, (cells for _, cells in inputs)), *own.items()]
