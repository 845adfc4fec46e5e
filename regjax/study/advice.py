"""Why a run failed, and the settings that cure it."""

import math
from decimal import ROUND_DOWN, Context
from typing import Any

from regjax.configs import choose, defaults
from regjax.core.optimizers import is_shipped
from regjax.options import MAX_STEPS
from regjax.settings import Settings, as_options, changed_options
from regjax.study.problem import Exact, Problem

TOO_LARGE, TOO_SMALL, TOO_FEW = "rate too large", "rate too small", "too few steps"
NOISE, CONDITION, ROUNDING = "noise floor of mini-batches", "condition number", "rounding"
WEAK, LOCAL, UNCONFIRMED = "parameters not determined", "worse local optimum", "no optimum found"
MOMENTUM, DECAY = "too much momentum", "weight decay"
_LINEAR = ("sgd", "momentum", "nesterov", "lbfgs")  # their steps shrink with the gradient, so a constant rate settles
_BLOWN = "The rate is too large: the loss blew up."
_SENTENCES = {
    TOO_LARGE: "The rate is too large: the run jumps around the optimum.",
    TOO_SMALL: "The rate is too small to arrive in these steps.",
    TOO_FEW: "The steps ran out while the run was still improving.",
    NOISE: "The run is at the noise floor of mini-batches, where each batch pulls its own way. "
    "Full batches end that; a looser tol accepts it.",
    CONDITION: "{conditioned}: a rate that is stable in the steepest direction crawls in the flattest.",
    MOMENTUM: "The momentum is so high that the run swings around the optimum.",
    DECAY: "Weight decay pulls the coefficients away from the optimum of this loss.",
    ROUNDING: "Rounding in float64 allows no closer fit with these settings.",
    WEAK: "The data do not determine {weak} here: this is a plateau, or these parameters have the same effect. "
    "Start elsewhere, or drop one from the model.",
    LOCAL: "The run stopped short of a better local optimum that the reference found.",
    UNCONFIRMED: "The reference could not confirm a local optimum near this run. "
    "Start elsewhere, and check that the loss is smooth and has a minimum.",
}


def _down(value: float, digits: int) -> float:
    return float(Context(digits, ROUND_DOWN).create_decimal(repr(float(value) * (1 + 1e-13))))


def rate_text(value: float) -> str:
    return (
        f"{value:.4g}"
        if 1e-3 <= value < 1e4
        else f"{float(f'{value:.3e}'[:5]):g}e{math.floor(math.log10(value) + 1e-9)}"
    )


def condition_number(problem: Problem) -> float | None:
    """Of the Hessian, in the training basis."""
    return problem.curvature and problem.curvature[1] / max(problem.curvature[0], problem.curvature[1] * 1e-200)


def stable_rate(run: Settings, problem: Problem) -> float | None:
    """The rate above which full-batch descent on a quadratic diverges."""
    if not problem.curvature or run.optimizer.given not in _LINEAR[:3]:
        return None
    beta = run.optimizer.get("momentum", 0.0)
    return 2 * (1 + beta) / (1 + 2 * beta * run.optimizer.get("nesterov", False)) / problem.curvature[1]


def cause(run: Settings, problem: Problem, status: str, gap: float, exact: Exact) -> str:
    if status == "diverged":
        return TOO_LARGE
    if exact.weak or not exact.confirmed:
        return WEAK if exact.weak else UNCONFIRMED
    if run.custom and status == "stalled" and run.optimizer.name == "lbfgs" and run.smooth and not run.batch_size:
        return LOCAL if gap > 1e-12 else ROUNDING
    if run.optimizer.get("weight_decay"):
        return DECAY
    steps, limit = run.budget(problem.count), stable_rate(run, problem)
    least = problem.curvature[0] if problem.curvature else 0.1
    if run.batch_size and run.lr * steps * least > 10:
        return NOISE
    if limit and run.lr > 0.999 * limit:
        return TOO_LARGE
    if run.scaling != "whiten" and (condition_number(problem) or math.inf) > 1e3:
        return CONDITION
    if status == "stalled" and run.lr > 1e-9:
        if limit and run.schedule_name == "constant":  # a stable rate on a quadratic always gains, in exact arithmetic
            return MOMENTUM if run.optimizer.get("momentum") and gap > 1e-10 else ROUNDING
        return ROUNDING if gap < 1e-20 else TOO_LARGE
    return TOO_SMALL if run.lr < (limit / 25 if limit else run.optimizer.default_lr / 3) else TOO_FEW


