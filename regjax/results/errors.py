"""Takes the errors of predictions and coefficients from a fit's record, or says why it has none.

The arithmetic is in `inference.propagation`.
"""

from regjax.config.options import checked
from regjax.errors import InputError
from regjax.inference.propagation import PointErrors, covariance_root
from regjax.inference.uncertainty import USUAL_LEVEL, ErrorKind
from regjax.numerics.arrays import Square
from regjax.records.fit import NOT_LEAST_SQUARES, FitRecord
from regjax.report.errors_text import few_draws_line


def level_of(record: FitRecord, level: object) -> float:
    """Return the confidence level that was asked for, or else the fit's own."""
    asked = checked("level", "auto" if level is None else level)
    uncertainty = record.reference.uncertainty
    own = uncertainty.level if uncertainty else USUAL_LEVEL
    return own if asked == "auto" else asked


def why_no_errors(record: FitRecord) -> str:
    reason = record.reference.no_uncertainty
    if reason == NOT_LEAST_SQUARES:
        return "This loss has no standard errors unless it is fitted with bootstrap=1000 or so."
    return f"No standard errors: {reason}."


def coefficient_root(record: FitRecord) -> Square:
    """Return L such that L Lᵀ is the coefficients' covariance, or refuse if there is none."""
    uncertainty = record.reference.uncertainty
    if uncertainty is None:
        raise InputError(why_no_errors(record))
    return covariance_root(record.model.curve, uncertainty)


def why_no_percentiles(record: FitRecord, level: float) -> str | None:
    """Say that a bootstrap has too few draws for an interval at this level, if that is so."""
    draws = record.model.curve.draws
    return None if draws is None else few_draws_line(len(draws), level)


def why_no_interval(
    record: FitRecord, kind: str, level: float, has_weights: bool = False
) -> str | None:
    """Say why the fit has no interval of this kind, or return None if it has one.

    `has_weights` says that the new observations come with their own weights.
    """
    uncertainty, weighting = record.reference.uncertainty, record.model.weighting
    if uncertainty is None:
        return why_no_errors(record)
    if kind == "confidence":
        return why_no_percentiles(record, level)
    if ErrorKind.CLASSICAL not in uncertainty.errors:
        return "Only least squares bounds a new observation. interval=confidence bounds the fit."
    if weighting and weighting.places is None and not (weighting.knots or has_weights):
        name = "sigma" if weighting.is_absolute else "weights"
        return f"To bound a new observation, give its {name}. interval=confidence bounds the fit."
    return None


def point_errors(
    record: FitRecord, kind: str, level: float, has_weights: bool = False
) -> PointErrors | None:
    """Return the errors for a "prediction" or a "confidence" interval, if the fit has them."""
    uncertainty = record.reference.uncertainty
    if uncertainty is None or why_no_interval(record, kind, level, has_weights):
        return None
    model = record.model
    return PointErrors(
        curve=model.curve,
        uncertainty=uncertainty,
        level=level,
        is_of_mean=kind == "confidence",
        weighting=model.weighting,
        inputs=model.inputs,
        target=model.target,
        has_classical_predictions=model.has_classical_predictions,
    )
