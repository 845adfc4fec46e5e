"""Writes the columns and the sentences about a fit's standard errors."""

import math

from regjax.errors import listed
from regjax.inference.intervals import draws_needed
from regjax.inference.serial import Along
from regjax.inference.uncertainty import ChiSquare, ErrorKind, Uncertainty
from regjax.numerics.arrays import Floats
from regjax.records.fit import NOT_LEAST_SQUARES, FitRecord
from regjax.report.layout import counted, digits_for, number

KIND_NAMES = {
    ErrorKind.CLASSICAL: "classical",
    ErrorKind.HC3: "HC3",
    ErrorKind.NEWEY_WEST: "Newey-West",
    ErrorKind.BOOTSTRAP: "bootstrap",
}
_ALONG = {Along.DATE: "by date", Along.X: "along x", Along.TABLE: "in the table's order"}


def percent(level: float) -> str:
    return f"{100 * level:.6g}%"


def column(values: Floats, digits: int) -> list[str]:
    return [number(value, digits) for value in values.tolist()]


def interval_text(low: float, high: float) -> str:
    if math.isnan(low) or math.isnan(high):
        return "-"

    def text(end: float) -> str:
        return str(end) if math.isinf(end) else number(end, digits_for(end, (high - low) / 2, 4))

    return f"{text(low)} to {text(high)}"


def error_columns(uncertainty: Uncertainty, full: bool) -> dict[str, list[str]]:
    """Write the columns of the trusted errors, with the classical ones beside them.

    If `full`, as on a page, every kind has a column.
    """
    trusted = uncertainty.errors[uncertainty.trusted]
    intervals = [interval_text(*ends) for ends in trusted.interval.tolist()]
    columns = {"std err": column(trusted.stderr, 4)}
    for kind, errors in uncertainty.errors.items():
        if kind is not uncertainty.trusted and (full or kind is ErrorKind.CLASSICAL):
            columns[f"{KIND_NAMES[kind]} err"] = column(errors.stderr, 4)
    return columns | {
        "t": column(trusted.t, 3),
        "p": column(trusted.p, 2),
        f"{percent(uncertainty.level)} interval": intervals,
    }


def follows_table_note(whose: str) -> str:
    return (
        f"{whose} follow one another in the table's order, which the errors ignore. If that is "
        "the order in which the rows were measured, use errors=newey_west."
    )


def few_draws_line(draws: int, level: float) -> str | None:
    """Say why a bootstrap has no interval at this level, or return None if it has one."""
    if draws >= draws_needed(level):
        return None
    return (
        f"No {percent(level)} interval: its percentiles need bootstrap={draws_needed(level)} or "
        f"more, and there are {draws:,} draws."
    )


def _which(record: FitRecord, uncertainty: Uncertainty) -> str:
    """Say which kind of errors is shown, and why."""
    kind, serial = uncertainty.trusted, uncertainty.serial
    name = KIND_NAMES[kind]
    if kind is ErrorKind.BOOTSTRAP:
        return f"Errors: bootstrap, from {uncertainty.draws:,} resamples of independent rows."
    if kind is ErrorKind.NEWEY_WEST:
        name += f" over {counted(serial.lags if serial else 1, 'lag')}"
        name += f" {_ALONG[uncertainty.along]}" if uncertainty.along else ""
    if record.settings.get("errors", "auto") != "auto":
        return f"Errors: {name}, as asked."
    reasons = []
    if kind is ErrorKind.NEWEY_WEST and serial:
        reasons.append(f"each residual follows the last (r = {number(serial.correlation, 2)})")
    if kind is not ErrorKind.CLASSICAL and uncertainty.uneven:
        p = number(uncertainty.uneven_p, 2)
        reasons.append(f"the residuals' spread is uneven (Breusch-Pagan p = {p})")
    if reasons:
        return f"Errors: {name}, since {' and '.join(reasons)}."
    if uncertainty.chi_square:
        return "Errors: from data.sigma as it was given, not from the scatter of the residuals."
    return "Errors: classical, from the scatter of the residuals."


def _chi_square_line(found: ChiSquare, dof: int) -> str:
    line = f"χ² {number(found.value, 5)} on {dof:,} degrees of freedom"
    line += f": reduced χ² {number(found.reduced, 3)}, p = {number(found.p, 2)}."
    times = number(math.sqrt(found.reduced), 2)
    if found.is_too_large:
        return (
            f"{line} The residuals are {times} times their sigma, so the model is wrong or the "
            "errors are too small. data.weights=1/SIGMA^2 would scale them to the scatter."
        )
    if found.is_too_small:
        return f"{line} The residuals are only {times} times their sigma, which seems too large."
    return line


def error_lines(record: FitRecord) -> list[str]:
    uncertainty = record.reference.uncertainty
    if uncertainty is None:
        reason = record.reference.no_uncertainty
        return [] if reason == NOT_LEAST_SQUARES else [f"No standard errors: {reason}."]
    lines = [_which(record, uncertainty)]
    errors = zip(record.terms, uncertainty.errors[uncertainty.trusted].stderr)
    lacking = [term for term, error in errors if not math.isfinite(error)]
    lacking = [term for term in lacking if term not in record.reference.on_bounds]
    if lacking and uncertainty.trusted is ErrorKind.HC3:
        lines.append(
            f"No HC3 error for {listed(lacking)}: it rests on a single row, whose noise is unknown."
        )
    draws = record.model.curve.draws
    if draws is not None and (line := few_draws_line(len(draws), uncertainty.level)):
        lines.append(line)
    if uncertainty.chi_square and uncertainty.dof:
        lines.append(_chi_square_line(uncertainty.chi_square, uncertainty.dof))
    return lines