def _plain_descent(run: Settings, problem: Problem, status: str) -> tuple[str, dict[str, Any] | None]:
    """Theory's rate and step count for plain descent on this very problem, if they are practical."""
    assert problem.curvature
    least, most = problem.curvature
    lr = _down(1 / most, 2)
    needed = 35 / -math.log1p(-min(max(lr * least, 1e-200), 0.999))  # to shrink the slowest error by 1e-15
    if needed > 1e6:
        return (
            f"A rate of {rate_text(lr)} is stable, but would need about {needed:.0e} steps at this condition number.",
            None,
        )
    steps = max(run.budget(problem.count), int(float(f"{needed * 1.5 + 10:.1g}")))
    remedy = {
        "lr": lr,
        "steps": steps,
        "schedule": "constant" if run.schedule_name != "constant" else run.schedule.name,
    }
    return f"A rate of {rate_text(lr)} works.", None if status == "stalled" else remedy


def _safe_settings(run: Settings, why: str) -> dict[str, Any]:
    """The settings known to converge, keeping the user's optimizer where that one does."""
    remedy: dict[str, Any] = {
        "scaling": "whiten",
        "batch_size": None,
        "schedule": "auto",
        "steps": defaults("train")["steps"],
    }
    reliable = ("lbfgs" if run.smooth else "adam") if run.custom else "sgd"
    # Adagrad's rate only ever shrinks, and a line search needs a smooth loss.
    unfit = ("adagrad",) if run.smooth else ("adagrad", "lbfgs")
    if not run.custom and is_shipped(run.optimizer) and run.optimizer.given not in unfit:
        reliable = run.optimizer.given
        remedy |= {f"optimizer.{key}": value for key, value in choose("optimizer", reliable).settings}
    if run.smooth and reliable not in _LINEAR:
        remedy["schedule"] = "exponential"
    if why == ROUNDING and run.tol != "auto":
        remedy["tol"] = "auto"
    if why in (LOCAL, UNCONFIRMED, WEAK) or (run.custom and not run.smooth):
        remedy["starts"] = min(max(64, 4 * run.starts), 10_000)
    return remedy | {"optimizer": reliable, "lr": choose("optimizer", reliable).default_lr}


def advise(run: Settings, problem: Problem, status: str, why: str, exact: Exact) -> tuple[list[str], dict[str, Any]]:
    """Sentences on the cause, and the settings to change."""
    limit, kappa = stable_rate(run, problem), condition_number(problem)
    sentence = _BLOWN if status == "diverged" else _SENTENCES[why]
    conditioned = f"The condition number is {kappa:.2g}" if kappa else "The features are not whitened"
    advice, remedy = [sentence.format(conditioned=conditioned, weak=", ".join(exact.weak))], None
    if limit and why == TOO_LARGE:
        method = "Plain descent" if run.optimizer.name == "sgd" else f"With this momentum, {run.optimizer.name}"
        advice.append(f"{method} on all rows needs lr below {rate_text(_down(limit, 4))} here.")
    if limit and run.optimizer.name == "sgd" and not run.batch_size and why != ROUNDING:
        sentence, remedy = _plain_descent(run, problem, "" if why == TOO_LARGE else status)
        advice += [sentence] if remedy or "stable" in sentence else []

    now = as_options(run) | {"steps": run.budget(problem.count)}
    wanted = remedy or _safe_settings(run, why)
    remedy = {
        key: value for key, value in wanted.items() if now[key] != value and not (key == "steps" and now[key] > value)
    }
    if not remedy and why not in (WEAK, UNCONFIRMED, ROUNDING):
        remedy = {"steps": min(10 * now["steps"], MAX_STEPS)}
        remedy |= {} if run.smooth or run.custom else {"optimizer": "momentum"}
    if run.epochs is not None and ({"steps", "batch_size"} & set(remedy)):
        remedy |= {"epochs": None, "steps": max(wanted["steps"], remedy.get("steps", 0))}
    if "optimizer" in remedy and any(key.startswith("optimizer.") for key in changed_options(run)):
        advice.append(f"Drop any settings of {run.optimizer.name} when you change the optimizer.")
    if remedy:
        advice.append(
            "Run again with: "
            + " ".join(f"{key}={'null' if value is None else value}" for key, value in remedy.items())
        )
    return advice, remedy
