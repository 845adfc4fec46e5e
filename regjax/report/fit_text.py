"""Writes the text of a single run."""

import math
from collections.abc import Sequence

import numpy as np

from regjax.config.options import checked
from regjax.data.join_report import JoinReport
from regjax.errors import listed
from regjax.numerics.arrays import Params
from regjax.records.fit import Estimate, FitRecord, Hold, Metrics
from regjax.records.groups import AnyRecord
from regjax.report.errors_text import column, error_columns, error_lines
from regjax.report.layout import Block, Code, Grid, counted, digits_for, number
from regjax.status import Cause, Check, Status

_EQUATION_TERMS = 12  # an equation shows this many, so that it stays a few lines
_EQUATION_DIGITS = 7  # where no terms cancel
_STEPPED_TERMS = 4  # that the table of first steps has room for
_FULL_AGREEMENT = 8  # digits, from which the verdict does not count them
_ALL_DIGITS = 17  # of a float64
_WITHOUT_OPTIMUM = {
    Cause.RUNAWAY: "a parameter runs away, so there is no optimum here",
    Cause.WEAK: "no optimum was confirmed, since some parameters are not determined here",
    Cause.UNCONFIRMED: "no optimum was confirmed near this point",
}


def fit_blocks(record: FitRecord, full: bool = False) -> list[Block]:
    """Write a run's screen or, if `full`, its page."""
    if record.first_steps:
        return _short_screen(record)
    blocks: list[Block] = [
        verdict_line(record),
        equation(record),
        *parameter_lines(record),
        _coefficients(record, full),
        _loss_line(record),
        _train_line(record),
        *_test_lines(record),
    ]
    blocks += error_lines(record)
    blocks += _optima(record)
    if record.hold:
        blocks.append(f"Target gap {number(record.settings['target'])}: {_reached(record.hold)}")
    blocks += [*data_blocks(record), method_line(record), _checks_line(record)]
    return blocks + _advice(record)


def _advice(record: FitRecord) -> list[Block]:
    return [Code(line) if line.startswith("Run again") else line for line in record.verdict.advice]


def _short_screen(record: FitRecord) -> list[Block]:
    """Write the screen for the classroom, which shows the first steps in place of the errors."""
    rows, verdict = record.rows, record.verdict
    blocks: list[Block] = [verdict_line(record), equation(record), *parameter_lines(record)]
    blocks += _first_steps(record)
    loss = f"Cost ({record.settings['loss']}) {number(verdict.loss, 8)}"
    blocks.append(f"{loss}, against {number(record.reference.loss, 8)} at the optimum")
    blocks += _test_lines(record)
    if rows.read != rows.train or record.join or record.notes:
        blocks += data_blocks(record)
    blocks.append(method_line(record))
    if verdict.failed_checks:
        blocks.append(_checks_line(record))
    return blocks + _advice(record)


def _first_steps(record: FitRecord) -> list[Block]:
    terms, verdict = record.terms[:_STEPPED_TERMS], record.verdict

    def row(step: object, loss: float, *vectors: Params) -> list[str]:
        cells = [number(step), number(loss)]
        cells += [cell for vector in vectors for cell in column(vector[: len(terms)], 6)]
        return cells + [""] * (2 + 2 * len(terms) - len(cells))

    rows = [
        row(step, each.loss, each.coefficients, each.gradient)
        for step, each in enumerate(record.first_steps)
    ]
    if verdict.steps >= len(rows):
        last = verdict.steps if verdict.reported_step is None else verdict.reported_step
        rows.append(row(last, verdict.loss, record.coefficients))
    optimum = "optimum" if record.reference.is_local else "exact"
    rows.append(row(optimum, record.reference.loss, record.reference.coefficients))
    blocks: list[Block] = [Grid(["step", "cost", *terms, *(f"dJ/d {t}" for t in terms)], rows)]
    if len(terms) < len(record.terms):
        blocks.append(f"The first {len(terms)} of {len(record.terms):,} terms.")
    if record.settings["batch_size"]:
        blocks.append("Each gradient is on that step's mini-batch; the cost is on all rows.")
    if record.settings["scaling"] != "none":
        blocks.append("Training scales the features, so a step is not lr times this gradient.")
    return blocks


