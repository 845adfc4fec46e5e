"""Turns one group's entries in a `GroupsRecord` into the record of a single fit.

This is what lets `groups[name]` be a `Fit`.
"""

import math
from dataclasses import replace

import numpy as np

from regjax.data.groups import from_origins
from regjax.errors import InputError, listed
from regjax.inference.serial import Along, Autocorrelations
from regjax.inference.uncertainty import (
    USUAL_LEVEL,
    ErrorKind,
    Uncertainty,
    chi_square_of,
    make_errors,
    t_multiplier,
)
from regjax.records.fit import (
    ALL_ON_BOUNDS,
    NO_SPARE_ROWS,
    NOT_LEAST_SQUARES,
    UNCONFIRMED,
    FitRecord,
    FittedModel,
    HeldOut,
    Metrics,
    Reference,
    RowCounts,
    Verdict,
)
from regjax.records.groups import GroupsRecord
from regjax.report.errors_text import follows_table_note
from regjax.report.groups_text import advice, cause_text, remarks
from regjax.status import Cause, Check, Status


def _why_no_uncertainty(record: GroupsRecord, group: int) -> str | None:
    fits = record.fits
    if not record.is_least_squares:
        return NOT_LEAST_SQUARES
    if not fits.is_confirmed[group]:
        return UNCONFIRMED
    if fits.sides[group].all():
        return ALL_ON_BOUNDS
    return NO_SPARE_ROWS if not fits.errors[group] else None


def _uncertainty(record: GroupsRecord, group: int) -> Uncertainty:
    fits, dof, level = record.fits, int(record.dof[group]), record.level
    sigma, exact = float(fits.sigma[group]), record.exact_coefficients[group]
    classical_dof, chi_square = math.inf if record.has_known_noise else dof, None
    if record.has_known_noise:
        chi_square = chi_square_of(math.sqrt(record.chi_squares[group] / (dof or 1)), dof)
    classical = record.errors_from(sigma * fits.root[group], group)
    errors = {ErrorKind.CLASSICAL: make_errors(exact, classical, classical_dof, level)}
    kind = ErrorKind(fits.errors[group])
    if kind is not ErrorKind.CLASSICAL:
        stderr = record.errors_from(fits.error_root[group], group)
        stderr[fits.lacks_error[group]] = math.nan
        errors[kind] = make_errors(exact, stderr, dof, level)
    serial = Autocorrelations(fits.autocorrelation, fits.autocorrelation_p, fits.lags).of_fit(group)
    bounded = record.model.curve.bounded
    return Uncertainty(
        dof=dof,
        errors={key: replace(e, interval=bounded(e.interval.T).T) for key, e in errors.items()},
        trusted=kind,
        level=level,
        sigma=sigma,
        t95=t_multiplier(classical_dof, USUAL_LEVEL),
        uneven_p=float(fits.uneven_p[group]),
        uneven=bool(fits.is_uneven[group]),
        chi_square=chi_square,
        serial=serial,
        along=Along(fits.along[group]) if serial or kind is ErrorKind.NEWEY_WEST else None,
    )


def _is_local(record: GroupsRecord, group: int) -> bool:
    """Under a user's convex loss, an optimum is global only once it has been confirmed."""
    is_in_doubt = record.is_checked_by_differences and not record.fits.is_confirmed[group]
    return record.is_local or is_in_doubt


def _reference(record: GroupsRecord, group: int) -> Reference:
    fits, reason = record.fits, _why_no_uncertainty(record, group)
    sides = zip(record.terms, fits.sides[group])
    return Reference(
        coefficients=record.exact_coefficients[group],
        loss=float(fits.exact_loss[group]),
        is_local=_is_local(record, group),
        uncertainty=None if reason else _uncertainty(record, group),
        no_uncertainty=reason,
        is_unique=not record.is_tied[group],
        on_bounds={name: "lower" if side < 0 else "upper" for name, side in sides if side},
    )


def group_model(record: GroupsRecord, group: int) -> FittedModel:
    """Return the fitted model of one group, which is all that predicting for it needs."""
    fits, model = record.fits, record.model
    has_errors = _why_no_uncertainty(record, group) is None
    is_robust = has_errors and record.is_robust[group]
    curve = replace(
        model.curve,
        weights=fits.weights[group],
        exact=fits.exact[group],
        level=float(fits.level[group]),
        basis=record.bases.of(group) if record.bases else None,
        root=fits.root[group] if has_errors else None,
        error_root=fits.error_root[group] if is_robust else None,
    )
    weighting = model.weighting and replace(model.weighting, mean=float(fits.mean_weight[group]))
    # The group's range of dates came from subtracting its origin, and a new date is counted from
    # that origin directly. The two round differently, which must not count as extrapolating.
    origins = fits.origins[group]
    rounding = np.where(origins == 0, 0.0, 4 * np.spacing(origins + fits.high[group]))
    return replace(
        model,
        inputs=from_origins(model.inputs, origins),
        low=fits.low[group] - rounding,
        high=fits.high[group] + rounding,
        curve=curve,
        weighting=weighting,
    )


def _verdict(record: GroupsRecord, group: int) -> Verdict:
    fits = record.fits
    passed = {Check.GRADIENT: fits.gradient_passed[group], Check.OPTIMUM: fits.is_consistent[group]}
    cause = Cause(fits.cause[group]) if fits.cause[group] else None
    return Verdict(
        status=Status(fits.status[group]),
        steps=int(fits.steps[group]),
        loss=float(fits.loss[group]),
        gap=float(fits.gap[group]),
        threshold=float(fits.threshold[group]),
        gradient_error=float(fits.gradient_error[group]),
        failed_checks=tuple(check for check in passed if not passed[check]),
        cause=cause,
        advice=(f"Cause: {cause_text(record, group)}.", advice(cause)) if cause else (),
        apart=float(fits.apart[group]),
    )


def group_record(record: GroupsRecord, group: int) -> FitRecord:
    """Return one group's record, or refuse a group that has no fit."""
    fits, name = record.fits, record.names.text(group)
    if fits.status[group] == Status.UNDETERMINED:
        raise InputError(f"The group {name} has no fit: {cause_text(record, group)}.")
    rows = int(fits.rows[group])
    notes = [f"The group {name}, by {listed(record.names.columns)}.", *record.notes]
    if fits.follows_table[group]:
        notes.append(follows_table_note("The residuals"))
    return FitRecord(
        verdict=_verdict(record, group),
        terms=record.terms,
        coefficients=record.coefficients[group],
        reference=_reference(record, group),
        model=group_model(record, group),
        rows=RowCounts(rows, 0, 0, used=rows, train=rows, test=0, outliers=0),
        outlier_rows=(),
        train_metrics=Metrics(*(float(each[group]) for each in (fits.mse, fits.mae, fits.r2))),
        test_metrics=None,
        held_out=HeldOut(),
        hold=None,
        optima=None,
        standardized=None,
        condition_number=None,
        schedule=record.schedule,
        notes=(*notes, *(f"Note: {remark}." for remark in remarks(record, group))),
        join=None,
        settings=record.settings,
        command=record.command,
        versions=record.versions,
        predicts_y=record.predicts_y,
        is_checked_by_differences=record.is_checked_by_differences,
    )
