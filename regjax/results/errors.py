"""How uncertain a saved fit's coefficients, its curve and a new observation are."""

import numpy as np

from regjax.arrays import Inputs, PerRow, Square
from regjax.config.options import checked
from regjax.errors import InputError
from regjax.exact.inference import USUAL_LEVEL, ErrorKind, Uncertainty
from regjax.records import NOT_LEAST_SQUARES, FitRecord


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
    """The standard error of the fitted mean or of a new observation, wherever it is asked for."""

    def __init__(
        self, record: FitRecord, uncertainty: Uncertainty, kind: str, level: float
    ) -> None:
        self._model, self._sigma = record.model, uncertainty.sigma
        self._is_of_mean = kind == "confidence"
        # The noise of a new observation is known only on the classical assumptions.
        errors = trusted_kind(record, uncertainty) if self._is_of_mean else ErrorKind.CLASSICAL
        self._root = _root(record, uncertainty, errors)
        self.multiplier = uncertainty.multiplier(errors, level)

    def at(self, x: Inputs, weights: PerRow | None = None, repeats: int = 1) -> PerRow:
        """For the mean of `repeats` observations, whose `weights` are on the scale of the fit's."""
        model, weighting = self._model, self._model.weighting
        variance = model.curve.variance(x, self._root)
        if self._is_of_mean:
            return np.sqrt(variance)
        noise: float | PerRow = self._sigma**2 / repeats
        with np.errstate(all="ignore"):
            if weighting:
                if weights is None:
                    y = model.curve.exact_curve()(x)
                    weights = weighting.at(x, y, model.inputs, model.target)
                assert weights is not None
                noise = noise * weighting.mean / np.where(weights > 0, weights, np.nan)
            return np.sqrt(variance + noise)


def why_no_spread(record: FitRecord, kind: str, has_weights: bool = False) -> str | None:
    """`has_weights` says that the new observations come with their own."""
    uncertainty, weighting = record.reference.uncertainty, record.model.weighting
    if uncertainty is None:
        return why_no_errors(record)
    if kind == "confidence":
        return None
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
    if uncertainty is None or why_no_spread(record, kind, has_weights):
        return None
    return Spread(record, uncertainty, kind, level)