def _agreement(record: FitRecord, optimum: str) -> str:
    """Say how well a converged run matches the optimum, to the digits that its fitted values do."""
    apart = record.verdict.apart
    if apart is None or apart <= 10.0**-_FULL_AGREEMENT:
        return f"matches {optimum}"
    if record.reference.is_unique is False:
        return f"one of many fits that tie with {optimum}"
    digits = int(-math.log10(apart)) if apart < 1 else 0
    return f"matches {optimum} to {digits} digits" if digits > 1 else f"within tol of {optimum}"


def verdict_line(record: FitRecord) -> str:
    verdict = record.verdict
    optimum = "a local optimum" if record.reference.is_local else "the exact answer"
    meaning = {
        Status.CONVERGED: _agreement(record, optimum),
        Status.UNFINISHED: f"still improving, short of {optimum}",
        Status.STALLED: f"no longer improving, short of {optimum}",
        Status.DIVERGED: "the loss blew up",
    }[verdict.status]
    opening = f"{verdict.status} after {counted(verdict.steps, 'step')}"
    if verdict.cause in _WITHOUT_OPTIMUM:  # and so without a gap to one
        return f"{opening}: {_WITHOUT_OPTIMUM[verdict.cause]}"
    if verdict.status is not Status.CONVERGED and verdict.gap <= verdict.threshold:
        if verdict.cause is not Cause.NOISE:
            return f"{opening}: {_WITHOUT_OPTIMUM[Cause.UNCONFIRMED]}"
        meaning = f"near {optimum} at this step, but it does not stay there"
    gap = f"gap {number(verdict.gap, 2)}"
    if verdict.reported_step is not None:
        gap += f" at its best step, {verdict.reported_step:,}"
    return f"{opening}: {meaning} ({gap})"


def target_name(record: FitRecord) -> str:
    return record.model.target.names[0]


def left_side(record: AnyRecord) -> str:
    """Name what the model's equation gives: y, unless the predictions are on another scale."""
    return record.model.target.names[0] if record.predicts_y else "prediction"


def equation(record: FitRecord) -> str:
    basis, formula = record.model.curve.basis, record.model.curve.formula
    if formula:
        return f"{left_side(record)} = {formula.text}"
    if basis is None:
        inputs = listed(variable.name for variable in record.model.inputs)
        return f"{left_side(record)} = {record.settings['model.function']}(p, {inputs})"
    values = _with_digits(record, record.coefficients, _equation_digits(record))
    parts = [
        f"{value} {name}" if factors else value  # the intercept has none
        for value, name, factors in zip(values, record.terms, basis.terms)
    ]
    if len(parts) > _EQUATION_TERMS:
        parts = [*parts[:_EQUATION_TERMS], "..."]
    return f"{left_side(record)} = " + " + ".join(parts).replace("+ -", "- ")


def equation_with_values(record: FitRecord) -> str:
    """Write the equation with its parameters' values, for where no table of them follows."""
    curve = record.model.curve
    if curve.basis:
        return equation(record)
    values = dict(zip(record.terms, record.coefficients.tolist())) | curve.fixed
    shown = (f"{name} = {number(value, _EQUATION_DIGITS)}" for name, value in values.items())
    return f"{equation(record)}, with {listed(shown, _EQUATION_TERMS)}"


def _bounded(name: str, low: float | None, high: float | None) -> str:
    if low is None:
        return f"{name} ≤ {number(high)}"
    return f"{name} ≥ {number(low)}" if high is None else f"{number(low)} ≤ {name} ≤ {number(high)}"


def parameter_lines(record: AnyRecord) -> list[Block]:
    """Say which names were taken as parameters and which as inputs, so a mistyped column shows."""
    curve, parts = record.model.curve, {}
    if curve.formula:
        columns = [name for variable in record.model.inputs for name in variable.names]
        parts["Parameters"] = list(record.terms)
        parts["Inputs"] = [
            name if name == columns[index] else f"{name} is {columns[index]}"
            for name, index in curve.formula.inputs.items()
        ]
    parts["Fixed"] = [f"{name} = {number(value, 9)}" for name, value in curve.fixed.items()]
    bounds = checked("bounds", record.settings.get("bounds"))
    parts["Bounds"] = [_bounded(name, *pair) for name, pair in bounds if pair != (None, None)]
    line = " ".join(f"{title}: {listed(items)}." for title, items in parts.items() if items)
    return [line] if line else []


