"""Writes the text of a fit of groups."""

from itertools import compress
from typing import SupportsFloat

import numpy as np

from regjax.errors import listed
from regjax.inference.uncertainty import ErrorKind
from regjax.numerics.arrays import Indices
from regjax.records.fit import Predictions
from regjax.records.groups import GroupsRecord
from regjax.report.errors_text import KIND_NAMES, follows_table_note
from regjax.report.fit_text import (
    checks_line,
    data_blocks,
    left_side,
    method_line,
    other_scale_line,
    parameter_lines,
)
from regjax.report.layout import Block, Grid, counted, number
from regjax.report.prediction_text import point_warnings
from regjax.status import Cause, Check, Status

_ON_SCREEN, _ON_PAGE = 12, 500  # groups that a list shows
_WORST = 3  # converged groups that are named for their fit

_REASONS = {
    ErrorKind.NEWEY_WEST: " in which each residual follows the last",
    ErrorKind.HC3: " with an uneven spread of residuals",
    ErrorKind.CLASSICAL: "",
}
_USE_DEFAULTS = "leave out lr, optimizer, schedule and their settings"
# Groups have no mini-batches and are always whitened, so two causes of a single fit are missing.
_ADVICE = {
    Cause.FEW_ROWS: "A group needs a row for each parameter. Use a simpler model, or fixed.",
    Cause.NO_START: "The model or the loss has no value on some rows. Check x's range and init.",
    Cause.WEAK: (
        "Those have no effect of their own where the run ended, as on a flat curve, after a poor "
        "start, or where a group lacks a level of a text column. Try init, a simpler model, or "
        "fixed."
    ),
    Cause.RUNAWAY: "The loss falls as it grows, as when no plateau is seen. bounds can stop it.",
    Cause.UNCONFIRMED: (
        "No point nearby is a smooth optimum, as where a formula's kink lies on a row. "
        "Try another init, or bounds."
    ),
    Cause.LOCAL: (
        "The run stopped short of a better optimum that the reference found. Try another init or "
        f"none, or {_USE_DEFAULTS}."
    ),
    Cause.TOO_FEW: f"It was still improving. Allow more steps, or {_USE_DEFAULTS}.",
    Cause.TOO_LARGE: f"Lower lr, or {_USE_DEFAULTS}.",
    Cause.TOO_SMALL: (
        "The rate is too low to arrive in these steps, or its schedule lowers it too soon. "
        f"Raise it, or {_USE_DEFAULTS}."
    ),
    Cause.MOMENTUM: f"The run swings around the optimum. Lower the momentum, or {_USE_DEFAULTS}.",
    Cause.DECAY: (
        "The optimizer pulls the coefficients away from the optimum of this loss. Set its weight "
        f"decay to 0, or {_USE_DEFAULTS}."
    ),
    Cause.STILL: "The optimizer's updates are zero, whatever the gradient. Use another optimizer.",
    Cause.UPHILL: (
        "The optimizer's updates follow the gradient uphill. Optax adds them, so they need a minus "
        "sign."
    ),
    Cause.ROUNDING: "Rounding in float64 allows no closer fit with these settings.",
}


def advice(cause: Cause) -> str:
    return _ADVICE[cause]


def r2_text(r2: SupportsFloat) -> str:
    return number(round(float(r2), 4), 4)


def cause_text(record: GroupsRecord, group: int) -> str:
    fits = record.fits
    if fits.cause[group] == Cause.FEW_ROWS:
        return f"{Cause.FEW_ROWS}: {fits.rows[group]} for {counted(len(record.terms), 'parameter')}"
    involved = listed(compress(record.terms, fits.involved[group]), 6)
    return f"{fits.cause[group]}: {involved}" if involved else str(fits.cause[group])


def remarks(record: GroupsRecord, group: int) -> list[str]:
    """List what is worth knowing of a group beyond its status."""
    found = [] if record.is_checked[group] else ["a check failed"]
    for term, side in zip(record.terms, record.fits.sides[group]):
        if side:
            found.append(f"{term} is on its {'lower' if side < 0 else 'upper'} bound")
    if record.is_tied[group]:
        found.append("many fits tie")
    if record.is_interpolated[group]:
        found.append("no rows are left over for errors")
    if record.is_loose[group].any():
        found.append(
            f"the error of {listed(compress(record.terms, record.is_loose[group]))} is huge"
        )
    return found


def _headline(record: GroupsRecord) -> str:
    counts = {status: np.count_nonzero(record.fits.status == status) for status in Status}
    statuses = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    return f"{counted(len(record.names), 'group')} by {listed(record.names.columns)}: {statuses}"


def _equation(record: GroupsRecord) -> str:
    curve, target = record.model.curve, record.model.target.names[0]
    inputs = listed(each.names[0] if each.log else each.name for each in record.model.inputs)
    if curve.formula:
        return f"{left_side(record)} = {curve.formula.text}"
    if curve.basis:
        return f"{target} against {inputs}, by model={record.settings['model']}"
    return f"{left_side(record)} = {record.settings['model.function']}(p, {inputs})"


