"""Answers what is asked of a fit: predictions, derived values, inversions and the covariance.

A command's options and the methods of `Fit` both come here, so they give the same numbers and the
same warnings.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from regjax.config.options import checked
from regjax.config.settings import Source
from regjax.data.kinds import Kind
from regjax.data.table import Column, Table
from regjax.data.weights import GivenAt
from regjax.errors import InputError
from regjax.inference.derive import Coefficients, derive
from regjax.inference.invert import invert
from regjax.models.names import distinct
from regjax.numerics.arrays import Floats, Inputs
from regjax.records.fit import FitRecord
from regjax.records.groups import AnyRecord
from regjax.report.answers_text import (
    covariance_blocks,
    derived_blocks,
    inverted_blocks,
    inverted_warnings,
)
from regjax.report.layout import Block
from regjax.report.prediction_text import prediction_blocks, prediction_warnings
from regjax.results.errors import (
    coefficient_root,
    point_errors,
    why_no_errors,
    why_no_interval,
    why_no_percentiles,
)
from regjax.results.formats.csv_file import Cells, NamedCells
from regjax.results.points import refuse_uninvertible
from regjax.results.prediction import predict_at, prediction_columns, refuse_unloaded


class Answer(NamedTuple):
    """One answer, as the columns of a CSV file and as blocks for the screen."""

    file: str
    columns: list[NamedCells]
    blocks: list[Block]  # which end with the warnings
    warnings: list[str]


class Asking(NamedTuple):
    """The interval that is asked for. Its `kind` is "prediction", "confidence" or None."""

    kind: str | None
    level: float
    # What data.sigma or data.weights, whichever the fit had, is for the new observations.
    given: Floats | GivenAt | None = None

    def weights(self, record: AnyRecord, y: Floats) -> Floats | None:
        """Convert the given weights or sigma to the fit's scale, for new observations at y."""
        model = record.model
        if self.given is None or model.weighting is None:
            return None
        given = self.given(y) if callable(self.given) else self.given
        if given.ndim and given.shape != y.shape:
            raise InputError(f"Give one weight or sigma, or one for each of the {len(y):,} points.")
        return model.weighting.weights(np.broadcast_to(given, y.shape), y, model.target)

    def for_table(
        self, record: AnyRecord, table: Table | None, xs: Sequence[Column], source: Source
    ) -> "Asking":
        """Take the weights or sigma from the new rows' table, unless they have been given."""
        model = record.model
        if not (table and model.weighting) or self.given is not None or self.kind != "prediction":
            return self
        inputs = {variable.name: column for variable, column in zip(model.inputs, xs)}
        return self._replace(given=model.weighting.read(table, source, inputs, model.target))


def new_weights(record: AnyRecord, weights: object, sigma: object) -> Floats | None:
    """Check the weights or sigma of new observations, which must be of the fit's own kind."""
    if weights is None and sigma is None:
        return None
    weighting = record.model.weighting
    if weighting is None:
        raise InputError("This fit has no weights or sigma, so new observations can have none.")
    name, given, other = (
        ("sigma", sigma, weights) if weighting.is_absolute else ("weights", weights, sigma)
    )
    if other is not None:
        raise InputError(f"This fit was made with {name}, so give {name} for new observations.")
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, or one for each point.") from None
    if (values <= 0).any():
        raise InputError(f"The {name} of new observations must be above 0.")
    return values


def _interval_notes(record: FitRecord, asking: Asking) -> list[str]:
    """Say why there is no interval, or what the interval assumes."""
    weighting = record.model.weighting
    reason = asking.kind and why_no_interval(
        record, asking.kind, asking.level, asking.given is not None
    )
    if reason:
        return [reason]
    if asking.kind == "prediction" and weighting and weighting.knots and asking.given is None:
        return ["A new observation is taken to be as noisy as the fitted rows near its x."]
    return []


