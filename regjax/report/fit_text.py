"""What is said about a single run."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from regjax.errors import listed
from regjax.report.layout import Block, Code, Grid, digits_for, number

Record = Mapping[str, Any]


def target_name(record: Record) -> str:
    target = record["model"]["target"]
    return f"log({target['name']})" if target["log"] else target["name"]


def _digits(record: Record) -> int:
    """Enough for the printed equation to give the fit, even where its terms cancel."""
    model, curve = record["model"], record["model"]["curve"]
    if not curve["basis"] or None in [*record["coefficients"], *curve["weights"]]:
        return 7
    reach = [max(abs(low), abs(high)) for low, high in zip(model["low"], model["high"])]
    largest = max(
        abs(c) * math.prod(reach[i] for i in term)
        for c, term in zip(record["coefficients"], curve["basis"]["terms"])
    )
    return min(
        max(
            7,
            6
            + int(math.log10(min(largest / (max(map(abs, curve["weights"])) or 1.0), 1e20) or 1.0)),
        ),
        17,
    )


def _with_digits(record: Record, values: Sequence[float | None], least: int) -> list[str]:
    """A value for each term, with more than the least digits where its error is that small."""
    exact = record["exact"]
    errors = (
        exact["robust_stderr" if exact["uneven"] else "stderr"]
        if exact["stderr"]
        else [None] * len(values)
    )
    return [number(value, digits_for(value, error, least)) for value, error in zip(values, errors)]


def _interval(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "-"
    return " to ".join(number(end, digits_for(end, (high - low) / 2, 4)) for end in (low, high))


def equation(record: Record) -> str:
    if not record["model"]["curve"]["basis"]:
        inputs = listed(variable["name"] for variable in record["model"]["inputs"])
        return f"{target_name(record)} = {record['settings']['model.function']}(p, {inputs})"
    values = _with_digits(record, record["coefficients"], _digits(record))
    factors = record["model"]["curve"]["basis"]["terms"]  # the intercept has none
    parts = [
        f"{value} {name}" if term else value
        for value, name, term in zip(values, record["terms"], factors)
    ]
    return f"{target_name(record)} = " + " + ".join(
        parts[:12] + ["..."] * (len(parts) > 12)
    ).replace("+ -", "- ")


def verdict(record: Record) -> str:
    optimum = "a local optimum" if record["exact"]["local"] else "the exact answer"
    said = {
        "converged": f"matches {optimum}",
        "unfinished": f"still improving, short of {optimum}",
        "stalled": f"no longer improving, short of {optimum}",
        "diverged": "the loss blew up",
    }[record["status"]]
    best = f" at its best step, {record['reported_step']:,}" if "reported_step" in record else ""
    return f"{record['status']} after {record['steps']:,} steps: {said} (gap {number(record['gap'], 2)}{best})"


def _uncertainty(exact: Record, full: bool) -> dict[str, list[str]]:
    """A page has room for both kinds of test. A terminal gets the kind that is to be trusted."""

    def column(key: str, digits: int) -> list[str]:
        return [number(value, digits) for value in exact[key]]

    columns = {
        "std err": column("stderr", 4),
        "t": column("t", 3),
        "p": column("p", 2),
        "HC3 err": column("robust_stderr", 4),
        "HC3 t": column("robust_t", 3),
        "HC3 p": column("robust_p", 2),
        "95% interval": [_interval(*ends) for ends in exact["interval"]],
        "HC3 95% interval": [_interval(*ends) for ends in exact["robust_interval"]],
    }
    if full:
        return columns
    omitted = ("t", "p", "95% interval") if exact["uneven"] else ("HC3 p", "HC3 95% interval")
    return {name: cells for name, cells in columns.items() if name not in omitted}


def _coefficients(record: Record, full: bool) -> Grid:
    exact = record["exact"]
    columns: dict[str, Sequence[Any]] = {
        "term": record["terms"],
        "trained": _with_digits(record, record["coefficients"], 9),
        "reference" if exact["local"] else "exact": _with_digits(record, exact["coefficients"], 9),
    }
    if "standardized" in record:
        columns["z-scored"] = record["standardized"]["coefficients"]
    if exact["stderr"]:
        columns |= _uncertainty(exact, full)
    return Grid(list(columns), list(zip(*columns.values())))


def _scores(record: Record) -> list[str]:
    settings, exact = record["settings"], record["exact"]
    # Leaving one out is worked out for the optimum, so it is the run's score only if it got there.
    labels = {
        "cv": "cv_loss",
        "loo": "loo_loss" if record["status"] == "converged" else "the optimum's loo_loss",
    }
    held_out = "".join(
        f"; {label} {number(record[f'{key}_loss'])} ± {number(record[f'{key}_se'], 2)}"
        for key, label in labels.items()
        if record.get(f"{key}_loss") is not None
    )
    name = settings["loss"] + " + penalty" * bool(settings["l2"])
    lines = [
        f"Loss ({name}) {number(record['loss'], 8)}, against {number(exact['loss'], 8)} at the optimum{held_out}"
    ]
    for part, found in record["metrics"].items():
        if found:
            line = f"{part.capitalize()}: MSE {number(found['mse'])}, MAE {number(found['mae'])}, R² {number(found['r2'])}"
            if "r2_uncentred" in found:
                line += f" about the mean, {number(found['r2_uncentred'])} about zero (uncentred)"
            elif part == "train" and exact.get("adjusted_r2") is not None:
                line += f"; adjusted R² at the optimum {number(exact['adjusted_r2'])}"
            lines.append(line)
    if exact.get("uneven"):
        lines.append(
            f"The residuals' spread is uneven (Breusch-Pagan p = {number(exact['uneven_p'], 2)}): trust the HC3 errors."
        )
        if lacking := [
            term for term, error in zip(record["terms"], exact["robust_stderr"]) if error is None
        ]:
            lines.append(
                f"No HC3 error for {listed(lacking)}: it rests on a single row, whose noise is unknown."
            )
    elif not exact["stderr"] and settings["loss"] in ("mse", "half_mse"):
        lines.append(f"No standard errors: {exact['no_stderr']}.")
    return lines


def method(record: Record) -> str:
    settings = record["settings"]
    optional = ("loss.delta", "loss.q", "l2", "batch_size")
    extras = "".join(f", {key}={number(settings[key])}" for key in optional if settings.get(key))
    extras += f", starts={settings['starts']}" * (settings["starts"] > 1)
    rate = f"lr={number(settings['lr'])}, schedule {record['schedule']}"
    return f"Trained by {settings['optimizer']} at {rate}, scaling={settings['scaling']}{extras}"


def join_blocks(join: Record | None) -> list[Block]:
    if not join:
        return []
    matched = ", ".join(
        f"{t['matched']:,} of {t['rows']:,} in {t['table']}" for t in join["tables"]
    )
    rows = [
        [c["column"], *(c[when][what] for what in ("mean", "std") for when in ("before", "after"))]
        for c in join["columns"]
    ]
    return [
        f"Joined rows: {matched}",
        Grid(["column", "mean before", "after", "std before", "after"], rows, 5),
    ]


def data_blocks(record: Record) -> list[Block]:
    rows = record["rows"]
    reasons = {
        "missing": "left out for a missing value",
        "not_positive": "left out as not positive",
        "test": "held out",
    }
    counts = [
        f"{rows['read']:,} read",
        *(f"{rows[key]:,} {why}" for key, why in reasons.items() if rows[key]),
    ]
    if rows["outliers"]:
        counts.append(
            f"{rows['outliers']:,} dropped as outliers (data rows {listed(record['outlier_rows'], 8)})"
        )
    return [
        *join_blocks(record["join"]),
        f"Rows: {', '.join(counts)}, {rows['train']:,} trained on",
        *record["notes"],
    ]


def checks(record: Record) -> str:
    oracle = "finite differences" if record["exact"]["local"] else "the analytic derivative"
    error = number(record["gradient_error"], 1)
    failures = {
        "gradient": f"jax.grad differs from {oracle} by {error}, so the model or the loss has a wrong derivative.",
        "optimum": "Training and the reference disagree about the loss, so this result cannot be trusted.",
    }
    if record["failed_checks"]:
        return "CHECK FAILED: " + " ".join(failures[name] for name in record["failed_checks"])
    if record["gradient_error"] is None:
        return "The loss is too large beside its changes to check the gradient; judged on all training rows"
    return f"Checks passed: jax.grad matches {oracle} (error {error}); judged on all training rows"


def fit_blocks(record: Record, full: bool = False) -> list[Block]:
    blocks: list[Block] = [
        verdict(record),
        equation(record),
        _coefficients(record, full),
        *_scores(record),
    ]
    if "optima" in record:
        rows = [
            [o["starts"], number(o["loss"], 8), listed((number(c) for c in o["coefficients"]), 6)]
            for o in record["optima"]
        ]
        elsewhere = record["settings"]["starts"] - sum(
            found["starts"] for found in record["optima"]
        )
        blocks += [f"Distinct local optima: {len(rows)}. Starts that ended elsewhere: {elsewhere}."]
        blocks += [Grid(["starts", "loss", "parameters"], rows, 5)] if rows else []
    if target := record["settings"]["target"]:
        hit, settled = record["first_hit"], record["settled_step"]
        said = (
            "never reached"
            if hit is None
            else f"first reached at step {hit:,}, "
            + ("not held" if settled is None else f"held from step {settled:,}")
        )
        blocks.append(f"Target gap {number(target)}: {said}")
    blocks += [*data_blocks(record), method(record), checks(record)]
    return blocks + [
        Code(line) if line.startswith("Run again") else line for line in record["advice"]
    ]