def _across_groups(record: GroupsRecord) -> list[Block]:
    chosen = record.has_converged
    if not chosen.any():
        return []
    header = ["term", "least", "25%", "median", "75%", "most"]
    table = np.quantile(record.coefficients[chosen], np.linspace(0, 1, 5), axis=0).T.tolist()
    kinds = {"median std err": record.stderr} if record.is_least_squares else {}
    if record.is_robust.any():
        kinds["median classical err"] = record.classical_stderr
    for title, stderr in kinds.items():
        header.append(title)
        for row, errors in zip(table, stderr[chosen].T):
            known = errors[np.isfinite(errors)]
            row.append(float(np.median(known)) if len(known) else np.nan)
    rows = [[term, *(number(value, 5) for value in row)] for term, row in zip(record.terms, table)]
    return [f"Across the {counted(int(chosen.sum()), 'converged group')}:", Grid(header, rows)]


def _needing_a_look(record: GroupsRecord, full: bool) -> list[Block]:
    fits, names = record.fits, record.names
    needs_a_look = ~record.has_converged | record.has_remarks
    groups = record.worst_first[: np.count_nonzero(needs_a_look)]
    if not len(groups):
        return []
    rows = [
        [
            names.text(group),
            str(fits.status[group]),
            int(fits.rows[group]),
            r2_text(fits.r2[group]),
            "; ".join(filter(None, [cause_text(record, group), *remarks(record, group)])),
        ]
        for group in groups[: _ON_PAGE if full else _ON_SCREEN].tolist()
    ]
    header = [listed(names.columns), "status", "rows", "R²", "why"]
    need = "needs" if len(groups) == 1 else "need"
    blocks: list[Block] = [
        f"{len(groups):,} {need} a look:",
        Grid(header, rows, _ON_SCREEN, len(groups)),
    ]
    causes, counts = np.unique(fits.cause[~record.has_converged], return_counts=True)
    for cause, count in zip(causes.tolist(), counts.tolist()):
        blocks.append(f"{cause[0].upper()}{cause[1:]} ({count:,}). {advice(Cause(cause))}")
    return blocks


def _fit_line(record: GroupsRecord) -> list[Block]:
    """Report the groups' R², since `converged` means the best fit and not a good one."""
    if not record.predicts_y:
        return [other_scale_line(record)]
    groups = np.flatnonzero(record.has_converged & np.isfinite(record.fits.r2))
    if not len(groups):
        return []
    r2 = record.fits.r2[groups]
    worst = (
        f"{record.names.text(groups[at])} ({r2_text(r2[at])})" for at in np.argsort(r2)[:_WORST]
    )
    return [f"Their median R² is {r2_text(np.median(r2))}. The lowest: {'; '.join(worst)}."]


def _errors_line(record: GroupsRecord) -> str:
    if not record.is_least_squares:
        return "No standard errors: this loss has them by bootstrap, for a group fitted alone."
    if record.is_robust.any() and record.settings["errors"] != "auto":
        return f"Errors: {KIND_NAMES[ErrorKind(str(record.settings['errors']))]}, as asked."
    if record.is_robust.any():
        counts = {kind: np.count_nonzero(record.fits.errors == kind) for kind in _REASONS}
        parts = (
            f"{KIND_NAMES[kind]} for {counted(int(count), 'group')}{_REASONS[kind]}"
            for kind, count in counts.items()
            if count
        )
        return f"Errors: {'; '.join(parts)}."
    if record.has_known_noise:
        return "Errors: from data.sigma as it was given, not from the scatter of the residuals."
    return "Errors: classical, from the scatter of each group's own residuals."


def _follows_table_lines(record: GroupsRecord) -> list[Block]:
    groups = np.flatnonzero(record.fits.follows_table).tolist()
    if not groups:
        return []
    names = listed(map(record.names.text, groups), _WORST)
    return [follows_table_note(f"The residuals of {counted(len(groups), 'group')} ({names})")]


def _checks(record: GroupsRecord) -> list[Block]:
    fits = record.fits
    if (fits.status == Status.UNDETERMINED).all():
        return []
    passed = {Check.GRADIENT: fits.gradient_passed.all(), Check.OPTIMUM: fits.is_consistent.all()}
    failed = [check for check in passed if not passed[check]]
    by_differences = record.is_local or record.is_checked_by_differences
    return [checks_line(float(np.fmax.reduce(fits.gradient_error)), failed, by_differences)]


def groups_blocks(record: GroupsRecord, full: bool) -> list[Block]:
    """Write the screen of the groups or, if `full`, their page."""
    return [
        _headline(record),
        _equation(record),
        *parameter_lines(record),
        *_across_groups(record),
        *_fit_line(record),
        *_needing_a_look(record, full),
        _errors_line(record),
        *_follows_table_lines(record),
        *data_blocks(record),
        method_line(record),
        *_checks(record),
    ]


def group_prediction_warnings(
    record: GroupsRecord, groups: Indices, predictions: Predictions
) -> list[str]:
    asked = np.unique(groups[groups >= 0])
    failed = [record.names.text(group) for group in asked[~record.has_converged[asked]].tolist()]
    sentences = point_warnings(
        predictions, "an x or a label is missing, or the group has no value there"
    )
    if failed:
        sentences.insert(
            0,
            f"Not the best fit's predictions, for want of convergence: {listed(failed, 8)}.",
        )
    return sentences
