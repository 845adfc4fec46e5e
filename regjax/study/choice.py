"""Which run of a sweep is best. Training and test losses never decide, and different losses never meet."""

import math
from collections import defaultdict
from typing import Any

from regjax.config.grid import Axis
from regjax.config.options import GROUPS
from regjax.config.settings import Settings

Row = dict[str, Any]
_MODEL_KEYS = (
    "model",
    "model.degree",
    "model.interactions",
    "model.function",
    "l2",
    "data.x",
    "data.log",
    "data.categorical",
)
_FLOORS = {
    "model.degree": 1,
    "l2": 0,
    "batch_size": 1,
}  # nothing lies beyond these, so they are no edge
_UNTUNED = (
    "seed",
    "steps",
    "epochs",
    "tol",
    "target",
    "ddof",
    "folds",
    "test_size",
    "loss.q",
    "loss.delta",
)


def _finite(value: float | None) -> float:
    return value if value is not None and math.isfinite(value) else math.inf


def merit(row: Row) -> tuple[float, ...]:
    """Within one model: converged in the fewest steps, or else the least gap. Less is better."""
    if row["status"] == "converged":
        return 0, row["steps_taken"], row["reached"], row["gap"]
    return {"diverged": 2, "undetermined": 3}.get(row["status"], 1), _finite(row.get("gap"))


def describe(label: dict[str, Any]) -> str:
    return " ".join(
        f"{k}={f'{v:.4g}' if isinstance(v, float) else v}"
        for k, v in label.items()
        if v is not None
    )


def _contest(leaders: list[Row], runs: list[Settings], name: Any) -> tuple[Row, list[str]]:
    """The winner among the best runs of models that predict the same rows under the same loss."""
    simplest = sorted(leaders, key=lambda row: (row["terms"], -runs[row["run"]].l2))
    usable = [row for row in simplest if row["status"] != "diverged"] or simplest
    if len(leaders) == 1:
        how = (
            "converged in the fewest steps"
            if leaders[0]["status"] == "converged"
            else "has the least gap; none converged"
        )
        return leaders[0], [f"The best run {how}."]
    score = "cv" if all("cv_loss" in row for row in usable) else "loo"
    scored = [row for row in usable if _finite(row.get(f"{score}_loss")) < math.inf]
    if not scored:
        cure = (
            "no model has a cv_loss"
            if runs[usable[0]["run"]].folds
            else "add folds=5 for a held-out score"
        )
        return usable[0], [
            f"No model is chosen, since training loss always favours the largest: {cure}. "
            f"The simplest, {name(usable[0])}, stands in as the best."
        ]
    best = min(scored, key=lambda row: row[f"{score}_loss"])
    loss, error = best[f"{score}_loss"], best[f"{score}_se"]
    simple = next((row for row in scored if row[f"{score}_loss"] <= loss + error), best)
    notes = [
        f"By {score}_loss the best model is {name(best)}: {loss:.6g}, with a standard error of {error:.2g}.",
        f"The simplest model within one standard error is {name(simple)}.",
    ]
    if score == "loo" and best["status"] != "converged":
        notes.append("That score belongs to the model's exact fit, which none of its runs reached.")
    return best, notes


def _edges(
    best: Row, rows: list[Row], labels: list[dict[str, Any]], axes: list[Axis], chose_model: bool
) -> list[str]:
    notes = []
    for axis in axes:
        value = labels[best["run"]][axis.name]
        tried = {
            v
            for row in rows
            if type(v := labels[row["run"]][axis.name]) in (int, float)
            and row["status"] != "undetermined"
        }
        skip = (
            axis.key in (*_UNTUNED, *GROUPS)
            or str(axis.key).startswith("data.")
            or (axis.key in _MODEL_KEYS and not chose_model)
        )
        if (
            not skip
            and len(tried) > 1
            and value in (min(tried), max(tried))
            and value != _FLOORS.get(str(axis.key))
        ):
            notes.append(
                f"The best {axis.name}, {value:g}, lies on the edge of the grid: a better one may lie beyond."
            )
    return notes


def choose_best(
    rows: list[Row], runs: list[Settings], labels: list[dict[str, Any]], axes: list[Axis]
) -> tuple[list[int], list[str]]:
    """The leading runs, best first, and sentences on how the best was chosen."""
    contests: dict[Any, dict[Any, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row, run in zip(rows, runs):
        if row["status"] != "undetermined":
            contests[run.loss, row["scored"]][run.data, run.model, run.l2].append(row)
    model_axes = [axis.name for axis in axes if axis.key in _MODEL_KEYS or not axis.key]

    def name(row: Row) -> str:
        return describe({key: labels[row["run"]][key] for key in model_axes})

    winners, others, notes = [], [], []
    for models in contests.values():
        # Of equal runs, take one that its batch kept the record of.
        leaders = [
            min(each, key=lambda row: (merit(row), "record" not in row)) for each in models.values()
        ]
        best, said = _contest(leaders, runs, name)
        winners.append(best)
        if len(winners) == 1:
            notes = said + _edges(best, rows, labels, axes, len(said) > 1)
        rest = leaders if len(leaders) > 1 else sorted(next(iter(models.values())), key=merit)[:12]
        by_score = (
            sorted(rest, key=lambda row: _finite(row.get("cv_loss", row.get("loo_loss"))))
            if len(leaders) > 1
            else rest
        )
        others += [row for row in by_score if row is not best]
    if len(winners) > 1:
        notes.append(
            f"The grid holds {len(winners)} different losses or sets of rows, which cannot be ranked together. "
            "The table opens with the best run of each, and the first of those is kept as the best."
        )
    return [row["run"] for row in winners + others], notes
