"""The full account of one run, as result.json holds it."""

from dataclasses import asdict
from typing import Any

import numpy as np

from regjax.config.groups import plain
from regjax.config.settings import SQUARED, Settings, as_options
from regjax.data.dataset import Dataset
from regjax.data.split import Split
from regjax.exact.inference import uncertainty
from regjax.study.builtin import BuiltIn
from regjax.study.causes import condition_number
from regjax.study.problem import Exact, Problem


def _metrics(prediction: np.ndarray, y: np.ndarray, origin: bool) -> dict[str, float]:
    r = y - prediction
    mse, spread = r @ r / len(y), y.var() if y.min() < y.max() else np.nan
    metrics = {"mse": mse, "mae": np.abs(r).mean(), "r2": 1 - mse / spread}
    return metrics | ({"r2_uncentred": 1 - r @ r / (y @ y or np.nan)} if origin else {})


def _uncertainty(run: Settings, exact: Exact, y: np.ndarray, split: Split) -> dict[str, Any]:
    dof = len(y) - len(exact.coefficients)
    obstacles = {
        "they belong to least squares": run.loss.name not in SQUARED,
        "a ridge penalty biases the coefficients": run.l2,
        "dropping outliers hides part of the noise": len(split.outliers),
        "no rows are left over to measure the noise": dof <= 0,
        "the optimum is not confirmed": not exact.influence,
    }
    if reason := next((reason for reason, applies in obstacles.items() if applies), None):
        return {"stderr": None, "no_stderr": reason}
    assert exact.influence
    intercept = run.model.name in ("linear", "poly")
    found = uncertainty(exact.coefficients, exact.residuals, exact.influence, intercept)
    return found | {
        "adjusted_r2": 1 - found["sigma"] ** 2 / y.var(ddof=1) if y.min() < y.max() else None
    }


def _idle_settings(run: Settings, data: Dataset, exact: Exact) -> list[str]:
    """A sentence for each setting that makes no difference on these data."""
    notes = []
    numeric_inputs = data.x.shape[1] - len(data.indicators)
    if run.model.get("interactions") and (numeric_inputs < 2 or run.model.get("degree") < 2):
        notes.append(
            "model.interactions adds no term: that needs two numeric x columns and a degree of 2 "
            "or more. Indicators get no cross terms."
        )
    if run.loss.name == "huber":
        delta, largest = run.loss.get("delta"), np.abs(exact.residuals).max()
        if largest <= delta:
            notes.append(
                f"No residual lies beyond loss.delta={delta:g} (the largest is {largest:.3g}), so "
                "the Huber fit is the least-squares fit. delta is in y's units."
            )
    return notes


def make_record(
    run: Settings,
    problem: Problem,
    data: Dataset,
    split: Split,
    row: dict[str, Any],
    params: np.ndarray,
    exact: Exact,
) -> dict[str, Any]:
    curve, origin = problem.curve(params, exact), run.model.name == "origin"
    (x, y), (x_test, y_test) = data.take(split.train), data.take(split.held_out)
    optional = (
        "loo_loss",
        "loo_se",
        "cv_loss",
        "cv_se",
        "test_loss",
        "first_hit",
        "settled_step",
        "optima",
        "reported_step",
    )
    record = {
        "status": row["status"],
        "steps": row["steps_taken"],
        "loss": row["final_loss"],
        "gap": row["gap"],
        "threshold": row["threshold"],
        "terms": problem.names,
        "coefficients": row["coefficients"],
        "exact": {"coefficients": exact.coefficients, "loss": exact.loss, "local": run.custom}
        | _uncertainty(run, exact, y, split),
        "gradient_error": row["gradient_error"],
        "failed_checks": row["failed_checks"],
        "rows": data.counts
        | {
            "used": len(data.y),
            "train": len(y),
            "test": len(y_test),
            "outliers": len(split.outliers),
        },
        "metrics": {
            "train": _metrics(curve(x), y, origin),
            "test": _metrics(curve(x_test), y_test, origin) if len(y_test) else None,
        },
        "cause": row["cause"],
        "advice": [],
        "remedy": {},
        **{key: row[key] for key in optional if key in row},
        "condition_number": condition_number(problem.curvature),
        "schedule": run.schedule_name,
        "outlier_rows": data.rows[split.outliers] + 1,
        "notes": data.notes + _idle_settings(run, data, exact),
        "join": data.join,
        "settings": as_options(run),
        "model": {
            "inputs": [asdict(variable) for variable in data.inputs],
            "target": asdict(data.target),
            "low": x.min(axis=0),
            "high": x.max(axis=0),
            "curve": curve.saved(),
        },
    }
    if isinstance(problem, BuiltIn) and run.scaling == "standard":
        scaling = problem.scaling
        best = np.linalg.solve(scaling.mix, curve.exact + curve.level * scaling.first)
        record["standardized"] = {
            "coefficients": scaling.scale * params[: len(best)],
            "exact": best,
        }
    return dict(plain(record))
