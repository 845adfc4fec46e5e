"""Which standard errors of a fit are the ones to trust, and those that take more work to find."""

from dataclasses import replace

import numpy as np

from regjax.arrays import Floats, Square
from regjax.blocks import matrix_root
from regjax.data.split import time_order
from regjax.errors import InputError, listed
from regjax.exact.inference import ErrorKind, Uncertainty, make_errors
from regjax.exact.serial import newey_west_meat
from regjax.models.curve import Curve
from regjax.problem import Problem
from regjax.records import DROPPED_OUTLIERS, NO_SPARE_ROWS, UNCONFIRMED, FitRecord

# Rows that are known to be in order need the customary evidence. Any others need far more.
_SIGNIFICANT_IN_ORDER, _SIGNIFICANT = 0.05, 0.001
_LEAST_CORRELATION = 0.1  # a weaker one changes no error by more than a tenth
_LEAST_DRAWN = 0.9  # the share of a bootstrap's fits that must succeed


def _stderr(curve: Curve, root: Floats) -> Floats:
    """`root` is of the covariance of the curve's weights."""
    in_user_units = curve.to_user @ root
    sizes = np.abs(in_user_units).max(axis=1, keepdims=True)  # whose squares may overflow
    return sizes[:, 0] * np.linalg.norm(in_user_units / np.where(sizes > 0, sizes, 1), axis=1)


def _newey_west(problem: Problem, curve: Curve, lags: int) -> Square:
    assert curve.root is not None
    data, order = problem.data, time_order(problem.data)
    pulls = data.y - curve.exact_curve()(data.x)
    if problem.weights is not None:
        pulls *= problem.weights
    scores = curve.root.T @ curve.slopes(data.x[order]) * pulls[order]
    return curve.root @ matrix_root(newey_west_meat(scores, lags))


def _bootstrap(problem: Problem, curve: Curve, count: int, seed: int) -> tuple[Square, int]:
    from regjax.studies.bootstrap import bootstrap_draws

    draws = bootstrap_draws(problem, curve, count, seed)
    if len(draws) < _LEAST_DRAWN * count:
        raise _NoErrors(f"only {len(draws):,} of the bootstrap's {count:,} fits found an optimum")
    deviations = (draws - draws.mean(axis=0)) / np.sqrt(len(draws) - 1)
    return np.asarray(np.linalg.qr(deviations, mode="r")).T, len(draws)


class _NoErrors(Exception):
    """Says why."""


def _automatic(uncertainty: Uncertainty, is_ordered: bool) -> ErrorKind:
    if uncertainty.chi_square:  # the user has said what the errors are
        return ErrorKind.CLASSICAL
    serial, significant = uncertainty.serial, _SIGNIFICANT_IN_ORDER if is_ordered else _SIGNIFICANT
    if serial and serial.p < significant and serial.correlation > _LEAST_CORRELATION:
        return ErrorKind.NEWEY_WEST
    return ErrorKind.HC3 if uncertainty.uneven else ErrorKind.CLASSICAL


def refuse_idle_errors(errors: str, bootstrap: int, problem: Problem) -> None:
    """Before any work."""
    if bootstrap and errors != "auto":
        raise InputError(f"Give bootstrap or errors={errors}, not both.")
    if errors != "auto" and (problem.penalty.is_active or not problem.loss.is_quadratic):
        raise InputError(f"errors={errors} is for least squares without l2. Use bootstrap=1000.")
    if bootstrap and bootstrap <= 2 * len(problem.model.names):
        raise InputError("bootstrap must be more than twice the number of terms. Try 1000.")


def _with_bootstrap(record: FitRecord, problem: Problem, count: int, seed: int) -> FitRecord:
    reference, curve = record.reference, record.model.curve
    dof = problem.count - len(record.terms)
    try:
        if reference.no_uncertainty in (DROPPED_OUTLIERS, NO_SPARE_ROWS, UNCONFIRMED):
            raise _NoErrors(reference.no_uncertainty)
        if reference.on_bounds:  # which the draws would cross
            raise _NoErrors(f"give {listed(reference.on_bounds)} as fixed, in place of a bound")
        root, draws = _bootstrap(problem, curve, count, seed)
    except _NoErrors as reason:
        return replace(record, notes=(*record.notes, f"No bootstrap: {reason}."))
    uncertainty = replace(reference.uncertainty or Uncertainty(dof), draws=draws)
    return _trusting(record, uncertainty, ErrorKind.BOOTSTRAP, root)


def _trusting(
    record: FitRecord, uncertainty: Uncertainty, kind: ErrorKind, root: Square | None
) -> FitRecord:
    errors, reference = dict(uncertainty.errors), record.reference
    if kind not in errors and root is not None:
        stderr = _stderr(record.model.curve, root)
        stderr[[term in reference.on_bounds for term in record.terms]] = np.nan
        errors[kind] = make_errors(
            reference.coefficients, stderr, uncertainty.dof, uncertainty.level
        )
    uncertainty = replace(uncertainty, errors=errors, trusted=kind)
    model = replace(record.model, curve=replace(record.model.curve, error_root=root))
    reference = replace(reference, uncertainty=uncertainty, no_uncertainty=None)
    return replace(record, model=model, reference=reference)


def _with_chosen(record: FitRecord, problem: Problem, asked: str, is_ordered: bool) -> FitRecord:
    uncertainty, curve = record.reference.uncertainty, record.model.curve
    if uncertainty is None:
        return replace(record, model=replace(record.model, curve=replace(curve, error_root=None)))
    kind = _automatic(uncertainty, is_ordered) if asked == "auto" else ErrorKind(asked)
    root = curve.error_root if kind is ErrorKind.HC3 else None
    if kind is ErrorKind.NEWEY_WEST:
        lags = uncertainty.serial.lags if uncertainty.serial else 1
        root = _newey_west(problem, curve, lags)
    return _trusting(record, uncertainty, kind, root)


def with_errors(
    record: FitRecord, problem: Problem, asked: str, bootstrap: int, level: float, is_ordered: bool
) -> FitRecord:
    """The record comes with the classical and the HC3 errors, if it is of least squares."""
    record = _with_chosen(record, problem, asked, is_ordered)
    if bootstrap:
        record = _with_bootstrap(record, problem, bootstrap, int(str(record.settings["seed"])))
    reference = record.reference
    if reference.uncertainty is None:
        return record
    at_level = reference.uncertainty.at_level(reference.coefficients, level)
    return replace(record, reference=replace(reference, uncertainty=at_level))
