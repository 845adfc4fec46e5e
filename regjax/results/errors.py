"""How uncertain a saved fit's coefficients, its curve and a new observation are."""

import numpy as np

from regjax.config.options import checked
from regjax.errors import InputError
from regjax.inference.intervals import percentile_ends, prediction_margin
from regjax.inference.uncertainty import USUAL_LEVEL, ErrorKind, Uncertainty
from regjax.numerics.arrays import Floats, Inputs, PerRow, Square
from regjax.numerics.blocks import slices
from regjax.records.fit import NOT_LEAST_SQUARES, FitRecord
from regjax.report.errors_text import few_draws_line


def level_of(record: FitRecord, level: object) -> float:
    """The one that was asked for, or else the fit's own."""
    asked = checked("level", "auto" if level is None else level)
    uncertainty = record.reference.uncertainty
    own = uncertainty.level if uncertainty else USUAL_LEVEL
    return own if asked == "auto" else asked


def why_no_errors(record: FitRecord) -> str:
    reason = record.reference.no_uncertainty
    if reason == NOT_LEAST_SQUARES:
        return "This loss has no standard errors unless it is fitted with bootstrap=1000 or so."
    return f"No standard errors: {reason}."


def trusted_kind(record: FitRecord, uncertainty: Uncertainty) -> ErrorKind:
    """A fit of format 1 kept only the classical covariance."""
    return ErrorKind.CLASSICAL if record.model.curve.error_root is None else uncertainty.trusted


def _root(record: FitRecord, uncertainty: Uncertainty, kind: ErrorKind) -> Square:
    """Of the covariance of the curve's weights."""
    curve = record.model.curve
    root = curve.root if kind is ErrorKind.CLASSICAL else curve.error_root
    assert root is not None
    return uncertainty.sigma * root if kind is ErrorKind.CLASSICAL else root


def coefficient_root(record: FitRecord) -> Square:
    """Of the coefficients' covariance, which is root rootᵀ. NaN for one that has no error."""
    uncertainty = record.reference.uncertainty
    if uncertainty is None:
        raise InputError(why_no_errors(record))
    kind = trusted_kind(record, uncertainty)
    root = record.model.curve.to_user @ _root(record, uncertainty, kind)
    return np.where(np.isnan(uncertainty.errors[kind].stderr)[:, None], np.nan, root)


class Spread:
    """The error and the interval of the fitted mean or of a new observation, at any points.

    A new observation is the mean of `repeats`, whose `weights` are on the scale of the fit's.
    """

    def __init__(
        self, record: FitRecord, uncertainty: Uncertainty, kind: str, level: float
    ) -> None:
        self._record, self._uncertainty, self._level = record, uncertainty, level
        self._model, self._trusted = record.model, trusted_kind(record, uncertainty)
        self._is_of_mean = kind == "confidence"

    def _of_mean(self, x: Inputs, kind: ErrorKind) -> PerRow:
        root = _root(self._record, self._uncertainty, kind)
        return np.sqrt(self._model.curve.variance(x, root))

    def _of_noise(self, x: Inputs, weights: PerRow | None, repeats: int) -> PerRow | float:
        model, weighting = self._model, self._model.weighting
        noise: float = self._uncertainty.sigma / repeats**0.5
        if not weighting:
            return noise
        with np.errstate(all="ignore"):
            if weights is None:
                y = model.curve.exact_curve()(x)
                weights = weighting.at(x, y, model.inputs, model.target)
            assert weights is not None
            return noise * np.sqrt(weighting.mean / np.where(weights > 0, weights, np.nan))

    def _confidence_margins(self, x: Inputs) -> Floats:
        curve, kind = self._model.curve, self._trusted
        if curve.draws is None:
            margin = self._uncertainty.multiplier(kind, self._level) * self._of_mean(x, kind)
            return np.array([margin, margin])
        ends = np.empty((2, len(x)))
        # A user's function may mix its rows, so it gets them all at once.
        is_rowwise = curve.basis or curve.formula
        for rows in slices(len(x), len(curve.draws)) if is_rowwise else [slice(None)]:
            ends[:, rows] = percentile_ends(curve.drawn(x[rows]), self._level)
        centre = curve.exact_curve()(x)
        return np.array([centre - ends[0], ends[1] - centre])

    def stderr(self, x: Inputs, weights: PerRow | None = None, repeats: int = 1) -> PerRow:
        of_mean = self._of_mean(x, self._trusted)
        if self._is_of_mean:
            return of_mean
        classical = self._of_mean(x, ErrorKind.CLASSICAL)
        noise = self._of_noise(x, weights, repeats)
        return prediction_margin(of_mean, classical, noise, self._model.has_classical_predictions)

    def margins(self, x: Inputs, weights: PerRow | None = None, repeats: int = 1) -> Floats:
        """How far the interval reaches below the exact fit, and how far above: (2, rows)."""
        confidence = self._confidence_margins(x)
        if self._is_of_mean:
            return confidence
        classical = confidence[0]
        multiplier = self._uncertainty.multiplier(ErrorKind.CLASSICAL, self._level)
        if self._trusted is not ErrorKind.CLASSICAL:
            classical = multiplier * self._of_mean(x, ErrorKind.CLASSICAL)
        noise = multiplier * self._of_noise(x, weights, repeats)
        is_classical = self._model.has_classical_predictions
        return prediction_margin(confidence, classical, noise, is_classical)


def why_no_percentiles(record: FitRecord, level: float) -> str | None:
    draws = record.model.curve.draws
    return None if draws is None else few_draws_line(len(draws), level)


def why_no_spread(
    record: FitRecord, kind: str, level: float, has_weights: bool = False
) -> str | None:
    """`has_weights` says that the new observations come with their own."""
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


def spread_of(
    record: FitRecord, kind: str, level: float, has_weights: bool = False
) -> Spread | None:
    uncertainty = record.reference.uncertainty
    if uncertainty is None or why_no_spread(record, kind, level, has_weights):
        return None
    return Spread(record, uncertainty, kind, level)