def _equation_digits(record: FitRecord) -> int:
    """Return enough digits for the printed equation to give the fit, even if its terms cancel."""
    model = record.model
    curve = model.curve
    if not (curve.basis and np.isfinite([*record.coefficients, *curve.weights]).all()):
        return _EQUATION_DIGITS
    reach = np.maximum(np.abs(model.low), np.abs(model.high)).tolist()
    if curve.source:  # the terms are its features, which lie within a scale of their nodes
        reach = (np.abs(curve.basis.nodes) + curve.basis.scales)[:, 0].tolist()
    largest_term = max(
        abs(coefficient) * math.prod(reach[column] for column in factors)
        for coefficient, factors in zip(record.coefficients.tolist(), curve.basis.terms)
    )
    size_of_fit = float(np.abs(curve.weights).max()) or 1.0
    cancellation = min(max(largest_term / size_of_fit, 10.0), 10.0**_ALL_DIGITS)
    return min(_EQUATION_DIGITS - 1 + int(math.log10(cancellation)), _ALL_DIGITS)


def _with_digits(record: FitRecord, values: Params, least: int) -> list[str]:
    """Write a value for each term, with more than the `least` digits if its error is that small."""
    uncertainty = record.reference.uncertainty
    if uncertainty is None:
        return column(values, least)
    trusted = uncertainty.errors[uncertainty.trusted]
    return [
        number(value, digits_for(value, error, least))
        for value, error in zip(values.tolist(), trusted.stderr.tolist())
    ]


def _coefficients(record: FitRecord, full: bool) -> Grid:
    reference = record.reference
    optimum = "reference" if reference.is_local else "exact"
    columns = {
        "term": list(record.terms),
        "trained": _with_digits(record, record.coefficients, 9),
        optimum: _with_digits(record, reference.coefficients, 9),
    }
    if record.standardized:
        columns["z-scored"] = column(record.standardized.coefficients, 6)
    if reference.uncertainty:
        columns |= error_columns(reference.uncertainty, full)
    return Grid(list(columns), list(zip(*columns.values())))


def _score(label: str, estimate: Estimate | None) -> str:
    if estimate is None or not math.isfinite(estimate.mean):
        return ""
    return f"; {label} {number(estimate.mean)} ± {number(estimate.stderr, 2)}"


def _loss_line(record: FitRecord) -> str:
    name = str(record.settings["loss"])
    if record.model.weighting:
        name = f"weighted {name}"
    if record.is_penalized:
        name += " + penalty"
    # Leaving one out is worked out for the optimum, so it is the run's score only if it got there.
    is_own = record.verdict.status is Status.CONVERGED
    where = "the reference's end" if record.verdict.cause in _WITHOUT_OPTIMUM else "the optimum"
    return (
        f"Loss ({name}) {number(record.verdict.loss, 8)}, "
        f"against {number(record.reference.loss, 8)} at {where}"
        + _score("cv_loss", record.held_out.cv)
        + _score("loo_loss" if is_own else "the optimum's loo_loss", record.held_out.loo)
    )


def _metrics_line(part: str, metrics: Metrics) -> str:
    line = f"{part}: MSE {number(metrics.mse)}, MAE {number(metrics.mae)}, R² {number(metrics.r2)}"
    if metrics.r2_uncentred is not None:
        line += f" about the mean, {number(metrics.r2_uncentred)} about zero (uncentred)"
    return line


def other_scale_line(record: AnyRecord) -> str:
    name = record.model.target.names[0]
    return f"No MSE, MAE or R²: under this loss the predictions are not on the scale of {name}."


def _train_line(record: FitRecord) -> str:
    if not record.predicts_y:
        return other_scale_line(record)
    return _metrics_line("Train", record.train_metrics) + _scores_of_optimum(record)


def _test_lines(record: FitRecord) -> list[Block]:
    if record.test_metrics is None:
        return []
    if not record.predicts_y:
        return [f"Test: loss {number(record.held_out.test)}"]
    return [_metrics_line("Test", record.test_metrics)]


def _scores_of_optimum(record: FitRecord) -> str:
    """Write the adjusted R², AIC and BIC, which are the run's own only if it converged."""
    uncertainty = record.reference.uncertainty
    if uncertainty is None:
        return ""
    scores = {"AIC": uncertainty.aic, "BIC": uncertainty.bic}
    if record.train_metrics.r2_uncentred is None:
        scores = {"adjusted R²": uncertainty.adjusted_r2, **scores}
    known = [f"{name} {number(value)}" for name, value in scores.items() if number(value) != "-"]
    whose = "" if record.verdict.status is Status.CONVERGED else "the optimum's "
    return f"; {whose}{', '.join(known)}" if known else ""


