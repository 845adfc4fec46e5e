"""Predicts at points that each belong to a group, for all the groups at once."""

from collections.abc import Sequence

import numpy as np

from regjax.data.labels import NO_GROUP
from regjax.inference.intervals import prediction_margin
from regjax.numerics.arrays import Floats, Indices, Inputs, PerRow
from regjax.numerics.blocks import slices
from regjax.records.fit import Predictions
from regjax.records.groups import GroupsRecord
from regjax.report.groups_text import group_prediction_warnings
from regjax.report.prediction_text import prediction_grid
from regjax.results.answers import Answer, Asking
from regjax.results.formats.csv_file import NamedCells
from regjax.results.prediction import prediction_columns, refuse_unloaded


def _nonlinear(
    record: GroupsRecord, weights: Floats, x: Inputs, groups: Indices, jacobian: bool
) -> Floats:
    """Evaluate a nonlinear model, or its Jacobian, with the weights of each point's group."""
    curve = record.model.curve
    if curve.formula and not jacobian:  # so that predicting needs no JAX
        return curve.formula.evaluate(curve.shapes.unpack(weights[groups].T), x, np)
    from regjax.models.each import evaluate_each

    owners = np.arange(len(x)) if record.is_rowwise else groups
    return evaluate_each(curve, weights[groups], x, owners, jacobian)


def _slopes(record: GroupsRecord, x: Inputs, groups: Indices) -> Floats:
    """Return the Jacobian of the exact fits' predictions by their weights: (rows, parameters)."""
    if record.bases:
        return record.bases.features_by_group(x, groups)
    return _nonlinear(record, record.fits.exact, x, groups, jacobian=True)


def values_at(record: GroupsRecord, weights: Floats, x: Inputs, groups: Indices) -> PerRow:
    """Evaluate each point's curve. `weights` has a row for each group."""
    with np.errstate(all="ignore"):
        if not record.bases:
            return _nonlinear(record, weights, x, groups, jacobian=False)
        return record.fits.level[groups] + np.vecdot(weights[groups], _slopes(record, x, groups))


def _why_no_interval(record: GroupsRecord, asking: Asking) -> str | None:
    weighting = record.model.weighting
    if not record.is_least_squares:
        return "Among groups, only least squares has intervals."
    if (
        asking.kind == "prediction"
        and weighting
        and weighting.places is None
        and asking.given is None
    ):
        name = "sigma" if weighting.is_absolute else "weights"
        return f"To bound a new observation, give its {name}. interval=confidence bounds the fit."
    return None


def _interval(
    record: GroupsRecord, x: Inputs, groups: Indices, asking: Asking
) -> tuple[PerRow, PerRow]:
    """Return the ends of each point's interval, which are NaN if its group did not converge."""
    fits, model = record.fits, record.model
    centre, slopes = values_at(record, fits.exact, x, groups), _slopes(record, x, groups)

    def stderr(roots: Floats) -> PerRow:
        variance = np.empty(len(x))
        for rows in slices(len(x), roots[0].size):
            variance[rows] = np.sum(np.vecmat(slopes[rows], roots[groups[rows]]) ** 2, axis=1)
        return np.sqrt(variance)

    margin = record.multipliers(asking.level)[groups] * stderr(fits.error_root)
    if asking.kind != "confidence":
        noise = (record.multipliers(asking.level, classical=True) * fits.sigma)[groups]
        classical = noise * stderr(fits.root)
        if weighting := model.weighting:
            weights = asking.weights(record, centre)
            if weights is None:
                weights = weighting.at(x, centre, model.inputs, model.target)
            assert weights is not None
            noise *= np.sqrt(fits.mean_weight[groups] / np.where(weights > 0, weights, np.nan))
        margin = prediction_margin(margin, classical, noise, model.has_classical_predictions)
    margin = np.where(record.has_converged[groups], margin, np.nan)
    return centre - margin, centre + margin


def _predict(record: GroupsRecord, x: Inputs, groups: Indices, asking: Asking) -> Predictions:
    fits, unlogged = record.fits, record.model.target.unlogged
    x = np.where(groups[:, None] == NO_GROUP, np.nan, x)
    groups, interval = np.maximum(groups, 0), None
    x = x - fits.origins[groups]
    if asking.kind and not _why_no_interval(record, asking):
        with np.errstate(all="ignore"):
            lower, upper = _interval(record, x, groups, asking)
        interval = unlogged(lower), unlogged(upper)
    values = unlogged(values_at(record, fits.weights, x, groups))
    extrapolated = np.asarray(((x < fits.low[groups]) | (x > fits.high[groups])).any(axis=1))
    return Predictions(values, interval, extrapolated, asking.kind, asking.level)


def predicted_by_group(
    record: GroupsRecord,
    x: Inputs,
    groups: Indices,
    asking: Asking,
    shown: Sequence[NamedCells] = (),
    copied: Sequence[NamedCells] | None = None,
) -> Answer:
    """Predict at each point by the fit of its own group.

    `shown` are the labels and the points as they were given. The file repeats `copied` if there are
    such columns, and otherwise `shown`.
    """
    refuse_unloaded(record)
    predictions = _predict(record, x, groups, asking)
    warnings = group_prediction_warnings(record, groups, predictions)
    reason = asking.kind and _why_no_interval(record, asking)
    notes = [reason] if reason else []
    return Answer(
        "predictions.csv",
        prediction_columns(predictions, shown if copied is None else copied),
        [*prediction_grid(record.model.target, predictions, shown), *warnings, *notes],
        [*warnings, *notes],
    )


def predicted_for_all(
    record: GroupsRecord, x: Inputs, asking: Asking, shown: Sequence[NamedCells]
) -> Answer:
    """Predict for every group at every point."""
    count, names = len(x), record.names
    groups, points = np.divmod(np.arange(len(names) * count), count)
    labels = [np.array(each, object)[groups] for each in names.labels]
    columns = [
        *zip(names.columns, labels),
        *((name, np.asarray(cells)[points]) for name, cells in shown),
    ]
    if isinstance(asking.given, np.ndarray) and asking.given.shape == (count,):
        asking = asking._replace(given=asking.given[points])
    return predicted_by_group(record, x[points], groups, asking, columns)
