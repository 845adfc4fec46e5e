"""Gives a fit the standard errors and the intervals that its options ask for.

A covariance C is kept as a *root*: a matrix L with C = L Lᵀ.
"""

from dataclasses import replace

import numpy as np

from regjax.errors import InputError, listed
from regjax.inference.intervals import percentile_ends
from regjax.inference.policy import ResidualEvidence, choose_errors, ordering_of
from regjax.inference.serial import Along
from regjax.inference.uncertainty import (
    ErrorKind,
    Errors,
    Uncertainty,
    fits_perfectly,
    make_errors,
)
from regjax.models.curve import Curve
from regjax.numerics.arrays import Flags, Floats, GroupFeatures, Square
from regjax.numerics.blocks import mean_square
from regjax.problem import Problem
from regjax.records.fit import DROPPED_OUTLIERS, NO_SPARE_ROWS, UNCONFIRMED, FitRecord
from regjax.report.errors_text import follows_table_note

_LEAST_DRAWN = 0.9  # the share of a bootstrap's fits that must succeed


def _stderr(curve: Curve, root: Floats) -> Floats:
    """Return the coefficients' standard errors, from a root of the curve's weights' covariance."""
    in_user_units = curve.to_user @ root
    sizes = np.abs(in_user_units).max(axis=1, keepdims=True)  # whose squares may overflow
    return sizes[:, 0] * np.linalg.norm(in_user_units / np.where(sizes > 0, sizes, 1), axis=1)


class _NoErrors(Exception):
    """Raised when the bootstrap can give no errors. Its message is the reason."""


def _draws(problem: Problem, record: FitRecord, count: int, seed: int) -> tuple[Floats, Square]:
    """Run the bootstrap.

    It returns the draws whose percentiles give intervals, and a root of the weights' covariance.
    """
    from regjax.inference.bootstrap import bootstrap_draws, rows_needed, student_widening

    reference, curve = record.reference, record.model.curve
    if reference.no_uncertainty in (DROPPED_OUTLIERS, NO_SPARE_ROWS, UNCONFIRMED):
        raise _NoErrors(reference.no_uncertainty)
    if reference.on_bounds:  # which the draws would cross
        raise _NoErrors(f"give {listed(reference.on_bounds)} as fixed, in place of a bound")
    if problem.count < (needed := rows_needed(problem)):
        raise _NoErrors(
            f"too few of the {problem.count:,} rows lie beyond this quantile for a bootstrap's "
            f"intervals to hold, which takes {needed:,} rows"
        )
    draws = bootstrap_draws(problem, curve, count, seed)
    if len(draws) < _LEAST_DRAWN * count:
        raise _NoErrors(f"only {len(draws):,} of the bootstrap's {count:,} fits found an optimum")
    deviations = (draws - draws.mean(axis=0)) / np.sqrt(len(draws) - 1)
    root = np.asarray(np.linalg.qr(deviations, mode="r")).T
    return curve.exact + student_widening(problem) * (draws - curve.exact), root


def refuse_idle_errors(errors: str, bootstrap: int, problem: Problem) -> None:
    """Refuse an `errors` or a `bootstrap` option that cannot apply to this problem."""
    if bootstrap and errors != "auto":
        raise InputError(f"Give bootstrap or errors={errors}, not both.")
    if errors != "auto" and (problem.penalty.is_active or not problem.loss.is_quadratic):
        raise InputError(f"errors={errors} is for least squares without l2. Use bootstrap=1000.")
    if bootstrap and not problem.penalty.is_quadratic:
        raise InputError("The bootstrap can refit with l2, but with no other penalty.")
    if bootstrap and bootstrap <= 2 * len(problem.model.names):
        raise InputError("bootstrap must be more than twice the number of terms. Try 1000.")


def _with_bootstrap(record: FitRecord, problem: Problem, count: int, seed: int) -> FitRecord:
    """Add the bootstrap's errors to the record as the trusted kind, or else say why not."""
    reference = record.reference
    try:
        draws, root = _draws(problem, record, count, seed)
    except _NoErrors as reason:
        if reference.uncertainty is None:
            return replace(record, reference=replace(reference, no_uncertainty=str(reason)))
        return replace(record, notes=(*record.notes, f"No bootstrap: {reason}."))
    uncertainty = reference.uncertainty or Uncertainty(problem.count - len(record.terms))
    model = replace(record.model, curve=replace(record.model.curve, draws=draws))
    uncertainty = replace(uncertainty, draws=len(draws))
    return _trusting(replace(record, model=model), uncertainty, ErrorKind.BOOTSTRAP, root)