def predicted(
    record: FitRecord,
    x: Inputs,
    asking: Asking,
    shown: Sequence[NamedCells] = (),
    copied: Sequence[NamedCells] | None = None,
) -> Answer:
    """Predict at the encoded points x.

    `shown` are the points as they were given. The file repeats `copied` if there are such columns,
    and otherwise `shown`.
    """
    refuse_unloaded(record)
    weights = None
    if asking.given is not None:
        weights = asking.weights(record, record.model.curve.exact_curve()(x))
    predictions = predict_at(record, x, asking.kind, asking.level, weights)
    notes = _interval_notes(record, asking) if record.reference.uncertainty else []
    return Answer(
        "predictions.csv",
        prediction_columns(predictions, shown if copied is None else copied),
        [*prediction_blocks(record, predictions, shown), *notes],
        [*prediction_warnings(record, predictions), *(() if predictions.interval else notes)],
    )


def derived(record: FitRecord, texts: Sequence[str], level: float) -> Answer:
    """Estimate these formulas of the coefficients."""
    reference = record.reference
    exact = Coefficients(
        record.terms, reference.coefficients, record.model.curve, reference.uncertainty
    )
    found = derive(exact, texts, level)
    has_errors = reference.uncertainty is not None
    reason = why_no_percentiles(record, level) if has_errors else why_no_errors(record)
    warnings = [reason] if reason else []
    columns: list[NamedCells] = [("formula", list(texts)), *found._asdict().items()]
    return Answer(
        "derived.csv", columns, [*derived_blocks(texts, found, level), *warnings], warnings
    )


def inverted(
    record: FitRecord,
    y: Floats,
    asking: Asking,
    repeats: int = 1,
    copied: Sequence[NamedCells] = (),
) -> Answer:
    """Find the x of each measured y, which is given as the model has it.

    The file repeats the columns in `copied`, which have a row for each y.
    """
    refuse_unloaded(record)
    kind = asking.kind or "prediction"
    errors = point_errors(record, kind, asking.level, asking.given is not None)
    model, weights = record.model, asking.weights(record, y)
    refuse_uninvertible(model.inputs)
    (variable,), x_range = model.inputs, (float(model.low[0]), float(model.high[0]))
    found = invert(model.curve, x_range, y, errors, weights, repeats).unlogged(
        variable, model.target
    )
    own: dict[str, Cells] = {"y": found.y, **found.x._asdict()}
    if variable.kind is Kind.DATE:
        for name in ("value", "lower", "upper"):
            values = getattr(found.x, name)
            own[name] = variable.decode(np.where(np.isfinite(values), values, np.nan))
    own |= {"solutions": found.solutions, "extrapolated": found.extrapolated}
    names = distinct([f"{name} (input)" if name in own else name for name, _ in copied])
    inputs = [np.asarray(cells)[found.position] for _, cells in copied]

    notes, warnings = _interval_notes(record, asking), inverted_warnings(record, found)
    blocks = [*inverted_blocks(record, found, asking.level), *notes, *warnings]
    columns = [*zip(names, inputs), *own.items()]
    return Answer("inverted.csv", columns, blocks, warnings if errors else notes + warnings)


def covariance(record: FitRecord) -> Answer:
    if record.reference.uncertainty is None:
        reason = why_no_errors(record)
        return Answer("covariance.csv", [], [reason], [reason])
    root = coefficient_root(record)
    matrix = root @ root.T
    names = distinct(["term", *record.terms])
    columns: list[NamedCells] = [(names[0], list(record.terms)), *zip(names[1:], matrix)]
    return Answer("covariance.csv", columns, covariance_blocks(record.terms, matrix), [])


def of_coefficients(record: FitRecord, options: Mapping[str, object], level: float) -> list[Answer]:
    """Answer the options `derive` and `covariance`."""
    texts = checked("derive", options.get("derive"))
    found = [derived(record, texts, level)] if texts else []
    return [*found, covariance(record)] if options.get("covariance") else found