def _starts(record: AnyRecord) -> int:
    return int(str(record.settings["starts"]))


def _optima(record: FitRecord) -> list[Block]:
    if record.optima is None:
        return []
    if _starts(record) == 1:
        line = "The search found distinct optima that fit about equally well."
        rivals = [
            [number(optimum.loss, 8), listed(column(optimum.coefficients, 6), 6)]
            for optimum in record.optima
        ]
        return [line, Grid(["loss", "parameters"], rivals, most=5)]
    elsewhere = _starts(record) - sum(optimum.starts for optimum in record.optima)
    line = f"Distinct local optima: {len(record.optima)}. Starts that ended elsewhere: {elsewhere}."
    if not record.optima:
        return [line]
    rows = [
        [optimum.starts, number(optimum.loss, 8), listed(column(optimum.coefficients, 6), 6)]
        for optimum in record.optima
    ]
    return [line, Grid(["starts", "loss", "parameters"], rows, most=5)]


def _reached(hold: Hold) -> str:
    if hold.first_hit is None:
        return "never reached"
    held = "not held" if hold.settled_step is None else f"held from step {hold.settled_step:,}"
    return f"first reached at step {hold.first_hit:,}, {held}"


def method_line(record: AnyRecord) -> str:
    settings = record.settings
    parts = [
        f"Trained by {settings['optimizer']} at lr={number(settings['lr'])}",
        f"schedule {record.schedule}",
        f"scaling={settings['scaling']}",
    ]
    of_the_loss = [key for key in settings if key.startswith("loss.")]
    for key in ("schedule.warmup", *of_the_loss, "l2", "batch_size"):
        value = settings.get(key)
        if value and isinstance(value, int | float):
            parts.append(f"{key}={number(value)}")
    if settings["batch_size"] and settings.get("shuffle") is False:
        parts.append("shuffle=false")
    if _starts(record) > 1:
        parts.append(f"starts={_starts(record)}")
    return ", ".join(parts)


def join_blocks(join: JoinReport | None) -> list[Block]:
    if join is None:
        return []
    matched = ", ".join(
        f"{each.matched:,} of {each.rows:,} in {each.table}" for each in join.tables
    )
    rows = [
        [shift.column, shift.before.mean, shift.after.mean, shift.before.std, shift.after.std]
        for shift in join.columns
    ]
    header = ["column", "mean before", "after", "std before", "after"]
    return [f"Joined rows: {matched}", Grid(header, rows, most=5)]


def data_blocks(record: AnyRecord) -> list[Block]:
    """Say how many rows were read, left out and trained on, and add the record's notes."""
    rows, dropped = record.rows, record.outlier_rows if isinstance(record, FitRecord) else ()
    set_aside = {
        "left out for a missing value": rows.missing,
        "left out as not positive": rows.not_positive,
        "left out for a weight of 0": rows.zero_weight,
        "held out": rows.test,
        f"dropped as outliers (data rows {listed(dropped, 8)})": rows.outliers,
    }
    counts = [
        f"{rows.read:,} read",
        *(f"{count:,} {why}" for why, count in set_aside.items() if count),
        f"{rows.train:,} trained on",
    ]
    line = f"Rows: {', '.join(counts)}"
    if weighting := record.model.weighting:
        text = weighting.text.replace("`", "")
        line += f", with sigma = {text}" if weighting.is_absolute else f", weighted by {text}"
    return [*join_blocks(record.join), line, *record.notes]


def _checks_line(record: FitRecord) -> str:
    verdict = record.verdict
    by_differences = record.reference.is_local or record.is_checked_by_differences
    return checks_line(verdict.gradient_error, verdict.failed_checks, by_differences)


def checks_line(gradient_error: float, failed: Sequence[Check], by_differences: bool) -> str:
    oracle = "finite differences" if by_differences else "the analytic derivative"
    error = number(gradient_error, 1)
    failures = {
        Check.GRADIENT: f"jax.grad differs from {oracle} by {error}, "
        "so the model or the loss has a wrong derivative.",
        Check.OPTIMUM: "Training and the reference disagree about the loss, "
        "so this result cannot be trusted.",
    }
    if failed:
        return "CHECK FAILED: " + " ".join(failures[check] for check in failed)
    if math.isfinite(gradient_error):
        outcome = f"Checks passed: jax.grad matches {oracle} (error {error})"
    else:
        outcome = "The loss is too large beside its changes to check the gradient"
    return f"{outcome}; judged on all training rows"