def _trusting(
    record: FitRecord, uncertainty: Uncertainty, kind: ErrorKind, root: Square | None
) -> FitRecord:
    """Make this kind of errors the one that the record shows, and add it from `root` if new."""
    errors, reference = dict(uncertainty.errors), record.reference
    if kind not in errors and root is not None:
        stderr = _stderr(record.model.curve, root)
        stderr[[term in reference.on_bounds for term in record.terms]] = np.nan
        errors[kind] = make_errors(reference.coefficients, stderr, uncertainty.dof)
    uncertainty = replace(uncertainty, errors=errors, trusted=kind)
    model = replace(record.model, curve=replace(record.model.curve, error_root=root))
    reference = replace(reference, uncertainty=uncertainty, no_uncertainty=None)
    return replace(record, model=model, reference=reference)


def _evidence(problem: Problem, curve: Curve, uncertainty: Uncertainty) -> ResidualEvidence:
    """Gather the fit's weighted residuals for `choose_errors`, as a stack of one fit."""
    data, weights = problem.data, problem.weights
    residuals = data.y - curve.exact_curve()(data.x)
    about_mean = data.y - np.average(data.y, weights=weights)
    unit = mean_square(about_mean, weights) if data.y.min() < data.y.max() else np.inf
    if fits_perfectly(mean_square(residuals, weights), unit):
        residuals[:] = 0.0
    if problem.root_weights is not None:
        residuals *= problem.root_weights
    return ResidualEvidence(
        residuals=residuals[None],
        counts=np.array([problem.count]),
        x=data.x.T[None],
        is_uneven=np.array([uncertainty.uneven]),
        has_known_noise=uncertainty.chi_square is not None,
    )


def _with_chosen(record: FitRecord, problem: Problem, asked: str, is_ordered: bool) -> FitRecord:
    """Choose between classical, HC3 and Newey-West errors for a least-squares fit."""
    uncertainty, curve = record.reference.uncertainty, record.model.curve
    if uncertainty is None or curve.root is None:
        return replace(record, model=replace(record.model, curve=replace(curve, error_root=None)))
    data, to_weights = problem.data, curve.root

    def features(_: Flags) -> GroupFeatures:
        q = to_weights.T @ curve.slopes(data.x)
        return (q if problem.root_weights is None else q * problem.root_weights)[None]

    evidence = _evidence(problem, curve, uncertainty)
    choice = choose_errors(asked, evidence, ordering_of(data, is_ordered), features)
    kind = ErrorKind(choice.kinds[0])
    if (serial := choice.serial.of_fit(0)) or kind is ErrorKind.NEWEY_WEST:
        uncertainty = replace(uncertainty, serial=serial, along=Along(choice.along[0]))
    if choice.follows_table[0]:
        record = replace(record, notes=(*record.notes, follows_table_note("The residuals")))
    root = curve.error_root if kind is ErrorKind.HC3 else None
    if kind is ErrorKind.NEWEY_WEST:
        root = to_weights @ choice.newey_west_roots[0]
    return _trusting(record, uncertainty, kind, root)


def _at_level(record: FitRecord, uncertainty: Uncertainty, level: float) -> Uncertainty:
    """Recompute every kind's intervals at this level, and cut them at the parameters' bounds."""
    curve, coefficients = record.model.curve, record.reference.coefficients

    def errors_of(kind: ErrorKind) -> Errors:
        stderr, dof = uncertainty.errors[kind].stderr, uncertainty.degrees_of_freedom(kind)
        errors = make_errors(coefficients, stderr, dof, level)
        ends = errors.interval.T
        if kind is ErrorKind.BOOTSTRAP:
            ends = percentile_ends(curve.drawn_coefficients(coefficients), level)
        return replace(errors, interval=curve.bounded(ends).T)

    errors = {kind: errors_of(kind) for kind in uncertainty.errors}
    return replace(uncertainty, errors=errors, level=level)


def with_errors(
    record: FitRecord, problem: Problem, asked: str, bootstrap: int, level: float, is_ordered: bool
) -> FitRecord:
    """Return the record with the errors that `asked` and `bootstrap` request, at this `level`.

    The record of a least-squares fit arrives with its classical and HC3 errors. `is_ordered` says
    that the table's rows are in order of time.
    """
    record = _with_chosen(record, problem, asked, is_ordered)
    if bootstrap:
        record = _with_bootstrap(record, problem, bootstrap, int(str(record.settings["seed"])))
    reference = record.reference
    if reference.uncertainty is None:
        return record
    at_level = _at_level(record, reference.uncertainty, level)
    return replace(record, reference=replace(reference, uncertainty=at_level))
